# Tail probabilities. None is computed as 1 - cdf, so small values keep their digits.

cdef double chi_square_tail(double statistic, Py_ssize_t df) noexcept nogil:
    """P(X > statistic), by the finite sum that a whole number of degrees of freedom allows."""
    if statistic <= 0:
        return 1
    cdef double x = statistic / 2
    cdef double odd_part = erfc(sqrt(x)) if df % 2 else 0
    if df < 2:
        return odd_part
    # The terms are x^a / Gamma(a + 1), for a = 0, 1, ... or a = 1/2, 3/2, ... below df / 2.
    cdef double a = 0.5 if df % 2 else 0
    cdef double term = 2 * sqrt(x / M_PI) if df % 2 else 1
    cdef double total = term, log_scale = -x
    for _ in range(df // 2 - 1):
        a += 1
        term *= x / a
        total += term
        if total > 1e100:
            log_scale += log(total)
            term /= total
            total = 1
    if log_scale > -700:
        return min(odd_part + total * exp(log_scale), 1.0)
    return min(odd_part + exp(log(total) + log_scale), 1.0)


cdef inline double sidak(double p_value, double tests) noexcept nogil:
    """1 - (1 - p)^k."""
    return -expm1(tests * log1p(-p_value))
