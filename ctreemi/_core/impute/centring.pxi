# Fitting a logistic model in turn with its clusters' offsets.
#
# Slopes that were fitted given the offsets could hardly move, if their terms differ much between
# clusters. So they are fitted to terms less their cluster's means, which the offsets take up.
# Between fits, the beliefs and the `held` offsets are on that footing.

cdef int centre_likelihood(
    Chain* chain, Model* model, Link family, Likelihood* data
) except -1 nogil:
    """It takes scratch, which goes back with the likelihood's."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t size = chain.plan.rows.n_clusters * data.n_vectors, n = data.n_observed, t, i
    start_effects(chain, model, family, data.n_vectors)
    effects.beliefs = reserve_doubles(chain.arena, effects.beliefs, 3 * size)
    effects.held = reserve_doubles(chain.arena, effects.held, size)
    if not model.fitted:
        fill_zero(effects.beliefs, 3 * size)
        fill_zero(effects.held, size)
        fill_with(effects.variances, 1, data.n_vectors)
    cdef Py_ssize_t width = effects.n_means, start = 0
    data.cluster_offsets = take_singles(chain.arena, n * data.n_vectors)
    data.cluster_means = take_doubles(chain.arena, chain.plan.rows.n_clusters * width)
    data.clusters = take_ints(chain.arena, n)
    list_means(chain, effects, &chain.table, data.cluster_means, width)
    for i in range(n):
        data.clusters[i] = chain.plan.rows.clusters[model.target.rows[i]]
    cdef float* dense
    cdef const double* means
    while start < n:
        dense = data.dense + start * width
        for i in range(min(data.tile, n - start)):
            means = data.cluster_means + data.clusters[start + i] * width
            for t in range(1, width):
                dense[t * data.tile + i] -= <float>means[t]
        start += data.tile
    for t in range(1, data.n_terms):
        if model.layout.places[t] < width:
            data.means[t] = 0
    return centre_factor(chain, model, data)


cdef int centre_factor(Chain* chain, const Model* model, Likelihood* data) except -1 nogil:
    """Make the preconditioner that of the centred terms, and of the added rows."""
    cdef Py_ssize_t d = data.n_terms, count = chain.plan.rows.n_clusters, i, j
    cdef Py_ssize_t n_dense = model.layout.n_dense
    cdef const Factor* factor = &data.factor
    cdef double* averages = take_doubles(chain.arena, count * d)
    cdef double* sizes = take_doubles(chain.arena, count)
    cdef double* between = take_zeros(chain.arena, d * d)
    cdef double* floors = take_zeros(chain.arena, d)
    cdef const int32_t* places = model.layout.places
    cdef double root
    average_observed(chain, model, model.terms, d, averages, d, sizes)
    for j in range(count):
        root = sqrt(sizes[j])
        for i in range(d):
            averages[j * d + i] *= root
    multiply_add[double](b"N", b"T", 1, averages, d, averages, d, between, d, d, d, count)
    for j in range(d):
        for i in range(j, d):
            factor.lower[j * d + i] = factor.crossed.gram[
                factor.places[j] * factor.crossed.size + factor.places[i]
            ]
            if 0 < places[i] < n_dense or 0 < places[j] < n_dense:
                factor.lower[j * d + i] -= between[j * d + i]
        factor.lower[j * d + j] += 1
    factor_independent(chain.arena, factor.lower, d, floors, take_ints(chain.arena, d))
    return give_back(chain.arena, averages)


cdef int change_footing(
    Chain* chain, Model* model, const Likelihood* data, double sign, const double* source,
    double* offsets,
) except -1 nogil:
    """Add the slopes' part of each cluster's mean to its offsets and beliefs, or take it off."""
    cdef Py_ssize_t count = chain.plan.rows.n_clusters, width = model.effects.n_means, j, k
    cdef const Layout* layout = &model.layout
    cdef double* placed = take_doubles(chain.arena, layout.size)
    cdef double part
    cdef Belief belief
    for k in range(data.n_vectors):
        belief = belief_of(model.effects, k, count)
        place_coefficients(
            layout, layout.places, model.coefficients + k * data.n_terms, data.n_terms, placed
        )
        for j in range(count):
            part = sign * dot(data.cluster_means + j * width + 1, placed + 1, width - 1)
            offsets[k * count + j] = source[k * count + j] + part
            belief.centres[j] += part
            belief.expected[j] += part
    return give_back(chain.arena, placed)


cdef int fit_likelihood(
    Chain* chain, Model* model, Link family, Likelihood* data, const Objective* objective
) except -1 nogil:
    """Move the model's coefficients to the maximum, and draw any offsets of its clusters."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t count = chain.plan.rows.n_clusters, n = data.n_observed, k, i
    cdef const double* held
    if effects != NULL:
        centre_likelihood(chain, model, family, data)
    for _ in range(1 if effects == NULL or model.fitted else chain.first_rounds):
        if effects != NULL:
            for k in range(data.n_vectors):
                held = effects.held + k * count
                for i in range(n):
                    data.cluster_offsets[k * n + i] = <float>held[data.clusters[i]]
        if not minimise(chain.arena, objective, model.coefficients):
            note_event(model, NOT_CONVERGED)
        if effects != NULL:
            change_footing(chain, model, data, -1, effects.held, effects.offsets)
            redraw_logistic_effects(
                chain, model, &chain.table, next_bits(&chain.random.state), effects.offsets
            )
            change_footing(chain, model, data, 1, effects.offsets, effects.held)
    return 0
