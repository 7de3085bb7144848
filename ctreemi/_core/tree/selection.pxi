# How a node picks the variables to split on.

cdef enum Selection:
    BY_TEST
    CALIBRATED
    GREEDY  # the variable with the best split, and no test


cdef struct Controls:
    Selection selection
    Form test_form
    Form split_form
    bint adjust  # by Sidak's formula, over the variables that can be tested
    double alpha
    double minsplit
    double minbucket
    double minprob
    Py_ssize_t maxdepth
    Py_ssize_t splittry


cdef Controls read_controls(object source) except *:
    cdef Controls controls
    controls.selection = BY_TEST
    controls.test_form = Form[source.teststat.upper()]
    controls.split_form = Form[source.splitstat.upper()]
    controls.adjust = source.testtype == "bonferroni"
    controls.alpha = source.alpha
    controls.minsplit = source.minsplit
    controls.minbucket = source.minbucket
    controls.minprob = source.minprob
    controls.maxdepth = 1 << 30 if source.maxdepth is None else source.maxdepth
    controls.splittry = source.splittry
    return controls


cdef double SMALLEST_DISTINCT_P = 1.5e-154  # as in partykit
cdef double P_VALUE_TIE = 1e-7  # a tail probability magnifies its statistic's rounding error


cdef inline bint is_stronger(const Test* test, const Test* other) noexcept nogil:
    """Whether `test`, of a later column, comes before `other`."""
    cdef double p = max(test.p_value, SMALLEST_DISTINCT_P)
    cdef double other_p = max(other.p_value, SMALLEST_DISTINCT_P)
    if fabs(p - other_p) > P_VALUE_TIE * p:
        return p < other_p
    return test.statistic >= other.statistic * (1 - TIE)


cdef Py_ssize_t count_tested(const Test* tests, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t v, count = 0
    for v in range(p):
        count += tests[v].statistic == tests[v].statistic
    return count


cdef int test_variables(
    Tester* tester, const Controls* controls, Node* node, Test* tests
) except -1 nogil:
    cdef Py_ssize_t p = tester.sample.p, v, tested
    for v in range(p):
        test_variable(tester, node, v, tests + v)
    if controls.adjust:
        tested = count_tested(tests, p)
        for v in range(p):
            tests[v].p_value = sidak(tests[v].p_value, tested)
    return 0


cdef Py_ssize_t take_strongest(const Test* tests, Py_ssize_t p, uint8_t* eligible) noexcept nogil:
    """Remove the strongest variable from the eligible ones and return it, or -1."""
    cdef Py_ssize_t v, best = -1
    for v in range(p):
        if eligible[v] and (best < 0 or is_stronger(tests + v, tests + best)):
            best = v
    if best >= 0:
        eligible[best] = False
    return best
