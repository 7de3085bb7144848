# One column of M imputations in compact form: an observed cell is stored once, an imputed M times.

cdef struct Column:
    const double* values  # one for each row; NaN where the cell is imputed or missing
    const int32_t* slots  # each row's place in `fills`, or -1; NULL if nothing is imputed
    const double* fills  # slots x M
    Py_ssize_t m, n_imputed
    Py_ssize_t levels  # 0 unless nominal; a nominal value is a whole number below it
    bint complete  # no NaN in `values`
    bint fills_complete  # no NaN in `fills`


# Within these sizes, no sum of squares overflows or underflows.
cdef double LARGEST_VALUE = 1e100
cdef double SMALLEST_SCALE = 1e-100


cdef inline Py_ssize_t slot_of(const Column* column, Py_ssize_t row) noexcept nogil:
    return -1 if column.slots == NULL else column.slots[row]


cdef inline double value_at(
    const Column* column, Py_ssize_t row, Py_ssize_t imputation
) noexcept nogil:
    cdef Py_ssize_t slot = slot_of(column, row)
    return column.values[row] if slot < 0 else column.fills[slot * column.m + imputation]


cdef struct Census:
    int64_t holes
    int64_t huge
    int64_t sizeable
    int64_t nonzero
    int64_t bad_codes


cdef Census take_census(const double* values, Py_ssize_t count, Py_ssize_t levels) noexcept nogil:
    cdef int64_t holes = 0, huge = 0, sizeable = 0, nonzero = 0, bad_codes = 0
    cdef double x, largest = LARGEST_VALUE, smallest = SMALLEST_SCALE, limit = levels
    cdef Py_ssize_t i
    if levels:
        for i in range(count):
            x = values[i]
            holes += x != x
            bad_codes += (x < 0) | (x >= limit)
    else:
        for i in range(count):
            x = fabs(values[i])
            holes += x != x
            huge += x > largest
            sizeable += x > smallest
            nonzero += x > 0
    return Census(holes, huge, sizeable, nonzero, bad_codes)


cdef int refuse_extremes(Census census, object name) except -1:
    if census.huge:
        raise ValueError(
            f"Column {name!r} holds inf, or a value beyond {LARGEST_VALUE:g} in size. "
            "Correct it, or mark it as missing."
        )
    if census.nonzero and not census.sizeable:
        raise ValueError(f"Column {name!r} is below {SMALLEST_SCALE:g} throughout. Rescale it.")
    if census.bad_codes:
        raise ValueError(f"Column {name!r} holds a code that is not one of its levels.")
    return 0


cdef int read_column(
    Workspace workspace, object source, Py_ssize_t n, Py_ssize_t m, Column* column
) except -1:
    """Read and check (variable, values, imputed rows or None, their fills)."""
    variable, values, rows, fills = source
    column.values = borrow_doubles(workspace, values, n)
    column.levels = variable.n_nominal_levels
    column.m = m
    column.slots = NULL
    column.fills_complete = True
    cdef Census census = take_census(column.values, n, column.levels)
    column.complete = census.holes == 0
    cdef Py_ssize_t count = 0 if rows is None else len(rows)
    cdef Census imputed
    column.n_imputed = count
    if count:
        column.slots = index_slots(workspace, column, n, rows)
        column.fills = borrow_doubles(workspace, fills, count * m)
        imputed = take_census(column.fills, count * m, column.levels)
        column.fills_complete = imputed.holes == 0
        census.huge += imputed.huge
        census.sizeable += imputed.sizeable
        census.nonzero += imputed.nonzero
        census.bad_codes += imputed.bad_codes
    return refuse_extremes(census, variable.name)


cdef int32_t* index_slots(
    Workspace workspace, const Column* column, Py_ssize_t n, object imputed_rows
) except NULL:
    cdef Py_ssize_t count = len(imputed_rows), slot, row
    cdef const Py_ssize_t* rows = <Py_ssize_t*>borrow(workspace, imputed_rows, cnp.NPY_INTP, count)
    cdef int32_t* slots = reserve_ints(&workspace.arena, NULL, n)
    memset(slots, 0xFF, n * sizeof(int32_t))
    for slot in range(count):
        row = rows[slot]
        if not 0 <= row < n or column.values[row] == column.values[row]:
            raise ValueError(f"Row {row} is listed as imputed, but it is not a hole.")
        slots[row] = slot
    return slots


cdef Column* read_columns(
    Workspace workspace, object sources, Py_ssize_t n, Py_ssize_t m
) except NULL:
    cdef Py_ssize_t count = len(sources), i
    cdef Column* columns = <Column*>reserve(&workspace.arena, NULL, count * sizeof(Column))
    for i in range(count):
        read_column(workspace, sources[i], n, m, columns + i)
    return columns
