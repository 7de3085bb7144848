# The calibrated choice of a variable. docs/calibration.md gives the rule and its reasons.

# Its own holes can mask a variable's effect, so the screen lets through this many times alpha.
cdef double SCREEN_WIDTH = 4


cdef struct Check:
    # NaN where a variable was ruled out, or another had won, before they were needed.
    double p_observed  # adjusted
    double p_pooled  # not adjusted
    double fmi


cdef struct Calibrator:
    Sample sample  # with each imputed cell a hole again
    Controls controls  # the defaults, since only observed values are tested, with the tree's blocks
    Tester tester
    HoleModel response
    # A row whose outcome and split variables so far were observed lies in one node, and has a
    # weight. Any other has 0.
    double* root_weights
    double* row_weights
    Node* rows  # those of the node at hand
    Node* candidate  # those of them in which `candidate_of` was observed
    Py_ssize_t candidate_of
    bint features_loaded  # for `rows`


cdef struct Calibrated:
    Selector selector
    Calibrator calibrator
    Tester tester  # of the stack


cdef Column* without_fills(Arena* arena, const Column* columns, Py_ssize_t count) except NULL nogil:
    cdef Column* copies = <Column*>reserve(arena, NULL, count * sizeof(Column))
    cdef Py_ssize_t c
    for c in range(count):
        copies[c] = columns[c]
        copies[c].slots, copies[c].m = NULL, 1
    return copies


cdef int init_calibrator(
    Calibrator* calibrator, const Sample* stack, const Controls* controls,
    const Column* auxiliaries, Py_ssize_t n_auxiliaries,
) except -1 nogil:
    cdef Sample* sample = &calibrator.sample
    cdef HoleModel* response = &calibrator.response
    cdef Arena* arena = stack.arena
    cdef Table table = stack.table
    cdef Influence influence = stack.influence
    table.m, table.predictors = 1, without_fills(arena, table.predictors, table.p)
    influence.columns = without_fills(arena, influence.columns, influence.n_columns)
    init_sample(sample, arena, &table, &influence)
    calibrator.controls.blocks, calibrator.controls.n_blocks = controls.blocks, controls.n_blocks
    init_tester(&calibrator.tester, sample, &calibrator.controls)
    response.arena = arena
    add_features(response, influence.columns, influence.n_columns, OF_OUTCOME)
    response.n_outcome_features = response.n_features
    add_features(response, table.predictors, table.p, OF_PREDICTOR)
    add_features(response, without_fills(arena, auxiliaries, n_auxiliaries), n_auxiliaries, OF_BOTH)
    calibrator.rows, calibrator.candidate = new_node(sample), new_node(sample)
    calibrator.root_weights = <double*>allocate_zeroed(arena, table.n * sizeof(double))
    calibrator.row_weights = reserve_doubles(arena, NULL, table.n)

    # Holes in the outcome can bias a test only through an auxiliary column.
    cdef Node* rows = calibrator.rows
    cdef Py_ssize_t e, c
    reserve_entries(sample, rows, sample.table.n)
    for e in range(sample.table.n):
        rows.entries[e] = Entry(1, 1, e, 0)
    rows.count = sample.table.n
    for c in range(sample.influence.n_columns):
        if n_auxiliaries and rows.count and not sample.influence.columns[c].complete:
            load_features(response, rows)
            if fit_response(response, rows, sample.influence.columns + c, False):
                apply_response(response, rows)
        keep_observed(sample, rows, sample.influence.columns + c, rows)
    for e in range(rows.count):
        calibrator.root_weights[rows.entries[e].row] = rows.entries[e].weight
    return 0


cdef void normalise_weights(Node* node) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t e
    for e in range(node.count):
        total += node.entries[e].weight
    total = node.count / total
    for e in range(node.count):
        node.entries[e].weight *= total


cdef Py_ssize_t gather_observed(Calibrator* calibrator, const Node* stack) except -1 nogil:
    """Find the node's observed rows, and return their number."""
    cdef Node* rows = calibrator.rows
    cdef Py_ssize_t e, row, count = 0
    reserve_entries(&calibrator.sample, rows, calibrator.sample.table.n + 1)
    for e in range(stack.count):
        row = stack.entries[e].row
        rows.entries[count] = Entry(1, calibrator.row_weights[row], row, 0)
        count += (calibrator.row_weights[row] > 0) & (stack.entries[e].first == 0)
    rows.count = count
    calibrator.features_loaded, calibrator.candidate_of = False, -1
    return count


cdef int screen_variables(
    Calibrator* calibrator, const uint8_t* wanted, Test* tests
) except -1 nogil:
    """Test each variable on the gathered rows, with none of the corrections yet."""
    cdef const Sample* sample = &calibrator.sample
    cdef Node* rows = calibrator.rows
    if rows.count < 2:
        return 0
    normalise_weights(rows)
    centre_all(sample, rows)
    if outcome_varies_in(&calibrator.tester, rows):
        test_variables(&calibrator.tester, rows, wanted, tests)
    return 0


cdef int weigh_candidate(Calibrator* calibrator, Py_ssize_t v) except -1 nogil:
    """Take the rows in which v is observed, and weight them for its holes."""
    cdef const Sample* sample = &calibrator.sample
    cdef const Column* column = sample.table.predictors + v
    cdef const Node* rows = calibrator.rows
    cdef Node* candidate = calibrator.candidate
    calibrator.candidate_of = v
    keep_observed(sample, rows, column, candidate)
    if candidate.count == rows.count:
        return 0
    if not calibrator.features_loaded:
        load_features(&calibrator.response, rows)
        calibrator.features_loaded = True
    if fit_response(&calibrator.response, rows, column, True):
        memcpy(candidate.entries, rows.entries, rows.count * sizeof(Entry))
        candidate.count = rows.count
        apply_response(&calibrator.response, candidate)
        keep_observed(sample, candidate, column, candidate)
    return 0


cdef double test_observed(Calibrator* calibrator, Py_ssize_t v, Test* test) except -1 nogil:
    """Update the screening test, and return its corrected p-value."""
    cdef const Sample* sample = &calibrator.sample
    cdef const Column* column = sample.table.predictors + v
    cdef Node* candidate = calibrator.candidate
    weigh_candidate(calibrator, v)
    normalise_weights(candidate)
    centre_outcome(sample, candidate)
    centre_variable(sample, candidate, v)
    cdef Test weighted
    test_variable(&calibrator.tester, candidate, v, &weighted)
    if calibrator.tester.blocks != NULL and weighted.df > 0:
        test_one_by_blocks(&calibrator.tester, candidate, v, &weighted)
    if weighted.statistic != weighted.statistic:
        return 1
    test.statistic, test.df = weighted.statistic, weighted.df
    cdef Adjustment found
    describe_node(candidate, QUADRATIC, &calibrator.tester.whole)
    measure_adjustment(candidate, v, &calibrator.tester.whole, &found)
    return adjusted_p_value(test, &found, candidate.count / max(found.inflation, 1))


cdef int test_pooled(Tester* tester, Node* stack, Py_ssize_t v, Check* check) except -1 nogil:
    """The node holds its sums for v."""
    cdef const Sample* sample = stack.sample
    cdef Test stacked
    cdef Spread* spread = &tester.observed
    cdef Node* known = describe_observed(stack, v, QUADRATIC, spread, tester.spare)
    cdef double m = sample.table.m, riv = 0
    check.p_pooled = 1
    size_test(tester, known, v, spread, sample.table.predictors[v].levels, False, &stacked)
    if stacked.statistic != stacked.statistic:
        return 0
    if m > 1 and sample.q == 1:
        riv = between_imputations(<One*>NULL, known, v, spread)
    elif m > 1:
        riv = between_imputations(<Several*>NULL, known, v, spread)
    riv *= (1 + 1.0 / m) / stacked.df
    check.fmi = riv / (1 + riv)
    if tester.blocks != NULL:
        test_one_by_blocks(tester, stack, v, &stacked)
    if stacked.df > 0:
        check.p_pooled = pooled_p_value(&stacked, spread.n, m, riv)
    return 0


cdef inline void forget_rows(Calibrator* calibrator, const Node* node) noexcept nogil:
    cdef Py_ssize_t e
    for e in range(node.count):
        calibrator.row_weights[node.entries[e].row] = 0


cdef int pass_weights_down(Calibrator* calibrator, Py_ssize_t v) except -1 nogil:
    """The gathered rows are split on v."""
    cdef Py_ssize_t e
    if calibrator.candidate_of != v:
        weigh_candidate(calibrator, v)
    cdef const Entry* entries = calibrator.candidate.entries
    forget_rows(calibrator, calibrator.rows)
    for e in range(calibrator.candidate.count):
        calibrator.row_weights[entries[e].row] = entries[e].weight
    return 0


cdef Selector* new_calibrated(
    const Sample* sample, const Controls* controls, Fitted* fitted, const Column* auxiliaries,
    Py_ssize_t n_auxiliaries,
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(Calibrated), sample, controls, fitted)
    cdef Calibrated* own = <Calibrated*>selector
    init_tester(&own.tester, sample, controls)
    init_calibrator(&own.calibrator, sample, controls, auxiliaries, n_auxiliaries)
    selector.begin, selector.enter = begin_calibrated, enter_calibrated
    selector.choose, selector.follow = choose_calibrated, follow_calibrated
    selector.n_notes = sizeof(Check) // sizeof(double)
    return selector


cdef int begin_calibrated(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    cdef Calibrator* calibrator = &(<Calibrated*>selector).calibrator
    copy_values(calibrator.row_weights, calibrator.root_weights, root.sample.table.n)
    return 0


cdef int enter_calibrated(Selector* selector, Node* node, Record* record) except -1 nogil:
    record.observed = gather_observed(&(<Calibrated*>selector).calibrator, node)
    return 0


cdef int choose_calibrated(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef Calibrated* own = <Calibrated*>selector
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t p = sample.table.p, v, tries = selector.controls.splittry
    cdef double alpha = selector.controls.alpha
    cdef Test* tests = add_tests(selector.fitted, record, p)
    cdef Check* checks = <Check*>selector.fitted.notes + record.tests * p
    cdef uint8_t* eligible = take_candidates(selector, sample)
    cdef bint found = False, centred = False
    screen_variables(&own.calibrator, eligible, tests)
    cdef Py_ssize_t tested = adjust_tests(selector.controls, tests, p)
    for v in range(p):
        checks[v].p_observed = tests[v].p_value
        eligible[v] = tests[v].p_value < SCREEN_WIDTH * alpha
    while tries and not found:
        v = pop_strongest(tests, p, eligible)
        if v < 0:
            break
        tests[v].p_value = checks[v].p_observed = sidak(
            test_observed(&own.calibrator, v, tests + v), tested
        )
        if not tests[v].p_value < alpha:
            continue
        if not centred:
            centre_outcome(sample, node)
            centred = True
        centre_variable(sample, node, v)
        test_pooled(&own.tester, node, v, checks + v)
        tests[v].p_value = max(checks[v].p_observed, checks[v].p_pooled)
        if tests[v].p_value < alpha:
            found = split_on(selector, node, v, record.weight, split)
            tries -= 1
    give_back(sample.arena, eligible)
    return found


cdef int follow_calibrated(
    Selector* selector, const Split* split, const Node* unplaced
) except -1 nogil:
    cdef Calibrator* calibrator = &(<Calibrated*>selector).calibrator
    pass_weights_down(calibrator, split.variable)
    if unplaced != NULL:
        forget_rows(calibrator, unplaced)
    return 0
