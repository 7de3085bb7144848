# A model tree's observed test. Its h is each row's score in a model of the node's sure rows.
#
# If only some terms are tested, the predictors may well go with the outcome. So the model also
# takes the most prognostic of them, and the candidate itself: only a change in the tested
# coefficients is then left to find, and with less noise.

cdef enum:
    ROWS_PER_FURTHER_TERM = 20


cdef double PROGNOSTIC_THRESHOLD = 4  # of a feature's score statistic


cdef inline bint tests_some_terms(const LocalModel* local) noexcept nogil:
    return not local.model.tested[0]


cdef int fit_shared_model(LocalModel* local, const Locale* locale, Scores* scores) except -1 nogil:
    """Choose the node's prognostic features, and take the scores that the screen shares."""
    cdef Evidence* evidence = locale.evidence
    cdef Py_ssize_t n = locale.n, n_own = 1 + local.model.n_terms
    cdef Cases* cases = &local.cases
    gather_cases(
        evidence.arena, local.model, locale.membership.rows, NULL, n,
        MOST_PROGNOSTIC + MOST_LEVELS_AS_FEATURES, cases,
    )
    fill_with(cases.weights, 1, n)
    weigh_by_sampling(locale, cases.weights)
    fit_cases(evidence.arena, cases, &local.estimate)
    local.n_prognostic = 0
    if tests_some_terms(local) and not local.estimate.separated:
        choose_prognostic(local, locale)
    if local.n_prognostic:
        cases.size = n_own + local.n_prognostic
        fit_cases(evidence.arena, cases, &local.estimate)
        copy_values(
            local.prognostic_slopes, local.estimate.coefficients + n_own, local.n_prognostic
        )
    return take_model_scores(local, locale, scores)


cdef int choose_prognostic(LocalModel* local, const Locale* locale) except -1 nogil:
    """Append them to the cases' columns. A hole is 0, so it must not depend on the outcome."""
    cdef Evidence* evidence = locale.evidence
    cdef const Features* features = &evidence.features
    cdef Cases* cases = &local.cases
    cdef Py_ssize_t n = locale.n, count = 0, f, k, i
    cdef double* pulls = take_doubles(evidence.arena, 3 * n + features.count)
    cdef double* squares = pulls + n
    cdef double* values = squares + n
    cdef double* keys = values + n
    cdef int32_t* order = take_ints(evidence.arena, features.count)
    cdef double weight = total_of(cases.weights, n), mean
    multiply(pulls, cases.weights, local.estimate.residuals, n)
    multiply(squares, pulls, pulls, n)
    for f in range(features.n_of_outcomes, features.count):
        if features.about[f].role != OF_PREDICTOR:
            continue
        gather_values(locale, features.values + f * evidence.n, values)
        mean = long_dot(values, cases.weights, n) / weight
        for i in range(n):
            values[i] -= mean
        keys[f] = -long_dot(values, pulls, n) ** 2 / (weighted_squares(values, squares, n) + DUST)
        if -keys[f] > PROGNOSTIC_THRESHOLD and not needs_weights(
            evidence, features.about[f].column - evidence.predictors
        ):
            order[count], count = f, count + 1
    sort_by_keys(evidence.arena, order, count, keys, 1)
    local.n_prognostic = min(count, MOST_PROGNOSTIC, n // ROWS_PER_FURTHER_TERM)
    for k in range(local.n_prognostic):
        local.prognostic[k] = order[k]
        gather_values(
            locale, features.values + order[k] * evidence.n, column_of_cases(cases, cases.size + k)
        )
    return give_back(evidence.arena, pulls)


cdef int needs_weights(Evidence* evidence, Py_ssize_t c) except -1 nogil:
    """Whether column c's holes depend on a column of the model, or on an auxiliary one."""
    if column_at(evidence, c).complete:
        return False
    cdef Causes causes = no_causes()
    note_causes(evidence, modelled_holes(evidence, c), &causes)
    return causes.on_outcome or causes.on_auxiliary


cdef int take_model_scores(
    const LocalModel* local, const Locale* locale, Scores* scores
) except -1 nogil:
    """From the cases and their estimate."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n
    scores.width = local.model.n_tested
    scores.weights = take_doubles(arena, n * (1 + scores.width))
    scores.residuals = scores.weights + n
    copy_values(scores.weights, local.cases.weights, n)
    take_efficient_scores(arena, local.model, &local.cases, &local.estimate, scores.residuals)
    return take_basis(locale, scores.weights, 0, &scores.basis)


cdef int take_candidate_scores(
    LocalModel* local, const Locale* locale, Py_ssize_t v, const double* present, Scores* scores
) except -1 nogil:
    """Refit on the rows that have v, and return whether they needed weights for their holes."""
    cdef Evidence* evidence = locale.evidence
    cdef Cases* cases = &local.cases
    copy_values(cases.weights, present, locale.n)
    cdef bint is_weighted = undo_model_holes(locale, v, cases.weights)
    weigh_by_sampling(locale, cases.weights)
    cases.size = 1 + local.model.n_terms + local.n_prognostic
    if tests_some_terms(local):
        add_main_effect(locale, v, <Py_ssize_t>total_of(present, locale.n), cases)
    fit_cases(evidence.arena, cases, &local.estimate)
    take_model_scores(local, locale, scores)
    return is_weighted


cdef int undo_model_holes(const Locale* locale, Py_ssize_t v, double* weights) except -1 nogil:
    """In full: holes that depend on the outcome alone bend a regression too."""
    cdef Evidence* evidence = locale.evidence
    cdef const Membership* membership = locale.membership
    cdef Py_ssize_t marker = evidence.p + evidence.n_outcomes - 1, k
    cdef bint any_needs = needs_weights(evidence, v)
    for k in range(membership.n_conditions):
        any_needs |= needs_weights(evidence, membership.conditions[k].variable)
    if any_needs:
        undo_selection(locale, v, True, weights)
    if not needs_weights(evidence, marker):
        return any_needs
    cdef double* logs = take_doubles(evidence.arena, locale.n)
    take_logs(evidence, evidence.holes + marker)
    gather_values(locale, evidence.holes[marker].log_chance, logs)
    scale_by_logs(weights, logs, -1, locale.n)
    give_back(evidence.arena, logs)
    return True


cdef void add_main_effect(
    const Locale* locale, Py_ssize_t v, Py_ssize_t n_present, Cases* cases
) noexcept nogil:
    """The predictor's features; and for a number, as many of its powers as the rows allow."""
    cdef const Evidence* evidence = locale.evidence
    cdef const Features* features = &evidence.features
    cdef Py_ssize_t n = locale.n, f
    cdef Py_ssize_t degree = degree_for(2 * n_present)
    cdef const double* first
    for f in range(features.n_of_outcomes, features.count):
        if features.about[f].column != evidence.predictors + v:
            continue
        first = column_of_cases(cases, cases.size)
        gather_values(locale, features.values + f * evidence.n, <double*>first)
        cases.size += 1
        if not features.about[f].is_number:
            continue
        for _ in range(degree - 1):
            multiply(
                column_of_cases(cases, cases.size), column_of_cases(cases, cases.size - 1), first, n
            )
            cases.size += 1


cdef int test_effect(
    LocalModel* local, const Locale* locale, Py_ssize_t v, Outlook* outlook, Finding* finding
) except -1 nogil:
    """As `test_candidate`, after `fit_shared_model`. Some row has the predictor."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n
    cdef double* x = take_candidate(locale, v)
    cdef Statistic total
    cdef Scores scores
    cdef Standardised own
    cdef Dependence dependence
    cdef ClusterTally tally
    memset(&total, 0, sizeof(Statistic))
    take_tally(locale, &tally)
    cdef bint is_weighted = take_candidate_scores(local, locale, v, x + n, &scores)
    take_standardised(locale, &scores, &own)
    if can_test(&own):
        if is_weighted:
            take_change(locale, &scores, x + n, x + n, &own)  # every row has the outcome
        take_dependence(locale, &scores, &own, &dependence)
        add_clustered_statistics(
            locale, v, x, &scores.basis, &dependence, &total, next_shares(&tally)
        )
        add_to_tally(locale, &dependence, &tally)
        total.value *= max(1 - local.estimate.n_used / own.n_used, 0)  # the fit shrank them
    fill_zero(outlook.weights, n)
    add_to_outlook(&scores, 0, outlook)
    allow_for_correlations(arena, &tally, &total)
    take_clusters_out_of_outlook(locale, &tally, outlook)
    finding[0] = finding_of(&total, max(own.n_used, 1))
    return give_back(arena, x)
