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
    cdef double lanes[4]
    cdef Py_ssize_t i, lane, whole = count - count % 4
    lanes[:] = [0, 0, 0, 0]
    for i in range(0, whole, 4):
        for lane in range(4):
            lanes[lane] += weights[i + lane] * values[i + lane] * values[i + lane]
    for i in range(whole, count):
        lanes[0] += weights[i] * values[i] * values[i]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline double bounded_exp(double x) noexcept nogil:
    return quick_exp(min(max(x, -300.0), 300.0))
