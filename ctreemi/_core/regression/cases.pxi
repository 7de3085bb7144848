# Gathering a regression's cases from a table.

cdef int reserve_cases(Arena* arena, Cases* cases, Py_ssize_t n, Py_ssize_t size) except -1 nogil:
    """What they held is lost."""
    cases.n, cases.size = n, size
    cases.y = reserve_doubles(arena, cases.y, n * (4 + size))
    cases.offset, cases.weights, cases.times = cases.y + n, cases.y + 2 * n, cases.y + 3 * n
    cases.x = cases.y + 4 * n
    fill_with(cases.x, 1, n)
    return 0


cdef inline double* column_of_cases(const Cases* cases, Py_ssize_t k) noexcept nogil:
    return cases.x + k * cases.n


cdef inline void gather_copies(
    const Column* column, const int32_t* rows, const int32_t* imputations, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if column == NULL:
        fill_zero(out, n)
    elif column.slots == NULL or imputations == NULL:
        for i in range(n):
            out[i] = column.values[rows[i]]
    else:
        for i in range(n):
            out[i] = value_at(column, rows[i], imputations[i])


cdef int gather_cases(
    Arena* arena, const Specification* model, const int32_t* rows, const int32_t* imputations,
    Py_ssize_t n, Py_ssize_t n_further, Cases* cases,
) except -1 nogil:
    """All but their weights. Without `imputations`, the observed cells.

    There is room for further columns, which the caller adds to `size` as it fills them.
    """
    cdef Py_ssize_t t
    reserve_cases(arena, cases, n, 1 + model.n_terms + n_further)
    cases.family, cases.size = model.family, 1 + model.n_terms
    gather_copies(model.y, rows, imputations, n, cases.y)
    gather_copies(model.offset, rows, imputations, n, cases.offset)
    for t in range(model.n_terms):
        gather_copies(model.terms + t, rows, imputations, n, column_of_cases(cases, 1 + t))
    if model.family == COX:
        gather_copies(model.time, rows, imputations, n, cases.times)
        order_cases(arena, cases)
    return 0


cdef int order_cases(Arena* arena, Cases* cases) except -1 nogil:
    """No time is NaN."""
    cdef Py_ssize_t n = cases.n, i, tied = 0
    cases.order = reserve_ints(arena, cases.order, 3 * n)
    cases.first_tied, cases.last_tied = cases.order + n, cases.order + 2 * n
    cdef const int32_t* order = cases.order
    cdef const double* times = cases.times
    sort_observed(arena, times, n, cases.order)
    for i in range(n):
        tied = tied if times[order[i]] == times[order[tied]] else i
        cases.first_tied[order[i]] = tied
    tied = n - 1
    for i in range(n - 1, -1, -1):
        tied = tied if times[order[i]] == times[order[tied]] else i
        cases.last_tied[order[i]] = tied
    return 0
