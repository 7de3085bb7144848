# What a search for a cut passes over: an *item*, [x, w, z], for each observed cell and each imputed
# copy. z is the standardised sum of h.

cdef enum:
    COPIES_ALWAYS_WRITTEN = 5


cdef inline Py_ssize_t item_size(Width* width, const CutSearch* search) noexcept nogil:
    return 2 + score_width(width, &search.criterion)


cdef int add_observed_items(
    Width* width, CutSearch* search, const Node* node, const Column* column, const Spread* spread,
    const int32_t* chosen, Py_ssize_t n_chosen,
) except -1 nogil:
    """Append those of the chosen entries whose cell was observed."""
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t stride = item_size(width, search), size = n_moments(width, sample), i
    cdef Py_ssize_t count = search.n_items
    cdef const double* moments
    cdef double* item
    cdef double x
    reserve_items(search, count + n_chosen)
    for i in range(n_chosen):
        x, moments = column.values[node.entries[chosen[i]].row], node.moments + chosen[i] * size
        item = search.items + count * stride
        item[0], item[1] = x, moments[0]
        standardise(width, sample, spread, moments[0], moments + 1, item + 2)
        count += x == x
    search.n_items = count
    return 0


cdef int add_imputed_items(
    Width* width, CutSearch* search, const Node* node, const Column* column, const Spread* spread,
    const int32_t* chosen, Py_ssize_t n_chosen,
) except -1 nogil:
    """Append the copies of those of the chosen entries whose cell was imputed."""
    cdef ImputedCell cells[ENTRIES_IN_CACHE]
    cdef Py_ssize_t stride = item_size(width, search), count
    cdef double* end
    if column.slots == NULL:
        return 0
    # With room for the observed cells too, so that these need not be moved.
    count = n_chosen * min(node.sample.table.m, 64) + node.count + COPIES_ALWAYS_WRITTEN
    reserve_items(search, search.n_items + count)
    end = search.items + search.n_items * stride
    while n_chosen:
        count = min(n_chosen, ENTRIES_IN_CACHE)
        if Width is One and reads_in_lanes(node.sample, column):
            end = write_cells(cells, locate_cells(node, column, chosen, count, cells), spread, end)
        else:
            end = write_copies(width, node, column, spread, chosen, count, end, stride)
        chosen, n_chosen = chosen + count, n_chosen - count
    search.n_items = (end - search.items) // stride
    return 0


cdef inline int reserve_items(CutSearch* search, Py_ssize_t count) except -1 nogil:
    if count >= 1LL << 31:
        with gil:
            raise MemoryError("A column has more than 2**31 imputed values.")
    search.items = reserve_doubles(search.arena, search.items, count * (2 + search.criterion.width))
    return 0


cdef double* write_cells(
    const ImputedCell* cells, Py_ssize_t count, const Spread* spread, double* items
) noexcept nogil:
    """Return where their items end. Each writes a few, even if it has fewer, so that the end of its
    loop is foreseen.
    """
    cdef ImputedCell cell
    cdef uint64_t mask, last
    cdef double factor, mean = spread.mean[0]
    cdef Py_ssize_t i, j
    for cell in cells[:count]:
        mask, last, factor = cell.mask, <uint64_t>1 << (cell.span - 1), cell.weight * spread.map[0]
        for i in range(max(count_bits(mask), min(cell.span, COPIES_ALWAYS_WRITTEN))):
            j = lowest_bit(mask | last)
            mask &= mask - 1
            items[3 * i], items[3 * i + 1] = cell.x[j], cell.weight
            items[3 * i + 2] = factor * (cell.h[j] + cell.constant - mean)
        items += 3 * count_bits(cell.mask)
    return items


cdef double* write_copies(
    Width* width, const Node* node, const Column* column, const Spread* spread,
    const int32_t* chosen, Py_ssize_t count, double* item, Py_ssize_t stride,
) noexcept nogil:
    """Return where their items end."""
    cdef const Sample* sample = node.sample
    cdef const Entry* entry
    cdef uint64_t mask
    cdef double single
    cdef double* h = &single if Width is One else sample.one_h
    cdef Py_ssize_t i, j
    for i in range(count):
        prefetch_fills(sample, node.entries, column, chosen + i, count - i)
        entry = node.entries + chosen[i]
        mask = 0 if column.slots[entry.row] < 0 else observed_copies(column, entry)
        fresh, varies = True, outcome_varies(sample, entry.row)
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            item[0], item[1] = fills_of(column, entry)[j], entry.weight
            if Width is One or fresh:
                fill_zero(h, n_components(width, sample))
                add_influence(width, sample, node.origin, entry.row, entry.first + j, item[1], h)
                standardise(width, sample, spread, item[1], h, item + 2)
                fresh = varies
            else:
                copy_values(item + 2, item + 2 - stride, stride - 2)
            item += stride
    return item


cdef int gather_items(
    Width* width, CutSearch* search, const Node* node, const Column* column, const Spread* spread
) except -1 nogil:
    """Make the items of the whole node."""
    cdef int32_t* every = count_up(take_ints(search.arena, node.count), node.count)
    search.n_items = 0
    add_observed_items(width, search, node, column, spread, every, node.count)
    add_imputed_items(width, search, node, column, spread, every, node.count)
    return give_back(search.arena, every)
