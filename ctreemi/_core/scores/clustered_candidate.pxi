# What a clustered or weighted sample adds to the test of one predictor, over all outcomes.

cdef struct ClusterTally:
    # Of the components so far. All is scratch, beginning with `shares_between`.
    double* shares_between  # of each one's variance
    double* residuals  # each one's, if there are several, scaled so that products are correlations
    Py_ssize_t count, length
    double ratios  # summed


cdef int take_tally(const Locale* locale, ClusterTally* tally) except -1 nogil:
    cdef Py_ssize_t width = total_width(locale.evidence)
    tally.length = locale.clusters.count + locale.n if locale.clusters.count and width > 1 else 0
    tally.shares_between = take_doubles(locale.evidence.arena, width * (1 + tally.length))
    tally.residuals, tally.count, tally.ratios = tally.shares_between + width, 0, 0
    return 0


cdef inline double* next_shares(const ClusterTally* tally) noexcept nogil:
    return tally.shares_between + tally.count


cdef int add_to_tally(
    const Locale* locale, const Dependence* dependence, ClusterTally* tally
) except -1 nogil:
    """An outcome's components, whose `next_shares` have been filled."""
    cdef Py_ssize_t count = locale.clusters.count, k
    cdef const double* residuals
    cdef double* scaled
    cdef double share
    for k in range(dependence.own.rank):
        if tally.length:
            residuals, share = dependence.components[k].residuals, tally.shares_between[tally.count]
            scaled = tally.residuals + tally.count * tally.length
            scale_to(scaled, residuals, count, share)
            scale_to(scaled + count, residuals + count, locale.n, 1 - share)
        tally.ratios += dependence.components[k].ratio
        tally.count += 1
    return 0


cdef inline void scale_to(
    double* scaled, const double* values, Py_ssize_t n, double squares
) noexcept nogil:
    fill_zero(scaled, n)
    add_scaled(scaled, sqrt(max(squares, 0) / max(long_dot(values, values, n), DUST)), values, n)


cdef int allow_for_correlations(
    Arena* arena, const ClusterTally* tally, Statistic* total
) except -1 nogil:
    """Components that are uncorrelated over all rows need not be so between or within clusters."""
    cdef Py_ssize_t count = tally.count, length = tally.length, a, b
    if count < 2:
        return 0
    cdef double* correlations = take_doubles(arena, count * count)
    cdef double second = 0, third = 0
    for a in range(count):
        correlations[a * count + a] = 1
        for b in range(a):
            correlations[a * count + b] = correlations[b * count + a] = long_dot(
                tally.residuals + a * length, tally.residuals + b * length, length
            )
    for a in range(count):
        for b in range(count):
            second += correlations[a * count + b] ** 2
            third += correlations[a * count + b] * dot(
                correlations + a * count, correlations + b * count, count
            )
    total.second *= second / count
    total.third *= third / count
    give_back(arena, correlations)
    return note_work(arena, count * count * length)


cdef int take_clusters_out_of_outlook(
    const Locale* locale, const ClusterTally* tally, Outlook* outlook
) except -1 nogil:
    """So that a cut is searched, as the test was made, on the scores of generalised least squares.

    A row's weight falls with its cluster's size, as far as the predictor varies between clusters.
    """
    outlook.ratio = tally.ratios / max(tally.count, 1)
    if not outlook.ratio > 0:
        return 0
    cdef const int32_t* cluster = locale.clusters.of_row
    cdef Py_ssize_t n = locale.n, count = locale.clusters.count, k, i, c
    cdef double* sizes = take_zeros(locale.evidence.arena, 3 * count)
    cdef double* kept = sizes + count
    cdef double* effects = kept + count
    cdef double* weights = outlook.weights
    cdef double* scores
    cdef double between = total_of(tally.shares_between, tally.count) / tally.count, mean
    for i in range(n):
        sizes[cluster[i]] += weights[i]
    for c in range(count):
        kept[c] = 1 - shrinkage_for(outlook.ratio, sizes[c]) * sizes[c]
    for k in range(total_width(locale.evidence)):
        scores = outlook.scores + k * n
        fill_zero(effects, count)
        for i in range(n):
            effects[cluster[i]] += scores[i]
        mean = long_dot(effects, kept, count) / long_dot(sizes, kept, count)
        for c in range(count):
            effects[c] = shrinkage_for(outlook.ratio, sizes[c]) * effects[c] + kept[c] * mean
        for i in range(n):
            scores[i] -= weights[i] * effects[cluster[i]]
    for i in range(n):
        weights[i] *= 1 - between + between * kept[cluster[i]]
    return give_back(locale.evidence.arena, sizes)
