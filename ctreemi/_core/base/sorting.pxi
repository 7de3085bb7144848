# Stable sorts of indices by their keys.

cdef enum:
    INSERTION_SORT_LIMIT = 16
    FARTHEST_MOVE = 7  # in keys that are nearly sorted
    RANKED_AT_ONCE = 32
    MOST_SORTED_AS_FEW = 64  # a multiple of that, and at most 128


cdef inline void insertion_sort(
    int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef int32_t moving
    cdef double key
    for i in range(1, count):
        moving = order[i]
        key = keys[moving * stride]
        j = i
        while j > 0 and keys[order[j - 1] * stride] > key:
            order[j] = order[j - 1]
            j -= 1
        order[j] = moving


cdef void sort_few(
    int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride
) noexcept nogil:
    """Comparing each with every other is more arithmetic, but it fills the vectors and has no
    branch to mispredict. It is done on rounded keys, and insertion then mends what they confuse.
    """
    cdef double values[MOST_SORTED_AS_FEW]
    cdef int32_t rounded[MOST_SORTED_AS_FEW]
    cdef int32_t before[MOST_SORTED_AS_FEW]
    cdef int32_t ranks[RANKED_AT_ONCE]
    cdef double low = INFINITY, high = -INFINITY
    cdef int32_t first = 0, i, j
    count_up(rounded, MOST_SORTED_AS_FEW)  # the spare lanes need some value
    for i in range(count):
        before[i], values[i] = order[i], keys[order[i] * stride]
        low, high = min(low, values[i]), max(high, values[i])
    cdef double scale = 2.0 ** 23 / max(high - low, 1e-300)
    for i in range(<int32_t>count):
        rounded[i] = <int32_t>((values[i] - low) * scale) * MOST_SORTED_AS_FEW + i
    while first < count:
        for i in range(RANKED_AT_ONCE):
            ranks[i] = rounded[0] < rounded[first + i]
        for j in range(1, count):
            for i in range(RANKED_AT_ONCE):
                ranks[i] += rounded[j] < rounded[first + i]
        for i in range(min(count - first, RANKED_AT_ONCE)):
            order[ranks[i]] = before[first + i]
        first += RANKED_AT_ONCE
    insertion_sort(order, count, keys, stride)


cdef int sort_by_keys(
    Arena* arena, int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride
) except -1 nogil:
    """Sort `order` by keys[order[i] * stride]."""
    cdef int32_t* spare = take_ints(arena, count // 2)
    merge_sort(order, count, keys, stride, spare)
    return give_back(arena, spare)


cdef void merge_sort(
    int32_t* order, Py_ssize_t count, const double* keys, Py_ssize_t stride, int32_t* spare
) noexcept nogil:
    if count <= INSERTION_SORT_LIMIT:
        insertion_sort(order, count, keys, stride)
        return
    cdef Py_ssize_t half = count // 2, left = 0, right = half
    cdef bint from_right
    merge_sort(order, half, keys, stride, spare)
    merge_sort(order + half, count - half, keys, stride, spare)
    if keys[order[half - 1] * stride] <= keys[order[half] * stride]:
        return
    memcpy(spare, order, half * sizeof(int32_t))
    while left < half and right < count:
        from_right = keys[order[right] * stride] < keys[spare[left] * stride]
        order[left + right - half] = order[right] if from_right else spare[left]
        right += from_right
        left += not from_right
    memcpy(order + left + right - half, spare + left, (half - left) * sizeof(int32_t))


cdef void sort_by_group(
    const int32_t* groups, Py_ssize_t count, Py_ssize_t n_groups, int32_t* order, int32_t* starts
) noexcept nogil:
    """List 0 to count - 1 by their groups, and set where each group begins, and the last one ends.
    `starts` needs room for n_groups + 2.
    """
    cdef Py_ssize_t i
    memset(starts, 0, (n_groups + 2) * sizeof(int32_t))
    for i in range(count):
        starts[groups[i] + 2] += 1
    for i in range(n_groups):
        starts[i + 2] += starts[i + 1]
    for i in range(count):
        order[starts[groups[i] + 1]] = i
        starts[groups[i] + 1] += 1


cdef Py_ssize_t sort_observed(
    Arena* arena, const double* values, Py_ssize_t n, int32_t* order
) except -1 nogil:
    """List the rows that are not NaN by their values, and return their number.

    Dealing them into buckets of equal width leaves only short runs to sort.
    """
    cdef int32_t* starts = take_ints(arena, 2 * n + 3)
    cdef int32_t* buckets = starts + n + 3
    cdef double low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, size
    for i in range(n):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
    # Two factors, since the reciprocal of a tiny range would overflow.
    cdef double root = 1 / sqrt(high - low) if high > low else 0, scale = root * (n - 0.5)
    for i in range(n):
        buckets[i] = <int32_t>replace_nan((values[i] - low) * root * scale, n)
    sort_by_group(buckets, n, n + 1, order, starts)
    for i in range(n):
        size = starts[i + 1] - starts[i]
        if size > FARTHEST_MOVE + 1:
            merge_sort(order + starts[i], size, values, 1, buckets)
    size = starts[n]
    give_back(arena, starts)
    finish_sort(arena, order, size, values)
    return size


cdef inline void place_nearly_sorted(
    const floating* keys, Py_ssize_t count, int32_t* places
) noexcept nogil:
    """Only keys within FARTHEST_MOVE of each other are out of order, and as many infinities lie
    beyond each end. Each moves by the number of those, which takes no branch to find.
    """
    cdef Py_ssize_t i, gap
    cdef int32_t place
    for i in range(count):
        place = <int32_t>i
        for gap in range(1, FARTHEST_MOVE + 1):
            place += <int32_t>(keys[i + gap] < keys[i]) - <int32_t>(keys[i - gap] > keys[i])
        places[i] = place


cdef int finish_sort(
    Arena* arena, int32_t* order, Py_ssize_t count, const double* values
) except -1 nogil:
    cdef double* room = take_doubles(arena, count + 2 * FARTHEST_MOVE)
    cdef double* keys = room + FARTHEST_MOVE
    cdef int32_t* items = take_ints(arena, 2 * count)
    cdef int32_t* places = items + count
    cdef Py_ssize_t i
    fill_with(room, -INFINITY, FARTHEST_MOVE)
    fill_with(keys + count, INFINITY, FARTHEST_MOVE)
    for i in range(count):
        items[i], keys[i] = order[i], values[order[i]]
    place_nearly_sorted(keys, count, places)
    for i in range(count):
        order[places[i]] = items[i]
    return give_back(arena, room)
