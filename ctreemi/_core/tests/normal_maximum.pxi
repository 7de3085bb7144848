# P(max |Z_i| > t) for standard normals with a given, possibly singular, correlation matrix.
#
# The integral is estimated from a fixed random stream, so equal inputs give equal p-values.

cdef enum:
    # Past this many components, Sidak's bound is used. It errs on the safe side.
    MOST_INTEGRATED = 100
    DRAWS_PER_BATCH = 32
    MOST_BATCHES = 4000
    ANGLES = 12


cdef double TARGET_ERROR = 1.5e-3  # the standard error of the p-value as it is reported


cdef struct NormalMaximum:
    Py_ssize_t size, rank
    const double* correlation
    double* loadings  # rank x size: Z = loadings' u for independent normals u
    double* z
    Random random


cdef inline double draw_correlated(NormalMaximum* problem) noexcept nogil:
    """Draw Z, and return |u|^2."""
    cdef Py_ssize_t i
    cdef double u, squares = 0
    fill_zero(problem.z, problem.size)
    for i in range(problem.rank):
        u = draw_normal(&problem.random)
        squares += u * u
        add_scaled(problem.z, u, problem.loadings + i * problem.size, problem.size)
    return squares


cdef inline double draw_by_direction(NormalMaximum* problem, double t) noexcept nogil:
    """The exact probability, given the direction of u. Good where it is large."""
    cdef double squares = draw_correlated(problem)
    return chi_square_tail(
        t * t * squares / size_of(MAXIMUM, problem.z, problem.size), problem.rank
    )


cdef inline double draw_by_exceedance(NormalMaximum* problem, double t) noexcept nogil:
    """Let c components exceed t, given that a random one does. The mean of 1 / c is the
    probability over Bonferroni's bound. Return the part of it that single components and pairs do
    not account for, which is 0 unless c > 2.
    """
    cdef Py_ssize_t given = draw_below(&problem.random, problem.size), i, count = 0
    cdef double value
    while True:  # Marsaglia's method for the normal tail
        value = sqrt(t * t - 2 * log1p(-draw_uniform(&problem.random)))
        if draw_uniform(&problem.random) * value <= t:
            break
    draw_correlated(problem)
    add_scaled(
        problem.z, value - problem.z[given], problem.correlation + given * problem.size,
        problem.size,
    )
    for i in range(problem.size):
        count += fabs(problem.z[i]) > t
    return 1.0 / count + (count - 3) / 2.0 if count > 2 else 0


cdef double both_exceed(double t, double correlation) noexcept nogil:
    """P(Z_1 > t, Z_2 > t): the integral of exp(-t^2 / (2 sin^2 a)) / pi up to acos(-r) / 2."""
    cdef double step = acos(min(max(-correlation, -1.0), 1.0)) / (2 * ANGLES), total = 0, sine
    cdef Py_ssize_t i
    if not step > 0:
        return 0
    for i in range(ANGLES):
        sine = sin((i + 0.5) * step)
        total += exp(-t * t / (2 * sine * sine))
    return total * step / M_PI


cdef double normal_maximum_tail(
    Arena* arena, double t, const double* correlation, Py_ssize_t size, Py_ssize_t tests
) except -1 nogil:
    """`tests` is the k of the adjustment to come. Past MOST_INTEGRATED, `correlation` is unread."""
    cdef double single = chi_square_tail(t * t, 1), tail = single
    if size > MOST_INTEGRATED:
        return sidak(single, size)
    cdef double* whitener = take_doubles(arena, size * (2 * size + 1))
    cdef NormalMaximum problem
    cdef Py_ssize_t i, k
    problem.size, problem.correlation = size, correlation
    problem.rank = whiten(correlation, size, whitener)
    if problem.rank != 1 and 0 < single < 1:
        problem.loadings = whitener + size * size
        problem.z = problem.loadings + size * size
        for i in range(problem.rank):
            for k in range(size):
                problem.loadings[i * size + k] = dot(
                    whitener + i * size, correlation + k * size, size
                )
        tail = integrate_maximum(&problem, t, single, tests)
    give_back(arena, whitener)
    return tail


cdef double integrate_maximum(
    NormalMaximum* problem, double t, double single, Py_ssize_t tests
) noexcept nogil:
    cdef const double* correlation = problem.correlation
    cdef Py_ssize_t size = problem.size, i, k, batch
    seed_random(&problem.random, 0)
    cdef double bound = size * single, known = 0, draw, total = 0, squares = 0, count, slope
    cdef double mean = 0
    cdef bint in_tail = bound < 0.6
    if in_tail:
        known, squares = bound, (bound / 3) ** 2  # so that a run of zeros does not end it early
        for i in range(size):
            for k in range(i):
                known -= 2 * both_exceed(t, correlation[i * size + k])
                known -= 2 * both_exceed(t, -correlation[i * size + k])
    for batch in range(1, MOST_BATCHES + 1):
        for i in range(DRAWS_PER_BATCH):
            if in_tail:
                draw = bound * draw_by_exceedance(problem, t)
            else:
                draw = draw_by_direction(problem, t)
            total += draw
            squares += draw * draw
        count = batch * DRAWS_PER_BATCH
        mean = known + total / count
        slope = max(0.1, tests * (1 - sidak(max(mean, single), tests - 1)))
        if slope * sqrt(max(squares - total * total / count, 0)) / count < TARGET_ERROR:
            break
    return min(max(mean, single), sidak(single, size))
