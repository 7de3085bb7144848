# Random intercepts in the logistic models: one for each level but the first, or one for an
# ordered column.
#
# Given all else, a cluster's likelihood for one offset is that of some binary *trials*. It is taken
# as normal, with the score and information averaged over the offset's posterior (Ormerod and Wand
# 2012). Taken at the mode, they would shrink the variance in small clusters.

cdef enum:
    FIRST_REFINEMENTS = 3
    REFINEMENTS_OF_NEW = 8


cdef double LONGEST_OFFSET_STEP = 1.5  # of Newton's method, in log odds


cdef struct Trials:
    Py_ssize_t count, n_clusters
    int32_t* clusters
    double* odds  # of a success, with no offset
    double* successes  # in each cluster


cdef struct Belief:
    # The normal posterior of each cluster's offset, and its prior mean.
    double* centres
    double* widths
    double* expected


cdef int weigh_trials(
    Arena* arena, const Trials* trials, const Belief* belief, double variance, Estimates* estimates
) except -1 nogil:
    """Estimate each offset, by Gauss-Hermite quadrature on three points."""
    cdef double* factors = take_doubles(arena, 3 * trials.n_clusters)
    cdef double* scores = estimates.values
    cdef double* precisions = estimates.precisions
    cdef Py_ssize_t i, j
    cdef double low, middle, high, pull, limit
    for j in range(trials.n_clusters):
        middle, high = bounded_exp(-belief.centres[j]), bounded_exp(sqrt(3) * belief.widths[j])
        factors[3 * j], factors[3 * j + 1] = middle * high, middle
        factors[3 * j + 2] = middle / high
        scores[j], precisions[j] = 6 * trials.successes[j], 0
    for i in range(trials.count):
        j = trials.clusters[i]
        low = trials.odds[i] / (trials.odds[i] + factors[3 * j])
        middle = trials.odds[i] / (trials.odds[i] + factors[3 * j + 1])
        high = trials.odds[i] / (trials.odds[i] + factors[3 * j + 2])
        scores[j] -= low + 4 * middle + high
        precisions[j] += low * (1 - low) + 4 * middle * (1 - middle) + high * (1 - high) + 1e-9
    for j in range(trials.n_clusters):
        precisions[j] /= 6
        pull = (belief.centres[j] - belief.expected[j]) / variance
        limit = LONGEST_OFFSET_STEP * (precisions[j] + 1 / variance)
        middle = min(max(scores[j] / 6, pull - limit), pull + limit)
        scores[j] = belief.centres[j] + middle / precisions[j] if precisions[j] else 0
    give_back(arena, factors)
    return note_work(arena, 10 * trials.count)


cdef void update_belief(const Estimates* estimates, double variance, Belief* belief) noexcept nogil:
    """The estimates are of the effects: the offsets, less what is expected."""
    cdef Py_ssize_t j
    cdef double left
    for j in range(estimates.count):
        left = variance / (1 + estimates.precisions[j] * variance)
        belief.widths[j] = sqrt(left)
        belief.centres[j] = left * estimates.precisions[j] * estimates.values[j]
        belief.centres[j] += belief.expected[j]


cdef int draw_prior(
    Chain* chain, Model* model, Py_ssize_t k, double* between, Estimates* estimates,
    double* expected,
) except -1 nogil:
    """Draw vector k's regression of the estimates on the means, and leave their residuals.
    `between` has a place for each cluster's estimate, and then its means.
    """
    cdef Effects* effects = model.effects
    cdef Py_ssize_t n_means = effects.n_means, width = 1 + n_means, count = estimates.count, j, t
    cdef double* crossed = take_zeros(chain.arena, width * width)
    cdef double* weighted = take_zeros(chain.arena, count * width)
    cdef double* scratch = take_doubles(chain.arena, n_means)
    cdef double* slopes = effects.slopes + k * n_means
    cdef double weight
    for j in range(count):
        between[j * width] = estimates.values[j]
        weight = estimates.precisions[j] / (1 + estimates.precisions[j] * effects.variances[k])
        add_scaled(weighted + j * width, weight, between + j * width, width)
    multiply_add[double](
        b"N", b"T", 1, weighted, width, between, width, crossed, width, width, width, count
    )
    cdef double* ridges = take_ridges(chain.arena, between, width, n_means, estimates, 4, 0.1)
    for t in range(n_means):
        crossed[(1 + t) * width + 1 + t] += ridges[t]
    draw_from_equations(chain, crossed, n_means, 1, scratch, slopes)
    for j in range(count):
        expected[j] = dot(between + j * width + 1, slopes, n_means)
        estimates.values[j] -= expected[j]
    effects.variances[k] = draw_variance(&chain.random, estimates, effects.variances[k])
    return give_back(chain.arena, crossed)


cdef int redraw_offsets(
    Chain* chain, Model* model, const Completed* table, const Trials* trials, Py_ssize_t k,
    uint64_t stream, double* offsets,
) except -1 nogil:
    """Of vector k. The chain's own table draws their prior too; new clusters only take it."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t count = trials.n_clusters, width = 1 + effects.n_means, j
    cdef double* between = take_doubles(chain.arena, count * width)
    cdef Estimates estimates = Estimates(
        count=count, values=take_doubles(chain.arena, count),
        precisions=take_doubles(chain.arena, count), squares_within=0, n_rows=0,
        highest_log_variance=4,
    )
    cdef Belief belief
    if table.rows.known == NULL:
        belief = belief_of(effects, k, count)
        list_means(chain, effects, table, between + 1, width)
        for _ in range(1 if model.fitted else FIRST_REFINEMENTS):
            weigh_trials(chain.arena, trials, &belief, effects.variances[k], &estimates)
            draw_prior(chain, model, k, between, &estimates, belief.expected)
            update_belief(&estimates, effects.variances[k], &belief)
    else:
        belief.centres, belief.expected = take_doubles(chain.arena, count), offsets
        belief.widths = take_zeros(chain.arena, count)
        copy_values(belief.centres, offsets, count)
        for _ in range(REFINEMENTS_OF_NEW):
            weigh_trials(chain.arena, trials, &belief, effects.variances[k], &estimates)
            add_scaled(estimates.values, -1, belief.expected, count)
            update_belief(&estimates, effects.variances[k], &belief)
    for j in range(count):
        offsets[j] = belief.centres[j] + belief.widths[j] * noise_of_cluster(table, stream, j)
    return give_back(chain.arena, between)


cdef inline Belief belief_of(const Effects* effects, Py_ssize_t k, Py_ssize_t count) noexcept nogil:
    cdef double* own = effects.beliefs + 3 * k * count
    return Belief(centres=own, widths=own + count, expected=own + 2 * count)


cdef inline void add_trial(Trials* trials, int32_t j, double odds, bint success) noexcept nogil:
    trials.clusters[trials.count], trials.odds[trials.count] = j, odds
    trials.successes[j] += success
    trials.count += 1


cdef int list_ordered_trials(
    Arena* arena, const Model* model, const Rows* rows, const double* odds, Trials* trials
) except -1 nogil:
    """A level's chance is in proportion to that of passing one cut, and of failing the next."""
    cdef const Field* target = rows.fields + model.step.target
    cdef double* cuts = take_doubles(arena, target.levels)
    cdef Py_ssize_t i, level, row
    for level in range(target.levels - 1):
        cuts[level] = bounded_exp(-model.coefficients[model.n_terms + level])
    for i in range(target.n_observed):
        row = target.rows[i]
        level = <Py_ssize_t>target.values[row]
        if level > 0:
            add_trial(trials, rows.clusters[row], odds[row] * cuts[level - 1], True)
        if level < target.levels - 1:
            add_trial(trials, rows.clusters[row], odds[row] * cuts[level], False)
    return give_back(arena, cuts)


cdef int add_odds(
    Arena* arena, const Rows* rows, const double* odds, const double* offsets, double sign,
    double* totals,
) except -1 nogil:
    cdef double* factors = take_doubles(arena, rows.n_clusters)
    cdef Py_ssize_t i
    for i in range(rows.n_clusters):
        factors[i] = sign * bounded_exp(offsets[i])
    for i in range(rows.n):
        totals[i] = max(totals[i] + odds[i] * factors[rows.clusters[i]], 1)
    return give_back(arena, factors)


cdef int redraw_logistic_effects(
    Chain* chain, Model* model, const Completed* table, uint64_t stream, double* offsets
) except -1 nogil:
    """Each vector's offsets in turn, given the others and the model's coefficients."""
    cdef Arena* arena = chain.arena
    cdef const Rows* rows = table.rows
    cdef const Field* target = rows.fields + model.step.target
    cdef Py_ssize_t n = rows.n, count = rows.n_clusters, vectors = model.effects.n_vectors
    cdef Py_ssize_t k, i, row
    cdef double* odds = take_doubles(arena, n * vectors)
    cdef double* others = take_doubles(arena, n)  # the odds of the other levels together
    cdef Trials trials = Trials(
        count=0, n_clusters=count, clusters=take_ints(arena, 2 * n),
        odds=take_doubles(arena, 2 * n), successes=take_doubles(arena, count),
    )
    fill_with(others, 1, n)
    for k in range(vectors):
        predict_table(chain, model, table, model.coefficients + k * model.n_terms, odds + k * n)
        for i in range(k * n, k * n + n):
            odds[i] = quick_exp(min(max(odds[i], -30), 30))
        if k > 0:
            add_odds(arena, rows, odds + k * n, offsets + k * count, 1, others)
    for k in range(vectors):
        trials.count = 0
        fill_zero(trials.successes, count)
        if k > 0:
            add_odds(arena, rows, odds + (k - 1) * n, offsets + (k - 1) * count, 1, others)
            add_odds(arena, rows, odds + k * n, offsets + k * count, -1, others)
        if model.effects.family == CUMULATIVE:
            list_ordered_trials(arena, model, rows, odds, &trials)
        else:
            for i in range(target.n_observed):
                row = target.rows[i]
                add_trial(
                    &trials, rows.clusters[row], odds[k * n + row] / others[row],
                    target.values[row] == k + 1,
                )
        redraw_offsets(chain, model, table, &trials, k, next_bits(&stream), offsets + k * count)
    return give_back(arena, odds)
