# `logreg` and `polyreg`: logistic regression of each level against the first.

cdef struct Multinomial:
    Likelihood data
    bint separated  # in every observed row so far, in the gradient at hand
    double* total  # one for each term, for the preconditioner


cdef void differentiate_multinomial(
    Likelihood* data, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """w (chance - outcome), where an added row's outcome is the levels' shares."""
    cdef Py_ssize_t tile = data.tile, vectors = data.n_vectors, i
    cdef Multinomial* own = <Multinomial*>data
    cdef float highest[ROWS_PER_TILE]
    cdef float totals[ROWS_PER_TILE]
    cdef const float* weights = data.weights + start
    cdef const int32_t* labels = data.labels + start
    cdef float* odds
    cdef float share, least = -40
    cdef int32_t k
    cdef int32_t n_high = 0
    for k in range(vectors):
        odds = data.linear + k * tile
        for i in range(count):
            n_high += odds[i] > -least
    for i in range(count):
        highest[i], totals[i] = 0, 1
    if n_high:  # the odds might overflow, so each row's are taken over its highest
        for k in range(vectors):
            odds = data.linear + k * tile
            for i in range(count):
                highest[i] = max(highest[i], odds[i])
        for i in range(count):
            totals[i] = single_exp(max(-highest[i], least))
    for k in range(vectors):
        odds = data.linear + k * tile
        for i in range(count):
            odds[i] = single_exp(max(odds[i] - highest[i], least))
            totals[i] += odds[i]
    for i in range(count):
        totals[i] = 1 / totals[i]
    for k in range(vectors):
        odds, share = data.linear + k * tile, <float>data.shares[k + 1]
        if start < data.n_observed:
            for i in range(count):
                odds[i] = weights[i] * (odds[i] * totals[i] - <float>(labels[i] == k + 1))
        else:
            for i in range(count):
                odds[i] = weights[i] * (odds[i] * totals[i] - share)
    if start < data.n_observed and (start == 0 or own.separated):
        own.separated = is_separated(data, weights, labels, count)


cdef inline bint is_separated(
    const Likelihood* data, const float* weights, const int32_t* labels, Py_ssize_t count
) noexcept nogil:
    """Whether each row of the tile at hand has its own level as more likely than not."""
    cdef Py_ssize_t i, k
    cdef double others
    for i in range(count):
        if labels[i] > 0:
            others = -data.linear[(labels[i] - 1) * data.tile + i]
        else:
            others = 0
            for k in range(data.n_vectors):
                others += data.linear[k * data.tile + i]
        if others > weights[i] / 2:
            return False
    return True


cdef int multinomial_gradient(void* problem, const double* beta, double* gradient) except -1 nogil:
    return likelihood_gradient(<Likelihood*>problem, beta, gradient)


cdef void multinomial_precondition(void* problem, double* vector) noexcept nogil:
    """The inverse Hessian where no predictor matters: (diag(1 / share) + 1 / share_0) (x) G^-1."""
    cdef Likelihood* data = <Likelihood*>problem
    cdef Py_ssize_t d = data.n_terms, k, t
    cdef double* total = (<Multinomial*>problem).total
    cdef double rarity
    fill_zero(total, d)
    apply_inverse_gram(data, vector)
    for k in range(data.n_vectors):
        add_scaled(total, 1 / data.shares[0], vector + k * d, d)
    for k in range(data.n_vectors):
        rarity = 1 / data.shares[k + 1]
        for t in range(d):
            vector[k * d + t] = vector[k * d + t] * rarity + total[t]


cdef int fit_multinomial(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Multinomial own
    cdef Likelihood* data = &own.data
    cdef Py_ssize_t vectors = model.target.levels - 1, size = model.step.n_terms * vectors, k
    take_likelihood(chain, model, crossed, 1, vectors, data)
    cdef Py_ssize_t d = data.n_terms
    own.total = take_doubles(chain.arena, d)
    data.differentiate = differentiate_multinomial
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, size)
    if data.factor.changed:
        fill_zero(model.coefficients, size)
        for k in range(vectors):
            model.coefficients[k * d] = log(data.shares[k + 1] / data.shares[0])
    cdef Objective objective
    objective.problem, objective.size = &own, d * vectors
    objective.gradient, objective.precondition = multinomial_gradient, multinomial_precondition
    fit_likelihood(chain, model, AGAINST_FIRST, data, &objective)
    if own.separated:
        note_event(model, SEPARATION)
    return give_back(chain.arena, data.factor.lower)


cdef int draw_multinomial(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """The step's shift is added to the log odds."""
    cdef Py_ssize_t vectors = model.target.levels - 1, start = 0, count, i, k
    cdef double totals[ROWS_PER_TILE]
    cdef double* odds
    cdef double* levels
    cdef double shift = model.step.shift
    cdef uint64_t seed
    while start < recipients.count:
        count, levels = min(recipients.count - start, ROWS_PER_TILE), values + start
        odds = take_predictions(chain, model, recipients, start, count, vectors)
        for i in range(count * vectors):
            odds[i] = bounded_exp(odds[i] + shift)
        for i in range(count):
            totals[i], levels[i] = 1, 0
        for k in range(vectors):
            add_scaled(totals, 1, odds + k * count, count)
        for i in range(count):
            seed = recipients.seeds[start + i]
            totals[i] = totals[i] * next_fraction(&seed) - 1
        for k in range(vectors):
            for i in range(count):
                levels[i] += 1.0 if totals[i] >= 0 else 0.0
                totals[i] -= odds[k * count + i]
        give_back(chain.arena, odds)
        note_work(chain.arena, count * vectors)
        start += count
    return 0
