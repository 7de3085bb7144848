# Dense algebra on column-major matrices. Every call to BLAS is here.

from scipy.linalg.cython_blas cimport dgemm, dsyrk


cdef enum:
    ROWS_IN_CACHE = 2048
    MOST_COLUMNS_FOR_GEMM = 32  # for so few, its lower overhead outweighs twice the arithmetic


cdef void multiply(
    bint transpose_a, const double* a, int a_rows, const double* b, int b_rows, double* product,
    int rows, int columns, int inner,
) noexcept nogil:
    """product (rows x columns) = a b, or a' b. `a_rows` and `b_rows` are the column strides."""
    cdef double one = 1, zero = 0
    if rows and columns:
        dgemm(
            "T" if transpose_a else "N", "N", &rows, &columns, &inner, &one, <double*>a, &a_rows,
            <double*>b, &b_rows, &zero, product, &rows,
        )


cdef void cross_product(const double* a, int rows, int columns, double* product) noexcept nogil:
    """product = a' a, in both triangles."""
    cdef double one = 1, zero = 0
    cdef int stride = max(rows, 1)
    cdef Py_ssize_t i, j
    if columns <= MOST_COLUMNS_FOR_GEMM:
        multiply(True, a, stride, a, stride, product, columns, columns, rows)
    else:
        dsyrk("L", "T", &columns, &rows, &one, <double*>a, &stride, &zero, product, &columns)
    for j in range(columns):
        for i in range(j):
            product[j * columns + i] = product[i * columns + j]


cdef void add_columns(
    double* total, Py_ssize_t rows, const double* matrix, Py_ssize_t stride, const int32_t* columns,
    const double* factors, Py_ssize_t count,
) noexcept nogil:
    """total += the chosen columns, each times its factor.

    Unlike BLAS, this rounds every row alike, so equal rows give equal results.
    """
    cdef Py_ssize_t start = 0, stop, i, j
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef const double* d
    cdef double fa, fb, fc, fd
    while start < rows:
        stop = min(start + ROWS_IN_CACHE, rows)
        for j in range(0, count - 3, 4):
            a, b = matrix + columns[j] * stride, matrix + columns[j + 1] * stride
            c, d = matrix + columns[j + 2] * stride, matrix + columns[j + 3] * stride
            fa, fb, fc, fd = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
            for i in range(start, stop):
                total[i] += (fa * a[i] + fb * b[i]) + (fc * c[i] + fd * d[i])
        for j in range(count - count % 4, count):
            a = matrix + columns[j] * stride
            add_scaled(total + start, factors[j], a + start, stop - start)
        start = stop


cdef void solve_lower(const double* lower, Py_ssize_t size, double* x) noexcept nogil:
    """x = L^-1 x."""
    cdef Py_ssize_t j
    for j in range(size):
        x[j] /= lower[j * size + j]
        add_scaled(x + j + 1, -x[j], lower + j * size + j + 1, size - j - 1)


cdef void solve_transposed(const double* lower, Py_ssize_t size, double* x) noexcept nogil:
    """x = L'^-1 x."""
    cdef Py_ssize_t j
    for j in range(size - 1, -1, -1):
        x[j] = (x[j] - dot(lower + j * size + j + 1, x + j + 1, size - j - 1)) / lower[j * size + j]


cdef Py_ssize_t factor_independent(
    double* matrix, Py_ssize_t size, const double* floors, int32_t* kept, double* scratch
) noexcept nogil:
    """Cholesky's factor of the columns whose residual sum of squares exceeds their floor.

    List those in `kept`, return their count, and leave L in `matrix` as count x count.
    """
    cdef Py_ssize_t count = 0, i, j
    cdef double* column
    cdef double scale
    for j in range(size):
        column = matrix + j * size + j
        for i in range(count):
            scratch[i] = -matrix[kept[i] * size + j]
        add_columns(column, size - j, matrix + j, size, kept, scratch, count)
        if column[0] > floors[j]:
            scale = 1 / sqrt(column[0])
            for i in range(size - j):
                column[i] *= scale
            kept[count] = j
            count += 1
    for j in range(count if count < size else 0):
        for i in range(j, count):
            matrix[j * count + i] = matrix[kept[j] * size + kept[i]]
    return count
