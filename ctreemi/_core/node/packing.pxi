# A copy of one node's cells, side by side, for its subtree to work on.
#
# Deep in a large tree a node's rows lie far apart, and few of each one's imputations are still in
# it, so nearly every value would be a cache miss. In the copy, each entry is a row of its own, with
# its imputations renumbered from 0; an entry with few of them becomes that many plain rows.

cdef enum:
    CELLS_IN_CACHE = 100000
    PACKED_CELLS_IN_CACHE = 1000000  # a pack wastes few of the cells that it brings in
    PACKING_RATIO = 6  # of the cells at hand to the node's
    PLAIN_PACKING_RATIO = 50  # with nothing imputed, only the cache has anything to gain
    MOST_PACKED_CELLS = 4000000
    MOST_COPIES_SEPARATED = 3


cdef inline uint64_t spread_bits(uint64_t packed, uint64_t mask) noexcept nogil:
    """The bits of `mask` whose rank among them is set in `packed`."""
    cdef uint64_t result = 0
    while packed:
        result |= mask & -mask & -(packed & 1)
        mask &= mask - 1
        packed >>= 1
    return result


cdef inline void find_source(const Entry* sources, const Entry* entry, Entry* found) noexcept nogil:
    """Set `found` to the copies that an entry of a pack stands for."""
    cdef const Entry* source = sources + entry.row
    set_entry(found, spread_bits(entry.mask, source.mask), entry.weight, source.row, source.first)


cdef inline bint is_worth_packing(const Node* node, double copies) noexcept nogil:
    cdef const Table* table = &node.sample.table
    cdef double cells = (table.p + node.sample.influence.n_columns) * (
        node.count + table.share_imputed * copies
    )
    cdef double ratio = PACKING_RATIO if table.share_imputed else PLAIN_PACKING_RATIO
    cdef double at_hand = CELLS_IN_CACHE if table.sources == NULL else PACKED_CELLS_IN_CACHE
    return table.n_cells > at_hand and cells < min(table.n_cells / ratio, MOST_PACKED_CELLS)


cdef Py_ssize_t pick_rows(const Node* node, Entry* picks) noexcept nogil:
    cdef Py_ssize_t e, count = 0
    cdef uint64_t rest
    cdef Py_ssize_t copies, k
    for e in range(node.count):
        rest, copies = node.entries[e].mask, count_bits(node.entries[e].mask)
        if copies > MOST_COPIES_SEPARATED:
            picks[count] = node.entries[e]
            count += 1
            continue
        for k in range(MOST_COPIES_SEPARATED):  # however few there are, which saves a branch
            copy_entry(picks + count + k, node.entries + e, rest & -rest)
            rest &= rest - 1
        count += copies
    return count


cdef Py_ssize_t pack_values(
    const Column* column, const Entry* picks, Py_ssize_t n, double* values
) noexcept nogil:
    """Of each pick's first copy. Return the number of holes."""
    cdef const double* cells[ENTRIES_IN_CACHE]
    cdef Column source = column[0]
    cdef const Entry* pick
    cdef Py_ssize_t start = 0, count, i
    while start < n:
        count = min(n - start, ENTRIES_IN_CACHE)
        for i in range(count):  # apart from the reading, so that the cache misses overlap
            pick = picks + start + i
            cells[i] = source.values + pick.row
            if source.slots != NULL:
                cells[i] = either(
                    source.slots[pick.row] >= 0, fills_of(&source, pick) + lowest_bit(pick.mask),
                    cells[i],
                )
        for i in range(count):
            values[start + i] = cells[i][0]
        start += count
    return n - count_numbers(values, n)


cdef Py_ssize_t pack_fills(
    const Sample* sample, const Column* column, const Entry* picks, Py_ssize_t n,
    const int32_t* several, Py_ssize_t n_several, double* values, int32_t* slots,
) except -1 nogil:
    """Of the picks that have several copies. The fills follow the values, and a slot is where a
    row's begin. Return their number.
    """
    cdef int32_t* aside = take_ints(sample.arena, n_several)
    cdef double* fills = values + n
    cdef const double* source
    cdef Py_ssize_t i, n_aside = 0, n_fills = 0
    cdef uint64_t rest
    for i in several[:n_several]:
        aside[n_aside] = i
        n_aside += slot_of(column, picks[i].row) >= 0
    if n_aside:
        memset(slots, 0xFF, n * sizeof(int32_t))
        for i in range(n_aside):
            prefetch_fills(sample, picks, column, aside + i, n_aside - i)
            source, rest = fills_of(column, picks + aside[i]), picks[aside[i]].mask
            values[aside[i]], slots[aside[i]] = NAN, n_fills
            while rest:
                fills[n_fills] = source[lowest_bit(rest)]
                rest &= rest - 1
                n_fills += 1
        fill_zero(fills + n_fills, FILLS_AT_ONCE)  # a span may reach past the last row's
        n_fills += FILLS_AT_ONCE
    give_back(sample.arena, aside)
    return n_fills


cdef int pack_columns(
    const Sample* whole, const Entry* picks, Py_ssize_t n, Pack* pack
) except -1 nogil:
    """Also count the cells of the pack's table."""
    cdef Py_ssize_t p = whole.table.p, width = p + whole.influence.n_columns
    cdef Py_ssize_t i, c, copies = 0, filled = 0, n_several = 0, n_holes
    cdef int32_t* several = take_ints(whole.arena, n)
    cdef Column* column
    for i in range(n):
        copies += count_bits(picks[i].mask)
        several[n_several] = i
        n_several += count_bits(picks[i].mask) > 1
    pack.columns = <Column*>reserve(whole.arena, pack.columns, width * sizeof(Column))
    pack.slots = reserve_ints(whole.arena, pack.slots, width * n)
    cdef Py_ssize_t likely = n + <Py_ssize_t>(whole.table.share_imputed * copies)
    pack.cells = reserve_doubles(whole.arena, pack.cells, width * likely + copies)
    for c in range(width):
        column = pack.columns + c
        column[0] = whole.table.predictors[c] if c < p else whole.influence.columns[c - p]
        pack.cells = reserve_doubles(
            whole.arena, pack.cells, filled + n + (copies + FILLS_AT_ONCE if n_several else 0)
        )
        n_holes = pack_values(column, picks, n, pack.cells + filled)
        column.n_imputed = pack_fills(
            whole, column, picks, n, several, n_several, pack.cells + filled, pack.slots + c * n
        )
        column.complete = not (n_holes or column.n_imputed)
        filled += n + column.n_imputed
    filled = 0
    for c in range(width):  # only now, since the cells may have moved
        column = pack.columns + c
        column.values, column.fills, column.m = pack.cells + filled, pack.cells + filled + n, 1
        column.slots = pack.slots + c * n if column.n_imputed else NULL
        filled += n + column.n_imputed
    pack.sample.table.n_cells = filled
    pack.sample.table.share_imputed = <double>(filled - width * n) / (width * copies)
    return give_back(whole.arena, several)


cdef int pack_node(Node* node, Pack* pack) except -1 nogil:
    """Give the node a sample of its own rows alone. Its sums stay as they are."""
    cdef const Sample* whole = node.sample
    cdef Sample* sample = &pack.sample
    cdef Entry* picks = <Entry*>reserve(
        whole.arena, pack.sources, MOST_COPIES_SEPARATED * node.count * sizeof(Entry)
    )
    cdef Py_ssize_t n = pick_rows(node, picks), i
    pack.sources = picks
    sample[0] = whole[0]
    pack_columns(whole, picks, n, pack)
    sample.table.n, sample.table.sources, sample.table.exceeds_cache = n, pack.sources, False
    sample.table.predictors, sample.influence.columns = pack.columns, pack.columns + whole.table.p
    reserve_entries(sample, node, n)
    node.count = n
    for i in range(n):
        set_entry(node.entries + i, low_bits(count_bits(picks[i].mask)), picks[i].weight, i, 0)
        if whole.table.sources != NULL:
            find_source(whole.table.sources, picks + i, picks + i)
    take_moments(sample, node)
    return note_work(whole.arena, 4 * <int64_t>sample.table.n_cells)
