# Dense algebra on column-major matrices. Every call to BLAS is here.

from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, sgemm, sgemv


cdef enum:
    ROWS_IN_CACHE = 2048
    MOST_COLUMNS_FOR_GEMM = 32  # for so few, its lower overhead outweighs twice the arithmetic
    COLUMNS_PER_PANEL = 16
    MOST_COLUMNS_FOR_GEMV = 8  # gemm first copies its matrices, which so few do not repay


cdef inline void multiply_add(
    char* form_a, char* form_b, double factor, const double* a, int a_stride, const double* b,
    int b_stride, double* total, int stride, int rows, int columns, int inner,
) noexcept nogil:
    """total (rows x columns) += factor a b, where the form "T" transposes and "N" does not."""
    cdef double one = 1
    cdef int step = 1, k
    if columns > MOST_COLUMNS_FOR_GEMV or form_a[0] != b"T" or form_b[0] != b"N":
        dgemm(
            form_a, form_b, &rows, &columns, &inner, &factor, <double*>a, &a_stride, <double*>b,
            &b_stride, &one, total, &stride,
        )
        return
    for k in range(columns):
        dgemv(
            form_a, &inner, &rows, &factor, <double*>a, &a_stride,
            <double*>b + <Py_ssize_t>k * b_stride, &step, &one, total + k * stride, &step,
        )


cdef inline void multiply_singles(
    char* form_a, const float* a, int a_stride, const float* b, int b_stride, float* product,
    int stride, int rows, int columns, int inner,
) noexcept nogil:
    cdef float one = 1, zero = 0
    cdef int step = 1, k
    if columns > MOST_COLUMNS_FOR_GEMV:
        sgemm(
            form_a, b"N", &rows, &columns, &inner, &one, <float*>a, &a_stride, <float*>b, &b_stride,
            &zero, product, &stride,
        )
        return
    if form_a[0] == b"T":
        rows, inner = inner, rows
    for k in range(columns):
        sgemv(
            form_a, &rows, &inner, &one, <float*>a, &a_stride, <float*>b + k * b_stride, &step,
            &zero, product + k * stride, &step,
        )


cdef void add_cross_product(
    const double* a, int a_stride, int rows, int columns, double* total, int stride
) noexcept nogil:
    """total += a' a, at least in its lower triangle."""
    cdef double one = 1
    if columns <= MOST_COLUMNS_FOR_GEMM:
        multiply_add(b"T", b"N", 1, a, a_stride, a, a_stride, total, stride, columns, columns, rows)
    else:
        dsyrk(b"L", b"T", &columns, &rows, &one, <double*>a, &a_stride, &one, total, &stride)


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


cdef void solve_lower(
    const double* lower, Py_ssize_t size, double* x, Py_ssize_t n_vectors
) noexcept nogil:
    """x = L^-1 x. The vectors take turns, so that their steps overlap."""
    cdef Py_ssize_t j, k
    cdef double inverse
    cdef double* own
    for j in range(size):
        inverse = 1 / lower[j * size + j]
        for k in range(n_vectors):
            own = x + k * size + j
            own[0] *= inverse
            add_scaled(own + 1, -own[0], lower + j * size + j + 1, size - j - 1)


cdef void solve_transposed(
    const double* lower, Py_ssize_t size, double* x, Py_ssize_t n_vectors
) noexcept nogil:
    """x = L'^-1 x."""
    cdef Py_ssize_t j, k
    cdef double inverse
    cdef double* own
    for j in range(size - 1, -1, -1):
        inverse = 1 / lower[j * size + j]
        for k in range(n_vectors):
            own = x + k * size + j
            own[0] = (own[0] - dot(lower + j * size + j + 1, own + 1, size - j - 1)) * inverse


cdef Py_ssize_t factor_independent(
    Arena* arena, double* matrix, Py_ssize_t size, const double* floors, int32_t* kept
) except -1 nogil:
    """Cholesky's factor of the columns whose residual sum of squares exceeds their floor.

    List those in `kept`, return their count, and leave L in `matrix` as count x count.
    """
    cdef Py_ssize_t count = 0, applied = 0, i, j
    cdef double* column
    cdef double scale
    cdef double* factors = take_doubles(arena, size)
    for j in range(size):
        column = matrix + j * size + j
        if j and j % COLUMNS_PER_PANEL == 0 and size > MOST_COLUMNS_FOR_GEMM:
            multiply_add(
                b"N", b"T", -1, matrix + j, size, matrix + j, size, column, size, size - j,
                min(size - j, COLUMNS_PER_PANEL), j,
            )
            applied = count
        for i in range(applied, count):
            factors[i] = -matrix[kept[i] * size + j]
        add_columns(
            column, size - j, matrix + j, size, kept + applied, factors + applied, count - applied
        )
        if not column[0] > floors[j]:
            fill_zero(column, size - j)
        else:
            scale = 1 / sqrt(column[0])
            for i in range(size - j):
                column[i] *= scale
            kept[count] = j
            count += 1
    if count < size:
        for j in range(count):
            for i in range(j, count):
                matrix[j * count + i] = matrix[kept[j] * size + kept[i]]
    give_back(arena, factors)
    return count
