# `pmm`: predictive mean matching, of type 1. Donors are scored by the estimated coefficients and
# recipients by drawn ones, and each recipient copies one of the donors nearest to it.

cdef struct Matching:
    Donors own
    Donors* donors
    double* loadings


cdef enum:
    SCORING_ROUNDS = 4
    LOOK_UPS_AT_ONCE = 256
    DONORS_IN_CACHE = 20000


cdef void score_levels(Chain* chain, const Field* target, double* loadings) noexcept nogil:
    """Score each level by its mean prediction. Repeated, this nears the scores that the
    predictors explain best.
    """
    cdef double* counts = loadings + target.levels
    cdef Py_ssize_t i, level
    fill_zero(loadings, 2 * target.levels)
    for i in range(target.n_observed):
        level = <Py_ssize_t>target.values[target.rows[i]]
        loadings[level] += chain.predictions[target.rows[i]]
        counts[level] += 1
    cdef double base = loadings[0] / max(counts[0], 1), largest = 0
    for level in range(1, target.levels):
        loadings[level - 1] = loadings[level] / max(counts[level], 1) - base
        largest = max(largest, fabs(loadings[level - 1]))
    for i in range(target.n_terms):
        loadings[i] = loadings[i] / largest if largest > 1e-12 else i + 1


cdef int fit_pmm(Chain* chain, Model* model) except -1 nogil:
    cdef Matching* matching = <Matching*>model.state
    cdef const Field* target = model.target
    cdef Py_ssize_t n = chain.plan.rows.n, t, round
    cdef double residual = 0
    factor_predictors(chain, model)
    matching.loadings = reserve_doubles(chain.arena, matching.loadings, 2 * target.levels + 1)
    for t in range(target.n_terms):
        matching.loadings[t] = t + 1
    for round in range(SCORING_ROUNDS if target.nominal and target.n_terms > 1 else 1):
        if round:
            score_levels(chain, target, matching.loadings)
        residual = least_squares(chain, model, matching.loadings, chain.scratch)
        predict_table(chain, model, chain.scratch)
    draw_coefficients(chain, model, chain.scratch, residual)
    if chain.refits and chain.shared == NULL:
        chain.shared = &matching.own
    matching.donors = <Donors*>chain.shared if chain.refits else &matching.own
    matching.donors.resample = next_bits(&chain.random.state)
    sort_donors(
        chain.arena, matching.donors, chain.predictions, target.rows, target.n_observed,
        min(model.step.donors, target.n_observed),
    )
    return note_work(chain.arena, n * (10 + model.n_terms))


cdef int draw_pmm(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Donors donors = (<Matching*>model.state).donors[0]
    cdef const double* keys = predict_recipients(chain, model, recipients, 0, recipients.count, 1)
    cdef Py_ssize_t start = 0, stop, i, below
    # One short loop for each look-up, so that the cache misses of many recipients overlap.
    while start < recipients.count:
        stop = min(start + LOOK_UPS_AT_ONCE, recipients.count)
        for i in range(start, stop if donors.count > DONORS_IN_CACHE else 0):
            below = donors.starts[bucket_of(&donors, keys[i])]
            prefetch(donors.keys + below - donors.pool)
            prefetch(donors.keys + below + donors.pool)
            prefetch(donors.rows + below)
        for i in range(start, stop):
            values[i] = count_below(&donors, keys[i])
        for i in range(start, stop):
            values[i] = match_donor(&donors, keys[i], <Py_ssize_t>values[i], recipients.seeds[i])
        for i in range(start, stop):
            values[i] = model.target.values[donors.rows[<Py_ssize_t>values[i]]]
        start = stop
    return 0
