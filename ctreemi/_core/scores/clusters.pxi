# The working model of clustered rows: an effect for each cluster, and independent errors.
#
# A component z of the standardised scores has Var(z_i) = within v_i + between w_i^2, and
# Cov(z_i, z_j) = between w_i w_j in one cluster. Both parts are estimated as in a true leaf.

cdef enum:
    REML_STEPS = 4


cdef double PRIOR_PAIRS = 2  # of rows that are independent, which steady `within` in tiny clusters
# Between over within. Beyond it, what a predictor's cluster means show would be lost.
cdef double HIGHEST_RATIO = 4
cdef double LEAST_KEPT = 0.05  # of a cluster's variance, once the mean has been taken out


cdef inline void sum_by_cluster(
    const Clusters* clusters, const double* a, const double* b, Py_ssize_t n, double* sums
) noexcept nogil:
    sum_by_group(clusters.of_row, a, b, n, sums, clusters.count)


cdef int take_dependence(
    const Locale* locale, const Scores* scores, const Standardised* own, Dependence* dependence
) except -1 nogil:
    """All is scratch, beginning with `totals`."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, count = locale.clusters.count, k
    dependence.totals = take_doubles(arena, 4 * count + own.rank * (4 * count + 2 * n))
    dependence.sizes = dependence.totals + count
    dependence.squares = dependence.sizes + count
    dependence.variances = dependence.squares + count
    dependence.components = <Component*>take(arena, own.rank * sizeof(Component))
    dependence.weights, dependence.own = scores.weights, own
    sum_weights(locale, dependence)
    count_freedom(locale, &scores.basis, dependence)
    cdef Component* component
    for k in range(own.rank):
        component = dependence.components + k
        component.z = own.z + k * n
        component.change = NULL if own.change == NULL else own.change + k * n
        component.sums = dependence.variances + count + k * (4 * count + 2 * n)
        component.variances = component.sums + count
        component.residuals = component.variances + count
        component.shrinkage = component.residuals + count + n
        component.centring = component.shrinkage + count
        fit_component(locale, dependence, component)
    return note_work(arena, 20 * n * own.rank)


cdef int sum_weights(const Locale* locale, Dependence* dependence) except -1 nogil:
    cdef const double* weights = dependence.weights
    cdef const Clusters* clusters = &locale.clusters
    cdef Py_ssize_t n = locale.n, i, c
    cdef double* crossed = take_doubles(locale.evidence.arena, clusters.count + n)
    cdef double* of_rows = crossed + clusters.count
    for i in range(n):
        of_rows[i] = fabs(weights[i])
    sum_by_cluster(clusters, weights, NULL, n, dependence.totals)
    sum_by_cluster(clusters, of_rows, NULL, n, dependence.sizes)
    multiply(of_rows, weights, weights, n)
    sum_by_cluster(clusters, of_rows, NULL, n, dependence.squares)
    sum_by_cluster(clusters, dependence.own.variances, NULL, n, dependence.variances)
    sum_by_cluster(clusters, dependence.own.variances, of_rows, n, crossed)
    dependence.n_used, dependence.share_within = 0, 1
    for c in range(locale.clusters.count):
        if dependence.squares[c] > 0:
            dependence.n_used += 1
            dependence.share_within -= crossed[c] / dependence.squares[c]
    return give_back(locale.evidence.arena, crossed)


cdef int count_freedom(
    const Locale* locale, const Basis* basis, Dependence* dependence
) except -1 nogil:
    """A column of the basis takes its degree of freedom from where it varies."""
    cdef double* sums = take_doubles(locale.evidence.arena, locale.clusters.count)
    cdef const double* column
    cdef double lost = 0, squares
    cdef Py_ssize_t k, c
    for k in range(basis.count):
        column, squares = basis.columns + k * locale.n, 0
        sum_by_cluster(&locale.clusters, basis.weights, column, locale.n, sums)
        for c in range(locale.clusters.count):
            squares += sums[c] * sums[c] / max(dependence.sizes[c], 1e-300)
        lost += squares / size_under(basis, column)
    cdef double n_within = dependence.own.n_used - dependence.n_used
    dependence.free_between = dependence.n_used - 1 - lost
    dependence.free_within = max(n_within - (basis.count - lost), 0)
    dependence.share_within *= dependence.free_within / max(n_within, 1)
    return give_back(locale.evidence.arena, sums)


cdef int fit_component(
    const Locale* locale, const Dependence* dependence, Component* component
) except -1 nogil:
    cdef const Clusters* clusters = &locale.clusters
    cdef const double* z = component.z
    cdef double* sums = component.residuals
    cdef Py_ssize_t n = locale.n, i, c
    cdef double* gaps = sums + clusters.count
    cdef double prior = PRIOR_PAIRS / dependence.own.n_used
    sum_by_cluster(clusters, dependence.weights, z, n, sums)
    for c in range(clusters.count):
        sums[c] /= max(dependence.squares[c], 1e-300)
    for i in range(n):
        gaps[i] = z[i] - dependence.weights[i] * sums[clusters.of_row[i]]
    component.within = (long_dot(gaps, gaps, n) + prior) / (dependence.share_within + prior)
    sum_by_cluster(clusters, z, NULL, n, sums)
    copy_values(component.sums, sums, clusters.count)
    component.between = component.ratio = 0
    if locale.evidence.sampling.weights == NULL:
        estimate_between(locale.evidence.arena, dependence, clusters.count, component)
        component.ratio = min(
            component.between / component.within * total_of(dependence.squares, clusters.count),
            HIGHEST_RATIO,
        )
    else:
        # Survey weights give each cluster its due, which shrinking it by its size would undo.
        match_between(dependence, clusters.count, component)
    for c in range(clusters.count):
        sums[c] /= sqrt(component.variances[c])
        component.shrinkage[c] = shrinkage_for(component.ratio, dependence.sizes[c])
    for i in range(n):
        c = clusters.of_row[i]
        component.centring[i] = dependence.weights[i] * (
            1 - component.shrinkage[c] * dependence.totals[c]
        )
    return 0


cdef inline double shrinkage_for(double ratio, double size) noexcept nogil:
    """A cluster's effect is predicted as this times the total of its residuals."""
    return ratio / (1 + ratio * size)


cdef inline void set_variances(
    const Dependence* dependence, Py_ssize_t count, Component* component
) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(count):
        component.variances[c] = max(
            component.within * dependence.variances[c]
            + component.between * dependence.totals[c] * dependence.totals[c],
            1e-300,
        )


cdef int estimate_between(
    Arena* arena, const Dependence* dependence, Py_ssize_t count, Component* component
) except -1 nogil:
    """By Fisher's scoring of the restricted likelihood of the totals, which are left centred."""
    cdef const double* totals = dependence.totals
    cdef double* sums = component.residuals
    cdef double* inverses = take_doubles(arena, 3 * count)
    cdef double* precisions = inverses + count
    cdef double* kept = precisions + count
    cdef double information, mean, score, lost
    cdef Py_ssize_t step, c
    for step in range(REML_STEPS + 1):
        set_variances(dependence, count, component)
        for c in range(count):
            inverses[c] = 1 / component.variances[c]
            precisions[c] = totals[c] * totals[c] * inverses[c]
        information, mean = total_of(precisions, count), weighted_dot(sums, inverses, totals, count)
        add_scaled(sums, -mean / information, totals, count)
        if step == REML_STEPS or dependence.free_within < 1:
            break
        lost = (dependence.n_used - dependence.free_between) / information
        for c in range(count):
            kept[c] = max(1 - lost * precisions[c], LEAST_KEPT)
            inverses[c] = sums[c] * sums[c] * inverses[c] - kept[c]
        score = long_dot(precisions, inverses, count)
        component.between = max(
            component.between + score / weighted_squares(precisions, kept, count), 0
        )
    return give_back(arena, inverses)


cdef void match_between(
    const Dependence* dependence, Py_ssize_t count, Component* component
) noexcept nogil:
    """So that the totals' sum of squares is what the model expects. Heavy clusters count most."""
    cdef const double* totals = dependence.totals
    cdef double whole = total_of(totals, count), of_within = 0, of_between = 0, kept
    cdef double evenness = long_dot(totals, totals, count) / (whole * whole)
    cdef Py_ssize_t c
    for c in range(count):
        kept = max(1 - 2 * totals[c] / whole + evenness, LEAST_KEPT)
        of_within += kept * dependence.variances[c]
        of_between += kept * totals[c] * totals[c]
    cdef double squares = long_dot(component.residuals, component.residuals, count)
    squares *= max(dependence.n_used - 1, 1) / max(dependence.free_between, 1)
    if dependence.free_within >= 1:
        component.between = max(squares - component.within * of_within, 0) / of_between
    set_variances(dependence, count, component)


cdef Shape shape_of_values(const double* z, Py_ssize_t n, double n_used) noexcept nogil:
    """Of one centred column, of which n_used values count."""
    cdef double second = max(long_dot(z, z, n), 1e-100)
    return shape_from(n_used, second, weighted_dot(z, z, z, n), fourth_powers(z, n))


cdef void take_out_clusters(
    const Locale* locale, const Component* component, const double* weights, double* x, double* sums
) noexcept nogil:
    """Leave in x what its cluster's predicted effect does not explain. `sums` is only room."""
    cdef const Clusters* clusters = &locale.clusters
    cdef Py_ssize_t i
    if component.ratio > 0:
        sum_by_cluster(clusters, weights, x, locale.n, sums)
        multiply(sums, sums, component.shrinkage, clusters.count)
        for i in range(locale.n):
            x[i] -= sums[clusters.of_row[i]]
