# The linear model with a random intercept (Schafer and Yucel 2002), from the Gram matrix and the
# clusters' sums. No step passes over the observed rows.

cdef struct Mixed:
    Py_ssize_t n_terms, width
    # For each cluster: the means of the response and the model's terms where it is observed, and
    # then the effects' means over all its rows.
    double* between
    double* gram  # of the response and the terms, in a matrix of width x width
    double* ridges
    Estimates estimates  # whose precisions are the counts of observed rows


cdef inline double response_of(
    const Field* target, const double* loadings, double value
) noexcept nogil:
    if not target.indicators:
        return loadings[0] * term_value(target, 0, value)
    return loadings[<Py_ssize_t>value - 1] if value else 0


cdef int take_mixed(
    Chain* chain, const Model* model, const Factor* factor, const double* loadings, Mixed* mixed
) except -1 nogil:
    """Give back mixed.between."""
    cdef const Field* target = model.target
    cdef const Rows* rows = chain.table.rows
    cdef Py_ssize_t d = model.n_terms, width = 1 + d + model.effects.n_means, i, j
    cdef Py_ssize_t count = rows.n_clusters, size = factor.crossed.size, n = target.n_observed
    cdef double* between = take_doubles(chain.arena, count * width)
    cdef double* gram = take_zeros(chain.arena, width * width)
    cdef double* sizes = take_doubles(chain.arena, count)
    cdef double* residuals = take_doubles(chain.arena, count)
    mixed.n_terms, mixed.width, mixed.between, mixed.gram = d, width, between, gram
    mixed.estimates = Estimates(
        count=count, values=residuals, precisions=sizes, squares_within=0, n_rows=n,
        highest_log_variance=14,
    )
    cdef Py_ssize_t n_own = target.n_terms, n_means = model.effects.n_means
    cdef int32_t* terms = take_ints(chain.arena, d + n_own)
    cdef double* averages = take_doubles(chain.arena, count * (d + n_own))
    cdef double total = 0, squares = 0, n_seen = 0, mean
    memcpy(terms, model.terms, d * sizeof(int32_t))
    list_terms(target, terms + d)
    average_observed(chain, model, terms, d + n_own, averages, d + n_own, sizes)
    list_means(chain, model.effects, &chain.table, between + 1 + d, width)
    for j in range(count):
        mean = between[j * width] = dot(averages + j * (d + n_own) + d, loadings, n_own)
        copy_values(between + j * width + 1, averages + j * (d + n_own), d)
        total, squares, n_seen = total + mean, squares + mean * mean, n_seen + (sizes[j] > 0)
    gram[0] = cross_response(chain, model, factor, loadings, gram + 1)
    for j in range(d):
        for i in range(d):
            gram[(1 + j) * width + 1 + i] = factor.crossed.gram[
                factor.places[j] * size + factor.places[i]
            ]
    cdef double variance = max(gram[0] / n - (gram[1] / n) ** 2, 1e-12)
    cdef double explained = max(squares / n_seen - (total / n_seen) ** 2, 0) + 0.01 * variance
    mixed.ridges = take_ridges(
        chain.arena, between, width, n_means, sizes, count, explained, 0.25 / variance
    )
    return 0


cdef int draw_fixed_part(
    Chain* chain, const Mixed* mixed, double ratio, double sigma, double* estimate, double* drawn
) except -1 nogil:
    """By generalised least squares: each cluster's mean counts for less than its rows would."""
    cdef Py_ssize_t width = mixed.width, own = 1 + mixed.n_terms, count = mixed.estimates.count
    cdef double* crossed = take_doubles(chain.arena, width * width)
    cdef double* weighted = take_doubles(chain.arena, count * width)
    cdef Py_ssize_t j, t
    cdef double size, weight
    for j in range(count):
        size = mixed.estimates.precisions[j]
        weight = size / (1 + size * ratio)
        for t in range(own):
            weighted[j * width + t] = (weight - size) * mixed.between[j * width + t]
        for t in range(own, width):
            weighted[j * width + t] = weight * mixed.between[j * width + t]
    copy_values(crossed, mixed.gram, width * width)
    multiply_add[double](
        b"N", b"T", 1, weighted, width, mixed.between, width, crossed, width, width, own, count
    )
    if width > own:
        multiply_add[double](
            b"N", b"T", 1, weighted + own, width, mixed.between + own, width,
            crossed + own * width + own, width, width - own, width - own, count,
        )
    for t in range(own, width):
        crossed[t * width + t] += sigma * sigma * mixed.ridges[t - own]
    draw_from_equations(chain, crossed, width - 1, sigma, estimate, drawn)
    return give_back(chain.arena, crossed)


cdef void find_residuals(Mixed* mixed, const double* drawn) noexcept nogil:
    cdef Estimates* estimates = &mixed.estimates
    cdef Py_ssize_t d = mixed.n_terms, width = mixed.width, j
    cdef const double* own
    cdef double squares = mixed.gram[0] - 2 * dot(mixed.gram + 1, drawn, d), residual
    for j in range(d):
        squares += drawn[j] * dot(mixed.gram + (1 + j) * width + 1, drawn, d)
    for j in range(estimates.count):
        own = mixed.between + j * width
        residual = own[0] - dot(own + 1, drawn, d)
        squares -= estimates.precisions[j] * residual * residual
        estimates.values[j] = residual - dot(own + 1 + d, drawn + d, width - 1 - d)
    estimates.squares_within = max(squares, 1e-12 * mixed.gram[0] + 1e-30)


cdef double draw_sigma(Random* random, const Estimates* estimates, double ratio) noexcept nogil:
    cdef double squares = estimates.squares_within, size
    cdef Py_ssize_t j
    for j in range(estimates.count):
        size = estimates.precisions[j]
        squares += size / (1 + size * ratio) * estimates.values[j] * estimates.values[j]
    return sqrt(squares / random_chisquare(&random.generator, estimates.n_rows))


cdef double draw_mixed(
    Chain* chain, Model* model, const Factor* factor, const double* loadings, double residual,
    float* predictions,
) except -1 nogil:
    """Draw the coefficients and the offsets, and return sigma. `residual` is that of least squares.

    `predictions`, unless NULL, scores each row as a donor. Its cluster's effect is the drawn one,
    since the estimate lies too near the row's own value, and would leave too small a residual.
    """
    cdef Effects* effects = model.effects
    cdef Mixed mixed
    cdef Estimates* estimates = &mixed.estimates
    start_effects(chain, model, LINEAR, 1)
    take_mixed(chain, model, factor, loadings, &mixed)
    cdef Py_ssize_t d = model.n_terms, width = mixed.width, n_means = effects.n_means, j
    cdef double* estimate = take_doubles(chain.arena, width)
    cdef double* drawn = take_doubles(chain.arena, width)
    cdef double* ratio = effects.variances
    if not model.fitted:
        effects.sigma, ratio[0] = sqrt(residual / max(estimates.n_rows - d, 1)), 0.25
    for _ in range(1 if model.fitted else 2):
        draw_fixed_part(chain, &mixed, ratio[0], effects.sigma, estimate, drawn)
        find_residuals(&mixed, drawn)
        ratio[0] = draw_variance(&chain.random, estimates, ratio[0])
        effects.sigma = draw_sigma(&chain.random, estimates, ratio[0])
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, d)
    effects.loadings = reserve_doubles(chain.arena, effects.loadings, model.target.n_terms)
    copy_values(model.coefficients, drawn, d)
    copy_values(effects.slopes, drawn + d, n_means)
    copy_values(effects.loadings, loadings, model.target.n_terms)
    for j in range(estimates.count):
        effects.offsets[j] = dot(mixed.between + j * width + 1 + d, effects.slopes, n_means)
        effects.offsets[j] += draw_effect(
            estimates.values[j], estimates.precisions[j], ratio[0],
            effects.sigma * draw_normal(&chain.random),
        )
    if predictions != NULL:
        score_donors(chain, model, &mixed, estimate, predictions)
    give_back(chain.arena, mixed.between)
    return effects.sigma


cdef int score_donors(
    Chain* chain, const Model* model, const Mixed* mixed, const double* estimate,
    float* predictions,
) except -1 nogil:
    """By the estimated slopes, about each cluster's drawn mean."""
    cdef const Rows* rows = chain.table.rows
    cdef Py_ssize_t d = model.n_terms, i, j
    cdef double* offsets = take_doubles(chain.arena, rows.n_clusters)
    cdef double* errors = take_doubles(chain.arena, d)
    # Drawn effects make up for a drawn intercept, so its error within clusters is put back.
    cdef double shift = model.effects.sigma * draw_normal(&chain.random)
    shift /= sqrt(model.target.n_observed)
    copy_values(errors, model.coefficients, d)
    add_scaled(errors, -1, estimate, d)
    for j in range(rows.n_clusters):
        offsets[j] = model.effects.offsets[j] + shift
        offsets[j] += dot(mixed.between + j * mixed.width + 1, errors, d)
    predict_table(chain, model, &chain.table, estimate, predictions)
    for i in range(rows.n):
        predictions[i] += <float>offsets[rows.clusters[i]]
    return give_back(chain.arena, offsets)


cdef int add_new_linear_effects(
    Chain* chain, const Model* model, const Completed* table, uint64_t stream, double* offsets
) except -1 nogil:
    """To the expected offsets of new clusters, given their own observed rows."""
    cdef const Effects* effects = model.effects
    cdef const Rows* rows = table.rows
    cdef const Field* target = rows.fields + model.step.target
    cdef double* predictions = take_doubles(chain.arena, rows.n)
    cdef double* totals = take_zeros(chain.arena, rows.n_clusters)
    cdef double* sizes = take_zeros(chain.arena, rows.n_clusters)
    cdef Py_ssize_t i, j, row
    predict_table(chain, model, table, model.coefficients, predictions)
    for i in range(target.n_observed):
        row = target.rows[i]
        j = rows.clusters[row]
        totals[j] += response_of(target, effects.loadings, target.values[row]) - predictions[row]
        sizes[j] += 1
    for j in range(rows.n_clusters):
        offsets[j] += draw_effect(
            totals[j] / max(sizes[j], 1) - offsets[j], sizes[j], effects.variances[0],
            effects.sigma * noise_of_cluster(table, stream, j),
        )
    return give_back(chain.arena, predictions)
