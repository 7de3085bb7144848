# Reading a table's cells.

cdef enum:
    STACKED_CELLS_IN_CACHE = 5000000
    LOOKAHEAD = 6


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


cdef Table make_table(
    const Column* predictors, Py_ssize_t n, Py_ssize_t m, Py_ssize_t p
) noexcept nogil:
    cdef Table table
    cdef Py_ssize_t v
    cdef double imputed = 0
    for v in range(p):
        imputed += predictors[v].n_imputed
    table.n, table.m, table.p, table.predictors, table.sources = n, m, p, predictors, NULL
    table.exceeds_cache = n * m * p > STACKED_CELLS_IN_CACHE
    table.share_imputed = imputed / max(n * p, 1)
    table.n_cells = n * p + imputed * m
    return table


cdef inline uint64_t low_bits(Py_ssize_t count) noexcept nogil:
    return ~<uint64_t>0 >> (64 - count)


cdef inline void set_entry(
    Entry* entry, uint64_t mask, double weight, int32_t row, int32_t first
) noexcept nogil:
    """Field by field: copying a struct that was just written in parts stalls the processor."""
    entry.mask, entry.weight, entry.row, entry.first = mask, weight, row, first


cdef inline void copy_entry(Entry* to, const Entry* source, uint64_t mask) noexcept nogil:
    """With another mask. The two may be the same."""
    memmove(&to.weight, &source.weight, sizeof(Entry) - sizeof(mask))
    to.mask = mask


cdef inline uint64_t observed_copies(const Column* column, const Entry* entry) noexcept nogil:
    """The entry's copies in which the column has a value, observed or imputed."""
    cdef Py_ssize_t slot = slot_of(column, entry.row)
    if slot < 0:
        return entry.mask if column.values[entry.row] == column.values[entry.row] else 0
    if column.fills_complete:
        return entry.mask
    cdef const double* fills = column.fills + slot * column.m + entry.first
    cdef uint64_t rest = entry.mask, found = 0
    cdef int j
    while rest:
        j = lowest_bit(rest)
        rest &= rest - 1
        found |= <uint64_t>(fills[j] == fills[j]) << j
    return found


cdef inline Py_ssize_t copy_entry_cells(
    const Column* column, const Entry* entries, Py_ssize_t start, Py_ssize_t count, double* cells,
    int32_t* aside,
) noexcept nogil:
    """Copy the values of some entries. List those that were not observed, and count them."""
    cdef const double* values = column.values
    cdef Py_ssize_t n_aside = 0, i
    cdef double x
    if column.complete:
        for i in range(count):
            cells[i] = values[entries[start + i].row]
        return 0
    for i in range(count):
        x = cells[i] = values[entries[start + i].row]
        aside[n_aside] = start + i
        n_aside += x != x
    return n_aside


cdef inline const double* fills_of(const Column* column, const Entry* entry) noexcept nogil:
    return column.fills + column.slots[entry.row] * column.m + entry.first


cdef inline int32_t child_of(const Rule* rule, double x) noexcept nogil:
    """The child that takes the value x, or -1 if the rule cannot place it."""
    if rule.route == NULL:
        return (x > rule.threshold) - (x != x)
    return rule.route[<Py_ssize_t>replace_nan(x, 0)] | -<int32_t>(x != x)
