# The statistic of one outcome's scores, T = sum w r (x) g, and its tail.
#
# With z the whitened w r, its variance is the sum of v g g'. For a near row, v is its own |z|^2. A
# sure row's outcome is independent of g in a true leaf, so its v is w^2 times its block's mean of
# |z|^2 / w^2. That variance does not grow with a small group's effect, as its own |z|^2 would.

cdef int take_standardised(
    const Locale* locale, const Scores* scores, Standardised* own
) except -1 nogil:
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, width = scores.width, a, b, i
    own.map = take_doubles(arena, width * width + n * (width + 1))
    own.n, own.z, own.change = n, own.map + width * width, NULL
    own.variances = own.z + n * width
    cdef double* covariance = take_doubles(arena, width * width + n * width)
    cdef double* weighted = covariance + width * width
    for a in range(width):
        multiply(weighted + a * n, scores.weights, scores.residuals + a * n, n)
        for b in range(a + 1):
            covariance[a * width + b] = long_dot(weighted + a * n, weighted + b * n, n)
            covariance[b * width + a] = covariance[a * width + b]
    own.rank = whiten(covariance, width, own.map)
    apply_map(own, width, weighted, own.z)
    give_back(arena, covariance)
    cdef int64_t used = 0
    for i in range(n):
        used += scores.weights[i] != 0
    own.n_used, own.n_free = used, used - scores.basis.count
    if own.rank:
        share_out_variance(locale, scores.weights, own)
    return note_work(arena, n * width * width)


cdef inline bint can_test(const Standardised* own) noexcept nogil:
    return own.rank and own.n_free > 2


cdef void apply_map(
    const Standardised* own, Py_ssize_t width, const double* weighted, double* z
) noexcept nogil:
    cdef Py_ssize_t n = own.n, k, a
    fill_zero(z, n * own.rank)
    for k in range(own.rank):
        for a in range(width):
            add_scaled(z + k * n, own.map[k * width + a], weighted + a * n, n)


cdef void take_sizes(const Standardised* own, double* sizes) noexcept nogil:
    """Each row's |z|^2."""
    cdef Py_ssize_t n = own.n, k, i
    multiply(sizes, own.z, own.z, n)
    for k in range(1, own.rank):
        for i in range(n):
            sizes[i] += own.z[k * n + i] * own.z[k * n + i]


cdef int share_out_variance(
    const Locale* locale, const double* weights, Standardised* own
) except -1 nogil:
    cdef Py_ssize_t n_sure = locale.membership.n_sure, i
    cdef double* variances = own.variances
    cdef double* totals
    cdef double mean
    take_sizes(own, variances)
    if locale.block == NULL:
        mean = total_of(variances, n_sure) / max(long_dot(weights, weights, n_sure), 1e-300)
        for i in range(n_sure):
            variances[i] = weights[i] * weights[i] * mean
    else:
        totals = take_zeros(locale.evidence.arena, 2 * locale.n_blocks)
        for i in range(n_sure):
            totals[2 * locale.block[i]] += variances[i]
            totals[2 * locale.block[i] + 1] += weights[i] * weights[i]
        for i in range(n_sure):
            mean = totals[2 * locale.block[i]] / max(totals[2 * locale.block[i] + 1], 1e-300)
            variances[i] = weights[i] * weights[i] * mean
        give_back(locale.evidence.arena, totals)
    for i in range(own.n):
        variances[i] *= 1.0 / own.rank
    return 0


cdef int take_change(
    const Locale* locale, const Scores* scores, const double* present, const double* known,
    Standardised* own,
) except -1 nogil:
    """Set own.change, against the sure rows under only their survey weights."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, n_sure = locale.membership.n_sure, a, i
    own.change = take_doubles(arena, n * own.rank)
    cdef double* plain = take_zeros(arena, n * (1 + scores.width))
    cdef double* gaps = plain + n
    cdef const double* residuals
    multiply(plain, present, known, n_sure)
    weigh_by_sampling(locale, plain)
    cdef double count = max(total_of(plain, n), 1e-100), mean
    cdef double scale = total_of(scores.weights, n) / count
    for a in range(scores.width):
        residuals = scores.residuals + a * n
        mean = long_dot(plain, residuals, n) / count
        for i in range(n):
            gaps[a * n + i] = (
                scores.weights[i] * residuals[i] - scale * plain[i] * (residuals[i] - mean)
            )
    apply_map(own, scores.width, gaps, own.change)
    return give_back(arena, plain)


cdef inline double skewness_of_levels(double levels) noexcept nogil:
    """By how much, for indicators, `skewness` exceeds `skew_of_size`."""
    return (levels - 1) * (levels - 2) if levels > 2 else 0


cdef int measure_shape(Arena* arena, const Standardised* own, Shape* shape) except -1 nogil:
    cdef double* sizes = take_doubles(arena, own.n)
    cdef Py_ssize_t k
    take_sizes(own, sizes)
    shape.kurtosis = own.n_used * long_dot(sizes, sizes, own.n) - own.rank * (own.rank + 2)
    shape.skew_of_size = 0
    for k in range(own.rank):
        shape.skew_of_size += own.n_used * long_dot(own.z + k * own.n, sizes, own.n) ** 2
    shape.skewness = shape.skew_of_size + skewness_of_levels(own.rank + 1)
    return give_back(arena, sizes)


cdef inline void add_tails(
    Statistic* statistic, const Shape* predictor, const Shape* outcome, double n, double share
) noexcept nogil:
    """For n terms, which have this share of the variance."""
    cdef double fourth = share * share * max(predictor.kurtosis * outcome.kurtosis, 0) / n
    statistic.heavy_second += fourth
    statistic.heavy_third += 12 * fourth + share * share * share * (
        6 * predictor.skew_of_size * outcome.skew_of_size
        + 4 * predictor.skewness * outcome.skewness
    ) / n


cdef inline Shape shape_from(
    double total, double second, double third, double fourth
) noexcept nogil:
    """From the sums of a centred column's weights and of its weighted powers."""
    cdef double skewness = total * third * third / second ** 3
    return Shape(total * fourth / (second * second) - 3, skewness, skewness)


cdef Shape shape_under(const double* g, const double* variances, Py_ssize_t n) noexcept nogil:
    cdef double sums[5]
    sum_central_powers(g, 0, variances, NULL, n, sums)
    return shape_from(sums[0], max(sums[2], 1e-100), sums[3], sums[4])


cdef int centring_factors(
    const Locale* locale, const double* weights, const Standardised* own, double* variances
) except -1 nogil:
    """Fill v for a g that was centred too, and so lost a row's worth in each block."""
    cdef Py_ssize_t i
    cdef double lost = max(own.n_used - 1, 1) / max(own.n_free - 1, 1e-9), size
    if locale.block == NULL:
        for i in range(own.n):
            variances[i] = own.variances[i] * (lost * own.n_used / max(own.n_used - 1, 1))
        return 0
    cdef double* sizes = take_zeros(locale.evidence.arena, locale.n_blocks)
    for i in range(own.n):
        sizes[locale.block[i]] += weights[i] != 0
    for i in range(own.n):
        size = sizes[locale.block[i]]
        variances[i] = own.variances[i] * (lost * size / max(size - 1, 1))
    return give_back(locale.evidence.arena, sizes)


cdef void take_score_statistic(
    const Standardised* own, const Shape* outcome, const double* variances, const double* g,
    Statistic* statistic,
) noexcept nogil:
    """For one centred g."""
    cdef Py_ssize_t n = own.n, k
    cdef double variance = weighted_squares(g, variances, n)
    if not variance > 0:
        return
    statistic.df = own.rank
    for k in range(own.rank):
        statistic.value += long_dot(g, own.z + k * n, n) ** 2 / variance
        if own.change != NULL:
            statistic.doubt += long_dot(g, own.change + k * n, n) ** 2 / variance
    cdef Shape shape = shape_under(g, variances, n)
    add_tails(statistic, &shape, outcome, own.n_used, 1)


cdef int sum_by_code(
    Arena* arena, const double* codes, const double* values, Py_ssize_t n, double* sums,
    Py_ssize_t levels,
) except -1 nogil:
    """Rows take turns among four sets of sums. With few levels, each would wait for the last."""
    cdef double* parts = take_zeros(arena, 4 * levels)
    cdef Py_ssize_t i, k
    for i in range(n // 4):
        for k in range(4):
            parts[4 * <Py_ssize_t>codes[4 * i + k] + k] += values[4 * i + k]
    for i in range(n - n % 4, n):
        parts[4 * <Py_ssize_t>codes[i]] += values[i]
    for k in range(levels):
        sums[k] = (parts[4 * k] + parts[4 * k + 1]) + (parts[4 * k + 2] + parts[4 * k + 3])
    return give_back(arena, parts)


cdef int take_level_statistic(
    Arena* arena, const Standardised* own, const Shape* outcome, const double* weights,
    const double* codes, Py_ssize_t levels, Statistic* statistic,
) except -1 nogil:
    """For the indicators of a nominal predictor's levels. Without a shape, skip the tails."""
    cdef Py_ssize_t n = own.n, k, level
    cdef double* variances = take_doubles(arena, 2 * levels)
    cdef double* sizes = variances + levels
    cdef double present = 0, rarity = 0, lost = (own.n_free - 1) / own.n_used
    cdef Shape shape
    sum_by_code(arena, codes, own.variances, n, variances, levels)
    if weights == own.variances:
        copy_values(sizes, variances, levels)
    else:
        sum_by_code(arena, codes, weights, n, sizes, levels)
    for level in range(levels):
        if is_present(variances[level], 1):
            present += 1
            rarity += 1 / variances[level]
    if present > 1:
        statistic.df = (present - 1) * own.rank
        for k in range(own.rank):
            statistic.value += lost * between_levels(
                arena, own.z + k * n, codes, n, variances, levels
            )
            if own.change != NULL:
                statistic.doubt += lost * between_levels(
                    arena, own.change + k * n, codes, n, variances, levels
                )
    if present > 1 and outcome != NULL:
        rarity -= present * present
        shape = Shape(rarity - 2 * (present - 1), rarity, rarity + skewness_of_levels(present))
        add_tails(statistic, &shape, outcome, own.n_used, 1)
    return give_back(arena, variances)


cdef double between_levels(
    Arena* arena, const double* z, const double* codes, Py_ssize_t n, const double* variances,
    Py_ssize_t levels,
) except -1 nogil:
    """The levels' squared sums over their variances, less the part that a common mean explains.

    Each level's weight follows the variances.
    """
    cdef const double* sizes = variances + levels
    cdef double* sums = take_doubles(arena, levels)
    cdef double squares = 0, cross = 0, information = 0
    cdef Py_ssize_t i
    sum_by_code(arena, codes, z, n, sums, levels)
    for i in range(levels):
        if is_present(variances[i], 1):
            squares += sums[i] * sums[i] / variances[i]
            cross += sums[i] * sizes[i] / variances[i]
            information += sizes[i] * sizes[i] / variances[i]
    give_back(arena, sums)
    return max(squares - cross * cross / information, 0) if information > 0 else 0


cdef int compare_within_blocks(
    const Locale* locale, const Basis* basis, const Standardised* own, const double* codes,
    Py_ssize_t levels, Statistic* statistic,
) except -1 nogil:
    """Replace the levels' form by that of their indicators' residuals.

    Levels that go with the blocks vary far less within them than their sizes suggest.
    """
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = own.n, rank = own.rank, level, k, i
    cdef double* g = take_zeros(arena, 2 * n + 2 * levels * (levels + rank))
    cdef double* variances = g + n
    cdef double* covariance = variances + n
    cdef double* whitener = covariance + levels * levels
    cdef double* sums = whitener + levels * levels  # of g z, and then of g times its change
    centring_factors(locale, basis.weights, own, variances)
    for level in range(levels):
        for i in range(n):
            g[i] = codes[i] == level
        if not take_out(basis, g):
            continue
        for k in range(rank):
            sums[k * levels + level] = long_dot(g, own.z + k * n, n)
            if own.change != NULL:
                sums[(rank + k) * levels + level] = long_dot(g, own.change + k * n, n)
        multiply(g, g, variances, n)
        take_out_transposed(basis, g)
        for i in range(n):
            covariance[level * levels + <Py_ssize_t>codes[i]] += g[i]
        note_work(arena, n * (4 + rank + basis.count) + levels * levels)
    cdef Py_ssize_t count = whiten(covariance, levels, whitener)
    statistic.value, statistic.doubt, statistic.df = 0, 0, count * rank
    for i in range(count):
        for k in range(rank):
            statistic.value += dot(whitener + i * levels, sums + k * levels, levels) ** 2
            statistic.doubt += dot(whitener + i * levels, sums + (rank + k) * levels, levels) ** 2
    return give_back(arena, g)


# Beside the rank's 1. The square finds a U shape, and a third of a step that is far off centre.
cdef double BEND_WEIGHT = 0.6
# Half of the change that weighting makes counts as a standard error.
cdef double DOUBT_SHARE = 0.25


cdef void add_weighted(Statistic* total, const Statistic* part, double weight) noexcept nogil:
    total.value += weight * part.value
    total.df += weight * part.df
    total.withheld += weight * part.withheld
    total.doubt += weight * part.doubt
    total.second += weight * weight * 2 * part.df
    total.third += weight * weight * weight * 8 * part.df
    total.heavy_second += weight * weight * part.heavy_second
    total.heavy_third += weight * weight * weight * part.heavy_third


cdef Test test_of(const Statistic* total) noexcept nogil:
    """By the larger of the tails with and without the allowance for heavy ones."""
    if not total.df:
        return Test(NAN, NAN, NAN)
    cdef double value = total.value / (1 + DOUBT_SHARE * total.doubt / total.df)
    cdef double excess = unbounded(value, total) - total.df
    cdef double tail = pearson_tail(excess, total.second, total.third)
    if total.heavy_third > 0:
        tail = max(tail, pearson_tail(
            excess, total.second + total.heavy_second, total.third + total.heavy_third
        ))
    return Test(value, total.df, tail)


cdef inline double unbounded(double value, const Statistic* total) noexcept nogil:
    """In few rows the statistic meets its ceiling, and chi-square has none. Stretch it as
    -log(1 - share) would, by the first two terms of that series, and keep its mean.
    """
    if not total.ceiling:
        return value
    return value * (2 * total.ceiling + min(value, total.ceiling)) / (
        2 * total.ceiling + total.df + 2
    )


cdef inline double pearson_tail(double excess, double second, double third) noexcept nogil:
    """Beyond the mean plus `excess`, in the shifted gamma distribution with these cumulants."""
    cdef double scale = third / (2 * second), shape = second / (scale * scale)
    return gamma_tail(shape + excess / scale, shape)
