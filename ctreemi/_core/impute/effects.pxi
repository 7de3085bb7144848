# What the two-level models share. A cluster adds an *offset* to its rows' linear predictors: a
# regression on its means of the terms, plus its own normal effect.
#
# A cluster's rows count as one estimate of its offset, with a precision. The coefficients and the
# variance are drawn with the effects integrated out. They then hardly depend on each other, so a
# step or two from the last sweep's state is enough, for clusters of any size.

cdef enum:
    CLUSTERS_PER_MEAN = 4  # with more than these, the prior on the means' coefficients fades
    MOST_SCORING_STEPS = 20


cdef double LOWEST_LOG_VARIANCE = -14


cdef struct Estimates:
    # Of the clusters' effects. A cluster with no observed row has a precision of 0.
    Py_ssize_t count
    double* values
    double* precisions
    # In a linear model all are relative to the residual variance, of which these tell.
    double squares_within
    Py_ssize_t n_rows  # 0 if there is no such variance
    double highest_log_variance


cdef int start_effects(
    Chain* chain, Model* model, Link family, Py_ssize_t n_vectors
) except -1 nogil:
    """Make room, and list the terms whose cluster means enter. A linear model already has the
    intercept and the cluster-level columns among its own terms.
    """
    cdef Effects* effects = model.effects
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t size = plan.rows.n_clusters * n_vectors, k, t
    effects.family, effects.n_vectors, effects.n_means = family, n_vectors, 0
    effects.offsets = reserve_doubles(chain.arena, effects.offsets, size)
    effects.variances = reserve_doubles(chain.arena, effects.variances, n_vectors)
    effects.slopes = reserve_doubles(chain.arena, effects.slopes, model.step.n_terms * n_vectors)
    effects.terms = reserve_ints(chain.arena, effects.terms, model.step.n_terms)
    for k in range(model.layout.n_dense):
        t = model.layout.dense[k]
        if family != LINEAR or (t and not plan.rows.fields[plan.field_of_term[t]].cluster_level):
            effects.terms[effects.n_means] = t
            effects.n_means += 1
    return 0


cdef void list_means(
    const Chain* chain, const Effects* effects, const Completed* table, double* means,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef const double* sums
    cdef double share
    for j in range(table.rows.n_clusters):
        if table.rows.known == NULL:
            sums = table.sums + j * chain.plan.layout.n_dense
            share = 1 / sums[0]
            for k in range(effects.n_means):
                means[j * stride + k] = sums[effects.terms[k]] * share
        else:
            for k in range(effects.n_means):
                means[j * stride + k] = cluster_mean(chain, table, j, effects.terms[k])


cdef int average_observed(
    Chain* chain, const Model* model, const int32_t* terms, Py_ssize_t count, double* averages,
    Py_ssize_t stride, double* sizes,
) except -1 nogil:
    """Each cluster's means of some terms, over the `sizes` rows in which the target is observed."""
    cdef const Plan* plan = chain.plan
    cdef const Field* target = model.target
    cdef Py_ssize_t width = plan.layout.n_dense, n_clusters = plan.rows.n_clusters, j, k, i, c
    cdef double* sums = take_doubles(chain.arena, n_clusters * width)
    cdef int32_t* places = take_ints(chain.arena, plan.layout.size)
    cdef double share
    copy_values(sums, chain.table.sums, n_clusters * width)
    add_to_sums(
        &chain.table, width, holes_of(target), target.n_holes + target.n_skipped, 0, width, -1, sums
    )
    for j in range(n_clusters):
        sizes[j] = sums[j * width]
        share = 1 / sizes[j] if sizes[j] else 0
        for k in range(count):
            averages[j * stride + k] = sums[j * width + terms[k]] * share if terms[k] < width else 0
    memset(places, -1, plan.layout.size * sizeof(int32_t))
    for k in range(count):
        places[terms[k]] = k
    for k in range(count):
        c = plan.field_of_term[terms[k]]
        if terms[k] >= width and (k == 0 or c != plan.field_of_term[terms[k - 1]]):
            average_levels(chain, target, c, places, averages, stride, sizes)
    return give_back(chain.arena, sums)


cdef void average_levels(
    const Chain* chain, const Field* target, Py_ssize_t c, const int32_t* places, double* averages,
    Py_ssize_t stride, const double* sizes,
) noexcept nogil:
    cdef const Rows* rows = chain.table.rows
    cdef const double* codes = chain.table.values + c * rows.n
    cdef Py_ssize_t first = first_place(rows.fields + c), i, j, place
    for i in range(target.n_observed):
        j, place = rows.clusters[target.rows[i]], places[first + <int32_t>codes[target.rows[i]]]
        if place >= 0:
            averages[j * stride + place] += 1 / sizes[j]


cdef double* take_ridges(
    Arena* arena, const double* between, Py_ssize_t width, Py_ssize_t n_means,
    const double* seen, Py_ssize_t count, double explained, double least,
) except NULL nogil:
    """The prior precisions of the coefficients of the means, which end each row of `between`.
    Where clusters are few, the means together are expected to have `explained` so much variance.
    Only the clusters that are `seen` count.
    """
    cdef double* ridges = take_zeros(arena, n_means)
    cdef double* totals = take_zeros(arena, n_means)
    cdef const double* means
    cdef Py_ssize_t j, k
    cdef double n_seen = 0
    for j in range(count):
        if seen[j] > 0:
            means, n_seen = between + (j + 1) * width - n_means, n_seen + 1
            for k in range(n_means):
                totals[k] += means[k]
                ridges[k] += means[k] * means[k]
    cdef double strength = n_means / explained * min(CLUSTERS_PER_MEAN * n_means / n_seen, 1)
    for k in range(n_means):
        ridges[k] = least + strength * max(ridges[k] / n_seen - (totals[k] / n_seen) ** 2, 0)
    return ridges


cdef int draw_from_equations(
    Chain* chain, const double* crossed, Py_ssize_t size, double sigma, double* estimate,
    double* drawn,
) except -1 nogil:
    """`crossed` is the lower triangle of the products of a response, and then `size` terms."""
    cdef double* lower = take_doubles(chain.arena, size * size)
    cdef double* floors = take_doubles(chain.arena, size)
    cdef double* both = take_doubles(chain.arena, 2 * size)
    cdef int32_t* kept = take_ints(chain.arena, size)
    cdef Py_ssize_t j
    for j in range(size):
        copy_values(lower + j * size, crossed + (j + 1) * (size + 1) + 1, size)
        floors[j] = 1e-10 * fabs(lower[j * size + j]) + 1e-14 * chain.plan.rows.n
    cdef Py_ssize_t count = factor_independent(chain.arena, lower, size, floors, kept)
    for j in range(count):
        both[j] = crossed[1 + kept[j]]
    solve_lower(lower, count, both, 1)
    for j in range(count):
        both[count + j] = both[j] + sigma * draw_normal(&chain.random)
    solve_transposed(lower, count, both, 2)
    fill_zero(estimate, size)
    fill_zero(drawn, size)
    for j in range(count):
        estimate[kept[j]], drawn[kept[j]] = both[j], both[count + j]
    give_back(chain.arena, lower)
    return note_work(chain.arena, (chain.plan.rows.n_clusters + size) * size * (1 + size // 16))


cdef double log_posterior(const Estimates* estimates, double log_variance) noexcept nogil:
    """Of the effects' variance, whose root has a half-t prior: scale 1, 2 degrees of freedom."""
    cdef double variance = exp(log_variance), squares = 0, product = 1, logs = 0
    cdef const double* precisions = estimates.precisions
    cdef const double* values = estimates.values
    cdef double first, second
    cdef Py_ssize_t j
    for j in range(0, estimates.count - 1, 2):  # two clusters share a division
        first, second = 1 + precisions[j] * variance, 1 + precisions[j + 1] * variance
        squares += (
            precisions[j] * values[j] * values[j] * second
            + precisions[j + 1] * values[j + 1] * values[j + 1] * first
        ) / (first * second)
        product *= first * second
        if product > 1e200:
            logs, product = logs + log(product), 1
    if estimates.count & 1:
        j = estimates.count - 1
        squares += precisions[j] * values[j] * values[j] / (1 + precisions[j] * variance)
        product *= 1 + precisions[j] * variance
    if estimates.n_rows:
        squares = estimates.n_rows * log(estimates.squares_within + squares)
    return (log_variance - 3 * log1p(variance / 2) - logs - log(product) - squares) / 2


cdef double near_the_mode(const Estimates* estimates, double variance) noexcept nogil:
    """Fisher scoring, while the mode is over three standard errors off, as when a chain starts."""
    cdef double weight, total, information, pull, squares, part
    cdef Py_ssize_t j
    for _ in range(MOST_SCORING_STEPS):
        total = information = pull = squares = 0
        for j in range(estimates.count):
            weight = estimates.precisions[j] / (1 + estimates.precisions[j] * variance)
            part = weight * estimates.values[j] * estimates.values[j]
            total, information = total + weight, information + weight * weight
            pull, squares = pull + weight * part, squares + part
        if estimates.n_rows:
            pull *= estimates.n_rows / (estimates.squares_within + squares)
        if not (pull - total) ** 2 > 18 * information:
            break
        variance = max(variance + (pull - total) / information, variance / 4)
        variance = min(max(variance, exp(LOWEST_LOG_VARIANCE)), exp(estimates.highest_log_variance))
    return variance


cdef double draw_variance(Random* random, const Estimates* estimates, double last) noexcept nogil:
    """By a step of slice sampling (Neal 2003), in a window of some standard errors."""
    cdef double at = log(near_the_mode(estimates, last)), window = 30 / sqrt(estimates.count), trial
    cdef double level = log_posterior(estimates, at)
    level -= random_standard_exponential(&random.generator)
    cdef double low = at - window * draw_uniform(random)
    cdef double high = min(low + window, estimates.highest_log_variance)
    low = max(low, LOWEST_LOG_VARIANCE)
    while high - low > 1e-9:
        trial = low + (high - low) * draw_uniform(random)
        if log_posterior(estimates, trial) > level:
            return exp(trial)
        if trial < at:
            low = trial
        else:
            high = trial
    return exp(at)


cdef inline double draw_effect(
    double estimate, double precision, double variance, double noise
) noexcept nogil:
    cdef double left = variance / (1 + precision * variance)
    return left * precision * estimate + sqrt(left) * noise


cdef inline double noise_of_cluster(
    const Completed* table, uint64_t stream, Py_ssize_t j
) noexcept nogil:
    cdef Random random
    seed_random(&random, seed_of_row(table.upper, stream, j))
    return draw_normal(&random)


cdef void expect_offsets(
    const Chain* chain, const Effects* effects, const Completed* table, double* means,
    double* offsets,
) noexcept nogil:
    """From the clusters' means alone, for which `means` is scratch."""
    cdef Py_ssize_t count = table.rows.n_clusters, width = effects.n_means, j, k
    list_means(chain, effects, table, means, width)
    for k in range(effects.n_vectors):
        for j in range(count):
            offsets[k * count + j] = dot(means + j * width, effects.slopes + k * width, width)
