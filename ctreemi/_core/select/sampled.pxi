# A forest's choice: ctree's, among `mtry` predictors. It spends nothing on the others, and keeps
# no tests.

cdef struct Sampled:
    Selector selector
    Tester tester
    int32_t* order  # of the predictors; a node's candidates are drawn to its front
    Py_ssize_t count  # of those
    Test* tests  # a statistic becomes NaN once its predictor has been tried


cdef Selector* new_sampled(
    const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(Sampled), sample, controls, fitted)
    cdef Sampled* own = <Sampled*>selector
    cdef Py_ssize_t p = sample.table.p
    init_tester(&own.tester, sample, controls)
    own.order, own.count = reserve_ints(sample.arena, NULL, p), min(controls.mtry or p, p)
    own.tests = <Test*>reserve(sample.arena, NULL, own.count * sizeof(Test))
    own.tester.defers_tails = True
    selector.may_subtract = own.count == p and not changes_between_nodes(&sample.influence)
    selector.begin, selector.choose, selector.may_pack = begin_sampled, choose_sampled, True
    return selector


cdef int begin_sampled(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    count_up((<Sampled*>selector).order, root.sample.table.p)
    return 0


cdef int choose_sampled(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    cdef Sampled* own = <Sampled*>selector
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t k, other
    if not selector.may_subtract:
        renew_moments(sample, node)
    if not outcome_varies_in(&own.tester, node):
        return False
    if own.count < sample.table.p:
        for k in range(own.count):
            other = k + draw_below(&selector.random, sample.table.p - k)
            own.order[k], own.order[other] = own.order[other], own.order[k]
    if not selector.may_subtract:
        centre_variables(sample, node, own.order, own.count)
    for k in range(own.count):
        test_one(&own.tester, node, own.order[k], own.tests + k)
    cdef Py_ssize_t tested = count_tested(own.tests, own.count) if selector.controls.adjust else 1
    cdef double p_value
    for _ in range(selector.controls.splittry):
        k = find_strongest(own.tests, own.count)
        if k < 0:
            break
        p_value = with_tail(own.tests + k).p_value
        if not (sidak(p_value, tested) if tested > 1 else p_value) < selector.controls.alpha:
            break
        if split_on(selector, node, own.order[k], record.weight, split):
            return True
        own.tests[k].statistic = NAN
    return False


cdef inline const Test* with_tail(Test* test) noexcept nogil:
    if test.p_value != test.p_value:
        test.p_value = chi_square_tail(test.statistic, <Py_ssize_t>test.df)
    return test


cdef Py_ssize_t find_strongest(Test* tests, Py_ssize_t count) noexcept nogil:
    """Or -1. Tails are dear, and tests of one df need none to be compared."""
    cdef Py_ssize_t best = -1, k
    for k in range(count):
        if tests[k].statistic != tests[k].statistic:
            continue
        if best < 0:
            best = k
        elif tests[k].df == tests[best].df:
            best = k if tests[k].statistic >= tests[best].statistic * (1 - TIE) else best
        elif tests[k].df > tests[best].df and tests[k].statistic < tests[best].statistic:
            continue
        elif is_stronger(with_tail(tests + k), with_tail(tests + best)):
            best = k
    return best
