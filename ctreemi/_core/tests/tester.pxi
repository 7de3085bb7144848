# The tests of a node's predictors, by whichever way the controls need.

cdef int init_tester(
    Tester* tester, const Sample* sample, const Controls* controls
) except -1 nogil:
    tester.controls, tester.form = controls, controls.test_form
    tester.expected_tests = sample.table.p if controls.adjust else 1
    tester.blocks, tester.defers_tails = NULL, False
    if controls.blocks != NULL or controls.nresample or controls.splittest:
        tester.blocks = new_blocks(sample, controls)
    init_spread(sample, &tester.whole)
    init_spread(sample, &tester.observed)
    tester.spare = new_node(sample)
    tester.z = reserve_doubles(sample.arena, NULL, sample.q)
    return 0


cdef inline bint outcome_varies_in(Tester* tester, const Node* node) noexcept nogil:
    return describe_node(node, tester.form, &tester.whole)


cdef int test_variables(
    Tester* tester, Node* node, const uint8_t* wanted, Test* tests
) except -1 nogil:
    """Fill the test of each wanted predictor, with its p-value not yet adjusted.

    The node holds its sums for those predictors.
    """
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t v
    if tester.blocks != NULL:
        return test_by_blocks(tester, node, wanted, tests)
    describe_node(node, tester.form, &tester.whole)
    for v in range(sample.table.p):
        if wanted[v]:
            test_one(tester, node, v, tests + v)
    return 0


cdef inline int test_one(Tester* tester, Node* node, Py_ssize_t v, Test* test) except -1 nogil:
    """Without blocks. `whole` describes the node."""
    cdef const Sample* sample = node.sample
    if hole_moments(sample, node, v)[0] > 0 or tester.controls.mincatsize:
        return test_variable(tester, node, v, test)
    return size_test(tester, node, v, &tester.whole, sample.table.predictors[v].levels, False, test)


cdef int test_by_blocks(
    Tester* tester, const Node* node, const uint8_t* wanted, Test* tests
) except -1 nogil:
    cdef const Sample* sample = node.sample
    cdef FullSums sums
    cdef Py_ssize_t v
    take_full_sums(tester.blocks, node, wanted, &sums)
    for v in range(sample.table.p):
        if wanted[v]:
            test_in_full(
                tester, sample.arena, sums.values + sums.offsets[v], full_size(sample, v), tests + v
            )
    return give_back(sample.arena, sums.offsets)
