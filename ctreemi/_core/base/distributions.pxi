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


cdef double gamma_tail(double x, double shape) noexcept nogil:
    """P(G > x) for a gamma variable of scale 1: by a series below its mean, and else a fraction."""
    if not x > 0:
        return 1
    cdef double front = exp(shape * log(x) - x - lgamma(shape)), term = 1 / shape, total = term
    cdef double i = 0, b = x + 1 - shape, c = INFINITY, d = 1 / b
    if x < shape + 1:
        while term > 1e-15 * total:
            i += 1
            term *= x / (shape + i)
            total += term
        return max(1 - front * total, 0)
    total = d
    while fabs(c * d - 1) > 1e-13:
        i, b = i + 1, b + 2
        d, c = 1 / (b + i * (shape - i) * d), b + i * (shape - i) / c
        total *= c * d
    return front * total


cdef double beta_fraction(double a, double b, double x) noexcept nogil:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    cdef double c = 1, d = 1 / (1 - (a + b) * x / (a + 1)), value = d, term, i
    cdef Py_ssize_t step
    for step in range(2, 20000):
        i = step // 2
        if step % 2:
            term = -(a + i) * (a + b + i) * x / ((a + 2 * i) * (a + 2 * i + 1))
        else:
            term = i * (b - i) * x / ((a + 2 * i - 1) * (a + 2 * i))
        d, c = 1 / (1 + term * d + 1e-300), 1 + term / c + 1e-300
        value *= c * d
        if step % 2 and fabs(c * d - 1) < 1e-12:
            break
    return value


cdef double f_tail(double statistic, double df1, double df2) noexcept nogil:
    """P(F > statistic). Neither df need be whole, and df2 may be infinite."""
    if not statistic > 0:
        return 1
    cdef double a = min(df2, 1e7) / 2, b = df1 / 2, odds = b * statistic / a
    cdef double front = exp(
        lgamma(a + b) - lgamma(a) - lgamma(b) - a * log1p(odds) - b * log1p(1 / odds)
    )
    if odds > (b + 1) / (a + 1):
        return front * beta_fraction(a, b, 1 / (1 + odds)) / a
    return 1 - front * beta_fraction(b, a, odds / (1 + odds)) / b


cdef double pooled_df(double k, double m, double riv) noexcept nogil:
    """The denominator df of a pooled test of k quantities (Li, Raghunathan and Rubin 1991)."""
    cdef double t = k * (m - 1)
    if riv < 1e-12:
        return INFINITY
    if t > 4:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    return t * (1 + 1 / k) * (1 + 1 / riv) ** 2 / 2
