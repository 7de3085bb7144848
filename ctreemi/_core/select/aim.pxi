# The one score of a predictor, and the one of the outcomes, that go together most in the observed
# rows. The pooled test then asks whether the imputations show the same.

cdef struct Aim:
    double* of_predictor  # each level's score, or the coefficients of the rank and of its square
    double* of_outcomes  # the coefficient of each component of h
    double low, high  # of the ranks that were seen, beyond which the bend might turn back
    double ratio  # as in the Outlook


cdef int take_aim(
    const Locale* locale, Py_ssize_t v, const Outlook* outlook, Aim* aim
) except -1 nogil:
    cdef const Evidence* evidence = locale.evidence
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = locale.n, q = total_width(evidence), j, k
    cdef Py_ssize_t levels = evidence.predictors[v].levels, count = levels if levels else 2
    cdef double* x = take_candidate(locale, v)
    cdef double* sums = take_zeros(arena, (q + 1) * count + q)  # for each component, and each g
    cdef double* g_scales = sums + q * count
    cdef double* h_scales = g_scales + count
    cdef double slope = 0
    aim.ratio = outlook.ratio
    if levels:
        sum_by_level(outlook, x, n, q, levels, sums, g_scales)
    else:
        find_seen_ranks(outlook.weights, x, n, aim)
        slope = sum_line_and_bend(outlook, x, n, q, sums, g_scales)
    for k in range(q):
        h_scales[k] = inverse_root(long_dot(outlook.scores + k * n, outlook.scores + k * n, n))
        for j in range(count):
            sums[k * count + j] *= h_scales[k] * g_scales[j]
    aim.of_predictor = reserve_doubles(arena, aim.of_predictor, count)
    aim.of_outcomes = reserve_doubles(arena, aim.of_outcomes, q)
    find_leading_pair(sums, q, count, aim)
    multiply(aim.of_predictor, aim.of_predictor, g_scales, count)
    multiply(aim.of_outcomes, aim.of_outcomes, h_scales, q)
    if not levels:
        aim.of_predictor[0] -= slope * aim.of_predictor[1]
    return give_back(arena, x)


cdef void find_seen_ranks(
    const double* weights, const double* ranks, Py_ssize_t n, Aim* aim
) noexcept nogil:
    cdef double low = 1, high = -1, rank
    cdef Py_ssize_t i
    for i in range(n):
        rank = ranks[i] * (weights[i] / weights[i])  # NaN without a weight, and so passed over
        low = rank if rank < low else low
        high = rank if rank > high else high
    aim.low, aim.high = low, high


cdef inline double inverse_root(double squares) noexcept nogil:
    return 1 / sqrt(squares) if squares > 0 else 0


cdef void sum_by_level(
    const Outlook* outlook, const double* codes, Py_ssize_t n, Py_ssize_t q, Py_ssize_t levels,
    double* sums, double* scales,
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n):
        scales[<Py_ssize_t>codes[i]] += outlook.weights[i]
    for i in range(levels):
        scales[i] = inverse_root(scales[i])
    for k in range(q):
        for i in range(n):
            sums[k * levels + <Py_ssize_t>codes[i]] += outlook.scores[k * n + i]


cdef double sum_line_and_bend(
    const Outlook* outlook, double* x, Py_ssize_t n, Py_ssize_t q, double* sums, double* scales
) noexcept nogil:
    """The bend is x^2 less its regression on x, whose slope this returns. x has room for both."""
    cdef const double* weights = outlook.weights
    cdef double* bend = x + n
    cdef double total = total_of(weights, n), mean = long_dot(x, weights, n) / total
    cdef double mean_square = weighted_squares(x, weights, n) / total
    cdef Py_ssize_t i, k
    for i in range(n):
        x[i], bend[i] = x[i] - mean, x[i] * x[i] - mean_square
    scales[0] = inverse_root(weighted_squares(x, weights, n))
    cdef double slope = weighted_dot(x, bend, weights, n) * scales[0] * scales[0]
    cdef double before = weighted_squares(bend, weights, n)
    add_scaled(bend, -slope, x, n)
    cdef double left = weighted_squares(bend, weights, n)
    scales[1] = sqrt(BEND_WEIGHT / left) if left > DUST * before else 0
    for k in range(q):
        sums[2 * k] = long_dot(x, outlook.scores + k * n, n)
        sums[2 * k + 1] = long_dot(bend, outlook.scores + k * n, n)
    return slope


cdef void find_leading_pair(
    const double* sums, Py_ssize_t q, Py_ssize_t count, Aim* aim
) noexcept nogil:
    """One step of the power method on the q x count matrix, from its longest row."""
    cdef const double* longest = sums
    cdef double length
    cdef Py_ssize_t k
    for k in range(q):
        length = long_dot(sums + k * count, sums + k * count, count)
        if length > long_dot(longest, longest, count) * (1 + TIE):
            longest = sums + k * count
    fill_zero(aim.of_predictor, count)
    for k in range(q):
        aim.of_outcomes[k] = long_dot(sums + k * count, longest, count)
        add_scaled(aim.of_predictor, aim.of_outcomes[k], sums + k * count, count)
