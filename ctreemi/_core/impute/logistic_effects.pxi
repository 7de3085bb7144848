# Random intercepts in the logistic models: one for each level but the first, or one for an
# ordered column.
#
# Given all else, a cluster's likelihood for one offset is that of some binary *trials*. It is taken
# as normal, with the score and information averaged over the offset's posterior (Ormerod and Wand
# 2012). Taken at the mode, they would shrink the variance in small clusters.

cdef enum:
    FIRST_REFINEMENTS = 3
    REFINEMENTS_OF_NEW = 8
    TRIALS_AT_ONCE = 256
    CLUSTERS_AT_ONCE = 128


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


cdef struct Between:
    # What the regressions of all vectors' offsets on the clusters' means share.
    double* means  # clusters x terms
    double* ridges


cdef inline void add_trial_block(
    const double* odds, const int32_t* clusters, Py_ssize_t count, const double* middles,
    const double* spreads, double* scores, double* precisions,
) noexcept nogil:
    """In three passes, so that the one with the divisions is vectorised."""
    cdef double first[TRIALS_AT_ONCE]
    cdef double second[TRIALS_AT_ONCE]
    cdef double low, middle, high
    cdef Py_ssize_t i
    for i in range(count):
        first[i], second[i] = middles[clusters[i]], spreads[clusters[i]]
    for i in range(count):
        low = odds[i] / (odds[i] + first[i] * second[i])
        middle = odds[i] / (odds[i] + first[i])
        high = odds[i] * second[i] / (odds[i] * second[i] + first[i])
        first[i] = low + 4 * middle + high
        second[i] = low * (1 - low) + 4 * middle * (1 - middle) + high * (1 - high) + 1e-9
    for i in range(count):
        scores[clusters[i]] -= first[i]
        precisions[clusters[i]] += second[i]


cdef int weigh_trials(
    Arena* arena, const Trials* trials, const Belief* belief, double variance, Estimates* estimates
) except -1 nogil:
    """Estimate each offset, by Gauss-Hermite quadrature on three points."""
    cdef Py_ssize_t count = trials.n_clusters, start = 0, j
    cdef double* middles = take_doubles(arena, count)
    cdef double* spreads = take_doubles(arena, count)
    cdef double* scores = estimates.values
    cdef double* precisions = estimates.precisions
    cdef Belief own = belief[0]
    cdef double prior = 1 / variance, longest = LONGEST_OFFSET_STEP, score, pull, limit
    for j in range(count):
        middles[j] = bounded_exp(-own.centres[j])
        spreads[j] = bounded_exp(sqrt(3) * own.widths[j])
    fill_zero(scores, count)
    fill_zero(precisions, count)
    add_scaled(scores, 6, trials.successes, count)
    while start < trials.count:
        add_trial_block(
            trials.odds + start, trials.clusters + start, min(trials.count - start, TRIALS_AT_ONCE),
            middles, spreads, scores, precisions,
        )
        start += TRIALS_AT_ONCE
    for j in range(count):
        precisions[j] *= 1.0 / 6
        pull, limit = (own.centres[j] - own.expected[j]) * prior, longest * (precisions[j] + prior)
        score = min(max(scores[j] * (1.0 / 6), pull - limit), pull + limit)
        score = own.centres[j] + score / max(precisions[j], 1e-100)
        scores[j] = score if precisions[j] > 0 else 0
    give_back(arena, middles)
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


cdef int cross_between(
    Arena* arena, const double* means, Py_ssize_t n_means, const Estimates* estimates,
    double variance, double* crossed,
) except -1 nogil:
    """Add the weighted products of the estimates and the means to a lower triangle."""
    cdef Py_ssize_t width = 1 + n_means, start = 0, count, j, t
    cdef double* block = take_doubles(arena, width * CLUSTERS_AT_ONCE)
    cdef double roots[CLUSTERS_AT_ONCE]
    cdef const double* precisions
    while start < estimates.count:
        count = min(estimates.count - start, CLUSTERS_AT_ONCE)
        precisions = estimates.precisions + start
        if count < CLUSTERS_AT_ONCE:
            fill_zero(block, width * CLUSTERS_AT_ONCE)
        for j in range(count):
            roots[j] = sqrt(precisions[j] / (1 + precisions[j] * variance))
            block[j] = roots[j] * estimates.values[start + j]
        for t in range(n_means):
            for j in range(count):
                block[(1 + t) * CLUSTERS_AT_ONCE + j] = roots[j] * means[(start + j) * n_means + t]
        add_cross_product(block, CLUSTERS_AT_ONCE, padded(count), width, crossed, width)
        start += CLUSTERS_AT_ONCE
    return give_back(arena, block)


cdef int draw_prior(
    Chain* chain, Model* model, Py_ssize_t k, const Between* between, Estimates* estimates,
    double* expected,
) except -1 nogil:
    """Draw vector k's regression of the estimates on the means, and leave their residuals."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t n_means = effects.n_means, width = 1 + n_means, j, t
    cdef double* crossed = take_zeros(chain.arena, width * width)
    cdef double* scratch = take_doubles(chain.arena, n_means)
    cdef double* slopes = effects.slopes + k * n_means
    cross_between(chain.arena, between.means, n_means, estimates, effects.variances[k], crossed)
    for t in range(n_means):
        crossed[(1 + t) * width + 1 + t] += between.ridges[t]
    draw_from_equations(chain, crossed, n_means, 1, scratch, slopes)
    for j in range(estimates.count):
        expected[j] = dot(between.means + j * n_means, slopes, n_means)
        estimates.values[j] -= expected[j]
    effects.variances[k] = draw_variance(&chain.random, estimates, effects.variances[k])
    return give_back(chain.arena, crossed)


cdef int redraw_offsets(
    Chain* chain, Model* model, const Completed* table, const Trials* trials,
    const Between* between, Py_ssize_t k, uint64_t stream, double* offsets,
) except -1 nogil:
    """Of vector k. The chain's own table draws their prior too; new clusters only take it."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t count = trials.n_clusters, j
    cdef double* values = take_doubles(chain.arena, count)
    cdef Estimates estimates = Estimates(
        count=count, values=values, precisions=take_doubles(chain.arena, count), squares_within=0,
        n_rows=0, highest_log_variance=4,
    )
    cdef Belief belief
    if table.rows.known == NULL:
        belief = belief_of(effects, k, count)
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
    return give_back(chain.arena, values)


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


cdef int take_between(
    Chain* chain, const Model* model, const Completed* table, Between* between
) except -1 nogil:
    cdef const Rows* rows = table.rows
    cdef Py_ssize_t n_means = model.effects.n_means, i
    cdef double* is_seen = take_zeros(chain.arena, rows.n_clusters)
    for i in range(model.target.n_observed):
        is_seen[rows.clusters[model.target.rows[i]]] = 1
    between.means = take_doubles(chain.arena, rows.n_clusters * n_means)
    list_means(chain, model.effects, table, between.means, n_means)
    between.ridges = take_ridges(
        chain.arena, between.means, n_means, n_means, is_seen, rows.n_clusters, 4, 0.1
    )
    return 0


cdef void list_level_trials(
    const Rows* rows, const Field* target, double level, const double* odds, const double* others,
    Trials* trials,
) noexcept nogil:
    """Of one level against the `others`."""
    cdef Trials own = trials[0]  # whose count can then stay in a register
    cdef Py_ssize_t i, row
    for i in range(target.n_observed):
        row = target.rows[i]
        add_trial(&own, rows.clusters[row], odds[row] / others[row], target.values[row] == level)
    trials.count = own.count


cdef int redraw_logistic_effects(
    Chain* chain, Model* model, const Completed* table, uint64_t stream, double* offsets
) except -1 nogil:
    """Each vector's offsets in turn, given the others and the model's coefficients."""
    cdef Arena* arena = chain.arena
    cdef const Rows* rows = table.rows
    cdef const Field* target = rows.fields + model.step.target
    cdef Py_ssize_t n = rows.n, count = rows.n_clusters, vectors = model.effects.n_vectors
    cdef Py_ssize_t k, i
    cdef double* odds = take_doubles(arena, n * vectors)
    cdef double* others = take_doubles(arena, n)  # the odds of the other levels together
    cdef Trials trials = Trials(
        count=0, n_clusters=count, clusters=take_ints(arena, 2 * n),
        odds=take_doubles(arena, 2 * n), successes=take_doubles(arena, count),
    )
    cdef Between between
    if rows.known == NULL:
        take_between(chain, model, table, &between)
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
            list_level_trials(rows, target, k + 1, odds + k * n, others, &trials)
        redraw_offsets(
            chain, model, table, &trials, &between, k, next_bits(&stream), offsets + k * count
        )
    return give_back(arena, odds)
