# Products of column-major matrices. Every call to BLAS is here. It copies its matrices before it
# starts, which a few columns do not repay, so narrow ones have loops of their own.

from scipy.linalg.cython_blas cimport dgemm, dsyrk, sgemm

ctypedef fused stored:
    float
    double

ctypedef fused vector:
    Singles
    Doubles


cdef enum:
    ROWS_IN_CACHE = 2048
    MOST_NARROW_COLUMNS = 32
    BLOCK = 3  # the sums of 3 x 3 columns fill the registers


cdef inline void multiply_add(
    char* form_a, char* form_b, floating factor, const floating* a, int a_stride,
    const floating* b, int b_stride, floating* total, int stride, int rows, int columns, int inner,
) noexcept nogil:
    """total (rows x columns) += factor a b, where the form "T" transposes and "N" does not."""
    cdef floating one = 1
    if floating is double:
        dgemm(
            form_a, form_b, &rows, &columns, &inner, &factor, <double*>a, &a_stride, <double*>b,
            &b_stride, &one, total, &stride,
        )
    else:
        sgemm(
            form_a, form_b, &rows, &columns, &inner, &factor, <float*>a, &a_stride, <float*>b,
            &b_stride, &one, total, &stride,
        )


cdef inline Py_ssize_t padded(Py_ssize_t rows) noexcept nogil:
    return (rows + LANES - 1) // LANES * LANES


cdef inline double total_of_vector(vector sums) noexcept nogil:
    # Zeros follow it, for a compiler whose vectors are single numbers.
    cdef float singles[LANES]
    cdef double doubles[LANES]
    memset(singles, 0, sizeof(singles))
    memset(doubles, 0, sizeof(doubles))
    if vector is Doubles:
        memcpy(doubles, &sums, sizeof(sums))
        return (doubles[0] + doubles[2]) + (doubles[1] + doubles[3])
    else:
        memcpy(singles, &sums, sizeof(sums))
        return ((singles[0] + singles[4]) + (singles[2] + singles[6])) + (
            (singles[1] + singles[5]) + (singles[3] + singles[7])
        )


cdef inline void add_product_block(
    const vector* a, const vector* b, Py_ssize_t length, Py_ssize_t stride, Py_ssize_t n_a,
    Py_ssize_t n_b, double* total, Py_ssize_t total_stride,
) noexcept nogil:
    """The products of the first BLOCK columns of a, or of fewer, with 1 or BLOCK of b."""
    cdef vector sums[BLOCK * BLOCK]
    cdef const vector* own[BLOCK]
    cdef Py_ssize_t row, i, j
    for i in range(BLOCK):
        own[i] = a + min(i, n_a - 1) * stride
        for j in range(n_b):
            sums[j * BLOCK + i] = own[i][0] * b[j * stride]
    for row in range(1, length):
        for j in range(n_b):
            for i in range(BLOCK):
                sums[j * BLOCK + i] += own[i][row] * b[j * stride + row]
    for i in range(BLOCK):
        if i < n_a:
            for j in range(n_b):
                total[j * total_stride + i] += total_of_vector[vector](sums[j * BLOCK + i])


cdef void add_padded_products(
    const vector* a, const vector* b, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t n_a,
    Py_ssize_t n_b, double* total, Py_ssize_t total_stride,
) noexcept nogil:
    """total (n_a x n_b) += a' b, for narrow matrices whose rows are `padded` with zeros."""
    cdef Py_ssize_t lanes = sizeof(vector) // (8 if vector is Doubles else 4), i, j = 0, width
    rows, stride = rows // lanes, stride // lanes
    while j < n_b:
        i, width = 0, BLOCK if j + BLOCK <= n_b else 1
        while i < n_a:
            # A constant width lets the compiler keep the sums in registers.
            if width == BLOCK:
                add_product_block(
                    a + i * stride, b + j * stride, rows, stride, n_a - i, BLOCK,
                    total + j * total_stride + i, total_stride,
                )
            else:
                add_product_block(
                    a + i * stride, b + j * stride, rows, stride, n_a - i, 1,
                    total + j * total_stride + i, total_stride,
                )
            i += BLOCK
        j += width


cdef inline void multiply_block(
    const Singles* a, Py_ssize_t height, Py_ssize_t stride, Py_ssize_t inner, const float* b,
    Py_ssize_t b_stride, Py_ssize_t n_b, Singles* product,
) noexcept nogil:
    """Up to BLOCK vectors of a's rows, times up to BLOCK columns of b."""
    cdef Singles sums[BLOCK * BLOCK]
    cdef Py_ssize_t t, i, j
    for j in range(n_b):
        for i in range(height):
            sums[j * BLOCK + i] = a[i] * b[j * b_stride]
    for t in range(1, inner):
        for j in range(n_b):
            for i in range(height):
                sums[j * BLOCK + i] += a[t * stride + i] * b[j * b_stride + t]
    for j in range(n_b):
        for i in range(height):
            product[j * stride + i] = sums[j * BLOCK + i]


cdef inline void multiply_rows(
    const Singles* a, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t inner, const float* b,
    Py_ssize_t b_stride, Py_ssize_t n_b, Singles* product,
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + BLOCK <= rows:
        multiply_block(a + i, BLOCK, stride, inner, b, b_stride, n_b, product + i)
        i += BLOCK
    while i < rows:
        multiply_block(a + i, 1, stride, inner, b, b_stride, n_b, product + i)
        i += 1


cdef void multiply_padded(
    const float* a, Py_ssize_t rows, Py_ssize_t stride, Py_ssize_t inner, const float* b,
    Py_ssize_t b_stride, Py_ssize_t n_b, float* product,
) noexcept nogil:
    """product = a b, for a narrow b. a and the product have one stride, and `padded` rows."""
    cdef Py_ssize_t lanes = sizeof(Singles) // sizeof(float), j = 0
    cdef Singles* out = <Singles*>product
    rows, stride = rows // lanes, stride // lanes
    while j + BLOCK <= n_b:
        multiply_rows(
            <Singles*>a, rows, stride, inner, b + j * b_stride, b_stride, BLOCK, out + j * stride
        )
        j += BLOCK
    while j < n_b:
        multiply_rows(
            <Singles*>a, rows, stride, inner, b + j * b_stride, b_stride, 1, out + j * stride
        )
        j += 1


cdef void add_cross_product(
    const double* a, int a_stride, int rows, int columns, double* total, int stride
) noexcept nogil:
    """total += a' a, at least in its lower triangle. The rows are `padded` with zeros."""
    cdef double one = 1
    cdef int j = 0
    if columns > MOST_NARROW_COLUMNS:
        dsyrk(b"L", b"T", &columns, &rows, &one, <double*>a, &a_stride, &one, total, &stride)
        return
    while j < columns:
        add_padded_products[Doubles](
            <Doubles*>(a + j * a_stride), <Doubles*>(a + j * a_stride), rows, a_stride,
            columns - j, min(columns - j, BLOCK), total + j * stride + j, stride,
        )
        j += BLOCK


cdef void add_columns(
    floating* total, Py_ssize_t rows, const stored* matrix, Py_ssize_t stride,
    const int32_t* columns, const floating* factors, Py_ssize_t count,
) noexcept nogil:
    """total += the chosen columns, each times its factor.

    Unlike BLAS, this rounds every row alike, so equal rows give equal results.
    """
    cdef Py_ssize_t start = 0, stop, i, j, k
    cdef const stored* own[4]
    cdef floating scales[4]
    while start < rows:
        stop = min(start + ROWS_IN_CACHE, rows)
        for j in range(0, count, 4):
            for k in range(4):
                own[k] = matrix + columns[min(j + k, count - 1)] * stride
                scales[k] = factors[j + k] if j + k < count else 0
            for i in range(start, stop):
                total[i] += (scales[0] * own[0][i] + scales[1] * own[1][i]) + (
                    scales[2] * own[2][i] + scales[3] * own[3][i]
                )
        start = stop
