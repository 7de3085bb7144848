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


cdef struct Pack:
    Pack* inner  # room for a pack within this one
    Column* columns  # the predictors, and then the outcomes
    Entry* sources  # for each row, the copies that it stands for in the table itself
    Entry* picks  # the same, in the sample that it was packed from
    double* cells
    int32_t* slots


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


cdef inline double cells_of(const Sample* sample, const Node* node, double copies) noexcept nogil:
    """About how many values the node's own rows have."""
    return (sample.p + sample.n_outcomes) * (node.count + sample.share_imputed * copies)


cdef Py_ssize_t pick_rows(Arena* arena, const Node* node, Pack* pack) except -1 nogil:
    cdef Py_ssize_t e, count = 0
    cdef Entry entry
    cdef uint64_t rest
    pack.picks = <Entry*>reserve(
        arena, pack.picks, MOST_COPIES_SEPARATED * node.count * sizeof(Entry)
    )
    for e in range(node.count):
        entry = node.entries[e]
        rest = entry.mask
        while rest:
            entry.mask = rest if count_bits(rest) > MOST_COPIES_SEPARATED else rest & -rest
            rest ^= entry.mask
            pack.picks[count] = entry
            count += 1
    return count


cdef Py_ssize_t pack_column(
    const Sample* sample, const Column* column, Pack* pack, Py_ssize_t n, double* values,
    int32_t* slots,
) noexcept nogil:
    """The fills follow the values, and a slot is where a row's begin. Return their number."""
    cdef const Entry* picks = pack.picks
    cdef int32_t* aside = sample.aside
    cdef double* fills = values + n
    cdef const double* source
    cdef Py_ssize_t i, n_aside = 0, n_fills = 0, start
    cdef uint64_t rest
    for i in range(n):
        values[i], slots[i], aside[n_aside] = column.values[picks[i].row], -1, i
        n_aside += values[i] != values[i]
    for i in range(n_aside if column.slots != NULL else 0):
        prefetch_fills(sample, picks, column, i, n_aside)
        if column.slots[picks[aside[i]].row] < 0:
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
    return n_fills


cdef int pack_node(Sample* sample, Node* node, Pack* pack) except -1 nogil:
    """Turn the sample into that of the node's own rows. The node's sums stay as they are."""
    cdef Arena* arena = sample.arena
    cdef Py_ssize_t n = pick_rows(arena, node, pack), width = sample.p + sample.n_outcomes
    cdef Py_ssize_t i, c, copies = 0, filled = 0, n_fills
    cdef Column* column
    pack.columns = <Column*>reserve(arena, pack.columns, width * sizeof(Column))
    pack.sources = <Entry*>reserve(arena, pack.sources, n * sizeof(Entry))
    pack.slots = reserve_ints(arena, pack.slots, width * n)
    sample.aside = reserve_ints(arena, sample.aside, n)
    reserve_entries(sample, node, n)
    for i in range(n):
        pack.sources[i] = source_of(sample.sources, pack.picks[i])
        node.entries[i] = Entry(
            ~<uint64_t>0 >> (64 - count_bits(pack.picks[i].mask)), pack.picks[i].weight, i, 0
        )
        copies += count_bits(pack.picks[i].mask)
    for c in range(width):
        column = pack.columns + c
        column[0] = sample.predictors[c] if c < sample.p else sample.outcomes[c - sample.p]
        pack.cells = reserve_doubles(arena, pack.cells, filled + n + copies)
        column.m = pack_column(sample, column, pack, n, pack.cells + filled, pack.slots + c * n)
        filled += n + column.m
    filled = 0
    for c in range(width):  # only now, since the cells may have moved
        column, n_fills = pack.columns + c, pack.columns[c].m
        column.values, column.fills, column.m = pack.cells + filled, pack.cells + filled + n, 1
        column.slots = pack.slots + c * n if n_fills else NULL
        filled += n + n_fills
    sample.predictors, sample.outcomes = pack.columns, pack.columns + sample.p
    sample.n, sample.n_cells, sample.sources, node.count = n, filled, pack.sources, n
    sample.exceeds_cache = False
    for i in range(n):
        if sample.q == 1:
            set_moments(<One*>NULL, sample, node, i)
        else:
            set_moments(<Several*>NULL, sample, node, i)
    return note_work(arena, 4 * filled)
