# Whether a column applies in a row, as the table now stands.

cdef inline bint range_holds(
    const Plan* plan, const Completed* table, const Range* one, Py_ssize_t row
) noexcept nogil:
    """In a row where its column has a hole."""
    if one.gate >= 0 and not is_open(plan, table, one.gate, row):
        return one.when_skipped
    cdef double value = one.constant if one.field < 0 else drawn_value(table, one.field, row)
    cdef Py_ssize_t i
    for i in range(one.n_spans):
        if one.spans[2 * i] <= value <= one.spans[2 * i + 1]:
            return True
    return False


cdef Py_ssize_t shortfall(
    const Plan* plan, const Completed* table, Py_ssize_t g, Py_ssize_t row
) noexcept nogil:
    """How many comparisons fail, in the clause that is nearest to holding."""
    cdef const Gate* gate = plan.gates + g
    cdef Py_ssize_t least = gate.n_ranges, failed = 0, r
    cdef uint8_t known
    for r in range(gate.n_ranges):
        known = table.rows.evidence[g].known[r * table.rows.n + row]
        if known == RowState.CLOSED:
            failed += gate.n_ranges  # no draw can mend this clause
        elif known != RowState.OPEN:
            failed += not range_holds(plan, table, gate.ranges + r, row)
        if gate.ranges[r].ends_clause:
            least, failed = min(least, failed), 0
    return least


cdef inline bint is_open(
    const Plan* plan, const Completed* table, Py_ssize_t g, Py_ssize_t row
) noexcept nogil:
    cdef uint8_t state = table.rows.evidence[g].states[row]
    if state <= RowState.OPEN:
        return state == RowState.OPEN
    return shortfall(plan, table, g, row) == 0


cdef inline bint applies(
    const Plan* plan, const Completed* table, Py_ssize_t c, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t g = table.rows.fields[c].gate
    return g < 0 or is_open(plan, table, g, row)


cdef void show_holes(const Plan* plan, Completed* table, Py_ssize_t c) noexcept nogil:
    """Let the models see a column's draws, or its constant where it does not apply."""
    cdef const Field* field = table.rows.fields + c
    cdef const int32_t* holes = holes_of(field)
    cdef double* values = table.values + c * table.rows.n
    cdef Py_ssize_t i
    if field.gate >= 0:
        for i in range(field.n_holes):
            if is_open(plan, table, field.gate, holes[i]):
                values[holes[i]] = drawn_value(table, c, holes[i])
            else:
                values[holes[i]] = value_where_skipped(field)
    encode_cells(table, c, holes, field.n_holes)
