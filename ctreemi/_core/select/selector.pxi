# A grower's state, and how each kind of tree chooses a node's split.

cdef struct Grower:
    Sample sample
    Controls controls
    Random random
    Tester tester
    Splitter splitter
    Calibrator calibrator
    Blocks blocks
    Permuter permuter
    Surrogates* surrogates
    Node** nested  # for each level of recursion, a node and its unplaced copies
    Py_ssize_t n_nested
    Node* subsample
    bint may_pack
    Pack** next_pack  # where the next one is kept; NULL there until it is needed
    Pack* outermost_pack
    uint8_t* eligible
    uint8_t* used  # in some split so far
    Py_ssize_t n_used
    uint64_t* moving
    Split split  # the one chosen last
    double* totals  # see default_child
    # The result so far, in the order of growth.
    Record* records
    Rules rules
    Test* tests
    Check* checks  # beside the tests, for a calibrated tree
    Entry* members
    Py_ssize_t n_records, n_tested_nodes, n_members
    Py_ssize_t outcome_rank
    double root_impurity
    Record* arranged  # the finished tree, depth-first


cdef inline bint tests_in_full(const Controls* controls) noexcept nogil:
    return controls.blocks != NULL or controls.nresample > 0 or controls.splittest


cdef inline void adopt_split(Grower* grower, Py_ssize_t v, Record* record) noexcept nogil:
    record.variable, record.policy = v, policy_of(&grower.controls, v)
    record.threshold, record.route = grower.split.threshold, grower.split.route
    record.n_children = grower.split.n_children


cdef int take_totals(Grower* grower, const Node* node, const Record* record) except -1 nogil:
    cdef const Sample* sample = &grower.sample
    grower.totals = reserve_doubles(
        sample.arena, grower.totals, (record.n_children + 1) * (1 + sample.q)
    )
    total_by_child(sample, node, record, &grower.rules, grower.totals)
    return 0


cdef int split_on_subsample(
    Grower* grower, Node* node, Py_ssize_t v, double least, Record* record
) except -1 nogil:
    """Return whether the sample's best split is admissible in the whole node too."""
    cdef const Sample* sample = &grower.sample
    cdef Py_ssize_t child
    grower.totals = reserve_doubles(sample.arena, grower.totals, 4 * (sample.outcomes.levels + 1))
    draw_subsample(
        sample, node, grower.controls.nodesize, &grower.random, grower.totals, grower.subsample
    )
    centre_outcome(sample, grower.subsample)
    centre_variable(sample, grower.subsample, v)
    if not find_split(&grower.splitter, grower.subsample, v, least, &grower.split):
        return False
    adopt_split(grower, v, record)
    take_totals(grower, node, record)
    for child in range(record.n_children):
        if grower.totals[(child + 1) * (1 + sample.q)] + (
            grower.totals[0] if child == grower.split.holes_child else 0
        ) < least:
            make_leaf(record)
            return False
    return True


cdef int split_on(Grower* grower, Node* node, Py_ssize_t v, Record* record) except -1 nogil:
    """Record the best admissible split on predictor v, and return whether there is one."""
    cdef double least = least_child(&grower.controls, record.weight)
    grower.split.score = -0.5
    if 0 < grower.controls.nodesize < node.count and split_on_subsample(
        grower, node, v, least, record
    ):
        return True
    grower.split.score = -0.5
    if not find_split(&grower.splitter, node, v, least, &grower.split):
        return False
    adopt_split(grower, v, record)
    return True


# A greedy split must remove this share of the root's impurity, as in mice's `cart`.
cdef double LEAST_GAIN = 1e-4


cdef int split_greedily(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef double least = least_child(&grower.controls, record.weight)
    cdef Py_ssize_t v
    grower.split.score = LEAST_GAIN * grower.root_impurity / record.weight
    for v in range(grower.sample.p):
        if find_split(&grower.splitter, node, v, least, &grower.split):
            adopt_split(grower, v, record)
    return record.n_children > 0


cdef Test* add_tests(Grower* grower, Record* record) except NULL nogil:
    """Also mark as eligible the variables that `maxvar` and `mtry` leave to be tested."""
    cdef const Controls* controls = &grower.controls
    cdef Py_ssize_t p = grower.sample.p, left = 0, wanted = controls.mtry, v
    record.tests = grower.n_tested_nodes
    grower.n_tested_nodes += 1
    grower.tests = <Test*>reserve(
        grower.sample.arena, grower.tests, grower.n_tested_nodes * p * sizeof(Test)
    )
    for v in range(p):
        grower.tests[record.tests * p + v] = Test(NAN, NAN, NAN)
        grower.eligible[v] = grower.used[v] or not 0 < controls.maxvar <= grower.n_used
        left += grower.eligible[v]
    for v in range(p if controls.mtry else 0):
        if grower.eligible[v]:
            grower.eligible[v] = draw_below(&grower.random, left) < wanted
            wanted -= grower.eligible[v]
            left -= 1
    return grower.tests + record.tests * p


cdef int split_by_test(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef const Controls* controls = &grower.controls
    cdef Py_ssize_t p = grower.sample.p, v
    cdef Test* tests = add_tests(grower, record)
    if tests_in_full(controls):
        sum_blocks(&grower.blocks, node, grower.eligible)
    for v in range(p):
        if grower.eligible[v] and tests_in_full(controls):
            test_in_full(&grower.blocks, &grower.tester, v, tests + v)
        elif grower.eligible[v]:
            test_variable(&grower.tester, node, v, tests + v)
    if controls.nresample or controls.splittest:
        permutation_tests(&grower.permuter, node, tests)
    adjust_tests(controls, tests, p)
    for v in range(p):
        grower.eligible[v] = (
            tests[v].statistic > controls.mincriterion if controls.by_statistic
            else tests[v].p_value < controls.alpha
        )
    for _ in range(controls.splittry):
        v = take_strongest(tests, p, grower.eligible)
        if v < 0:
            break
        if split_on(grower, node, v, record):
            return True
    return False


cdef int split_calibrated(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef Calibrator* calibrator = &grower.calibrator
    cdef Py_ssize_t p = grower.sample.p, v, tries = grower.controls.splittry
    cdef double alpha = grower.controls.alpha
    cdef Test* tests = add_tests(grower, record)
    grower.checks = <Check*>reserve(
        grower.sample.arena, grower.checks, grower.n_tested_nodes * p * sizeof(Check)
    )
    cdef Check* checks = grower.checks + record.tests * p
    screen_variables(calibrator, grower.eligible, tests)
    cdef Py_ssize_t tested = adjust_tests(&grower.controls, tests, p)
    if grower.splitter.blocks != NULL:
        sum_blocks(&grower.blocks, node, grower.eligible)
    for v in range(p):
        checks[v] = Check(tests[v].p_value, NAN, NAN)
        grower.eligible[v] = tests[v].p_value < SCREEN_WIDTH * alpha
    while tries:
        v = take_strongest(tests, p, grower.eligible)
        if v < 0:
            break
        tests[v].p_value = checks[v].p_observed = sidak(
            test_observed(calibrator, v, tests + v), tested
        )
        if tests[v].p_value < alpha:
            test_pooled(calibrator, &grower.tester, grower.splitter.blocks, node, v, checks + v)
            tests[v].p_value = max(checks[v].p_observed, checks[v].p_pooled)
        if tests[v].p_value < alpha:
            if split_on(grower, node, v, record):
                pass_weights_down(calibrator)
                return True
            tries -= 1
    return False


cdef inline bint may_split(const Grower* grower, Py_ssize_t number) noexcept nogil:
    return (
        grower.records[number].weight >= grower.controls.minsplit * (1 - TIE)
        and grower.records[number].depth < grower.controls.maxdepth
    )


cdef int choose_split(Grower* grower, Node* node, Py_ssize_t number) except -1 nogil:
    """Return whether some variable splits the node."""
    cdef Record* record = grower.records + number
    grower.sample.aside = reserve_ints(grower.sample.arena, grower.sample.aside, node.count)
    if grower.controls.selection == CALIBRATED:
        record.observed = gather_observed(&grower.calibrator, node)
        return may_split(grower, number) and split_calibrated(grower, node, record)
    if not may_split(grower, number) or not node.count:
        return False
    restore_precision(&grower.sample, node)
    if not describe_node(&grower.tester, node):
        return False
    if grower.controls.selection == GREEDY:
        return split_greedily(grower, node, record)
    return split_by_test(grower, node, record)
