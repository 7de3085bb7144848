# Moving one child's copies out of a node. An entry whose imputations disagree is divided.

cdef void mark_copies(
    const Sample* sample, const Node* node, const Column* column, Rule rule, int32_t child,
    bint takes_unplaced, uint64_t* moving,
) noexcept nogil:
    """Set, for each entry, the mask of its copies that go to `child`."""
    cdef Py_ssize_t e, i, n_aside = 0
    cdef int32_t* aside = sample.aside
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
    for i in range(n_aside if column.slots != NULL else 0):
        prefetch_fills(sample, node.entries, column, i, n_aside)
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


cdef double peel_child(
    const Sample* sample, Node* node, const Record* split, const int32_t* routes, int32_t which,
    bint takes_unplaced, uint64_t* moving, Node* child,
) except -1 nogil:
    """Move child number `which` out of the node, and return its weight."""
    reserve_entries(sample, child, node.count)
    copy_values(child.origin, node.origin, reference_size(sample))
    mark_copies(
        sample, node, sample.predictors + split.variable, rule_of(split, routes), which,
        takes_unplaced, moving,
    )
    if sample.q == 1:
        return move_copies(<One*>NULL, sample, node, moving, child)
    return move_copies(<Several*>NULL, sample, node, moving, child)
