# A forest's choice: ctree's, among `mtry` predictors. It spends nothing on the others, and keeps
# no tests.

cdef struct Sampled:
    Selector selector
    Tester tester
    int32_t* order  # of the predictors; a node's candidates are drawn to its front
    Py_ssize_t count  # of those
    Test* tests
    uint8_t* eligible


cdef Selector* new_sampled(
    const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(Sampled), sample, controls, fitted)
    cdef Sampled* own = <Sampled*>selector
    cdef Py_ssize_t p = sample.table.p
    init_tester(&own.tester, sample, controls)
    own.order, own.count = reserve_ints(sample.arena, NULL, p), min(controls.mtry or p, p)
    own.tests = <Test*>reserve(sample.arena, NULL, own.count * sizeof(Test))
    own.eligible = <uint8_t*>reserve(sample.arena, NULL, own.count)
    selector.begin, selector.choose, selector.may_pack = begin_sampled, choose_sampled, True
    return selector


cdef int begin_sampled(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    cdef Py_ssize_t v
    for v in range(root.sample.table.p):
        (<Sampled*>selector).order[v] = v
    return 0


cdef int choose_sampled(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef Sampled* own = <Sampled*>selector
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t k, other
    renew_moments(sample, node)
    if not outcome_varies_in(&own.tester, node):
        return False
    for k in range(own.count):
        if own.count < sample.table.p:
            other = k + draw_below(&selector.random, sample.table.p - k)
            own.order[k], own.order[other] = own.order[other], own.order[k]
        centre_variable(sample, node, own.order[k])
        test_one(&own.tester, node, own.order[k], own.tests + k)
    adjust_tests(selector.controls, own.tests, own.count)
    for k in range(own.count):
        own.eligible[k] = own.tests[k].p_value < selector.controls.alpha
    for _ in range(selector.controls.splittry):
        k = pop_strongest(own.tests, own.count, own.eligible)
        if k < 0 or split_on(selector, node, own.order[k], record.weight, split):
            return k >= 0
    return False
