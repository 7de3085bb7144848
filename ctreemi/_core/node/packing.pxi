# A copy of one node's cells, side by side, for its subtree to work on.
#
# Deep in a large tree a node's rows lie far apart, and few of each one's imputations are still in
# it, so nearly every value would be a cache miss. In the copy, each entry is a row of its own, with
# its imputations renumbered from 0; an entry with few of them becomes that many plain rows.

cdef enum:
    CELLS_IN_CACHE = 100000
    PACKING_RATIO = 6  # of the cells at hand to the node's
    MOST_PACKED_CELLS = 4000000
    MOST_COPIES_SEPARATED = 2


cdef inline uint64_t spread_bits(uint64_t packed, uint64_t mask) noexcept nogil:
    """The bits of `mask` whose rank among them is set in `packed`."""
    cdef uint64_t result = 0
    while packed:
        result |= mask & -mask & -(packed & 1)
        mask &= mask - 1
        packed >>= 1
    return result


cdef inline Entry source_of(const Entry* sources, Entry entry) noexcept nogil:
    if sources != NULL:
        entry.mask = spread_bits(entry.mask, sources[entry.row].mask)
        entry.row, entry.first = sources[entry.row].row, sources[entry.row].first
    return entry


cdef inline bint is_worth_packing(const Node* node, double copies) noexcept nogil:
    cdef const Table* table = &node.sample.table
    cdef double cells = (table.p + node.sample.influence.n_columns) * (
        node.count + table.share_imputed * copies
    )
    return table.n_cells > CELLS_IN_CACHE and (
        cells < min(table.n_cells / PACKING_RATIO, MOST_PACKED_CELLS)
    )


cdef Py_ssize_t pick_rows(const Node* node, Entry* picks) noexcept nogil:
    cdef Py_ssize_t e, count = 0
    cdef Entry entry
    cdef uint64_t rest
    for e in range(node.count):
        entry = node.entries[e]
        rest = entry.mask
        while rest:
            entry.mask = rest if count_bits(rest) > MOST_COPIES_SEPARATED else rest & -rest
            rest ^= entry.mask
            picks[count] = entry
            count += 1
    return count


cdef Py_ssize_t pack_column(
    const Sample* sample, const Column* column, const Entry* picks, Py_ssize_t n, double* values,
    int32_t* slots,
) except -1 nogil:
    """The fills follow the values, and a slot is where a row's begin. Return their number."""
    cdef int32_t* aside = take_ints(sample.arena, n)
    cdef double* fills = values + n
    cdef const double* source
    cdef Py_ssize_t i, n_aside = 0, n_fills = 0, start
    cdef uint64_t rest
    for i in range(n):
        values[i], slots[i], aside[n_aside] = column.values[picks[i].row], -1, i
        n_aside += values[i] != values[i]
    for i in range(n_aside):
        prefetch_fills(sample, picks, column, aside + i, n_aside - i)
        if slot_of(column, picks[aside[i]].row) < 0:
            continue
        source, rest, start = fills_of(column, picks + aside[i]), picks[aside[i]].mask, n_fills
        if not rest & (rest - 1):
            values[aside[i]] = source[lowest_bit(rest)]
            continue
        slots[aside[i]] = start
        while rest:
            fills[n_fills] = source[lowest_bit(rest)]
            rest &= rest - 1
            n_fills += 1
    give_back(sample.arena, aside)
    return n_fills


cdef Py_ssize_t pack_columns(
    const Sample* whole, const Entry* picks, Py_ssize_t n, Pack* pack
) except -1 nogil:
    """Return the number of cells."""
    cdef Py_ssize_t p = whole.table.p, width = p + whole.influence.n_columns
    cdef Py_ssize_t i, c, copies = 0, filled = 0
    cdef Column* column
    for i in range(n):
        copies += count_bits(picks[i].mask)
    pack.columns = <Column*>reserve(whole.arena, pack.columns, width * sizeof(Column))
    pack.slots = reserve_ints(whole.arena, pack.slots, width * n)
    for c in range(width):
        column = pack.columns + c
        column[0] = whole.table.predictors[c] if c < p else whole.influence.columns[c - p]
        pack.cells = reserve_doubles(whole.arena, pack.cells, filled + n + copies)
        column.n_imputed = pack_column(
            whole, column, picks, n, pack.cells + filled, pack.slots + c * n
        )
        filled += n + column.n_imputed
    filled = 0
    for c in range(width):  # only now, since the cells may have moved
        column = pack.columns + c
        column.values, column.fills, column.m = pack.cells + filled, pack.cells + filled + n, 1
        column.slots = pack.slots + c * n if column.n_imputed else NULL
        filled += n + column.n_imputed
    return filled


cdef int pack_node(Node* node, Pack* pack) except -1 nogil:
    """Give the node a sample of its own rows alone. Its sums stay as they are."""
    cdef const Sample* whole = node.sample
    cdef Sample* sample = &pack.sample
    cdef Entry* picks = <Entry*>take(
        whole.arena, MOST_COPIES_SEPARATED * node.count * sizeof(Entry)
    )
    cdef Py_ssize_t n = pick_rows(node, picks), i
    pack.sources = <Entry*>reserve(whole.arena, pack.sources, n * sizeof(Entry))
    sample[0] = whole[0]
    sample.table.n_cells = pack_columns(whole, picks, n, pack)
    sample.table.n, sample.table.sources, sample.table.exceeds_cache = n, pack.sources, False
    sample.table.predictors, sample.influence.columns = pack.columns, pack.columns + whole.table.p
    reserve_entries(sample, node, n)
    node.count = n
    for i in range(n):
        pack.sources[i] = source_of(whole.table.sources, picks[i])
        node.entries[i] = Entry(
            ~<uint64_t>0 >> (64 - count_bits(picks[i].mask)), picks[i].weight, i, 0
        )
        if sample.q == 1:
            set_moments(<One*>NULL, sample, node, i)
        else:
            set_moments(<Several*>NULL, sample, node, i)
    give_back(whole.arena, picks)
    return note_work(whole.arena, 4 * <int64_t>sample.table.n_cells)
