# `pmm`: predictive mean matching, of type 1. Donors are scored by the estimated coefficients and
# recipients by drawn ones, and each recipient copies one of the donors nearest to it.

cdef enum:
    RESCORINGS = 3


cdef struct Pmm:
    Donors donors
    uint64_t resample  # fixes the bootstrap sample of each run of tied donors


cdef int score_levels(
    Arena* arena, const Field* target, const float* predictions, double* loadings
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


cdef double score_rows(
    Chain* chain, Model* model, const Crossed* crossed, float* predictions
) except -1 nogil:
    """Predict each row by the estimated coefficients, and draw the model's. Return sigma."""
    cdef const Field* target = model.target
    cdef Py_ssize_t n = chain.plan.rows.n, t
    cdef Factor factor
    take_factor(chain, model, crossed, &factor)
    cdef double* loadings = take_doubles(chain.arena, target.n_terms)
    cdef double* estimate = take_doubles(chain.arena, model.n_terms)
    for t in range(target.n_terms):
        loadings[t] = t + 1
    cdef double residual = least_squares(chain, model, &factor, loadings, estimate)
    if target.nominal and target.n_terms > 1:
        for _ in range(RESCORINGS):
            predict_table(chain, model, &chain.table, estimate, predictions)
            score_levels(chain.arena, target, predictions, loadings)
            residual = least_squares(chain, model, &factor, loadings, estimate)
    cdef double sigma
    if model.effects == NULL:
        predict_table(chain, model, &chain.table, estimate, predictions)
        sigma = draw_coefficients(chain, model, &factor, estimate, residual)
    else:
        sigma = draw_mixed(chain, model, &factor, loadings, residual, predictions)
    give_back(chain.arena, factor.lower)
    note_work(chain.arena, n * (10 + model.n_terms))
    return sigma


cdef int draw_offsets_alone(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    """For a method that has no clusters of its own, and takes a linear model's as a predictor."""
    cdef float* predictions = take_singles(chain.arena, chain.plan.rows.n)
    score_rows(chain, model, crossed, predictions)
    return give_back(chain.arena, predictions)


cdef int fit_pmm(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Pmm* pmm = <Pmm*>model.state
    cdef const Field* target = model.target
    cdef float* predictions = take_singles(chain.arena, chain.plan.rows.n)
    score_rows(chain, model, crossed, predictions)
    pmm.resample = next_bits(&chain.random.state)
    sort_donors(
        chain.arena, model, predictions, target.rows, target.n_observed, model.step.donors,
        &pmm.donors,
    )
    return give_back(chain.arena, predictions)


cdef Py_ssize_t break_pmm_tie(const Pmm* pmm, Py_ssize_t chosen, uint64_t seed) noexcept nogil:
    """Among many tied donors the drawn coefficients carry no uncertainty, so a bootstrap must."""
    cdef Random random
    random.state = seed
    draw_uniform(&random)  # the first chose within the pool
    cdef Py_ssize_t first, run = find_ties(&pmm.donors, chosen, &first)
    if run > pmm.donors.pool:
        return first + bootstrap_draw(pmm.resample + first * <uint64_t>1000003, &random, run)
    return first + draw_below(&random, run)


cdef int draw_pmm(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef const Pmm* pmm = <Pmm*>model.state
    cdef const double* keys = take_predictions(chain, model, recipients, 0, recipients.count, 1)
    cdef int32_t chosen[LOOK_UPS_AT_ONCE]
    cdef Py_ssize_t start = 0, count, i
    while start < recipients.count:
        count = min(recipients.count - start, LOOK_UPS_AT_ONCE)
        choose_donors(&pmm.donors, keys + start, recipients.seeds + start, count, chosen)
        if pmm.donors.any_tied:
            for i in range(count):
                if is_tied(&pmm.donors, chosen[i]):
                    chosen[i] = break_pmm_tie(pmm, chosen[i], recipients.seeds[start + i])
        copy_donors(&pmm.donors, model.target, chosen, count, values + start)
        start += count
    return give_back(chain.arena, keys)
