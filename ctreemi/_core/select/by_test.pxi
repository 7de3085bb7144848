# ctree's choice: the predictor with the strongest test, if that passes.

cdef struct ByTest:
    Selector selector
    Tester tester
    Permuter* permuter  # NULL without Monte Carlo tests or `splittest`


cdef Selector* new_by_test(
    const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(ByTest), sample, controls, fitted)
    cdef ByTest* own = <ByTest*>selector
    init_tester(&own.tester, sample, controls)
    if controls.nresample or controls.splittest:
        own.permuter = new_permuter(sample, controls)
    selector.begin, selector.test, selector.choose = begin_by_test, test_by_ctree, choose_by_test
    selector.may_subtract = True
    selector.may_pack = own.tester.blocks == NULL and not controls.nodesize
    return selector


cdef int begin_by_test(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    cdef ByTest* own = <ByTest*>selector
    if own.permuter != NULL:
        seed_random(&own.permuter.random, ~seed)
    return 0


cdef int test_by_ctree(
    Selector* selector, Node* node, const uint8_t* wanted, Test* tests
) except -1 nogil:
    """Fill the tests of the wanted predictors, and adjust them. The others' are NaN already."""
    cdef ByTest* own = <ByTest*>selector
    test_variables(&own.tester, node, wanted, tests)
    if own.permuter != NULL:
        permutation_tests(own.permuter, node, tests)
    adjust_tests(selector.controls, tests, node.sample.table.p)
    return 0


cdef int choose_by_test(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef ByTest* own = <ByTest*>selector
    cdef const Controls* controls = selector.controls
    cdef Py_ssize_t p = node.sample.table.p, v
    cdef bint found = False
    if not outcome_varies_in(&own.tester, node):
        return False
    cdef Test* tests = add_tests(selector.fitted, record, p)
    cdef uint8_t* eligible = take_candidates(selector, node.sample)
    test_by_ctree(selector, node, eligible, tests)
    for v in range(p):
        if controls.by_statistic:
            eligible[v] = tests[v].statistic > controls.mincriterion
        else:
            eligible[v] = tests[v].p_value < controls.alpha
    for _ in range(controls.splittry):
        v = pop_strongest(tests, p, eligible)
        found = v >= 0 and split_on(selector, node, v, record.weight, split)
        if found or v < 0:
            break
    give_back(node.sample.arena, eligible)
    return found
