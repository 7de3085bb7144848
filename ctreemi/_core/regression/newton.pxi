# Maximum likelihood, by Newton's method.

cdef enum:
    MOST_ITERATIONS = 50
    MOST_HALVINGS = 30
    ITERATIONS_TO_DIVERGE = 8


# A column is left out if those before it leave less than this share of its sum of squares.
cdef double ALIASED = 1e-10
# For each unit of weight, the chi-square that a step must gain to be worth taking; and that below
# which a step that is still long shows a coefficient on its way to infinity.
cdef double SETTLED_GAIN = 1e-16
cdef double IDLE_GAIN = 1e-8
cdef double LONG_STEP = 0.1
cdef double INTERCEPT_PRECISION = 0.05  # of its prior, beside a slope's


cdef int reserve_estimate(Arena* arena, const Cases* cases, Estimate* estimate) except -1 nogil:
    cdef Py_ssize_t n = cases.n, size = cases.size
    cdef Py_ssize_t for_cox = n * (2 + size) if cases.family == COX else 0
    estimate.used = reserve_ints(arena, estimate.used, size)
    estimate.coefficients = reserve_doubles(
        arena, estimate.coefficients, size * (1 + size) + 3 * n + for_cox
    )
    estimate.lower = estimate.coefficients + size
    estimate.linear = estimate.lower + size * size
    estimate.residuals, estimate.variances = estimate.linear + n, estimate.linear + 2 * n
    if for_cox:
        estimate.risks, estimate.at_risk = estimate.linear + 3 * n, estimate.linear + 4 * n
        estimate.means = estimate.linear + 5 * n
    return 0


cdef int start_estimate(Arena* arena, const Cases* cases, Estimate* estimate) except -1 nogil:
    """With only an intercept. Return whether the outcome varies enough for one."""
    cdef Py_ssize_t n = cases.n, first = cases.family == COX, i
    cdef double weight = total_of(cases.weights, n), total = long_dot(cases.weights, cases.y, n)
    cdef double exposure = 0, least = 1e-6 * weight / max(n, 1)
    cdef bint varies = cases.family == GAUSSIAN or total > 0
    reserve_estimate(arena, cases, estimate)
    fill_zero(estimate.coefficients, cases.size)
    if cases.family == GAUSSIAN:
        estimate.coefficients[0] = (total - long_dot(cases.weights, cases.offset, n)) / weight
    elif cases.family == BINOMIAL:
        varies = varies and total < weight * (1 - 1e-13)
        estimate.coefficients[0] = log(max(total, least) / max(weight - total, least)) - (
            long_dot(cases.weights, cases.offset, n) / weight
        )
    elif cases.family == POISSON:
        for i in range(n):
            exposure += cases.weights[i] * bounded_exp(cases.offset[i])
        estimate.coefficients[0] = log(max(total, least) / exposure)
    estimate.n_used, estimate.separated = cases.size - first, not (varies or estimate.precision)
    for i in range(estimate.n_used):
        estimate.used[i] = first + i
    for i in range(n):
        estimate.linear[i] = cases.offset[i] + estimate.coefficients[0]
    evaluate_cases(arena, cases, estimate)
    return varies


cdef int fit_cases(Arena* arena, const Cases* cases, Estimate* estimate) except -1 nogil:
    """Some case has a weight. Unless it is `separated`, the estimate then has its information."""
    start_estimate(arena, cases, estimate)
    if estimate.separated:
        fill_zero(estimate.residuals, cases.n)
        estimate.n_used = 0
        return 0
    cdef double* step = take_doubles(arena, cases.size + cases.n)
    cdef double weight = total_of(cases.weights, cases.n), gain, longest
    cdef Py_ssize_t iteration, a
    for iteration in range(MOST_ITERATIONS):
        if not factor_information(arena, cases, estimate, iteration == 0):
            estimate.separated = True
            break
        gain, longest = find_step(cases, estimate, step, step + cases.size), 0
        if cases.family == GAUSSIAN:
            take_step(arena, cases, estimate, step, INFINITY)
            break
        for a in range(estimate.n_used):
            longest = max(longest, fabs(step[a]))
        estimate.separated = iteration == MOST_ITERATIONS - 1 or (
            iteration >= ITERATIONS_TO_DIVERGE and gain < IDLE_GAIN * weight and longest > LONG_STEP
            and not estimate.precision
        )
        if estimate.separated or gain < SETTLED_GAIN * weight:
            break
        take_step(arena, cases, estimate, step, gain)
    if cases.family == GAUSSIAN and fits_exactly(cases, estimate):
        fill_zero(estimate.residuals, cases.n)
    return give_back(arena, step)


cdef inline double prior_precision(const Estimate* estimate, Py_ssize_t a) noexcept nogil:
    """Of the used column number a."""
    return estimate.precision * (1 if estimate.used[a] else INTERCEPT_PRECISION)


cdef int factor_information(
    Arena* arena, const Cases* cases, Estimate* estimate, bint is_first
) except -1 nogil:
    """At first, leave out the columns that add nothing. Later, return whether all still count."""
    cdef Py_ssize_t count = estimate.n_used, a
    cdef double* floors = take_doubles(arena, count)
    cdef int32_t* kept = take_ints(arena, count)
    take_information(arena, cases, estimate, floors)
    for a in range(count):
        floors[a] = ALIASED * floors[a] if is_first else 0
        if not is_first:  # or the prior would keep a column that adds nothing
            estimate.lower[a * count + a] += prior_precision(estimate, a)
    cdef Py_ssize_t n_kept = factor_independent(arena, estimate.lower, count, floors, kept)
    if is_first:
        for a in range(n_kept):
            estimate.used[a] = estimate.used[kept[a]]
        estimate.n_used = n_kept
    give_back(arena, floors)
    if is_first and estimate.precision:
        return factor_information(arena, cases, estimate, False)
    return estimate.n_used == n_kept


cdef double find_step(
    const Cases* cases, const Estimate* estimate, double* step, double* room
) noexcept nogil:
    """Return the chi-square that it should gain."""
    cdef Py_ssize_t count = estimate.n_used, a
    multiply(room, cases.weights, estimate.residuals, cases.n)
    for a in range(count):
        step[a] = -prior_precision(estimate, a) * estimate.coefficients[estimate.used[a]]
    add_column_dots(room, cases.x, cases.n, cases.n, estimate.used, count, step)
    solve_lower(estimate.lower, count, step)
    cdef double gain = dot(step, step, count)
    solve_transposed(estimate.lower, count, step)
    return gain


cdef int take_step(
    Arena* arena, const Cases* cases, Estimate* estimate, const double* step, double gain
) except -1 nogil:
    """Go back by halves while the likelihood falls steeply: it rose at the rate `gain` at first."""
    cdef Py_ssize_t n = cases.n, a
    cdef double* change = take_zeros(arena, n)
    cdef double* coefficient
    cdef double move = 1, length = 1, slope
    add_columns(change, n, cases.x, n, estimate.used, step, estimate.n_used)
    for _ in range(MOST_HALVINGS):
        add_scaled(estimate.linear, move, change, n)
        evaluate_cases(arena, cases, estimate)
        slope = weighted_dot(change, estimate.residuals, cases.weights, n)
        for a in range(estimate.n_used):
            coefficient = estimate.coefficients + estimate.used[a]
            coefficient[0] += move * step[a]
            slope -= prior_precision(estimate, a) * step[a] * coefficient[0]
        if slope > -gain / 2:
            break
        length /= 2
        move = -length
    return give_back(arena, change)


cdef inline bint fits_exactly(const Cases* cases, const Estimate* estimate) noexcept nogil:
    """Then only rounding is left, in which a tree would find a pattern."""
    return weighted_squares(estimate.residuals, cases.weights, cases.n) <= 1e-24 * (
        weighted_squares(cases.y, cases.weights, cases.n)
    )
