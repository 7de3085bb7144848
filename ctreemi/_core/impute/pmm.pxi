# `pmm`: predictive mean matching, of type 1. Donors are scored by the estimated coefficients and
# recipients by drawn ones, and each recipient copies one of the donors nearest to it.

cdef enum:
    RESCORINGS = 3
    LOOK_UPS_AT_ONCE = 256
    DONORS_IN_CACHE = 20000


cdef int score_levels(
    Arena* arena, const Field* target, const double* predictions, double* loadings
) except -1 nogil:
    """Score each level by its mean prediction. Repeated, this nears the scores that the
    predictors explain best.
    """
    cdef double* totals = take_zeros(arena, target.levels)
    cdef double* counts = take_zeros(arena, target.levels)
    cdef Py_ssize_t i, level
    for i in range(target.n_observed):
        level = <Py_ssize_t>target.values[target.rows[i]]
        totals[level] += predictions[target.rows[i]]
        counts[level] += 1
    cdef double base = totals[0] / max(counts[0], 1), largest = 0
    for level in range(1, target.levels):
        loadings[level - 1] = totals[level] / max(counts[level], 1) - base
        largest = max(largest, fabs(loadings[level - 1]))
    for i in range(target.n_terms):
        loadings[i] = loadings[i] / largest if largest > 1e-12 else i + 1
    return give_back(arena, totals)


cdef int fit_pmm(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Donors* donors = <Donors*>model.state
    cdef const Field* target = model.target
    cdef Py_ssize_t n = chain.plan.rows.n, t
    cdef Factor factor
    take_factor(chain, model, crossed, &factor)
    cdef double* loadings = take_doubles(chain.arena, target.n_terms)
    cdef double* estimate = take_doubles(chain.arena, model.n_terms)
    cdef double* predictions = take_doubles(chain.arena, n)
    for t in range(target.n_terms):
        loadings[t] = t + 1
    cdef double residual = least_squares(chain, model, &factor, loadings, estimate)
    predict_table(chain, model, estimate, predictions)
    if target.nominal and target.n_terms > 1:
        for _ in range(RESCORINGS):
            score_levels(chain.arena, target, predictions, loadings)
            residual = least_squares(chain, model, &factor, loadings, estimate)
            predict_table(chain, model, estimate, predictions)
    draw_coefficients(chain, model, &factor, estimate, residual)
    donors.resample = next_bits(&chain.random.state)
    sort_donors(chain.arena, model, predictions, donors)
    give_back(chain.arena, factor.lower)
    return note_work(chain.arena, n * (10 + model.n_terms))


cdef int draw_pmm(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Donors donors = (<Donors*>model.state)[0]
    cdef const double* keys = take_predictions(chain, model, recipients, 0, recipients.count, 1)
    cdef Py_ssize_t start = 0, stop, i, below
    # One short loop for each look-up, so that the cache misses of many recipients overlap.
    while start < recipients.count:
        stop = min(start + LOOK_UPS_AT_ONCE, recipients.count)
        if donors.count > DONORS_IN_CACHE:
            for i in range(start, stop):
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
    return give_back(chain.arena, keys)
