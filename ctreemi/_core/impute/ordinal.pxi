# `polr`: proportional odds, with P(level > k) = logistic(x' beta - cut_k).
#
# The coefficients are beta and then the cuts. beta keeps an intercept, which the cuts make
# redundant; that does a quasi-Newton method no harm.

cdef void differentiate_ordinal(
    Likelihood* data, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    # For level k: e^cut of the cuts below and above it, and the gradient of those two cuts.
    cdef const double* bounds = data.work
    cdef double* pulls = data.work + data.levels + 1
    cdef const double* gaps = pulls + data.levels + 1
    cdef float* linear = data.linear
    cdef Py_ssize_t i, k
    cdef double odds, below, above, weight
    for i in range(count):
        linear[i] = single_exp(min(max(linear[i], <float>-80), <float>80))
    for i in range(count):
        k, odds, weight = data.labels[start + i], linear[i], data.weights[start + i]
        below = bounds[k] / (bounds[k] + odds)  # P(level < k)
        above = odds / (bounds[k + 1] + odds)  # P(level > k)
        pulls[k] += weight * (below + gaps[k])
        pulls[k + 1] -= weight * (above + gaps[k])
        linear[i] = <float>(weight * (above - below))


cdef int ordinal_gradient(void* problem, const double* theta, double* gradient) except -1 nogil:
    cdef Likelihood* data = <Likelihood*>problem
    cdef Py_ssize_t n_cuts = data.levels - 1, k
    cdef const double* cuts = theta + data.n_terms
    cdef double* bounds = data.work
    cdef double* pulls = bounds + data.levels + 1
    cdef double* gaps = pulls + data.levels + 1
    bounds[0], bounds[data.levels] = 0, 1e200
    for k in range(n_cuts):
        if k and not cuts[k] > cuts[k - 1]:
            return False
        bounds[k + 1] = bounded_exp(cuts[k])
    fill_zero(pulls, data.levels + 1)
    fill_zero(gaps, data.levels)
    for k in range(1, n_cuts):
        gaps[k] = 1 / expm1(cuts[k] - cuts[k - 1])
    take_gradient(data, theta, gradient)
    copy_values(gradient + data.n_terms, pulls + 1, n_cuts)
    return True


cdef void ordinal_precondition(void* problem, double* vector) noexcept nogil:
    """The inverse Hessian where no predictor matters. A row's information on beta is about 1/3,
    and the cuts vary as the logits of cumulative shares do, less what the intercept carries.
    """
    cdef Likelihood* data = <Likelihood*>problem
    cdef Py_ssize_t d = data.n_terms, n_cuts = data.levels - 1, j, k
    cdef double* cumulative = data.work
    cdef double* given = cumulative + n_cuts
    apply_inverse_gram(data, vector)
    for j in range(d):
        vector[j] *= 3
    for k in range(n_cuts):
        cumulative[k] = data.shares[k] + (cumulative[k - 1] if k else 0)
        given[k], vector[d + k] = vector[d + k] / data.n_observed, 0
    for j in range(n_cuts):
        for k in range(n_cuts):
            vector[d + j] += given[k] * (
                1 / ((1 - cumulative[min(j, k)]) * cumulative[max(j, k)]) - 3
            )


cdef int fit_ordinal(Chain* chain, Model* model) except -1 nogil:
    cdef Likelihood data
    cdef Py_ssize_t levels = model.target.levels, size = model.step.n_terms + levels - 1, k
    cdef bint changed = prepare_likelihood(
        chain, model, levels, 1, 3 * levels + 2, &data
    )
    cdef double cumulative = 0
    data.differentiate = differentiate_ordinal
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, size)
    if changed:
        fill_zero(model.coefficients, size)
        for k in range(levels - 1):
            cumulative += data.shares[k]
            model.coefficients[data.n_terms + k] = log(cumulative / (1 - cumulative))
    cdef Objective objective
    objective.problem, objective.size = &data, data.n_terms + levels - 1
    objective.gradient, objective.precondition = ordinal_gradient, ordinal_precondition
    if not minimise(chain.arena, &objective, model.coefficients):
        note_event(model, NOT_CONVERGED)
    return 0


cdef int draw_ordinal(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """The step's shift is added to the log odds of a higher level."""
    cdef const double* linear = predict_recipients(chain, model, recipients, 0, recipients.count, 1)
    cdef const double* cuts = model.coefficients + model.n_terms
    cdef Py_ssize_t i, k
    cdef uint64_t seed
    cdef double chance, latent
    for i in range(recipients.count):
        seed = recipients.seeds[i]
        chance = next_fraction(&seed)
        latent = linear[i] + model.step.shift + log(chance / (1 - chance))
        values[i] = 0
        for k in range(model.target.levels - 1):
            values[i] += latent > cuts[k]
    return 0
