# Each row's weight in a node: an unbiased stand-in for its being there.
#
# A sure row counts 1. A row that lacks one condition's predictor counts its chance c of meeting it.
# Rows that have the predictor correct the error of that guess, as often as such rows go missing:
# by odds (1 - c) if they meet the condition, and by -odds c if they do not.

cdef double MOST_LACKING = 3  # rows that lack a predictor, for each that corrects their guesses
cdef double HEAVIEST_WEIGHT = 50


cdef void weigh_members(
    const Locale* locale, const double* present, bint steadied, double* weights, double* scale
) noexcept nogil:
    """Fill the weights of the `present` rows, which are 1 or 0.

    They estimate a row's membership times its chance of having every predictor on the path. If
    `steadied`, they do so times a function of the holes' causes that favours the surer rows.
    """
    cdef Py_ssize_t n = locale.n, n_sure = locale.membership.n_sure, k, i
    cdef const Guess* guess
    cdef double lacking, having, share, rate
    fill_with(weights, 1, n_sure)
    fill_zero(weights + n_sure, n - n_sure)
    fill_with(scale, 1, n)
    for k in range(locale.n_guesses):
        guess = &locale.guesses[k]
        lacking = long_dot(
            present + guess.holes, guess.chance + guess.holes, guess.stop - guess.holes
        )
        having = among_observed(locale, guess, present, guess.chance, NULL)
        if not (lacking > 0 and having > 0):
            continue
        # The odds are matched to these rows, whose holes may come together with this one's.
        share = locale.softness * min(1, MOST_LACKING * having / lacking)
        rate = share * lacking / among_observed(locale, guess, present, guess.chance, guess.odds)
        for i in range(n_sure):
            weights[i] += rate * guess.odds[i] * (1 - guess.chance[i])
        for i in range(guess.outside, guess.holes):
            weights[i] = -rate * guess.odds[i] * guess.chance[i]
        for i in range(guess.holes, guess.stop):
            weights[i] = share * guess.chance[i]
        add_scaled(scale, rate * (1 - guess.explained) if steadied else rate, guess.odds, n)
    for i in range(n):
        weights[i] *= present[i] / scale[i]


cdef inline void weigh_by_sampling(const Locale* locale, double* weights) noexcept nogil:
    cdef const double* survey = locale.evidence.sampling.weights
    cdef Py_ssize_t i
    if survey != NULL:
        for i in range(locale.n):
            weights[i] *= survey[locale.membership.rows[i]]


cdef int find_causes(const Locale* locale, Py_ssize_t v, Causes* causes) except -1 nogil:
    """Those of the path's holes, and of predictor v's unless it is -1."""
    cdef Evidence* evidence = locale.evidence
    cdef const Membership* membership = locale.membership
    cdef const Column* column
    cdef const Holes* its_holes
    cdef Py_ssize_t k
    causes[0] = no_causes()
    for k in range(membership.n_conditions):
        note_causes(evidence, modelled_holes(evidence, membership.conditions[k].variable), causes)
    if v >= 0 and not evidence.predictors[v].complete:
        note_causes(evidence, modelled_holes(evidence, v), causes)
    if causes.on_outcome:
        # An incomplete cause is adjusted for where it is observed, which has causes of its own.
        for k in range(causes.count):
            column = evidence.features.about[causes.features[k]].column
            if not column.complete:
                its_holes = modelled_holes(evidence, column - evidence.predictors)
                note_causes(evidence, its_holes, causes)
    return 0


cdef Remedy remedy_for(const Evidence* evidence, const Causes* causes, Py_ssize_t v) noexcept nogil:
    cdef Py_ssize_t k
    if causes.on_auxiliary or causes.on_outcome and causes.on_groups:
        return WEIGHTING
    if not (causes.on_outcome and causes.count):
        return NO_REMEDY
    for k in range(causes.count):
        if evidence.features.about[causes.features[k]].column - evidence.predictors == v:
            return WEIGHTING
    return ADJUSTING


cdef int holes_can_mask(const Locale* locale) except -1 nogil:
    """Judged by the holes of the path, and of the predictor that has the most."""
    cdef const Column* predictors = locale.evidence.predictors
    cdef Py_ssize_t v, emptiest = 0
    cdef Causes causes
    for v in range(locale.evidence.p):
        if predictors[v].n_imputed > predictors[emptiest].n_imputed:
            emptiest = v
    find_causes(locale, emptiest if locale.evidence.p else -1, &causes)
    return remedy_for(locale.evidence, &causes, -1) != NO_REMEDY


cdef int undo_selection(
    const Locale* locale, Py_ssize_t v, bint in_full, double* weights
) except -1 nogil:
    """Weight for the chance of observing the path's predictors, and predictor v unless it is -1.

    Unless `in_full`, this undoes only the part of that chance which links x with y.
    """
    cdef Evidence* evidence = locale.evidence
    cdef const Membership* membership = locale.membership
    cdef int32_t* columns = take_ints(evidence.arena, membership.n_conditions + 1)
    cdef double* logs = take_zeros(evidence.arena, locale.n)
    cdef Py_ssize_t count = 0, k, i, c
    cdef Holes* holes
    for k in range(membership.n_conditions + 1):
        c = membership.conditions[k].variable if k < membership.n_conditions else v
        if c < 0 or evidence.predictors[c].complete or (c == v and k < membership.n_conditions):
            continue
        holes = modelled_holes(evidence, c)
        if not has_causes(holes):
            continue
        take_logs(evidence, holes)
        columns[count], count = c, count + 1
        for i in range(locale.n):
            logs[i] += (
                -holes.log_chance[membership.rows[i]] if in_full
                else holes.log_balance[membership.rows[i]]
            )
    cdef double power = measure_overlap(evidence, columns, count, locale.n)
    scale_by_logs(weights, logs, power, locale.n)
    return give_back(evidence.arena, columns)


cdef void scale_by_logs(double* weights, double* logs, double power, Py_ssize_t n) noexcept nogil:
    """Multiply by exp(power logs), but by no more than HEAVIEST_WEIGHT times its usual size."""
    cdef double total = 0, count = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += logs[i] * (weights[i] != 0)
        count += weights[i] != 0
    cdef double highest = power * total / max(count, 1) + log(HEAVIEST_WEIGHT)
    for i in range(n):
        weights[i] *= bounded_exp(min(power * logs[i], highest))


cdef int undo_outcome_holes(const Locale* locale, Py_ssize_t c, double* weights) except -1 nogil:
    """An outcome's own holes can link it with a predictor only through an auxiliary column, or by
    following both predictors and groups.
    """
    cdef Evidence* evidence = locale.evidence
    if evidence.outcomes[c].complete or not evidence.has_auxiliaries:
        return 0
    cdef Holes* holes = modelled_holes(evidence, evidence.p + c)
    cdef Causes causes = no_causes()
    note_causes(evidence, holes, &causes)
    cdef bint on_predictors = causes.count > 0 or causes.on_groups
    if not (causes.on_auxiliary or on_predictors and holes.by_groups[<int>OF_OUTCOME]):
        return 0
    take_logs(evidence, holes)
    cdef double* logs = take_doubles(evidence.arena, locale.n)
    gather_values(locale, holes.log_balance, logs)
    scale_by_logs(weights, logs, 1, locale.n)
    return give_back(evidence.arena, logs)


cdef int weigh_for_estimates(const Locale* locale, Py_ssize_t c, double* weights) except -1 nogil:
    """Weights that stand for the node's rows with outcome c, had no predictor gone missing."""
    cdef double* scale = take_doubles(locale.evidence.arena, locale.n)
    weigh_members(locale, locale.known + c * locale.n, False, weights, scale)
    give_back(locale.evidence.arena, scale)
    return undo_selection(locale, -1, True, weights)
