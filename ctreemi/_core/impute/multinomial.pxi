# `logreg` and `polyreg`: logistic regression of each level against the first.

cdef struct Multinomial:
    Likelihood data
    double* observed  # sum w x y', the part of the gradient that never changes
    double* totals  # one for each row


cdef int multinomial_gradient(void* problem, const double* beta, double* gradient) except -1 nogil:
    cdef Multinomial* model = <Multinomial*>problem
    cdef Likelihood* data = &model.data
    cdef Py_ssize_t n = data.n_rows, d = data.n_terms, vectors = data.levels - 1, i, k
    cdef double* totals = model.totals
    cdef double* odds
    multiply(False, data.x, n, beta, d, data.linear, n, vectors, d)
    for i in range(n):
        totals[i] = 1
    for k in range(vectors):
        odds = data.linear + k * n
        for i in range(n):
            odds[i] = bounded_exp(odds[i])
            totals[i] += odds[i]
    for i in range(n):
        totals[i] = data.weights[i] / totals[i]
    for k in range(vectors):
        odds = data.linear + k * n
        for i in range(n):
            odds[i] *= totals[i]
    multiply(True, data.x, n, data.linear, n, gradient, d, vectors, n)
    add_scaled(gradient, -1, model.observed, d * vectors)
    note_work(data.chain.arena, n * vectors * (2 + d // 8))
    return True


cdef void multinomial_precondition(void* problem, double* vector) noexcept nogil:
    """The inverse Hessian where no predictor matters: (diag(1 / share) + 1 / share_0) (x) G^-1."""
    cdef Multinomial* model = <Multinomial*>problem
    cdef Likelihood* data = &model.data
    cdef Py_ssize_t d = data.n_terms, k, t
    cdef double* total = model.totals
    fill_zero(total, d)
    for k in range(data.levels - 1):
        apply_inverse_gram(data, vector + k * d)
        add_scaled(total, 1 / data.shares[0], vector + k * d, d)
    for k in range(data.levels - 1):
        for t in range(d):
            vector[k * d + t] = vector[k * d + t] / data.shares[k + 1] + total[t]


cdef bint is_separated(const Likelihood* data) noexcept nogil:
    """Whether, at the last evaluation, every row's own level was more likely than not."""
    cdef Py_ssize_t i, k
    cdef double own
    for i in range(data.n_observed):
        if data.labels[i]:
            own = data.linear[(data.labels[i] - 1) * data.n_rows + i]
        else:
            own = data.weights[i]
            for k in range(data.levels - 1):
                own -= data.linear[k * data.n_rows + i]
        if own < data.weights[i] / 2:
            return False
    return True


cdef int fit_multinomial(Chain* chain, Model* model) except -1 nogil:
    cdef Multinomial problem
    cdef Likelihood* data = &problem.data
    cdef Py_ssize_t vectors = model.target.levels - 1, size = model.step.n_terms * vectors, i, k
    cdef bint changed = prepare_likelihood(
        chain, model, 1, vectors,
        size + model.target.n_observed + 2 * model.step.n_terms + minimiser_scratch(size), data,
    )
    cdef Py_ssize_t n = data.n_rows, d = data.n_terms
    problem.observed = data.work
    problem.totals = problem.observed + size
    for k in range(vectors):
        for i in range(data.n_observed):
            data.linear[k * n + i] = data.weights[i] * (data.labels[i] == k + 1)
        for i in range(data.n_observed, n):
            data.linear[k * n + i] = data.weights[i] * data.shares[k + 1]
    multiply(True, data.x, n, data.linear, n, problem.observed, d, vectors, n)
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, size)
    if changed:
        fill_zero(model.coefficients, size)
        for k in range(vectors):
            model.coefficients[k * d] = log(data.shares[k + 1] / data.shares[0])
    cdef Objective objective
    objective.problem, objective.size = &problem, d * vectors
    objective.gradient, objective.precondition = multinomial_gradient, multinomial_precondition
    if not minimise(&objective, model.coefficients, problem.totals + max(n, d)):
        note_event(model, NOT_CONVERGED)
    if is_separated(data):
        note_event(model, SEPARATION)
    return 0


cdef int draw_multinomial(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """The step's shift is added to the log odds."""
    cdef Py_ssize_t count = recipients.count, vectors = model.target.levels - 1, i, k, level
    cdef double* odds = <double*>predict_recipients(chain, model, recipients, vectors)
    cdef double total, shift = model.step.shift
    cdef uint64_t seed
    for i in range(count * vectors):
        odds[i] = bounded_exp(odds[i] + shift)
    for i in range(count):
        total, seed, level = 1, recipients.seeds[i], 0
        for k in range(vectors):
            total += odds[k * count + i]
        total = total * next_fraction(&seed) - 1
        for k in range(vectors):
            level += total >= 0
            total -= odds[k * count + i]
        values[i] = level
    return 0
