# The calibrated choice of a variable. docs/calibration.md gives the rule and its reasons.

# Its own holes can mask a variable's effect, so the screen lets through this many times alpha.
cdef double SCREEN_WIDTH = 4


cdef struct Check:
    # NaN where a variable was ruled out, or another had won, before they were needed.
    double p_observed  # adjusted
    double p_pooled  # not adjusted
    double fmi


CHECK = np.dtype([("p_observed", "f8"), ("p_pooled", "f8"), ("fmi", "f8")])


cdef struct Calibrator:
    Sample sample  # with each imputed cell a hole again
    Controls controls  # the defaults, since only observed values are tested, with the tree's blocks
    Tester tester
    Blocks blocks
    uint8_t* only
    Response response
    # A row whose outcome and split variables so far were observed lies in one node, and has a
    # weight. Any other has 0.
    double* row_weights
    Node* rows  # those of the node at hand
    Node* candidate  # those of them in which the variable at hand was observed
    bint features_loaded
    bint stack_centred
    double* scratch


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
    cdef Response* response = &calibrator.response
    cdef Arena* arena = stack.arena
    sample[0] = stack[0]
    sample.m, sample.aside = 1, reserve_ints(arena, NULL, stack.n)
    sample.predictors = without_fills(arena, stack.predictors, stack.p)
    sample.outcomes = without_fills(arena, stack.outcomes, stack.n_outcomes)
    init_tester(&calibrator.tester, sample, &calibrator.controls)
    if controls.blocks != NULL:
        calibrator.controls.blocks = controls.blocks
        init_blocks(&calibrator.blocks, sample, controls)
        calibrator.only = <uint8_t*>allocate_zeroed(arena, sample.p)
    response.arena = arena
    add_features(response, sample.outcomes, sample.n_outcomes, OF_OUTCOME)
    response.n_outcome_features = response.n_features
    add_features(response, sample.predictors, sample.p, OF_PREDICTOR)
    add_features(response, without_fills(arena, auxiliaries, n_auxiliaries), n_auxiliaries, OF_BOTH)
    calibrator.rows, calibrator.candidate = new_node(sample), new_node(sample)
    calibrator.row_weights = <double*>allocate_zeroed(arena, sample.n * sizeof(double))

    # Holes in the outcome can bias a test only through an auxiliary column.
    cdef Node* rows = calibrator.rows
    cdef Py_ssize_t e, c
    reserve_entries(sample, rows, sample.n)
    for e in range(sample.n):
        rows.entries[e] = Entry(1, 1, e, 0)
    rows.count = sample.n
    for c in range(sample.n_outcomes):
        if n_auxiliaries and rows.count and not sample.outcomes[c].complete:
            load_features(response, rows)
            if fit_response(response, rows, sample.outcomes + c, False):
                apply_response(response, rows)
        keep_observed(sample, rows, sample.outcomes + c, rows)
    for e in range(rows.count):
        calibrator.row_weights[rows.entries[e].row] = rows.entries[e].weight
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
    reserve_entries(&calibrator.sample, rows, calibrator.sample.n + 1)
    for e in range(stack.count):
        row = stack.entries[e].row
        rows.entries[count] = Entry(1, calibrator.row_weights[row], row, 0)
        count += (calibrator.row_weights[row] > 0) & (stack.entries[e].first == 0)
    rows.count = count
    calibrator.features_loaded = calibrator.stack_centred = False
    return count


cdef int screen_variables(
    Calibrator* calibrator, const uint8_t* wanted, Test* tests
) except -1 nogil:
    """Test each variable on the gathered rows, with none of the corrections yet."""
    cdef const Sample* sample = &calibrator.sample
    cdef Node* rows = calibrator.rows
    cdef Py_ssize_t v
    if rows.count < 2:
        return 0
    normalise_weights(rows)
    centre_all(sample, rows)
    if calibrator.controls.blocks != NULL:
        sum_blocks(&calibrator.blocks, rows, wanted)
    for v in range(sample.p if describe_node(&calibrator.tester, rows) else 0):
        if wanted[v] and calibrator.controls.blocks != NULL:
            test_in_full(&calibrator.blocks, &calibrator.tester, v, tests + v)
        elif wanted[v]:
            test_variable(&calibrator.tester, rows, v, tests + v)
    return 0


cdef int weigh_candidate(Calibrator* calibrator, Py_ssize_t v) except -1 nogil:
    """Take the rows in which v is observed, and weight them for its holes."""
    cdef const Sample* sample = &calibrator.sample
    cdef const Column* column = sample.predictors + v
    cdef const Node* rows = calibrator.rows
    cdef Node* candidate = calibrator.candidate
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
    cdef const Column* column = sample.predictors + v
    cdef Node* candidate = calibrator.candidate
    weigh_candidate(calibrator, v)
    normalise_weights(candidate)
    centre_outcome(sample, candidate)
    centre_variable(sample, candidate, v)
    describe_node(&calibrator.tester, candidate)
    cdef Test weighted
    test_variable(&calibrator.tester, candidate, v, &weighted)
    if calibrator.controls.blocks != NULL and weighted.df > 0:
        calibrator.only[v] = True
        sum_blocks(&calibrator.blocks, candidate, calibrator.only)
        calibrator.only[v] = False
        test_in_full(&calibrator.blocks, &calibrator.tester, v, &weighted)
    if weighted.statistic != weighted.statistic:
        return 1
    test.statistic, test.df = weighted.statistic, weighted.df
    calibrator.scratch = reserve_doubles(
        sample.arena, calibrator.scratch, (column.levels + 4) * (1 + sample.q)
    )
    cdef Adjustment found = measure_adjustment(
        sample, candidate, v, &calibrator.tester.whole, calibrator.scratch
    )
    return adjusted_p_value(test, &found, candidate.count / max(found.inflation, 1))


cdef int test_pooled(
    Calibrator* calibrator, Tester* tester, Blocks* blocks, Node* stack, Py_ssize_t v, Check* check
) except -1 nogil:
    """Also leaves the sums that a split on v needs."""
    cdef const Sample* sample = tester.sample
    if not calibrator.stack_centred:
        centre_outcome(sample, stack)
        calibrator.stack_centred = True
    centre_variable(sample, stack, v)
    cdef Test stacked
    cdef Spread* spread = &tester.observed
    stack = describe_observed(sample, stack, v, QUADRATIC, spread, tester.spare)
    check.p_pooled = 1
    size_test(tester, stack, v, spread, sample.predictors[v].levels, False, &stacked)
    if stacked.statistic != stacked.statistic:
        return 0
    calibrator.scratch = reserve_doubles(
        sample.arena, calibrator.scratch,
        (sample.m * (sample.predictors[v].levels + 2) + 1) * sample.q,
    )
    cdef double riv = 0
    if sample.m > 1 and sample.q == 1:
        riv = between_imputations(<One*>NULL, sample, stack, v, spread, calibrator.scratch)
    elif sample.m > 1:
        riv = between_imputations(<Several*>NULL, sample, stack, v, spread, calibrator.scratch)
    riv *= (1 + 1.0 / sample.m) / stacked.df
    check.fmi = riv / (1 + riv)
    if blocks != NULL:
        test_in_full(blocks, tester, v, &stacked)
    if stacked.df > 0:
        check.p_pooled = pooled_p_value(&stacked, spread.n, sample.m, riv)
    return 0


cdef inline void forget_rows(Calibrator* calibrator, const Node* node) noexcept nogil:
    cdef Py_ssize_t e
    for e in range(node.count):
        calibrator.row_weights[node.entries[e].row] = 0


cdef void pass_weights_down(Calibrator* calibrator) noexcept nogil:
    """The node splits on the variable that was tested last."""
    cdef Py_ssize_t e
    cdef const Entry* entries = calibrator.candidate.entries
    forget_rows(calibrator, calibrator.rows)
    for e in range(calibrator.candidate.count):
        calibrator.row_weights[entries[e].row] = entries[e].weight
