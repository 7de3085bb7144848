# Moving one child's copies out of a node. An entry whose imputations disagree is divided.

cdef enum:
    MOST_MOMENTS_COPIED_TWICE = 12


cdef int mark_copies(
    const Sample* sample, const Node* node, const Column* column, Rule rule, int32_t child,
    bint takes_unplaced, uint64_t* moving,
) except -1 nogil:
    """Set, for each entry, the mask of its copies that go to `child`."""
    cdef Py_ssize_t e, i, n_aside = 0
    cdef int32_t* aside = take_ints(sample.arena, node.count)
    cdef int32_t found, also = -1 if takes_unplaced else child
    cdef const Entry* entry
    cdef const double* fills
    cdef uint64_t mask, marked
    cdef double x
    cdef int j
    for e in range(node.count):
        x = column.values[node.entries[e].row]
        found = child_of(&rule, x)
        moving[e] = node.entries[e].mask & -<uint64_t>((found == child) | (found == also))
        aside[n_aside] = e
        n_aside += x != x
    if column.slots == NULL:
        return give_back(sample.arena, aside)
    for i in range(n_aside):
        prefetch_fills(sample, node.entries, column, aside + i, n_aside - i)
        entry = node.entries + aside[i]
        if column.slots[entry.row] < 0:
            continue
        fills = fills_of(column, entry)
        mask, marked = entry.mask, 0
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            found = child_of(&rule, fills[j])
            marked |= <uint64_t>((found == child) | (found == also)) << j
        moving[aside[i]] = marked
    return give_back(sample.arena, aside)


cdef double move_copies(
    Width* width, const Sample* sample, Node* node, const uint64_t* moving, Node* child
) noexcept nogil:
    """Move the marked copies to `child`, close up the rest, and return the weight moved."""
    cdef Py_ssize_t size = n_moments(width, sample), e, k, moved = 0, kept = 0, at
    cdef Entry entry
    cdef Node* sides[2]
    cdef Node* target
    cdef bint goes
    cdef double weight = 0
    sides[0], sides[1] = node, child
    for e in range(node.count):
        entry = node.entries[e]
        goes = moving[e] != 0
        weight += entry.weight * count_bits(moving[e])
        if goes & (moving[e] != entry.mask):
            child.entries[moved] = node.entries[kept] = entry
            child.entries[moved].mask = moving[e]
            node.entries[kept].mask = entry.mask & ~moving[e]
            set_moments(width, sample, child, moved)
            set_moments(width, sample, node, kept)
            moved += 1
            kept += 1
            continue
        target = sides[goes]
        at = kept + goes * (moved - kept)
        target.entries[at] = entry
        for k in range(size):
            target.moments[at * size + k] = node.moments[e * size + k]
        moved += goes
        kept += not goes
    child.count, node.count = moved, kept
    return weight


cdef inline void copy_moments(
    Width* width, double* to, const double* source, Py_ssize_t size
) noexcept nogil:
    """Several go four at a time, with up to three of those that follow."""
    cdef Py_ssize_t k
    if Width is One:
        copy_values(to, source, 3)
    else:
        for k in range(0, size, 4):
            copy_values(to + k, source + k, 4)


cdef double move_entries(
    Width* width, Node* node, const double* values, Rule rule, int32_t which, int32_t also,
    Node* child,
) noexcept nogil:
    """As move_copies, for a column with nothing imputed. Each entry is written to both sides
    and kept in one, so that there is no branch to mispredict.
    """
    cdef Py_ssize_t size = n_moments(width, node.sample), count = node.count, moved = 0, e
    cdef Entry* entries = node.entries
    cdef Entry* taken = child.entries
    cdef double* moments = node.moments
    cdef double* taken_moments = child.moments
    cdef double weight = 0
    cdef int32_t found
    for e in range(count):
        found = child_of(&rule, values[entries[e].row])
        memcpy(taken + moved, entries + e, sizeof(Entry))
        memcpy(entries + e - moved, taken + moved, sizeof(Entry))
        copy_moments(width, taken_moments + size * moved, moments + size * e, size)
        copy_moments(width, moments + size * (e - moved), taken_moments + size * moved, size)
        moved += (found == which) | (found == also)
    child.count, node.count = moved, count - moved
    for e in range(moved):
        weight += taken[e].weight * count_bits(taken[e].mask)
    return weight


cdef double peel_child(
    Node* node, Py_ssize_t v, Rule rule, int32_t which, bint takes_unplaced, Node* child
) except -1 nogil:
    """Move out the copies that the rule gives to `which` (-1 for those that it cannot place), and
    return their weight.
    """
    cdef const Sample* sample = node.sample
    cdef const Column* column = sample.table.predictors + v
    cdef int32_t also = -1 if takes_unplaced else which
    cdef double weight
    reserve_entries(sample, child, node.count)
    copy_values(child.origin, node.origin, reference_size(sample))
    if column.slots == NULL and sample.q == 1:
        return move_entries(<One*>NULL, node, column.values, rule, which, also, child)
    if column.slots == NULL and sample.n_moments <= MOST_MOMENTS_COPIED_TWICE:
        return move_entries(<Several*>NULL, node, column.values, rule, which, also, child)
    cdef uint64_t* moving = <uint64_t*>take(sample.arena, node.count * sizeof(uint64_t))
    mark_copies(sample, node, column, rule, which, takes_unplaced, moving)
    if sample.q == 1:
        weight = move_copies(<One*>NULL, sample, node, moving, child)
    else:
        weight = move_copies(<Several*>NULL, sample, node, moving, child)
    give_back(sample.arena, moving)
    return weight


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
