# A table with its holes filled for now.

cdef struct Completed:
    const Rows* rows
    double* values  # n x p
    double* terms  # n x the dense terms
    const uint64_t* keys  # from which each row's random numbers come; NULL for its position


cdef int init_completed(
    Arena* arena, const Plan* plan, const Rows* rows, Completed* table
) except -1 nogil:
    cdef Py_ssize_t n = rows.n, c, i
    cdef const Field* field
    table.rows = rows
    table.values = reserve_doubles(arena, NULL, n * plan.p)
    table.terms = reserve_doubles(arena, NULL, n * plan.layout.n_dense)
    for i in range(n):
        table.terms[i] = 1
    for c in range(plan.p):
        field = rows.fields + c
        copy_values(table.values + c * n, field.values, n)
        encode_cells(table, c, field.rows, field.n_observed)
    return 0


cdef void encode_cells(
    Completed* table, Py_ssize_t c, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Bring a column's terms up to date in the given rows."""
    cdef Field field = table.rows.fields[c]
    cdef Py_ssize_t n = table.rows.n, t, i
    cdef const double* values = table.values + c * n
    cdef double* term
    for t in range(0 if field.coded else field.n_terms):
        term = table.terms + (field.first_term + t) * n
        for i in range(count):
            term[rows[i]] = term_value(&field, t, values[rows[i]])
