# Cholesky's factor of a column-major matrix, and solving by it.

cdef enum:
    COLUMNS_PER_PANEL = 16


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
    """x = L'^-1 x. A vector cannot be read from values that were just stored, so the latest few
    are taken one by one.
    """
    cdef Py_ssize_t j, k, i, far
    cdef double inverse, left
    cdef const double* column
    cdef double* own
    for j in range(size - 1, -1, -1):
        column, far = lower + j * size, min(j + 1 + LANES, size)
        inverse = 1 / column[j]
        for k in range(n_vectors):
            own = x + k * size
            left = own[j]
            if far < size:
                left -= dot(column + far, own + far, size - far)
            for i in range(far - 1, j, -1):
                left -= column[i] * own[i]
            own[j] = left * inverse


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
