# A quick first test of every candidate, on scores that they all share.
#
# It has no remedy for the holes' causes and no allowance for heavy tails. Nor has it negative
# weights, which would have to match each candidate's holes. On complete rows its statistic is the
# full test's.

cdef struct SharedScores:
    Standardised own
    # If there are clusters:
    Dependence dependence
    Screener* screeners


cdef int take_shared_scores(const Locale* locale, SharedScores* shared) except -1 nogil:
    """One for each outcome, all as scratch."""
    cdef Evidence* evidence = locale.evidence
    cdef Py_ssize_t n = locale.n, n_earlier = 0, k
    cdef double* present = take_doubles(evidence.arena, n * (1 + total_width(evidence)))
    cdef double* earlier = present + n
    cdef const Guess* guess
    cdef Scores scores
    cdef Causes none = no_causes()
    fill_with(present, 1, n)
    for k in range(locale.n_guesses):
        guess = &locale.guesses[k]
        fill_zero(present + guess.outside, guess.holes - guess.outside)
    for k in range(evidence.n_outcomes):
        take_scores(
            locale, -1, present, evidence.outcome_order[k], &none, NO_REMEDY, earlier, n_earlier,
            &scores,
        )
        share_one_outcome(locale, &scores, shared + k)
        if k + 1 < evidence.n_outcomes:
            n_earlier = add_to_earlier(&scores, earlier, n_earlier)
    return 0


cdef int share_one_outcome(
    const Locale* locale, const Scores* scores, SharedScores* shared
) except -1 nogil:
    take_standardised(locale, scores, &shared.own)
    if locale.clusters.of_row != NULL and can_test(&shared.own):
        take_dependence(locale, scores, &shared.own, &shared.dependence)
        shared.screeners = take_screeners(locale, &shared.dependence)
    return 0


cdef int screen_candidate(
    const Locale* locale, const SharedScores* shared, Py_ssize_t n_shared, Py_ssize_t v,
    Finding* finding,
) except -1 nogil:
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t levels = locale.evidence.predictors[v].levels, k
    cdef double* x = take_candidate(locale, v)
    cdef double most_used = 1, share
    cdef const Standardised* own
    cdef Statistic total
    cdef ClusterTally tally
    take_tally(locale, &tally)
    memset(&total, 0, sizeof(Statistic))
    for k in range(n_shared):
        own = &shared[k].own
        if not can_test(own):
            continue
        share = long_dot(x + locale.n, own.variances, locale.n)
        most_used = max(most_used, share * own.n_used)
        if locale.clusters.of_row != NULL:
            screen_in_clusters(
                locale, v, x, &shared[k].dependence, shared[k].screeners, &total,
                next_shares(&tally),
            )
            add_to_tally(locale, &shared[k].dependence, &tally)
            continue
        total.ceiling += own.rank * max(share * own.n_free - 1, 1)
        if levels > 2:
            screen_levels(arena, own, x, levels, &total)
        elif share > 0:
            screen_ranks(own, x, share, &total)
    allow_for_correlations(arena, &tally, &total)
    finding[0] = finding_of(&total, most_used)
    return give_back(arena, x)


cdef int screen_levels(
    Arena* arena, const Standardised* own, const double* x, Py_ssize_t levels, Statistic* total
) except -1 nogil:
    cdef Py_ssize_t n = own.n, k
    cdef Standardised known = own[0]
    cdef Statistic part
    memset(&part, 0, sizeof(Statistic))
    known.variances = take_doubles(arena, n * (1 + own.rank))
    known.z = known.variances + n
    multiply(known.variances, own.variances, x + n, n)
    for k in range(own.rank):
        multiply(known.z + k * n, own.z + k * n, x + n, n)
    take_level_statistic(arena, &known, NULL, known.variances, x, levels, &part)
    add_weighted(total, &part, 1)
    return give_back(arena, known.variances)


cdef void screen_ranks(
    const Standardised* own, const double* x, double share, Statistic* total
) noexcept nogil:
    """`share` is the sum of the variances over the rows that have x."""
    cdef Py_ssize_t n = own.n, k
    cdef double mean = long_dot(x, own.variances, n) / share, kept = (own.n_free - 1) / own.n_used
    cdef double of_v[5]
    cdef double of_z[5]
    cdef Statistic parts[2]
    memset(parts, 0, sizeof(parts))
    sum_central_powers(x, mean, own.variances, x + n, n, of_v)
    if not of_v[2] > DUST * share * mean * mean:
        return
    # The line is x less its mean, and the bend is line^2 - slope line - level.
    cdef double slope = of_v[3] / of_v[2], level = of_v[2] / share
    cdef double of_bend = of_v[4] - slope * of_v[3] - level * of_v[2]
    for k in range(own.rank):
        sum_central_powers(x, mean, own.z + k * n, x + n, n, of_z)
        parts[0].df += 1
        parts[0].value += kept * of_z[1] ** 2 / of_v[2]
        if of_bend > DUST * of_v[4]:
            parts[1].df += 1
            parts[1].value += kept * (of_z[2] - slope * of_z[1] - level * of_z[0]) ** 2 / of_bend
    add_weighted(total, parts, 1)
    add_weighted(total, parts + 1, BEND_WEIGHT)
