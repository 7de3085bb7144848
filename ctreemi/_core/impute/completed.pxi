# A table with its holes filled for now.

cdef float[2] ZERO_AND_ONE = [0, 1]


cdef int init_completed(
    Arena* arena, const Plan* plan, const Rows* rows, Completed* table
) except -1 nogil:
    cdef Py_ssize_t n = rows.n, c, i
    cdef const Field* field
    cdef const int32_t* skipped
    table.rows = rows
    table.values = reserve_doubles(arena, NULL, n * plan.p)
    table.drawn = reserve_doubles(arena, NULL, n * plan.p) if plan.n_gates else table.values
    table.terms = <float**>reserve(arena, NULL, plan.layout.n_dense * sizeof(float*))
    table.terms[0] = <float*>reserve(arena, NULL, plan.layout.n_dense * padded(n) * sizeof(float))
    for c in range(1, plan.layout.n_dense):
        table.terms[c] = table.terms[0] + c * padded(n)
    for i in range(n):
        table.terms[0][i] = 1
    for c in range(plan.p):
        field = rows.fields + c
        copy_values(table.values + c * n, field.values, n)
        encode_cells(table, c, field.rows, field.n_observed)
        skipped = holes_of(field) + field.n_holes
        for i in range(field.n_skipped):
            table.values[c * n + skipped[i]] = value_where_skipped(field)
        encode_cells(table, c, skipped, field.n_skipped)
    if plan.n_gates:
        copy_values(table.drawn, table.values, n * plan.p)
    return 0


cdef inline double drawn_value(const Completed* table, Py_ssize_t c, Py_ssize_t row) noexcept nogil:
    return table.drawn[c * table.rows.n + row]


cdef inline void put_value(
    Completed* table, Py_ssize_t c, Py_ssize_t row, double value
) noexcept nogil:
    table.values[c * table.rows.n + row] = table.drawn[c * table.rows.n + row] = value


cdef inline void put_values(
    Completed* table, Py_ssize_t c, const int32_t* rows, const double* values, Py_ssize_t count
) noexcept nogil:
    scatter(table.values + c * table.rows.n, rows, values, count)
    if table.drawn != table.values:
        scatter(table.drawn + c * table.rows.n, rows, values, count)


cdef inline void scatter(
    double* column, const int32_t* rows, const double* values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        column[rows[i]] = values[i]


cdef inline uint64_t seed_of_row(
    const Completed* table, uint64_t stream, Py_ssize_t row
) noexcept nogil:
    if table.keys == NULL:
        stream += <uint64_t>row * 0x9E3779B97F4A7C15ULL
    else:
        stream += table.keys[row]
    return next_bits(&stream)


cdef void encode_cells(
    Completed* table, Py_ssize_t c, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Bring a column's terms up to date in the given rows."""
    cdef Field field = table.rows.fields[c]
    cdef const double* values = table.values + c * table.rows.n
    cdef float* term
    cdef Py_ssize_t t, i
    if field.coded:
        return
    if not field.indicators:
        term = table.terms[field.first_term]
        for i in range(count):
            term[rows[i]] = in_single_range(term_value(&field, 0, values[rows[i]]))
        return
    cdef Py_ssize_t stride = padded(table.rows.n), row, level
    term = table.terms[field.first_term]
    for i in range(count):
        row = rows[i]
        level = <Py_ssize_t>values[row]
        for t in range(field.n_terms):
            term[t * stride + row] = ZERO_AND_ONE[level == t + 1]  # floats would branch


cdef void load_fills(
    Completed* table, Py_ssize_t p, double** fills, Py_ssize_t m, Py_ssize_t j
) noexcept nogil:
    """Fill the holes from imputation j. Each column's fills are holes x m."""
    cdef Py_ssize_t c, i
    cdef const Field* field
    cdef const int32_t* holes
    for c in range(p):
        field = table.rows.fields + c
        holes = holes_of(field)
        for i in range(field.n_holes):
            put_value(table, c, holes[i], fills[c][i * m + j])
        encode_cells(table, c, holes, field.n_holes)


cdef void store_fills(
    const Completed* table, Py_ssize_t p, double** fills, Py_ssize_t m, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t c, i
    cdef const Field* field
    cdef const int32_t* holes
    cdef const double* values
    for c in range(p):
        field = table.rows.fields + c
        holes, values = holes_of(field), table.values + c * table.rows.n
        for i in range(field.n_holes):
            fills[c][i * m + j] = values[holes[i]]
