# Reading an entry's copies with no branch to mispredict.
#
# A loop over a mask's bits ends at a different place each time, which costs more than its
# arithmetic. So loops run over a *span* of imputations, each in a lane of a vector, and give no
# weight to those outside the mask.

cdef enum:
    PACKED_SPAN_STEP = 4


cdef double NO_FILLS[64]  # zeros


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
    return (highest_bit(entry.mask) // PACKED_SPAN_STEP + 1) * PACKED_SPAN_STEP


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
    cdef const double* h = &NO_FILLS[0]
    cdef double origin = node.origin[0]
    cdef Py_ssize_t i
    for i in range(n_chosen):
        entry = entries + chosen[i]
        if outcome.slots != NULL:
            h = either(outcome.slots[entry.row] >= 0, fills_of(&outcome, entry), &NO_FILLS[0])
        cell.x, cell.h = fills_of(&predictor, entry), h
        cell.constant = replace_nan(outcome.values[entry.row], 0) - origin
        cell.weight, cell.mask, cell.span = entry.weight, entry.mask, span_of(&table, entry)
        if table.exceeds_cache:
            prefetch(cell.x)
            prefetch(h)
        cell += predictor.slots[entry.row] >= 0
    return cell - cells


cdef void sum_cells_in_lanes(
    const ImputedCell* cells, Py_ssize_t count, Py_ssize_t m, double shift, double* sums
) noexcept nogil:
    """Add [w x, w x^2, w x h], with x taken about `shift`."""
    cdef double total[64]
    cdef double squares[64]
    cdef double cross[64]
    cdef Py_ssize_t n_lanes = min((m + LANES - 1) // LANES * LANES, 64), j
    cdef ImputedCell cell
    cdef double x, weighted
    for j in range(n_lanes // LANES):
        fill_zero(total + j * LANES, LANES)
        fill_zero(squares + j * LANES, LANES)
        fill_zero(cross + j * LANES, LANES)
    for cell in cells[:count]:
        for j in range(cell.span):
            x = cell.x[j] - shift
            weighted = x * (cell.weight if cell.mask >> j & 1 else 0.0)
            total[j] += weighted
            squares[j] += weighted * x
            cross[j] += weighted * (cell.h[j] + cell.constant)
    sums[0] += total_of(total, n_lanes)
    sums[1] += total_of(squares, n_lanes)
    sums[2] += total_of(cross, n_lanes)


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
