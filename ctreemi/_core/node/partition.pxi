# Moving one child's copies out of a node. An entry whose imputations disagree is divided.

cdef void mark_copies(
    const Node* node, const Column* column, Rule rule, int32_t child, int32_t also,
    Py_ssize_t start, Py_ssize_t count, uint64_t* moving,
) noexcept nogil:
    """Set, for some entries, a mask with the copies that the rule gives to `child` or `also`. Its
    other bits mean nothing.
    """
    cdef double values[ENTRIES_IN_CACHE]
    cdef int32_t aside[ENTRIES_IN_CACHE]
    cdef Py_ssize_t n_aside = copy_entry_cells(column, node.entries, start, count, values, aside), i
    cdef int32_t found
    cdef const Entry* entry
    cdef const double* fills
    cdef uint64_t mask, marked
    cdef int j
    cdef uint64_t if_above = -<uint64_t>(child == 1), if_not = -<uint64_t>(child == 0)
    cdef uint64_t if_hole = -<uint64_t>(also == -1)
    if rule.route == NULL:
        for i in range(count):
            marked = if_above if values[i] > rule.threshold else if_not
            moving[i] = marked if values[i] == values[i] else if_hole
    else:
        for i in range(count):
            found = child_of(&rule, values[i])
            moving[i] = -<uint64_t>((found == child) | (found == also))
    if column.slots == NULL:
        return
    for i in range(n_aside):
        prefetch_fills(node.sample, node.entries, column, aside + i, n_aside - i)
        entry = node.entries + aside[i]
        if column.slots[entry.row] < 0:
            continue
        fills = fills_of(column, entry)
        if rule.route == NULL and column.fills_complete:
            marked = copies_above(fills, span_of(&node.sample.table, entry), rule.threshold)
            moving[aside[i] - start] = (marked & if_above) | (~marked & if_not)
            continue
        mask, marked = entry.mask, 0
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            found = child_of(&rule, fills[j])
            marked |= <uint64_t>((found == child) | (found == also)) << j
        moving[aside[i] - start] = marked


cdef Py_ssize_t move_copies(
    Width* width, Node* node, Py_ssize_t start, Py_ssize_t count, const uint64_t* moving,
    bint may_divide, Py_ssize_t kept, Node* child,
) noexcept nogil:
    """Append the marked copies of some entries to `child`, and the rest to the node's first `kept`.
    Return how many it then has. Unless `may_divide`, each mark is all or nothing.

    Each entry is written to both sides, and counted where it has copies, so that there is no
    branch to mispredict.
    """
    cdef int32_t divided[2][ENTRIES_IN_CACHE]  # their places in the child, and in the node
    cdef Py_ssize_t size = n_moments(width, node.sample), moved = child.count, n_divided = 0, i
    cdef Entry* entries = node.entries
    cdef Entry* taken = child.entries
    cdef double* moments = node.moments
    cdef double* taken_moments = child.moments
    cdef uint64_t going, staying
    for i in range(start, start + count):
        going = staying = entries[i].mask
        if may_divide:
            going, staying = going & moving[i - start], staying & ~moving[i - start]
        copy_entry(taken + moved, entries + i, going)
        copy_entry(entries + kept, entries + i, staying)
        copy_twice(taken_moments + moved * size, moments + kept * size, moments + i * size, size)
        if not may_divide:
            moved += moving[i - start] & 1
            kept += ~moving[i - start] & 1
            continue
        divided[0][n_divided], divided[1][n_divided] = moved, kept
        n_divided += min(going, staying) != 0
        moved += going != 0
        kept += staying != 0
    set_moments_of(width, node.sample, child, divided[0], n_divided)
    set_moments_of(width, node.sample, node, divided[1], n_divided)
    child.count = moved
    return kept


cdef inline void copy_twice(
    double* one, double* other, const double* source, Py_ssize_t count
) noexcept nogil:
    """Four at a time, with up to three of those that follow."""
    cdef double quad[4]
    cdef Py_ssize_t first, k
    for first in range(0, count, 4):
        for k in range(4):
            quad[k] = source[first + k]
        for k in range(4):
            one[first + k] = quad[k]
        for k in range(4):
            other[first + k] = quad[k]


cdef int peel_child(
    Node* node, Py_ssize_t v, Rule rule, int32_t which, bint takes_unplaced, Node* child
) except -1 nogil:
    """Move out the copies that the rule gives to `which`: -1 for those that it cannot place."""
    cdef uint64_t moving[ENTRIES_IN_CACHE]
    cdef const Sample* sample = node.sample
    cdef int32_t also = -1 if takes_unplaced else which
    cdef bint may_divide = sample.table.predictors[v].slots != NULL
    cdef Py_ssize_t kept = 0, block, start, count
    reserve_entries(sample, child, node.count)
    copy_values(child.origin, node.origin, reference_size(sample))
    child.count = 0
    for block in range(count_blocks(node)):
        start = block * ENTRIES_IN_CACHE
        count = min(node.count - start, ENTRIES_IN_CACHE)
        mark_copies(node, sample.table.predictors + v, rule, which, also, start, count, moving)
        if sample.q == 1:
            kept = move_copies(<One*>NULL, node, start, count, moving, may_divide, kept, child)
        else:
            kept = move_copies(<Several*>NULL, node, start, count, moving, may_divide, kept, child)
    node.count = kept
    return 0


cdef double* take_totals(
    const Node* node, Py_ssize_t v, Rule rule, Py_ssize_t n_children
) except NULL nogil:
    """[w, w h] for the copies that the rule cannot place, and then for each child, as scratch."""
    cdef const Sample* sample = node.sample
    cdef const Column* column = sample.table.predictors + v
    cdef Py_ssize_t stride = 1 + sample.q, e, j
    cdef const Entry* entry
    cdef double* total
    cdef uint64_t mask
    cdef double* totals = take_zeros(sample.arena, (n_children + 1) * stride)
    for e in range(node.count):
        entry = node.entries + e
        if slot_of(column, entry.row) < 0:
            total = totals + (1 + child_of(&rule, column.values[entry.row])) * stride
            add_scaled(total, 1, node.moments + e * sample.n_moments, stride)
            continue
        mask = entry.mask
        while mask:
            j = entry.first + lowest_bit(mask)
            mask &= mask - 1
            total = totals + (1 + child_of(&rule, value_at(column, entry.row, j))) * stride
            total[0] += entry.weight
            add_influence(
                <Several*>NULL, sample, node.origin, entry.row, j, entry.weight, total + 1
            )
    return totals
