# The pseudo-inverse of a covariance matrix, in a form that ignores units.

# A component counts as dependent when the earlier ones leave less than this share of its variance.
cdef double RANK_TOLERANCE = 1.5e-8


cdef Py_ssize_t whiten(
    const double* covariance, Py_ssize_t size, double* whitener
) noexcept nogil:
    """Fill the first rank rows of A, so that t' V^+ t = |A t|^2 for t in V's range; return rank.

    This is Gram-Schmidt on the unit vectors, in the inner product that V defines.
    """
    cdef Py_ssize_t rank = 0, k, i
    cdef double residual, loading
    cdef double* row
    for k in range(size):
        residual = covariance[k * size + k]
        if not residual > 0:
            continue
        row = whitener + rank * size
        fill_zero(row, size)
        row[k] = 1
        for i in range(rank):
            loading = dot(whitener + i * size, covariance + k * size, k)
            residual -= loading * loading
            add_scaled(row, -loading, whitener + i * size, k)
        if residual > RANK_TOLERANCE * covariance[k * size + k]:
            residual = 1 / sqrt(residual)
            for i in range(k + 1):
                row[i] *= residual
            rank += 1
    return rank
