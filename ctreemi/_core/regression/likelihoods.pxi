# Each family's residuals and information. Cox's has Breslow's form for tied times, which a stack
# of imputations, where every time is tied, leaves unchanged.

cdef void take_logistic_residuals(
    const double* linear, const double* y, const double* weights, Py_ssize_t n, double* residuals,
    double* variances,
) noexcept nogil:
    """The variances are weighted, and the residuals are not."""
    cdef Py_ssize_t i
    cdef double chance
    # In one loop, each row's steps would be too long a chain for the processor to overlap.
    for i in range(n):
        residuals[i] = bounded_exp(-linear[i])
    for i in range(n):
        chance = 1 / (1 + residuals[i])
        residuals[i] = y[i] - chance
        variances[i] = weights[i] * chance * (1 - chance)


cdef void sum_at_risk(
    const Cases* cases, const double* a, const double* b, double* running, double* sums
) noexcept nogil:
    """For each case, of a b over those whose time is no earlier. `running` is room."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(cases.n - 1, -1, -1):
        total += a[cases.order[i]] * b[cases.order[i]]
        running[i] = total
    for i in range(cases.n):
        sums[i] = running[cases.first_tied[i]]


cdef void sum_so_far(
    const Cases* cases, const double* values, double* running, double* sums
) noexcept nogil:
    """For each case, over those whose time is no later. `sums` may be `values`."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(cases.n):
        total += values[cases.order[i]]
        running[i] = total
    for i in range(cases.n):
        sums[i] = running[cases.last_tied[i]]


cdef inline void take_hazard_steps(
    const Cases* cases, const Estimate* estimate, double* steps
) noexcept nogil:
    """What each case's event adds to the baseline hazard."""
    cdef Py_ssize_t i
    for i in range(cases.n):
        steps[i] = cases.weights[i] * cases.y[i] / estimate.at_risk[i]


cdef int evaluate_cases(Arena* arena, const Cases* cases, Estimate* estimate) except -1 nogil:
    """Set the residuals and variances from the linear predictor."""
    cdef Py_ssize_t n = cases.n, i
    cdef double* expected = estimate.variances
    cdef double* running
    if cases.family == BINOMIAL:
        take_logistic_residuals(
            estimate.linear, cases.y, cases.weights, n, estimate.residuals, estimate.variances
        )
        return 0
    if cases.family == GAUSSIAN:
        for i in range(n):
            estimate.residuals[i] = cases.y[i] - estimate.linear[i]
        copy_values(estimate.variances, cases.weights, n)
        return 0
    for i in range(n):
        expected[i] = bounded_exp(estimate.linear[i])
    if cases.family == COX:
        running = take_doubles(arena, n)
        copy_values(estimate.risks, expected, n)
        sum_at_risk(cases, cases.weights, estimate.risks, running, estimate.at_risk)
        for i in range(n):
            estimate.at_risk[i] = max(estimate.at_risk[i], 1e-300)
        take_hazard_steps(cases, estimate, expected)
        sum_so_far(cases, expected, running, expected)
        multiply(expected, expected, estimate.risks, n)
        give_back(arena, running)
    for i in range(n):
        estimate.residuals[i] = cases.y[i] - expected[i]
        estimate.variances[i] = cases.weights[i] * expected[i]
    return 0


cdef int take_means_at_risk(Arena* arena, const Cases* cases, Estimate* estimate) except -1 nogil:
    cdef Py_ssize_t n = cases.n, a, i
    cdef double* risks = take_doubles(arena, 2 * n)
    cdef double* means
    multiply(risks, cases.weights, estimate.risks, n)
    for a in range(estimate.n_used):
        means = estimate.means + estimate.used[a] * n
        sum_at_risk(cases, risks, column_of_cases(cases, estimate.used[a]), risks + n, means)
        for i in range(n):
            means[i] /= estimate.at_risk[i]
    return give_back(arena, risks)


cdef int take_information(
    Arena* arena, const Cases* cases, Estimate* estimate, double* sizes
) except -1 nogil:
    """Of the used columns, into `lower`. `sizes` are their sums of squares, before centring."""
    cdef Py_ssize_t n = cases.n, count = estimate.n_used, a
    cdef double* events
    fill_zero(estimate.lower, count * count)
    add_weighted_gram(cases.x, n, n, estimate.used, count, estimate.variances, 1, estimate.lower)
    for a in range(count):
        sizes[a] = estimate.lower[a * count + a]
    if cases.family == COX:
        take_means_at_risk(arena, cases, estimate)
        events = take_doubles(arena, n)
        multiply(events, cases.weights, cases.y, n)
        add_weighted_gram(estimate.means, n, n, estimate.used, count, events, -1, estimate.lower)
        give_back(arena, events)
    return note_work(arena, n * (count * count + 20))
