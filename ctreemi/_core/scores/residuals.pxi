# An outcome's weighted residuals: what is left of it after blocks, the causes of holes, and the
# outcomes before it. In a true leaf they are unrelated to any predictor.

cdef enum:
    # The powers of a cause that are adjusted for rise with the number of rows.
    ROWS_FOR_SQUARES = 150
    ROWS_FOR_CUBES = 600
    MOST_POWERS = 3


cdef double DUST = 1e-9  # the share of a sum of squares below which only rounding is left
# Negative weights can cancel a column's sum of squares. It must keep this share of it.
cdef double LEAST_NORM = 0.25


cdef int take_basis(
    const Locale* locale, double* weights, Py_ssize_t most, Basis* basis
) except -1 nogil:
    """Begin with each block's constant. A block whose weights cancel loses them."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, blocks = 1 if locale.block == NULL else locale.n_blocks, i
    basis.n, basis.count, basis.weights = n, 0, weights
    basis.block, basis.n_blocks = locale.block, blocks
    basis.columns = take_doubles(arena, 2 * n * most + 2 * blocks)
    basis.duals = basis.columns + n * most
    basis.inverse_totals = basis.duals + n * most
    basis.means = basis.inverse_totals + blocks
    cdef double* totals = basis.inverse_totals
    cdef double* sizes = basis.means
    fill_zero(totals, 2 * blocks)
    if locale.block == NULL:
        totals[0], sizes[0] = total_of(weights, n), total_size_of(weights, n)
    else:
        for i in range(n):
            totals[locale.block[i]] += weights[i]
            sizes[locale.block[i]] += fabs(weights[i])
    for i in range(blocks):
        totals[i] = 1 / totals[i] if totals[i] > LEAST_NORM * sizes[i] else 0
    if locale.block != NULL:
        for i in range(n):
            weights[i] *= totals[locale.block[i]] > 0
    elif totals[0] == 0:
        fill_zero(weights, n)
    return 0


cdef inline double size_under(const Basis* basis, const double* x) noexcept nogil:
    """sum |w| x^2."""
    return weighted_size(x, basis.weights, basis.n)


cdef bint take_out(const Basis* basis, double* x) noexcept nogil:
    """Leave in x its residual, and return whether that is more than rounding. If not, zeros."""
    cdef Py_ssize_t n = basis.n, k, i
    cdef double before = size_under(basis, x), mean
    if basis.block == NULL:
        mean = long_dot(x, basis.weights, n) * basis.inverse_totals[0]
        for i in range(n):
            x[i] -= mean
    else:
        fill_zero(basis.means, basis.n_blocks)
        for i in range(n):
            basis.means[basis.block[i]] += basis.weights[i] * x[i]
        for i in range(n):
            x[i] -= basis.means[basis.block[i]] * basis.inverse_totals[basis.block[i]]
    for k in range(basis.count):
        add_scaled(x, -long_dot(basis.duals + k * n, x, n), basis.columns + k * n, n)
    if size_under(basis, x) > DUST * before:
        return True
    fill_zero(x, n)
    return False


cdef void take_out_transposed(const Basis* basis, double* x) noexcept nogil:
    """Leave in x what has the product with any g that x had with g's residual. It needs blocks."""
    cdef Py_ssize_t n = basis.n, k, i
    fill_zero(basis.means, basis.n_blocks)
    for i in range(n):
        basis.means[basis.block[i]] += x[i] * basis.inverse_totals[basis.block[i]]
    for i in range(n):
        x[i] -= basis.weights[i] * basis.means[basis.block[i]]
    for k in range(basis.count):
        add_scaled(x, -long_dot(basis.columns + k * n, x, n), basis.duals + k * n, n)


cdef inline double* next_column(const Basis* basis) noexcept nogil:
    return basis.columns + basis.count * basis.n


cdef bint extend_basis(Basis* basis) noexcept nogil:
    """With the residual of what was put in next_column, if that has a firm norm."""
    cdef Py_ssize_t n = basis.n, i
    cdef double* column = next_column(basis)
    cdef double* dual = basis.duals + basis.count * n
    if not take_out(basis, column):
        return False
    cdef double norm = weighted_squares(column, basis.weights, n)
    if not norm > LEAST_NORM * size_under(basis, column):
        return False
    for i in range(n):
        dual[i] = basis.weights[i] * column[i] * (1 / norm)
    basis.count += 1
    return True


cdef inline Py_ssize_t degree_for(Py_ssize_t n_rows) noexcept nogil:
    return 1 + (n_rows >= ROWS_FOR_SQUARES) + (n_rows >= ROWS_FOR_CUBES)


cdef int adjust_for(const Locale* locale, const Causes* causes, Basis* basis) except -1 nogil:
    cdef const Evidence* evidence = locale.evidence
    cdef Py_ssize_t n = locale.n, n_sure = locale.membership.n_sure, k, power, i
    cdef Py_ssize_t degree = degree_for(n_sure)
    cdef double* values = take_doubles(evidence.arena, 2 * n)
    cdef double* powers = values + n
    cdef const Feature* about
    for k in range(causes.count):
        about = evidence.features.about + causes.features[k]
        gather_values(locale, evidence.features.values + causes.features[k] * evidence.n, values)
        fill_with(powers, 1, n)
        for power in range(degree):
            multiply(powers, powers, values, n)
            copy_values(next_column(basis), powers, n)
            extend_basis(basis)
            if not about.is_number:
                break
        if not about.column.complete:
            gather_values(locale, about.column.values, values)
            for i in range(n):
                next_column(basis)[i] = values[i] != values[i]
            extend_basis(basis)
    return give_back(evidence.arena, values)


cdef int discount_unknown_causes(
    const Locale* locale, const Causes* causes, double* weights
) except -1 nogil:
    """A row that lacks a cause cannot be adjusted for it, so it counts as a near row does."""
    cdef const Evidence* evidence = locale.evidence
    cdef const int32_t* rows = locale.membership.rows
    cdef const Column* column
    cdef double softness = softness_for(locale.membership)
    cdef Py_ssize_t k, i
    for k in range(causes.count):
        column = evidence.features.about[causes.features[k]].column
        if not column.complete:
            for i in range(locale.n):
                if column.values[rows[i]] != column.values[rows[i]]:
                    weights[i] *= softness
    return 0


cdef int take_scores(
    const Locale* locale, Py_ssize_t v, const double* present, Py_ssize_t c, const Causes* causes,
    Remedy remedy, const double* earlier, Py_ssize_t n_earlier, Scores* scores,
) except -1 nogil:
    """Outcome c's scores for predictor v, which is observed in the `present` rows.

    `earlier` has the residuals of the outcomes before it, with 0 where they are unknown.
    """
    cdef Evidence* evidence = locale.evidence
    cdef Py_ssize_t n = locale.n, first = evidence.components_at[c], k
    cdef Py_ssize_t n_adjusters = causes.count * (MOST_POWERS + 1) if remedy == ADJUSTING else 0
    scores.width = evidence.components_at[c + 1] - first
    scores.weights = take_doubles(evidence.arena, n * (1 + scores.width))
    scores.residuals = scores.weights + n
    cdef double* usable = take_doubles(evidence.arena, 2 * n)
    multiply(usable, present, locale.known + c * n, n)
    weigh_members(locale, usable, remedy != WEIGHTING, scores.weights, usable + n)
    give_back(evidence.arena, usable)
    if remedy != NO_REMEDY:
        discount_unknown_causes(locale, causes, scores.weights)
    if remedy == WEIGHTING:
        undo_selection(locale, v, False, scores.weights)
    undo_outcome_holes(locale, c, scores.weights)
    weigh_by_sampling(locale, scores.weights)

    # One more column, for the predictor itself.
    take_basis(locale, scores.weights, n_adjusters + n_earlier + 1, &scores.basis)
    if remedy == ADJUSTING:
        adjust_for(locale, causes, &scores.basis)
    for k in range(n_earlier):
        copy_values(next_column(&scores.basis), earlier + k * n, n)
        extend_basis(&scores.basis)
    copy_values(scores.residuals, locale.h + first * n, scores.width * n)
    for k in range(scores.width):
        take_out(&scores.basis, scores.residuals + k * n)
    return note_work(evidence.arena, n * (8 + scores.width) * (2 + scores.basis.count))
