# Several sums of products in one pass. Loads limit a dot product, and these share theirs.

cdef enum:
    CASES_IN_CACHE = 512


cdef inline Py_ssize_t doubles_at_once() noexcept nogil:
    return sizeof(Doubles) // sizeof(double)


cdef inline const Doubles* side_by_side(const double* values) noexcept nogil:
    return <const Doubles*>values


cdef inline void add_four_dots(
    const double* shared, const double** columns, Py_ssize_t count, Py_ssize_t n, double* totals
) noexcept nogil:
    """Only the first `count` are added."""
    cdef Doubles sums[4]
    cdef Py_ssize_t n_whole = n // doubles_at_once(), i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n_whole):
        for k in range(4):
            sums[k] += side_by_side(shared)[i] * side_by_side(columns[k])[i]
    for k in range(4):
        if k < count:
            totals[k] += total_of_vector[Doubles](sums[k])
            for i in range(n_whole * doubles_at_once(), n):
                totals[k] += shared[i] * columns[k][i]


cdef void add_column_dots(
    const double* shared, const double* matrix, Py_ssize_t n, Py_ssize_t stride,
    const int32_t* chosen, Py_ssize_t count, double* totals,
) noexcept nogil:
    """totals += each chosen column's product with `shared`."""
    cdef const double* columns[4]
    cdef Py_ssize_t first, k
    for first in range(0, count - 1, 4):
        for k in range(4):
            columns[k] = matrix + chosen[min(first + k, count - 1)] * stride
        add_four_dots(shared, columns, count - first, n, totals + first)
    if count % 4 == 1:
        totals[count - 1] += long_dot(shared, matrix + chosen[count - 1] * stride, n)


cdef void sum_two_powers(
    const double* values, const double* weights, Py_ssize_t n, double* first, double* second
) noexcept nogil:
    cdef Doubles sums[4]  # each power's, for even and for odd steps
    cdef Doubles x, term
    cdef Py_ssize_t n_pairs = n // (2 * doubles_at_once()), i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n_pairs):
        for k in range(2):
            x = side_by_side(values)[2 * i + k]
            term = side_by_side(weights)[2 * i + k] * x
            sums[k] += term
            sums[2 + k] += term * x
    first[0] = total_of_vector[Doubles](sums[0] + sums[1])
    second[0] = total_of_vector[Doubles](sums[2] + sums[3])
    for i in range(2 * n_pairs * doubles_at_once(), n):
        first[0] += weights[i] * values[i]
        second[0] += weights[i] * values[i] * values[i]


cdef void sum_central_powers(
    const double* x, double centre, const double* weights, const double* present, Py_ssize_t n,
    double* totals,
) noexcept nogil:
    """Of the weights times (x - centre)^k, for k from 0 to 4, where `present` is 1 or NULL."""
    cdef Doubles sums[5]
    cdef Doubles terms, gaps
    cdef double term
    cdef Py_ssize_t n_whole = n // doubles_at_once(), i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n_whole):
        terms = side_by_side(weights)[i]
        if present != NULL:
            terms *= side_by_side(present)[i]
        gaps = side_by_side(x)[i] - centre
        for k in range(5):
            sums[k] += terms
            terms *= gaps
    for k in range(5):
        totals[k] = total_of_vector[Doubles](sums[k])
    for i in range(n_whole * doubles_at_once(), n):
        term = weights[i] if present == NULL else weights[i] * present[i]
        for k in range(5):
            totals[k] += term
            term *= x[i] - centre


cdef void add_weighted_gram(
    const double* matrix, Py_ssize_t n, Py_ssize_t stride, const int32_t* chosen, Py_ssize_t count,
    const double* weights, double sign, double* gram,
) noexcept nogil:
    """To the lower triangle of count x count."""
    cdef double weighted[CASES_IN_CACHE]
    cdef const double* column
    cdef Py_ssize_t start = 0, length, a, i
    while start < n:
        length = min(n - start, CASES_IN_CACHE)
        for a in range(count):
            column = matrix + chosen[a] * stride + start
            for i in range(length):
                weighted[i] = sign * weights[start + i] * column[i]
            add_column_dots(
                weighted, matrix + start, length, stride, chosen + a, count - a,
                gram + a * count + a,
            )
        start += length
