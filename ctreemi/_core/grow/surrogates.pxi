# Surrogate splits: the other variables, ranked by their test against the primary split's side, and
# each cut to agree with it best.

cdef struct Surrogates:
    Sample sample  # whose outcome is the side
    Column side
    Controls controls
    Tester tester
    Splitter splitter
    Node* node
    double* sides
    double* imputed_sides
    Test* tests
    uint8_t* eligible


cdef int init_surrogates(
    Surrogates* own, const Sample* sample, const Controls* controls, Rules* rules
) except -1 nogil:
    own.sample = sample[0]
    own.sample.aside = NULL
    own.sample.outcomes, own.sample.n_outcomes = &own.side, 1
    own.controls.test_form, own.controls.split_form = controls.test_form, QUADRATIC
    own.controls.maxsurrogate, own.controls.numsurrogate = (
        controls.maxsurrogate, controls.numsurrogate
    )
    lay_out_moments(&own.sample)
    lay_out_sums(&own.sample)
    init_tester(&own.tester, &own.sample, &own.controls)
    init_splitter(&own.splitter, &own.sample, &own.controls, rules)
    own.node = new_node(&own.sample)
    own.sides = reserve_doubles(sample.arena, NULL, sample.n)
    own.tests = <Test*>reserve(sample.arena, NULL, sample.p * sizeof(Test))
    own.eligible = <uint8_t*>reserve(sample.arena, NULL, sample.p)
    return 0


cdef int take_sides(Surrogates* own, const Node* node, const Record* primary) except -1 nogil:
    """Make the primary split's side the outcome of the copies that it places."""
    cdef const Column* column = own.sample.predictors + primary.variable
    cdef Rule rule = rule_of(primary, own.splitter.rules.routes)
    cdef Py_ssize_t e, j, slot
    cdef int32_t child
    cdef const Entry* entry
    for e in range(node.count):
        entry = node.entries + e
        child, slot = child_of(&rule, column.values[entry.row]), slot_of(column, entry.row)
        own.sides[entry.row] = NAN if child < 0 else child
        if slot >= 0:
            own.imputed_sides = reserve_doubles(
                own.sample.arena, own.imputed_sides, (slot + 1) * column.m
            )
            for j in range(slot * column.m, (slot + 1) * column.m):
                child = child_of(&rule, column.fills[j])
                own.imputed_sides[j] = NAN if child < 0 else child
    own.side = column[0]
    own.side.values, own.side.fills, own.side.levels = own.sides, own.imputed_sides, 0
    own.side.complete = own.side.fills_complete = False
    own.sample.aside = reserve_ints(own.sample.arena, own.sample.aside, node.count)
    return keep_observed(&own.sample, node, &own.side, own.node)


cdef int find_surrogates(Surrogates* own, const Node* node, Record* primary) except -1 nogil:
    cdef const Sample* sample = &own.sample
    cdef Rules* rules = own.splitter.rules
    cdef Py_ssize_t v
    cdef Split split
    cdef Surrogate* found
    take_sides(own, node, primary)
    centre_all(sample, own.node)
    primary.surrogates = rules.n_surrogates
    if not describe_node(&own.tester, own.node):
        return 0
    for v in range(sample.p):
        own.eligible[v] = v != primary.variable and not (
            own.controls.numsurrogate and sample.predictors[v].levels
        )
        if own.eligible[v]:
            test_variable(&own.tester, own.node, v, own.tests + v)
            own.eligible[v] = own.tests[v].p_value <= 1
    while primary.n_surrogates < own.controls.maxsurrogate:
        v = take_strongest(own.tests, sample.p, own.eligible)
        split.score = -0.5
        if v < 0:
            break
        if find_split(&own.splitter, own.node, v, 1, &split):
            rules.surrogates = <Surrogate*>reserve(
                sample.arena, rules.surrogates, (rules.n_surrogates + 1) * sizeof(Surrogate)
            )
            found = rules.surrogates + rules.n_surrogates
            found.threshold, found.variable, found.route = split.threshold, v, split.route
            orient_surrogate(own, &split, found)
            rules.n_surrogates += 1
            primary.n_surrogates += 1
    return 0


cdef void orient_surrogate(
    const Surrogates* own, const Split* split, Surrogate* surrogate
) noexcept nogil:
    """As in partykit, the surrogate's first group goes where the primary sends most of it."""
    cdef const Spread* spread = &own.splitter.spread
    cdef double mean = spread.mean[0] + split.origin
    cdef double left_to_right = split.left_sum / spread.map[0] + split.left * mean
    cdef double same = (split.left + spread.n * mean - 2 * left_to_right) / spread.n
    surrogate.reversed = 2 * left_to_right > split.left * (1 + TIE)
    surrogate.agreement = 1 - same if surrogate.reversed else same
