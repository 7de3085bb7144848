# `norm`: Bayesian linear regression with a flat prior. `pmm` draws its coefficients the same way.

cdef enum:
    MOST_REDRAWS = 100


cdef double least_squares(
    const Chain* chain, Model* model, const Factor* factor, const double* loadings, double* estimate
) noexcept nogil:
    """Regress the target's terms, combined by `loadings`. Return the residual sum of squares."""
    cdef double squares = cross_response(chain, model, factor, loadings, estimate)
    solve_lower(factor.lower, model.n_terms, estimate)
    cdef double residual = squares - dot(estimate, estimate, model.n_terms)
    if residual <= COLLINEARITY_TOLERANCE * squares and model.n_terms > 1 and squares > 0:
        note_event(model, EXACT_FIT)
    solve_transposed(factor.lower, model.n_terms, estimate)
    return max(residual, 0)


cdef double draw_coefficients(
    Chain* chain, Model* model, const Factor* factor, const double* estimate, double residual
) except -1 nogil:
    """Draw sigma, and then the coefficients about their estimate. Return sigma."""
    cdef Py_ssize_t freedom = max(model.target.n_observed - model.n_terms, 1), i
    cdef double sigma = sqrt(residual / random_chisquare(&chain.random.generator, freedom))
    model.coefficients = reserve_doubles(chain.arena, model.coefficients, model.n_terms)
    for i in range(model.n_terms):
        model.coefficients[i] = sigma * draw_normal(&chain.random)
    solve_transposed(factor.lower, model.n_terms, model.coefficients)
    add_scaled(model.coefficients, 1, estimate, model.n_terms)
    return sigma


cdef int fit_norm(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef double one = 1
    cdef Factor factor
    take_factor(chain, model, crossed, &factor)
    cdef double* estimate = take_doubles(chain.arena, model.n_terms)
    cdef double residual = least_squares(chain, model, &factor, &one, estimate)
    cdef double* sigma = <double*>model.state
    if model.effects == NULL:
        sigma[0] = draw_coefficients(chain, model, &factor, estimate, residual)
    else:
        sigma[0] = draw_mixed(chain, model, &factor, &one, residual, NULL)
    return give_back(chain.arena, factor.lower)


cdef int draw_norm(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """A value outside the bounds is drawn again, which truncates the normal distribution."""
    cdef const double* means = take_predictions(chain, model, recipients, 0, recipients.count, 1)
    cdef const Step* step = model.step
    cdef double centre = model.target.centre, scale = model.target.scale
    cdef double sigma = (<double*>model.state)[0]
    cdef double shift = step.shift, lowest = step.lowest, highest = step.highest, value = 0
    cdef Py_ssize_t i
    cdef Random random
    for i in range(recipients.count):
        random.state = recipients.seeds[i]
        for _ in range(MOST_REDRAWS):
            value = centre + scale * (means[i] + sigma * draw_normal(&random))
            if lowest <= value + shift <= highest:
                break
        values[i] = value
    return give_back(chain.arena, means)
