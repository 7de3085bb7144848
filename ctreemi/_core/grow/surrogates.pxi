# Surrogate splits: the other variables, ranked by their test against the primary split's side, and
# each cut to agree with it best.

cdef Surrogates* new_surrogates(const Sample* sample, const Controls* controls) except NULL nogil:
    cdef Surrogates* own = <Surrogates*>allocate_zeroed(sample.arena, sizeof(Surrogates))
    own.controls.test_form, own.controls.split_form = controls.test_form, QUADRATIC
    own.controls.maxsurrogate = controls.maxsurrogate
    own.controls.numsurrogate, own.controls.twins = controls.numsurrogate, controls.twins
    init_sides(&own.sides, sample.arena, sample.table.n)
    init_sample(&own.sample, sample.arena, &sample.table, &own.sides.influence)
    init_tester(&own.tester, &own.sample, &own.controls)
    init_splitter(&own.splitter, &own.sample, &own.controls)
    own.node = new_node(&own.sample)
    return own


cdef int find_surrogates(
    Surrogates* own, const Node* node, Fitted* fitted, Record* primary
) except -1 nogil:
    cdef const Sample* sample = &own.sample
    cdef const Column* predictors = sample.table.predictors
    cdef Py_ssize_t p = sample.table.p, v
    cdef Split split
    own.sides.divided, own.sides.rule = predictors + primary.variable, rule_of(primary, fitted)
    apply_influence(sample, node, own.node)
    centre_all(sample, own.node)
    primary.surrogates = fitted.n_surrogates
    if not outcome_varies_in(&own.tester, own.node):
        return 0
    cdef Test* tests = <Test*>take(sample.arena, p * sizeof(Test))
    cdef uint8_t* eligible = <uint8_t*>take(sample.arena, p)
    for v in range(p):
        eligible[v] = v != primary.variable and not (
            own.controls.numsurrogate and predictors[v].levels
        )
    eligible[twin_of(&own.controls, primary.variable)] = False  # it has the same holes
    test_variables(&own.tester, own.node, eligible, tests)
    for v in range(p):
        eligible[v] = eligible[v] and tests[v].p_value <= 1
    while primary.n_surrogates < own.controls.maxsurrogate:
        v, split.score = pop_strongest(tests, p, eligible), ANY_SCORE
        if v < 0:
            break
        if find_split(&own.splitter, own.node, v, 1, &split):
            add_surrogate(fitted, &split, predictors[v].levels)
            primary.n_surrogates += 1
            eligible[twin_of(&own.controls, v)] = False
    return give_back(sample.arena, tests)


cdef int add_surrogate(Fitted* fitted, const Split* split, Py_ssize_t levels) except -1 nogil:
    """As in partykit, the surrogate's first group goes where the primary sends most of it."""
    cdef double left_to_right = split.left_excess + split.left * split.mean
    cdef double same = (split.left + split.covered * split.mean - 2 * left_to_right) / split.covered
    fitted.surrogates = <Surrogate*>reserve(
        fitted.arena, fitted.surrogates, (fitted.n_surrogates + 1) * sizeof(Surrogate)
    )
    cdef Surrogate* surrogate = fitted.surrogates + fitted.n_surrogates
    fitted.n_surrogates += 1
    surrogate.threshold, surrogate.variable = split.rule.threshold, split.variable
    surrogate.route = add_route(fitted, &split.rule, levels)
    surrogate.reversed = 2 * left_to_right > split.left * (1 + TIE)
    surrogate.agreement = 1 - same if surrogate.reversed else same
    return 0
