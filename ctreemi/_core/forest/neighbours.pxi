# The training rows that share a new row's leaves. Each tree spreads a weight of 1 over its own.

cdef struct LeafMembers:
    const int32_t* rows  # of every leaf of every tree in turn, each in order
    const Py_ssize_t* starts  # of each leaf's; then their number
    const Py_ssize_t* first_leaves  # of each tree; then their number
    Py_ssize_t n_trees, n


cdef struct LeafSpan:
    # Some of a leaf's rows, and never none.
    const int32_t* rows
    Py_ssize_t count
    double weight  # of each


cdef Py_ssize_t list_leaves(
    const LeafMembers* members, const int32_t* leaves, Py_ssize_t stride, LeafSpan* spans
) noexcept nogil:
    """A new row's, which in tree t is leaves[t * stride], or -1 to skip that tree."""
    cdef Py_ssize_t count = 0, size, t
    cdef const Py_ssize_t* starts
    for t in range(members.n_trees):
        if leaves[t * stride] < 0:
            continue
        starts = members.starts + members.first_leaves[t] + leaves[t * stride]
        size = starts[1] - starts[0]
        if size > 0:
            spans[count] = LeafSpan(members.rows + starts[0], size, 1.0 / size)
            prefetch(members.rows + starts[0])
            prefetch(members.rows + starts[1] - 1)
            count += 1
    return count


cdef Py_ssize_t merge_leaves(
    const LeafSpan* spans, Py_ssize_t n_spans, double* totals, int32_t* rows, double* weights
) noexcept nogil:
    """List each row once, and count them. `totals` is n zeros, and `rows` has room for n + 1."""
    cdef Py_ssize_t count = 0, t, i
    cdef int32_t row
    for t in range(n_spans):
        for i in range(spans[t].count):
            row = rows[count] = spans[t].rows[i]
            count += totals[row] == 0
            totals[row] += spans[t].weight
    for i in range(count):
        weights[i], totals[rows[i]] = totals[rows[i]], 0
    return count


cdef inline Py_ssize_t count_up_to(const LeafSpan* span, int32_t row) noexcept nogil:
    cdef Py_ssize_t below = 0, size = span.count, half
    while size > 1:
        half = size // 2
        below += half * (span.rows[below + half - 1] <= row)
        size -= half
    return below + (span.rows[below] <= row)


cdef int find_rows_at(
    Arena* arena, const LeafSpan* spans, Py_ssize_t n_spans, int32_t low, int32_t high,
    double* wanted, Py_ssize_t n_wanted, Py_ssize_t* found,
) except -1 nogil:
    """The first row at or before which each rising weight lies, or -1 if there is no span.

    Their rows are from `low` to `high`. Halving that range reads only a few of a large leaf's.
    """
    cdef int32_t first = high, last = -1
    cdef Py_ssize_t n_left = 0, n_right = 0, below, t, k
    cdef double weight = 0
    if not n_wanted:
        return 0
    for t in range(n_spans):
        first, last = min(first, spans[t].rows[0]), max(last, spans[t].rows[spans[t].count - 1])
    low, high = max(low, first), min(high, last)
    if low >= high:
        for k in range(n_wanted):
            found[k] = high
        return 0
    cdef int32_t middle = low + (high - low) // 2
    cdef LeafSpan* left = <LeafSpan*>take(arena, 2 * n_spans * sizeof(LeafSpan))
    cdef LeafSpan* right = left + n_spans
    for t in range(n_spans):
        below = count_up_to(spans + t, middle)
        left[n_left] = LeafSpan(spans[t].rows, below, spans[t].weight)
        right[n_right] = LeafSpan(spans[t].rows + below, spans[t].count - below, spans[t].weight)
        n_left, n_right = n_left + (below > 0), n_right + (below < spans[t].count)
        weight += below * spans[t].weight
    below = 0
    for k in range(n_wanted):
        if wanted[k] <= weight:
            below += 1
        else:
            wanted[k] -= weight
    find_rows_at(arena, left, n_left, low, middle, wanted, below, found)
    find_rows_at(
        arena, right, n_right, middle + 1, high, wanted + below, n_wanted - below, found + below
    )
    return give_back(arena, left)
