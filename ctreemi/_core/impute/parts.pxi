# Drawing a row's missing parts so that they add up to its observed totals.
#
# Parts and totals are jointly normal. Each cell that is known, or has been drawn, is conditioned on
# in turn. A draw is then moved to the nearest value of its column that leaves the totals in reach.

cdef enum:
    MOST_ATTEMPTS = 30


cdef void condition_on(
    const Sums* sums, Py_ssize_t j, double value, double* means, double* covariance
) noexcept nogil:
    cdef Py_ssize_t size = sums.size, i
    cdef double variance = covariance[j * size + j], slope
    if variance <= 1e-11 * sums.covariance[j * size + j]:
        return
    for i in range(size):
        if i != j and covariance[i * size + i] > 0:
            slope = covariance[j * size + i] / variance
            means[i] += slope * (value - means[j])
            add_scaled(covariance + i * size, -slope, covariance + j * size, size)
    covariance[j * size + j] = 0


cdef bint place_in_reach(
    const Sums* sums, double* cells, Py_ssize_t j, double value
) noexcept nogil:
    """Return whether the column has such a value. If it has none, the totals decide."""
    cdef double low = sums.lowest[j], high = sums.highest[j], spacing = sums.spacing[j]
    cdef double least, most, slack, a, b
    cdef const double* weights
    cdef Py_ssize_t t, i
    value = min(max(value, low), high)
    low, high = -INFINITY, INFINITY
    for t in range(sums.size - sums.n_parts):
        weights = sums.weights + t * sums.n_parts
        least = most = cells[sums.n_parts + t]
        if least != least or weights[j] == 0:
            continue
        for i in range(sums.n_parts):
            if i == j:
                continue
            a = weights[i] * (cells[i] if cells[i] == cells[i] else sums.lowest[i])
            b = weights[i] * (cells[i] if cells[i] == cells[i] else sums.highest[i])
            least, most = least - max(a, b), most - min(a, b)
        a, b, slack = least / weights[j], most / weights[j], sums.tolerances[t] / fabs(weights[j])
        low, high = max(low, min(a, b) - slack), min(high, max(a, b) + slack)
    cells[j] = value = min(max(value, low), high)
    if spacing == 0:
        return low <= high
    a = sums.lowest[j] + spacing * floor((value - sums.lowest[j]) / spacing + 0.5)
    b = a + spacing * (<int>(a < low) - <int>(a > high))
    if low <= b <= high:
        cells[j] = b
        return sums.lowest[j] - spacing / 2 < b < sums.highest[j] + spacing / 2
    if fabs(a - value) < 1e-6 * spacing:
        cells[j] = a
    return False


cdef void draw_row_parts(
    const Sums* sums, double* cells, double* means, double* scratch, uint64_t seed
) noexcept nogil:
    """Fill the parts that are NaN in `cells`. `scratch` has 2 (size + 1) size numbers.

    Totals that overlap can lead the draws into a dead end, and then they start again.
    """
    cdef Py_ssize_t size = sums.size, square = size * size, n_blank = 0, j
    cdef double* given = scratch  # the covariance, given the known cells
    cdef double* covariance = given + square
    cdef double* centres = covariance + square
    cdef double* drawn = centres + size
    cdef Random random
    cdef double value
    cdef bint fits
    seed_random(&random, next_bits(&seed))
    copy_values(given, sums.covariance, square)
    for j in range(size):
        if cells[j] == cells[j]:
            condition_on(sums, j, cells[j], means, given)
        elif j < sums.n_parts:
            n_blank += 1
    for _ in range(MOST_ATTEMPTS if n_blank > 1 else 1):
        copy_values(covariance, given, square)
        copy_values(centres, means, size)
        copy_values(drawn, cells, size)
        fits = True
        for j in range(sums.n_parts):
            if cells[j] != cells[j]:
                value = centres[j] + sqrt(max(covariance[j * size + j], 0)) * draw_normal(&random)
                fits &= place_in_reach(sums, drawn, j, value)
                condition_on(sums, j, drawn[j], centres, covariance)
        if fits:
            break
    copy_values(cells, drawn, size)
