# The training rows that share a new row's leaves. Each tree spreads a weight of 1 over its own.

cdef struct LeafMembers:
    const int32_t* rows  # of every leaf of every tree, in turn
    const Py_ssize_t* starts  # of each leaf's; then their number
    const Py_ssize_t* first_leaves  # of each tree; then their number
    Py_ssize_t n_trees, n


cdef struct Neighbourhood:
    # One new row's, which is emptied for the next.
    double* weights  # of every training row
    int32_t* rows  # those with a weight
    Py_ssize_t count
    Py_ssize_t* spans  # for each tree, where its leaf's members start and stop


cdef int init_neighbourhood(
    Arena* arena, const LeafMembers* members, Neighbourhood* own
) except -1 nogil:
    own.weights = <double*>allocate_zeroed(arena, members.n * sizeof(double))
    own.rows, own.count = reserve_ints(arena, NULL, members.n + 1), 0
    own.spans = <Py_ssize_t*>reserve(arena, NULL, 2 * members.n_trees * sizeof(Py_ssize_t))
    return 0


cdef int gather_neighbours(
    Arena* arena, const LeafMembers* members, const int32_t* leaves, Py_ssize_t stride,
    Neighbourhood* own,
) except -1 nogil:
    """Its leaf in tree t is leaves[t * stride], or -1 to skip that tree."""
    cdef Py_ssize_t n_spans = 0, count = 0, work = members.n_trees, t, i
    cdef const Py_ssize_t* span
    cdef double weight
    cdef int32_t row
    for i in range(own.count):
        own.weights[own.rows[i]] = 0
    # The leaves lie far apart, so all are asked for before any is read.
    for t in range(members.n_trees):
        span = members.starts + members.first_leaves[t] + max(leaves[t * stride], 0)
        own.spans[2 * n_spans], own.spans[2 * n_spans + 1] = span[0], span[1]
        n_spans += leaves[t * stride] >= 0
    for t in range(2 * n_spans):
        prefetch(members.rows + own.spans[t])
    for t in range(n_spans):
        span = own.spans + 2 * t
        weight, work = 1.0 / max(span[1] - span[0], 1), work + span[1] - span[0]
        for i in range(span[0], span[1]):
            row = own.rows[count] = members.rows[i]
            count += own.weights[row] == 0
            own.weights[row] += weight
    own.count = count
    return note_work(arena, 4 * work)


cdef int find_weighted_places(
    Arena* arena, const Neighbourhood* own, const double* shares, Py_ssize_t n_shares,
    Py_ssize_t* places,
) except -1 nogil:
    """The first row at or before which each share of the weight lies, or -1 if there is none.

    Sums over runs of rows lead to the run that holds it, so nothing is sorted.
    """
    cdef int32_t low = 0x7FFFFFFF, high = 0
    cdef Py_ssize_t shift = 0, i, k, run, row, stop
    cdef double wanted, reached
    if not own.count:
        memset(places, 0xFF, n_shares * sizeof(Py_ssize_t))
        return 0
    for i in range(own.count):
        low, high = min(low, own.rows[i]), max(high, own.rows[i])
    while (high - low) >> shift > 4 << shift:
        shift += 1
    cdef Py_ssize_t n_runs = ((high - low) >> shift) + 1
    cdef double* before = take_zeros(arena, n_runs + 1)
    for i in range(own.count):
        before[((own.rows[i] - low) >> shift) + 1] += own.weights[own.rows[i]]
    for run in range(n_runs):
        before[run + 1] += before[run]
    for k in range(n_shares):
        wanted, run = shares[k] * before[n_runs] * (1 - 1e-12), 0
        for i in range(1, n_runs):
            run += before[i] < wanted
        row, stop, reached = low + (run << shift), low + ((run + 1) << shift), before[run]
        places[k] = high
        for row in range(row, min(stop, high + 1)):
            reached += own.weights[row]
            places[k] = row if own.weights[row] > 0 else places[k]
            if reached >= wanted:
                break
    give_back(arena, before)
    return note_work(arena, n_shares * n_runs)
