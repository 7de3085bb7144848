# `polr`: proportional odds, with P(level > k) = logistic(x' beta - cut_k).
#
# The coefficients are beta and then the cuts. beta keeps an intercept, which the cuts make
# redundant; that does a quasi-Newton method no harm.

cdef struct Ordinal:
    Likelihood data
    # Level k lies between cuts k and k + 1 of these, which include one at each infinity.
    double* bounds  # e^cut
    double* pulls  # the gradient of each cut
    double* gaps  # for each level, 1 / (e^width - 1)
    double* cumulative  # the share of the rows up to and including each level but the last
    double* given  # the preconditioner's copy of its input, for those levels


cdef void differentiate_ordinal(
    Likelihood* data, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Ordinal* own = <Ordinal*>data
    cdef const double* bounds = own.bounds
    cdef double* pulls = own.pulls
    cdef const double* gaps = own.gaps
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
    cdef Ordinal* own = <Ordinal*>problem
    cdef double* bounds = own.bounds
    cdef double* pulls = own.pulls
    cdef double* gaps = own.gaps
    bounds[0], bounds[data.levels] = 0, 1e200
    for k in range(n_cuts):
        if k > 0 and not cuts[k] > cuts[k - 1]:
            return False
        bounds[k + 1] = bounded_exp(cuts[k])
    fill_zero(pulls, data.levels + 1)
    fill_zero(gaps, data.levels)
    for k in range(1, n_cuts):
        gaps[k] = 1 / expm1(cuts[k] - cuts[k - 1])
    likelihood_gradient(data, theta, gradient)
    copy_values(gradient + data.n_terms, pulls + 1, n_cuts)
    return True


cdef void ordinal_precondition(void* problem, double* vector) noexcept nogil:
    """The inverse Hessian where no predictor matters. A row's information on beta is about 1/3,
    and the cuts vary as the logits of cumulative shares do, less what the intercept carries.
    """
    cdef Likelihood* data = <Likelihood*>problem
    cdef Py_ssize_t d = data.n_terms, n_cuts = data.levels - 1, j, k
    cdef const double* cumulative = (<Ordinal*>problem).cumulative
    cdef double* given = (<Ordinal*>problem).given
    apply_inverse_gram(data, vector)
    for j in range(d):
        vector[j] *= 3
    for k in range(n_cuts):
        given[k], vector[d + k] = vector[d + k] / data.n_observed, 0
    for j in range(n_cuts):
        for k in range(n_cuts):
            vector[d + j] += given[k] * (
                1 / ((1 - cumulative[min(j, k)]) * cumulative[max(j, k)]) - 3
            )


cdef int fit_ordinal(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Ordinal own
    cdef Likelihood* data = &own.data
    cdef Py_ssize_t levels = model.target.levels, size = model.step.n_terms + levels - 1, k
    take_likelihood(chain, model, crossed, levels, 1, data)
    own.bounds = take_doubles(chain.arena, 5 * levels)
    own.pulls = own.bounds + levels + 1
    own.gaps = own.pulls + levels + 1
    own.cumulative = own.gaps + levels
    own.given = own.cumulative + levels - 1
    cdef double share = 0
    for k in range(levels - 1):
        share += data.shares[k]
        own.cumulative[k] = share
    data.differentiate = differentiate_ordinal
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, size)
    if data.factor.changed:
        fill_zero(model.coefficients, size)
        for k in range(levels - 1):
            model.coefficients[data.n_terms + k] = log(own.cumulative[k] / (1 - own.cumulative[k]))
    cdef Objective objective
    objective.problem, objective.size = &own, data.n_terms + levels - 1
    objective.gradient, objective.precondition = ordinal_gradient, ordinal_precondition
    fit_likelihood(chain, model, CUMULATIVE, data, &objective)
    return give_back(chain.arena, data.factor.lower)


cdef int draw_ordinal(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """The step's shift is added to the log odds of a higher level."""
    cdef const double* linear = take_predictions(chain, model, recipients, 0, recipients.count, 1)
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
    return give_back(chain.arena, linear)
