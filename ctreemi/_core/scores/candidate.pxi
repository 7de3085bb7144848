# The test of one predictor in one node, over all outcomes.

cdef int take_outlook(const Locale* locale, Outlook* outlook) except -1 nogil:
    cdef Py_ssize_t n = locale.n
    outlook.weights = take_doubles(locale.evidence.arena, n * (1 + total_width(locale.evidence)))
    outlook.scores = outlook.weights + n
    return 0


cdef double* take_candidate(const Locale* locale, Py_ssize_t v) except NULL nogil:
    """Its ranks or codes with 0 for a hole, followed by 1 or 0 for where it is observed."""
    cdef Py_ssize_t n = locale.n, i
    cdef double* x = take_doubles(locale.evidence.arena, 2 * n)
    gather_values(locale, locale.evidence.ranks + v * locale.evidence.n, x)
    for i in range(n):
        x[n + i], x[i] = 1.0 if x[i] == x[i] else 0.0, replace_nan(x[i], 0)
    return x


cdef int test_candidate(
    const Locale* locale, Py_ssize_t v, Outlook* outlook, Finding* finding
) except -1 nogil:
    """Each outcome is tested on its own rows, given those before it, and the statistics add up."""
    cdef Evidence* evidence = locale.evidence
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = locale.n, n_earlier = 0, k, c
    cdef Causes causes
    find_causes(locale, v, &causes)
    cdef Remedy remedy = remedy_for(evidence, &causes, v)
    cdef double* x = take_candidate(locale, v)
    cdef double* earlier = take_doubles(arena, n * total_width(evidence))
    cdef double most_used = 1
    cdef Statistic total
    cdef Scores scores
    cdef Standardised own
    cdef Dependence dependence
    cdef ClusterTally tally
    take_tally(locale, &tally)
    memset(&total, 0, sizeof(Statistic))
    fill_zero(outlook.weights, n)
    for k in range(evidence.n_outcomes):
        c = evidence.outcome_order[k]
        take_scores(locale, v, x + n, c, &causes, remedy, earlier, n_earlier, &scores)
        take_standardised(locale, &scores, &own)
        if can_test(&own):
            if remedy == WEIGHTING:
                take_change(locale, &scores, x + n, locale.known + c * n, &own)
            most_used = max(most_used, own.n_used)
            if locale.clusters.of_row == NULL:
                add_statistics(locale, v, x, &scores, &own, &total)
            else:
                take_dependence(locale, &scores, &own, &dependence)
                add_clustered_statistics(
                    locale, v, x, &scores.basis, &dependence, &total, next_shares(&tally)
                )
                add_to_tally(locale, &dependence, &tally)
        add_to_outlook(&scores, evidence.components_at[c], outlook)
        if k + 1 < evidence.n_outcomes:
            n_earlier = add_to_earlier(&scores, earlier, n_earlier)
        give_back(arena, scores.weights)
    allow_for_correlations(arena, &tally, &total)
    take_clusters_out_of_outlook(locale, &tally, outlook)
    finding[0] = finding_of(&total, most_used)
    return give_back(arena, x)


cdef Py_ssize_t add_to_earlier(
    const Scores* scores, double* earlier, Py_ssize_t count
) noexcept nogil:
    """Append the residuals, with 0 where they are unknown, and return the new count."""
    cdef Py_ssize_t n = scores.basis.n, a, i
    for a in range(scores.width):
        for i in range(n):
            earlier[(count + a) * n + i] = scores.residuals[a * n + i] * (scores.weights[i] != 0)
    return count + scores.width


cdef inline Finding finding_of(const Statistic* total, double n_used) noexcept nogil:
    """A strong effect itself makes the clusters vary, which must not hand the split to a rival."""
    return Finding(test_of(total), (total.value + total.withheld - total.df) / n_used)


cdef int add_statistics(
    const Locale* locale, Py_ssize_t v, const double* x, Scores* scores, const Standardised* own,
    Statistic* total,
) except -1 nogil:
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, levels = locale.evidence.predictors[v].levels
    cdef Statistic parts[2]  # of the line or the levels, and of the bend
    cdef Shape shape
    memset(parts, 0, sizeof(parts))
    total.ceiling += own.rank * (own.n_free - 1)
    measure_shape(arena, own, &shape)
    if levels > 2:
        take_level_statistic(arena, own, &shape, scores.weights, x, levels, parts)
        if locale.block != NULL:
            compare_within_blocks(locale, &scores.basis, own, x, levels, parts)
        add_weighted(total, parts, 1)
        return 0
    cdef double* variances = take_doubles(arena, 2 * n)
    cdef double* bend = variances + n
    cdef double* line = next_column(&scores.basis)
    centring_factors(locale, scores.weights, own, variances)
    copy_values(line, x, n)
    if extend_basis(&scores.basis):
        take_score_statistic(own, &shape, variances, line, parts)
        multiply(bend, x, x, n)
        if take_out(&scores.basis, bend):
            take_score_statistic(own, &shape, variances, bend, parts + 1)
    add_weighted(total, parts, 1)
    add_weighted(total, parts + 1, BEND_WEIGHT)
    return give_back(arena, variances)


cdef void add_to_outlook(const Scores* scores, Py_ssize_t first, Outlook* outlook) noexcept nogil:
    cdef Py_ssize_t n = scores.basis.n, a, i
    for i in range(n):
        outlook.weights[i] = max(outlook.weights[i], fabs(scores.weights[i]))
    for a in range(scores.width):
        multiply(outlook.scores + (first + a) * n, scores.weights, scores.residuals + a * n, n)
