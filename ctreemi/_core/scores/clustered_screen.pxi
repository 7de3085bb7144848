# The quick test in a clustered or weighted sample: the working model's, with no look at its fit.
#
# The clusters' effects come out of z once, and not out of every g. Then the covariance of two T is
# sum within v g g' + sum pull G G', over the rows and over the clusters' weighted totals G.

cdef struct Screener:
    # For one component.
    double* z  # less its clusters' predicted effects
    double* pulls
    double* reaches  # by which G^2 counts in the variance between clusters


cdef Screener* take_screeners(const Locale* locale, const Dependence* dependence) except NULL nogil:
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, count = locale.clusters.count, rank = dependence.own.rank, k, i, c
    cdef Screener* screeners = <Screener*>take(arena, rank * sizeof(Screener))
    cdef double* room = take_doubles(arena, rank * (n + 2 * count))
    cdef const Component* component
    cdef Screener* own
    cdef double kept, size
    for k in range(rank):
        component, own = dependence.components + k, screeners + k
        own.z = room + k * (n + 2 * count)
        own.pulls, own.reaches = own.z + n, own.z + n + count
        for c in range(count):
            own.pulls[c] = component.shrinkage[c] * component.sums[c]
        for i in range(n):
            own.z[i] = component.z[i] - dependence.weights[i] * own.pulls[locale.clusters.of_row[i]]
        for c in range(count):
            kept = 1 - component.shrinkage[c] * dependence.totals[c]
            size = max(dependence.sizes[c], 1e-100)
            own.pulls[c] = component.between * kept * kept - (
                component.within * dependence.variances[c] / size
                * component.shrinkage[c] * (1 + kept)
            )
            own.reaches[c] = component.variances[c] * (kept / size) ** 2
    return screeners


cdef int screen_in_clusters(
    const Locale* locale, Py_ssize_t v, const double* x, const Dependence* dependence,
    const Screener* screeners, Statistic* total, double* shares_between,
) except -1 nogil:
    """Fill a share for each component."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, count = locale.clusters.count, k, a, b
    cdef Py_ssize_t levels = locale.evidence.predictors[v].levels, size = count_functions(levels)
    cdef double* g = take_doubles(arena, size * (n + count + 3 * size + 1))
    cdef double* totals = g + size * n
    cdef double* covariance = totals + size * count
    cdef double* between = covariance + size * size
    cdef double* whitener = between + size * size
    cdef double* sums = whitener + size * size
    cdef const Component* component
    for k in range(dependence.own.rank):
        component = dependence.components + k
        for a in range(size):
            fill_function(x, n, levels, a, g + a * n)
            centre_function(component, x + n, n, g + a * n)
            sum_by_cluster(&locale.clusters, dependence.weights, g + a * n, n, totals + a * count)
            sums[a] = long_dot(g + a * n, screeners[k].z, n)
            for b in range(a + 1):
                covariance[a * size + b] = covariance[b * size + a] = component.within * (
                    weighted_dot(g + a * n, g + b * n, dependence.own.variances, n)
                ) + weighted_dot(totals + a * count, totals + b * count, screeners[k].pulls, count)
                between[a * size + b] = between[b * size + a] = weighted_dot(
                    totals + a * count, totals + b * count, screeners[k].reaches, count
                )
        shares_between[k] = add_whitened(
            dependence, sums, covariance, between, whitener, levels, total
        )
    give_back(arena, g)
    return note_work(arena, dependence.own.rank * n * size * (size + 8))


cdef double add_whitened(
    const Dependence* dependence, const double* sums, const double* covariance,
    const double* between, double* whitener, Py_ssize_t levels, Statistic* total,
) noexcept nogil:
    """Return the mean share of the variance that is between clusters."""
    cdef Py_ssize_t size = count_functions(levels), rank = whiten(covariance, size, whitener), j, a
    cdef const double* row
    cdef double share, shares = 0
    cdef Statistic part
    memset(&part, 0, sizeof(Statistic))
    for j in range(rank):
        row, share = whitener + j * size, 0
        for a in range(size):
            share += row[a] * dot(row, between + a * size, size)
        share = min(share, 1)
        part.df, part.value = 1, as_chi_square(dot(row, sums, size) ** 2, dependence, share)
        add_weighted(total, &part, weight_of_function(levels, j))
        shares += share
    return shares / max(rank, 1)
