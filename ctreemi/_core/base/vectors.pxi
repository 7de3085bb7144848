# Arithmetic on short runs of numbers.

cdef inline void fill_zero(double* values, Py_ssize_t count) noexcept nogil:
    memset(values, 0, count * sizeof(double))


cdef inline void copy_values(double* to, const double* source, Py_ssize_t count) noexcept nogil:
    memcpy(to, source, count * sizeof(double))


cdef inline void add_scaled(
    double* to, double factor, const double* source, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        to[i] += factor * source[i]


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    # Four running sums, which the compiler may keep in one vector without changing the result.
    cdef double lanes[4]
    cdef Py_ssize_t i, lane, whole = count - count % 4
    lanes[:] = [0, 0, 0, 0]
    for i in range(0, whole, 4):
        for lane in range(4):
            lanes[lane] += a[i + lane] * b[i + lane]
    cdef double total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for i in range(whole, count):
        total += a[i] * b[i]
    return total


cdef inline double weighted_squares(
    const double* values, const double* weights, Py_ssize_t count
) noexcept nogil:
    return weighted_dot(values, values, weights, count)


cdef inline double bounded_exp(double x) noexcept nogil:
    return quick_exp(min(max(x, -300.0), 300.0))


cdef inline void fill_with(double* values, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = value


cdef inline int32_t* count_up(int32_t* numbers, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        numbers[i] = i
    return numbers


cdef inline Py_ssize_t count_numbers(const double* values, Py_ssize_t n) noexcept nogil:
    """Those that are not NaN."""
    cdef Py_ssize_t count = 0, i
    for i in range(n):
        count += values[i] == values[i]
    return count


cdef inline void gather_rows(
    const floating* source, const int32_t* rows, Py_ssize_t n, floating* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(0, n - 3, 4):
        out[i], out[i + 1], out[i + 2], out[i + 3] = (
            source[rows[i]], source[rows[i + 1]], source[rows[i + 2]], source[rows[i + 3]]
        )
    for i in range(n - n % 4, n):
        out[i] = source[rows[i]]


cdef inline void multiply(
    double* product, const double* a, const double* b, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        product[i] = a[i] * b[i]


cdef enum:
    LANES = 8  # running sums, which the compiler may keep in vectors without changing the result


cdef inline double sum_lanes(const double* lanes) noexcept nogil:
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + (
        (lanes[1] + lanes[5]) + (lanes[3] + lanes[7])
    )


cdef inline double total_of(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += values[start + i]
        start += LANES
    for i in range(count - start):
        lanes[i] += values[start + i]
    return sum_lanes(lanes)


cdef inline double total_size_of(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += fabs(values[start + i])
        start += LANES
    for i in range(count - start):
        lanes[i] += fabs(values[start + i])
    return sum_lanes(lanes)


cdef inline double long_dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    """Quicker than `dot` over a node's rows, and slower over a few terms."""
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += a[start + i] * b[start + i]
        start += LANES
    for i in range(count - start):
        lanes[i] += a[start + i] * b[start + i]
    return sum_lanes(lanes)


cdef inline double weighted_dot(
    const double* a, const double* b, const double* weights, Py_ssize_t count
) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += weights[start + i] * a[start + i] * b[start + i]
        start += LANES
    for i in range(count - start):
        lanes[i] += weights[start + i] * a[start + i] * b[start + i]
    return sum_lanes(lanes)


cdef inline double weighted_size(
    const double* values, const double* weights, Py_ssize_t count
) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += fabs(weights[start + i]) * values[start + i] * values[start + i]
        start += LANES
    for i in range(count - start):
        lanes[i] += fabs(weights[start + i]) * values[start + i] * values[start + i]
    return sum_lanes(lanes)


cdef inline double fourth_powers(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t start = 0, i
    fill_zero(lanes, LANES)
    while start + LANES <= count:
        for i in range(LANES):
            lanes[i] += (values[start + i] * values[start + i]) ** 2
        start += LANES
    for i in range(count - start):
        lanes[i] += (values[start + i] * values[start + i]) ** 2
    return sum_lanes(lanes)


cdef inline void sum_by_group(
    const int32_t* group, const double* a, const double* b, Py_ssize_t n, double* sums,
    Py_ssize_t n_groups,
) noexcept nogil:
    """Of a b, or of a if b is NULL."""
    cdef Py_ssize_t quarter = n // 4, i, k, at
    fill_zero(sums, n_groups)
    # Four places at once: neighbours often share a group, and each would wait for the last.
    for i in range(quarter):
        for k in range(4):
            at = i + k * quarter
            sums[group[at]] += a[at] if b == NULL else a[at] * b[at]
    for at in range(4 * quarter, n):
        sums[group[at]] += a[at] if b == NULL else a[at] * b[at]
