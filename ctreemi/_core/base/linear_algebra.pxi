# Cholesky's factor of a column-major matrix, and solving by it.

cdef enum:
    COLUMNS_PER_PANEL = 16


# A vector cannot be read at once from values that were just stored one by one, or at another
# offset. So a solution's latest values are taken singly, and only the far ones in vectors.

cdef void solve_lower(const double* lower, Py_ssize_t size, double* x) noexcept nogil:
    """x = L^-1 x."""
    cdef Py_ssize_t first = 0, stop, j, i
    cdef double left
    while first < size:
        stop = min(first + COLUMNS_PER_PANEL, size)
        for j in range(first, stop):
            left = x[j]
            for i in range(first, j):
                left -= lower[i * size + j] * x[i]
            x[j] = left * (1 / lower[j * size + j])
        if stop < size:
            for j in range(first, stop):
                add_scaled(x + stop, -x[j], lower + j * size + stop, size - stop)
        first = stop


cdef void solve_transposed(const double* lower, Py_ssize_t size, double* x) noexcept nogil:
    """x = L'^-1 x."""
    cdef Py_ssize_t j, i, far
    cdef double left
    cdef const double* column
    for j in range(size - 1, -1, -1):
        column, far, left = lower + j * size, min(j + 1 + LANES, size), x[j]
        if far < size:
            left -= dot(column + far, x + far, size - far)
        for i in range(far - 1, j, -1):
            left -= column[i] * x[i]
        x[j] = left * (1 / column[j])


cdef void solve_side_by_side(
    const double* lower, Py_ssize_t size, double* x, Py_ssize_t n_vectors, Doubles* scratch
) noexcept nogil:
    """x = (L L')^-1 x for several vectors, each in a lane. `scratch` holds `size` values."""
    cdef Py_ssize_t lanes = sizeof(Doubles) // sizeof(double), first = 0, i, j, k
    cdef Doubles own
    while first < n_vectors:
        for j in range(size):
            for k in range(lanes):
                (<double*>&own)[k] = x[min(first + k, n_vectors - 1) * size + j]
            scratch[j] = own
        for j in range(size):
            scratch[j] = own = scratch[j] * (1 / lower[j * size + j])
            for i in range(j + 1, size):
                scratch[i] -= own * lower[j * size + i]
        for j in range(size - 1, -1, -1):
            scratch[j] = own = scratch[j] * (1 / lower[j * size + j])
            for i in range(j - 1, -1, -1):
                scratch[i] -= own * lower[i * size + j]
        for k in range(min(lanes, n_vectors - first)):
            for j in range(size):
                x[(first + k) * size + j] = (<double*>(scratch + j))[k]
        first += lanes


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
        if j and j % COLUMNS_PER_PANEL == 0 and size > MOST_NARROW_COLUMNS:
            multiply_add[double](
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
