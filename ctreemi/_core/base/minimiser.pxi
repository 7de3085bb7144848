# Preconditioned L-BFGS for a smooth convex function, from its gradient alone.

cdef enum:
    REMEMBERED_STEPS = 8
    MOST_EVALUATIONS = 400


# Of a negative log-likelihood: this is the squared distance to the minimum in standard errors.
cdef double DECREMENT_TOLERANCE = 2e-3


cdef int minimise(Arena* arena, const Objective* objective, double* x) except -1 nogil:
    """Move x, which is in the domain, to the minimum. Return whether it got there."""
    cdef double* scratch = take_doubles(arena, (5 + 3 * REMEMBERED_STEPS) * objective.size)
    cdef bint converged = descend(objective, x, scratch)
    give_back(arena, scratch)
    return converged


cdef int descend(const Objective* objective, double* x, double* scratch) except -1 nogil:
    cdef Py_ssize_t size = objective.size, i, k, stored = 0
    cdef double* gradient = scratch
    cdef double* scaled = gradient + size  # the preconditioner times the gradient
    cdef double* direction = scaled + size
    cdef double* trial = direction + size
    cdef double* trial_gradient = trial + size
    cdef double* memory = trial_gradient + size  # per step: it, its gradient change, that scaled
    cdef double* step
    cdef double curvatures[REMEMBERED_STEPS]
    cdef double weights[REMEMBERED_STEPS]
    cdef double decrement, length, slope, stretch = 1
    cdef int evaluations = 1
    objective.gradient(objective.problem, x, gradient)
    copy_values(scaled, gradient, size)
    objective.precondition(objective.problem, scaled)
    while True:
        copy_values(trial, gradient, size)
        copy_values(direction, scaled, size)
        for i in range(stored - 1, max(stored - REMEMBERED_STEPS, 0) - 1, -1):
            k = i % REMEMBERED_STEPS
            step = memory + 3 * k * size
            weights[k] = dot(step, trial, size) / curvatures[k]
            add_scaled(trial, -weights[k], step + size, size)
            add_scaled(direction, -weights[k], step + 2 * size, size)
        for i in range(size):
            direction[i] *= stretch
        for i in range(max(stored - REMEMBERED_STEPS, 0), stored):
            k = i % REMEMBERED_STEPS
            step = memory + 3 * k * size
            length = weights[k] - dot(step + size, direction, size) / curvatures[k]
            add_scaled(direction, length, step, size)
        decrement = dot(gradient, direction, size)
        if not decrement > DECREMENT_TOLERANCE * sqrt(size):
            return decrement == decrement

        # Along a line, a convex function has fallen if its slope has not yet turned far upward.
        length = 1
        while True:
            evaluations += 1
            if evaluations > MOST_EVALUATIONS:
                return False
            copy_values(trial, x, size)
            add_scaled(trial, -length, direction, size)
            slope = INFINITY
            if objective.gradient(objective.problem, trial, trial_gradient):
                slope = -dot(trial_gradient, direction, size)
            if slope <= 0.5 * decrement:
                break
            length *= max(0.2, decrement / (decrement + slope)) if slope == slope else 0.2

        k = stored % REMEMBERED_STEPS
        step = memory + 3 * k * size
        for i in range(size):
            step[i], x[i] = trial[i] - x[i], trial[i]
            step[size + i], gradient[i] = trial_gradient[i] - gradient[i], trial_gradient[i]
            step[2 * size + i], scaled[i] = -scaled[i], gradient[i]
        objective.precondition(objective.problem, scaled)
        add_scaled(step + 2 * size, 1, scaled, size)
        curvatures[k] = dot(step, step + size, size)
        if curvatures[k] > 0:
            stretch = curvatures[k] / dot(step + size, step + 2 * size, size)
            stored += 1
        else:
            stored = 0
