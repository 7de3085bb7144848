# Reading and checking columns.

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
        column.fills = borrow_imputed(workspace, fills, count, m)
        imputed = take_census(column.fills, count * m, column.levels)
        column.fills_complete = imputed.holes == 0
        census.huge += imputed.huge
        census.sizeable += imputed.sizeable
        census.nonzero += imputed.nonzero
        census.bad_codes += imputed.bad_codes
    return refuse_extremes(census, variable.name)


cdef const double* borrow_imputed(
    Workspace workspace, object fills, Py_ssize_t count, Py_ssize_t m
) except NULL:
    """With few imputations, zeros go first: a row's are read with what precedes them."""
    cdef const double* given = borrow_doubles(workspace, fills, count * m)
    if m >= FILLS_AT_ONCE:
        return given
    cdef double* padded = reserve_doubles(&workspace.arena, NULL, FILLS_AT_ONCE + count * m)
    fill_zero(padded, FILLS_AT_ONCE)
    copy_values(padded + FILLS_AT_ONCE, given, count * m)
    return padded + FILLS_AT_ONCE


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


cdef class Columns:
    """Some columns of n rows and m imputations, checked once. Growers and threads may share them.

    Each source is (variable, values, imputed rows or None, their fills).
    """

    cdef Workspace workspace
    cdef object sources
    cdef const Column* columns
    cdef readonly Py_ssize_t n, m, count

    def __cinit__(self, sources, Py_ssize_t n, Py_ssize_t m):
        if n < 0 or m < 1 or n * ((m + 63) // 64) >= 1LL << 31:
            raise ValueError("A tree needs an imputation, and fewer than 2**31 rows.")
        self.workspace, self.sources = Workspace(), sources
        self.n, self.m, self.count = n, m, len(sources)
        self.columns = read_columns(self.workspace, sources, n, m)

    cdef int check_fits(self, Columns other) except -1:
        if self.n != other.n or self.m != other.m:
            raise ValueError("The columns differ in their rows or their imputations.")
        return 0


def count_holes(columns, Py_ssize_t n):
    """The number of NaN in each column's values, and the number of rows that have any."""
    cdef Workspace workspace = Workspace()
    cdef uint8_t* lacks = <uint8_t*>allocate_zeroed(&workspace.arena, n)
    cdef const double* values
    cdef Py_ssize_t count, i
    counts = []
    for column in columns:
        values, count = borrow_doubles(workspace, column[1], n), 0
        for i in range(n):
            count += values[i] != values[i]
        if count:
            for i in range(n):
                lacks[i] |= values[i] != values[i]
        counts.append(count)
    count = 0
    for i in range(n):
        count += lacks[i]
    return counts, count
