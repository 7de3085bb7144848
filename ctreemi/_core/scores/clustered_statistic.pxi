# The statistic of one outcome's scores in a clustered or weighted sample.
#
# Each function g of the predictor loses its clusters' predicted effects, which makes T = sum g z
# the score of generalised least squares. Its variance is the working model's, unless the clusters'
# own totals of g z vary more than that allows. Then it is theirs, with Student's tail.

# In standard errors. From this excess to one more, the totals' variance replaces the model's.
cdef double TOLERATED_EXCESS = 0.75


cdef struct Directions:
    # Some g, each followed by its clusters' weighted totals, and orthonormal in the working model.
    double* columns
    double* metric  # the variance that goes with each of those places
    Py_ssize_t count, length
    double share_between  # of their variances, summed
    Shape of_rows, of_clusters  # of the component that they are tested against


cdef int add_clustered_statistics(
    const Locale* locale, Py_ssize_t v, const double* x, const Basis* basis,
    const Dependence* dependence, Statistic* total, double* shares_between,
) except -1 nogil:
    """Fill a share for each component."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, levels = locale.evidence.predictors[v].levels, k, j
    cdef Py_ssize_t most = count_functions(levels)
    cdef const Component* component
    cdef Directions found
    cdef Statistic part
    found.length = n + locale.clusters.count
    found.metric = take_doubles(arena, found.length * (most + 1))
    found.columns = found.metric + found.length
    for k in range(dependence.own.rank):
        component, found.count, found.share_between = dependence.components + k, 0, 0
        found.of_rows = shape_of_values(component.z, n, dependence.own.n_used)
        found.of_clusters = shape_of_values(
            component.residuals, locale.clusters.count, dependence.n_used
        )
        fill_zero(found.metric, n)
        add_scaled(found.metric, component.within, dependence.own.variances, n)
        fill_with(found.metric + n, component.between, locale.clusters.count)
        for j in range(most):
            fill_function(x, n, levels, j, found.columns + found.count * found.length)
            if add_direction(locale, x + n, basis, dependence, component, &found):
                measure_direction(locale, dependence, component, &found, &part)
                add_weighted(total, &part, weight_of_function(levels, j))
        shares_between[k] = found.share_between / max(found.count, 1)
    return give_back(arena, found.metric)


cdef inline Py_ssize_t count_functions(Py_ssize_t levels) noexcept nogil:
    return max(levels - 1, 1) if levels else 2


cdef inline double weight_of_function(Py_ssize_t levels, Py_ssize_t j) noexcept nogil:
    return BEND_WEIGHT if j and not levels else 1


cdef inline void fill_function(
    const double* x, Py_ssize_t n, Py_ssize_t levels, Py_ssize_t j, double* g
) noexcept nogil:
    """The rank and then its square; or each level but the first, whose code marks holes too."""
    cdef Py_ssize_t i
    if levels:
        for i in range(n):
            g[i] = 1.0 if x[i] == j + 1 else 0.0
    elif j:
        multiply(g, x, x, n)
    else:
        copy_values(g, x, n)


cdef inline void centre_function(
    const Component* component, const double* present, Py_ssize_t n, double* g
) noexcept nogil:
    """By generalised least squares. If only rounding is left, leave zeros."""
    cdef double weight = long_dot(present, component.centring, n)
    cdef double before = weighted_size(g, component.centring, n)
    if weight > 0:
        add_scaled(g, -long_dot(g, component.centring, n) / weight, present, n)
    if not (weight > 0 and weighted_size(g, component.centring, n) > DUST * DUST * before):
        fill_zero(g, n)


cdef bint add_direction(
    const Locale* locale, const double* present, const Basis* basis, const Dependence* dependence,
    const Component* component, Directions* found,
) noexcept nogil:
    """With the g that follows the directions so far, if it adds to them."""
    cdef Py_ssize_t n = locale.n, length = found.length, k
    cdef double* g = found.columns + found.count * length
    cdef const double* earlier
    centre_function(component, present, n, g)
    take_out_clusters(locale, component, dependence.weights, g, g + n)
    if basis.count:
        take_out(basis, g)
    sum_by_cluster(&locale.clusters, dependence.weights, g, n, g + n)
    cdef double before = weighted_squares(g, found.metric, length)
    for k in range(found.count):
        earlier = found.columns + k * length
        add_scaled(g, -weighted_dot(g, earlier, found.metric, length), earlier, length)
    cdef double variance = weighted_squares(g, found.metric, length)
    if not variance > DUST * before:
        return False
    cdef double scale = 1 / sqrt(variance)
    for k in range(length):
        g[k] *= scale
    found.count += 1
    return True


cdef int measure_direction(
    const Locale* locale, const Dependence* dependence, const Component* component,
    Directions* found, Statistic* part,
) except -1 nogil:
    """The newest direction's square, on the scale of chi-square."""
    cdef const Clusters* clusters = &locale.clusters
    cdef Py_ssize_t n = locale.n, count = clusters.count, c
    cdef const double* g = found.columns + (found.count - 1) * found.length
    cdef double* sums = take_doubles(locale.evidence.arena, 4 * count + n)
    cdef double* variances = sums + count
    cdef double* loadings = variances + count  # on the clusters' standardised totals
    cdef double* reaches = variances
    cdef double* squares = loadings + 2 * count
    multiply(squares, g, g, n)
    sum_by_cluster(clusters, g, component.z, n, sums)
    sum_by_cluster(clusters, squares, found.metric, n, variances)
    if locale.evidence.sampling.weights != NULL:  # a variance goes with their squares
        reaches = loadings + count
        for c in range(n):
            squares[c] *= fabs(dependence.weights[c])
        sum_by_cluster(clusters, squares, NULL, n, reaches)
    for c in range(count):
        variances[c] += g[n + c] * g[n + c] * component.between
        loadings[c] = g[n + c] * sqrt(component.variances[c]) / max(dependence.sizes[c], 1e-300)
    memset(part, 0, sizeof(Statistic))
    cdef double share = min(long_dot(loadings, loadings, count), 1)
    found.share_between += share
    cdef double square = as_chi_square(total_of(sums, count) ** 2, dependence, share)
    part.df, part.value = 1, allow_for_excess(locale, sums, variances, reaches, square)
    part.withheld = square - part.value
    if component.change != NULL:
        part.doubt = long_dot(g, component.change, n) ** 2
    cdef Shape shape = shape_of_values(loadings, count, dependence.n_used)
    add_tails(part, &shape, &found.of_clusters, dependence.n_used, share)
    shape = shape_under(g, found.metric, n)
    add_tails(part, &shape, &found.of_rows, dependence.own.n_used, 1 - share)
    give_back(locale.evidence.arena, sums)
    return note_work(locale.evidence.arena, found.length * (20 + found.count))


cdef double as_chi_square(double square, const Dependence* dependence, double share) noexcept nogil:
    """T^2 cannot exceed its variance's degrees of freedom, of which this share is between clusters.

    Stretch it as -log(1 - T^2 / df) would, by three terms of that series.
    """
    cdef double df = 1 / (
        share * share / max(dependence.free_between, 1)
        + (1 - share) ** 2 / max(dependence.free_within, 1)
    )
    cdef double part = min(square / df, 1)
    return square * (1 + part / 2 + part * part / 3) / (1 + 1.5 / df)


cdef double allow_for_excess(
    const Locale* locale, const double* sums, const double* variances, const double* reaches,
    double value,
) except -1 nogil:
    """Reduce a statistic if the clusters' parts of T vary more than their `variances` say.

    Each stratum's total is shared out by its clusters' `reaches`, as a true effect would be.
    """
    cdef const Clusters* clusters = &locale.clusters
    cdef double* of_strata = take_zeros(locale.evidence.arena, 3 * clusters.n_strata)
    cdef double found = 0, fourth = 0, expected = 0, unevenness = 0, share, square, usual
    cdef double* own
    cdef Py_ssize_t c
    for c in range(clusters.count):
        own = of_strata + 3 * clusters.stratum[c]
        own[0], own[1], own[2] = own[0] + sums[c], own[1] + variances[c], own[2] + reaches[c]
    for c in range(clusters.count):
        own = of_strata + 3 * clusters.stratum[c]
        share = reaches[c] / max(own[2], 1e-300)
        square = (sums[c] - share * own[0]) ** 2
        usual = variances[c] * (1 - 2 * share) + share * share * own[1]
        found, fourth = found + square, fourth + square * square
        expected, unevenness = expected + usual, unevenness + usual * variances[c]
    give_back(locale.evidence.arena, of_strata)
    if not (expected > DUST and found > expected):
        return value
    cdef double ratio = found / expected, df = max(expected * expected / unevenness, 1)
    cdef double trust = min((ratio - 1) * sqrt(df / 2) - TOLERATED_EXCESS, 1)
    if locale.evidence.distrusts_variance:
        trust, df = 1, min(df, 2 * found * found / fourth)
    if not trust > 0:
        return value
    cdef double variance = 1 - trust + trust * ratio
    df /= (trust * ratio / variance) ** 2
    return (df - 0.5) * log1p(value / variance / df)  # Wallace's (1959) normal for Student's t
