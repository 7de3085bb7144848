# Reading an entry's copies with no branch to mispredict.
#
# A loop over a mask's bits ends at a different place each time, which costs more than its
# arithmetic. So loops run over a *span* of imputations, each in a lane of a vector, and give no
# weight to those outside the mask.

cdef double ZERO_FILLS[FILLS_AT_ONCE + 64]
cdef const double* NO_FILLS = ZERO_FILLS + <int>FILLS_AT_ONCE
# Each bit of a mask of FILLS_AT_ONCE, as 0 or 1.
cdef double[16][4] BITS_OF_MASK = [
    [0, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0],
    [0, 0, 1, 0], [1, 0, 1, 0], [0, 1, 1, 0], [1, 1, 1, 0],
    [0, 0, 0, 1], [1, 0, 0, 1], [0, 1, 0, 1], [1, 1, 0, 1],
    [0, 0, 1, 1], [1, 0, 1, 1], [0, 1, 1, 1], [1, 1, 1, 1],
]


cdef inline const double* either(
    bint condition, const double* if_true, const double* if_false
) noexcept nogil:
    """Compilers would branch for a plain choice."""
    cdef size_t difference = <size_t>if_true ^ <size_t>if_false
    return <const double*>(<size_t>if_false ^ (difference & -<size_t>condition))


cdef inline Py_ssize_t span_of(const Table* table, const Entry* entry) noexcept nogil:
    """How many of an imputed cell's fills may be read, from the entry's first. They cover its mask.

    In a pack they fill whole vectors, so the last may be those of the rows that follow.
    """
    if table.sources == NULL:
        return min(table.m - entry.first, 64)
    return (highest_bit(entry.mask) // FILLS_AT_ONCE + 1) * FILLS_AT_ONCE


cdef inline bint reads_in_lanes(const Sample* sample, const Column* column) noexcept nogil:
    """Whether h has one component, and no span of it or of the column holds a hole."""
    return (
        sample.q == 1 and column.slots != NULL and column.fills_complete
        and sample.influence.columns.fills_complete and not changes_between_nodes(&sample.influence)
    )


cdef Py_ssize_t locate_cells(
    const Node* node, const Column* column, const int32_t* chosen, Py_ssize_t n_chosen,
    ImputedCell* cells,
) noexcept nogil:
    """Find those of the chosen entries' cells that were imputed, and return their number. As a loop
    of its own, this overlaps its cache misses.
    """
    cdef Table table = node.sample.table
    cdef Column predictor = column[0], outcome = node.sample.influence.columns[0]
    cdef const Entry* entries = node.entries
    cdef const Entry* entry
    cdef ImputedCell* cell = cells
    cdef const double* h = NO_FILLS
    cdef double origin = node.origin[0]
    cdef Py_ssize_t i
    for i in range(n_chosen):
        entry = entries + chosen[i]
        if outcome.slots != NULL:
            h = either(outcome.slots[entry.row] >= 0, fills_of(&outcome, entry), NO_FILLS)
        cell.x, cell.h = fills_of(&predictor, entry), h
        cell.constant = replace_nan(outcome.values[entry.row], 0) - origin
        cell.weight, cell.mask, cell.span = entry.weight, entry.mask, span_of(&table, entry)
        if table.exceeds_cache:
            prefetch(cell.x)
            prefetch(h)
        cell += predictor.slots[entry.row] >= 0
    return cell - cells


cdef inline void add_four_copies(
    const ImputedCell* cell, Py_ssize_t first, uint64_t mask, double shift, Py_ssize_t part,
    Doubles* sums,
) noexcept nogil:
    cdef Doubles x = side_by_side(cell.x + first)[part] - shift
    cdef Doubles weighted = x * (side_by_side(BITS_OF_MASK[mask & 15])[part] * cell.weight)
    sums[0] += weighted
    sums[1] += weighted * x
    sums[2] += weighted * (side_by_side(cell.h + first)[part] + cell.constant)


cdef void sum_cells_in_lanes(
    const ImputedCell* cells, Py_ssize_t count, double shift, double* sums
) noexcept nogil:
    """Add [w x, w x^2, w x h], with x taken about `shift`.

    The last four of a span end with it, and give no weight to the fills that they read again.
    """
    cdef double lanes[3][FILLS_AT_ONCE]
    cdef Doubles running[3]
    cdef ImputedCell cell
    cdef Py_ssize_t n_parts = FILLS_AT_ONCE // doubles_at_once(), part, first, last, k
    for part in range(n_parts):
        for k in range(3):
            memset(running + k, 0, sizeof(Doubles))
        for cell in cells[:count]:
            first, last = 0, cell.span - FILLS_AT_ONCE
            while first < last:
                add_four_copies(&cell, first, cell.mask >> first, shift, part, running)
                first += FILLS_AT_ONCE
            add_four_copies(&cell, last, cell.mask >> first << (first - last), shift, part, running)
        for k in range(3):
            (<Doubles*>lanes[k])[part] = running[k]
    for k in range(3):
        sums[k] += (lanes[k][0] + lanes[k][2]) + (lanes[k][1] + lanes[k][3])


cdef void sum_cells_by_level(
    const ImputedCell* cells, Py_ssize_t count, double* sums
) noexcept nogil:
    """Add [w, w h] for each level."""
    cdef ImputedCell cell
    cdef double* level_sums
    cdef int j
    for cell in cells[:count]:
        while cell.mask:
            j = lowest_bit(cell.mask)
            cell.mask &= cell.mask - 1
            level_sums = sums + 2 * <Py_ssize_t>cell.x[j]
            level_sums[0] += cell.weight
            level_sums[1] += cell.weight * (cell.h[j] + cell.constant)


cdef inline uint64_t copies_above(
    const double* fills, Py_ssize_t span, double threshold
) noexcept nogil:
    cdef uint64_t above = 0, j
    for j in range(<uint64_t>span):
        above |= <uint64_t>(fills[j] > threshold) << j
    return above


cdef inline void prefetch_fills(
    const Sample* sample, const Entry* entries, const Column* column, const int32_t* coming,
    Py_ssize_t n_coming,
) noexcept nogil:
    """The loops over imputed copies are too long to overlap their own cache misses."""
    if not sample.table.exceeds_cache or column.slots == NULL or n_coming <= 2 * LOOKAHEAD:
        return
    prefetch(column.slots + entries[coming[2 * LOOKAHEAD]].row)
    cdef const Entry* entry = entries + coming[LOOKAHEAD]
    cdef const double* fills = fills_of(column, entry)
    cdef const double* outcomes = fills
    cdef Py_ssize_t j, at
    if slot_of(sample.influence.columns, entry.row) >= 0:
        outcomes = fills_of(sample.influence.columns, entry)
    for j in range(0, min(sample.table.m, 64), 8):
        at = lowest_bit(entry.mask >> j << j if entry.mask >> j else entry.mask)
        prefetch(fills + at)
        prefetch(outcomes + at)
