# The order in which a node tries its variables.

cdef double SMALLEST_DISTINCT_P = 1.5e-154  # as in partykit
cdef double P_VALUE_TIE = 1e-7  # a tail probability magnifies its statistic's rounding error


cdef inline bint is_stronger(const Test* test, const Test* other) noexcept nogil:
    """Whether `test`, of a later column, comes before `other`."""
    cdef double p = max(test.p_value, SMALLEST_DISTINCT_P)
    cdef double other_p = max(other.p_value, SMALLEST_DISTINCT_P)
    if test.p_value == test.p_value and fabs(p - other_p) > P_VALUE_TIE * p:
        return p < other_p
    return test.statistic >= other.statistic * (1 - TIE)


cdef Py_ssize_t count_tested(const Test* tests, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t v, count = 0
    for v in range(p):
        count += tests[v].statistic == tests[v].statistic
    return count


cdef Py_ssize_t adjust_tests(const Controls* controls, Test* tests, Py_ssize_t p) noexcept nogil:
    """Return the number of tests that the p-values were adjusted for."""
    cdef Py_ssize_t v, tested = count_tested(tests, p) if controls.adjust else 1
    for v in range(p):
        if controls.by_statistic:
            tests[v].p_value = NAN
        elif controls.adjust:
            tests[v].p_value = sidak(tests[v].p_value, tested)
    return tested


cdef Py_ssize_t pop_strongest(const Test* tests, Py_ssize_t p, uint8_t* eligible) noexcept nogil:
    """Remove the strongest variable from the eligible ones and return it, or -1."""
    cdef Py_ssize_t v, best = -1
    for v in range(p):
        if eligible[v] and (best < 0 or is_stronger(tests + v, tests + best)):
            best = v
    if best >= 0:
        eligible[best] = False
    return best
