# A predictor's statistic under many permutations of h at once.

cdef enum:
    MOST_PERMUTED_LANES = 32
    SUMS_IN_REGISTERS = 8


cdef struct Permutations:
    # Each *lane* holds h in an order of its own. In every lane, case i takes the h at places[i].
    Py_ssize_t n, width, n_lanes
    double* z  # for each place, each component, and each lane
    int32_t* places
    int32_t* in_order  # 0 to n - 1
    double* ones


cdef struct Permuted:
    # One predictor, prepared for many permutations.
    Py_ssize_t v, levels
    double* x  # of a number: its values; or for splittest, 1 / (k (n - k)) at each cut
    int32_t* order  # the cases by value, followed by where each level begins and the last ends
    double* map
    Py_ssize_t rank
    double observed
    Py_ssize_t n_as_large


cdef void sum_at_places(
    const Permutations* own, const int32_t* places, const double* factors, Py_ssize_t count,
    double* totals,
) noexcept nogil:
    """Fill zeroed totals, for each component and lane, with z at these places times the factors."""
    cdef Py_ssize_t stride = own.width * own.n_lanes, start = 0, i, k
    cdef Py_ssize_t strip = SUMS_IN_REGISTERS * doubles_at_once()
    cdef Doubles sums[SUMS_IN_REGISTERS]
    cdef const Doubles* z
    while start + strip <= stride:
        memset(sums, 0, sizeof(sums))
        for i in range(count):
            z = side_by_side(own.z + places[i] * stride + start)
            for k in range(SUMS_IN_REGISTERS):
                sums[k] += z[k] * factors[i]
        for k in range(SUMS_IN_REGISTERS):
            (<Doubles*>(totals + start))[k] = sums[k]
        start += strip
    add_columns(totals + start, stride - start, own.z + start, stride, places, factors, count)


cdef double* take_permuted_sums(
    Arena* arena, const Permutations* own, const Permuted* one
) except NULL nogil:
    """The linear statistic, as scratch: for each level, each component, and each lane."""
    cdef Py_ssize_t stride = own.width * own.n_lanes, level, i
    cdef double* sums = take_zeros(arena, max(one.levels, 1) * stride)
    cdef double* placed
    if not one.levels:
        placed = take_doubles(arena, own.n)  # so that the lanes are read from end to end
        for i in range(own.n):
            placed[own.places[i]] = one.x[i]
        sum_at_places(own, own.in_order, placed, own.n, sums)
        give_back(arena, placed)
        return sums
    cdef const int32_t* starts = one.order + own.n
    cdef int32_t* places = take_ints(arena, own.n)
    for i in range(own.n):
        places[i] = own.places[one.order[i]]
    for level in range(one.levels):
        sum_at_places(
            own, places + starts[level], own.ones, starts[level + 1] - starts[level],
            sums + level * stride,
        )
    give_back(arena, places)
    return sums


cdef int size_permuted_sums(
    Arena* arena, const Permutations* own, const Permuted* one, Form form, double* statistics
) except -1 nogil:
    """As `full_size_of`, in each lane."""
    cdef Py_ssize_t n_lanes = own.n_lanes, size = max(one.levels, 1) * own.width, i, k, lane
    cdef double* sums = take_permuted_sums(arena, own, one)
    cdef double z[MOST_PERMUTED_LANES]
    fill_zero(statistics, n_lanes)
    for i in range(one.rank):
        fill_zero(z, n_lanes)
        for k in range(size):
            if one.map[i * size + k]:
                add_scaled(z, one.map[i * size + k], sums + k * n_lanes, n_lanes)
        for lane in range(n_lanes):
            statistics[lane] = (
                max(statistics[lane], z[lane] * z[lane]) if form == MAXIMUM
                else statistics[lane] + z[lane] * z[lane]
            )
    give_back(arena, sums)
    return note_work(arena, one.rank * size * n_lanes)


cdef int score_permuted_cuts(
    Arena* arena, const Permutations* own, const Permuted* one, Form form, double* scores
) except -1 nogil:
    """The best in each lane."""
    cdef Py_ssize_t n_lanes = own.n_lanes, stride = own.width * n_lanes, i, k, lane
    cdef double* left = take_zeros(arena, stride)
    cdef double sizes[MOST_PERMUTED_LANES]
    cdef double best[MOST_PERMUTED_LANES]
    cdef const double* z
    cdef double factor, carried, total
    fill_zero(sizes, n_lanes)
    fill_zero(best, n_lanes)
    for i in range(own.n):
        z, factor = own.z + own.places[one.order[i]] * stride, one.x[i]
        for k in range(own.width):
            # A sum of squares only grows, so its parts do no harm to the maximum.
            carried = k > 0 and form != MAXIMUM
            for lane in range(n_lanes):
                total = left[k * n_lanes + lane] + z[k * n_lanes + lane]
                left[k * n_lanes + lane] = total
                sizes[lane] = carried * sizes[lane] + total * total * factor
                best[lane] = max(best[lane], sizes[lane])
    copy_values(scores, best, n_lanes)
    return give_back(arena, left)


cdef int score_permuted_subsets(
    SubsetSearch* search, const Permutations* own, const Permuted* one, Py_ssize_t rank,
    double* scores,
) except -1 nogil:
    """The best in each lane. The search has its criterion, and `rank` is that of h."""
    cdef const int32_t* starts = one.order + own.n
    cdef double* sums = take_permuted_sums(search.arena, own, one)
    cdef double* item
    cdef Py_ssize_t lane, level, k
    for lane in range(own.n_lanes):
        prepare_subsets(search, one.levels)
        for level in range(one.levels):
            item = search.items + search.count * (1 + own.width)
            item[0] = starts[level + 1] - starts[level]
            for k in range(own.width):
                item[1 + k] = sums[(level * own.width + k) * own.n_lanes + lane]
            search.count += item[0] > 0
        search_subsets(search, rank)
        scores[lane] = max(search.score, 0)
    return give_back(search.arena, sums)
