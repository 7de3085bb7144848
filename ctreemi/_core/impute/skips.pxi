# A quick screen for columns that are never observed in some group of rows.
#
# Each row has a bit for each of up to 64 columns, set where that column is observed.

cdef enum:
    SMALLEST_GROUP = 10
    MOST_GROUPS = 1024
    ROWS_PER_LOOK = 128


cdef uint64_t unseen_in_a_level(
    const double* values, const uint64_t* seen, Py_ssize_t n, const double* needed, Py_ssize_t count
) noexcept nogil:
    """The columns that some whole number never has, in at least the rows `needed` for each."""
    cdef uint64_t any_seen[2 * MOST_GROUPS]
    cdef int32_t sizes[2 * MOST_GROUPS]
    cdef Py_ssize_t i, t, level, low = MOST_GROUPS, high = MOST_GROUPS
    cdef double first = NAN, offset
    cdef uint64_t found = 0
    any_seen[low] = sizes[low] = 0
    for i in range(n):
        if values[i] != values[i]:
            continue
        if first != first:
            first = values[i]
        offset = values[i] - first
        if not fabs(offset) < MOST_GROUPS or offset != <Py_ssize_t>offset:
            return 0
        level = MOST_GROUPS + <Py_ssize_t>offset
        while level < low:
            low -= 1
            any_seen[low] = sizes[low] = 0
        while level > high:
            high += 1
            any_seen[high] = sizes[high] = 0
        any_seen[level] |= seen[i]
        sizes[level] += 1
    for level in range(low, high + 1):
        for t in range(count):
            if sizes[level] >= needed[t] and not any_seen[level] >> t & 1:
                found |= 1ULL << t
    return found


cdef uint64_t unseen_in_a_tail(
    const double* values, double sign, const uint64_t* seen, Py_ssize_t n, const double* needed,
    Py_ssize_t count,
) noexcept nogil:
    """Likewise for the rows with the lowest values of sign * values."""
    cdef double lowest[SMALLEST_GROUP]
    cdef uint64_t theirs[SMALLEST_GROUP]
    cdef uint64_t any_seen = 0, found = 0
    cdef Py_ssize_t i, j, t, size, start, stop = 0
    cdef double edge
    for j in range(SMALLEST_GROUP):
        lowest[j], theirs[j] = INFINITY, 0
    while stop < n:
        # Few stretches of a long column hold a new extreme, and counting is done in vectors.
        start, stop = stop, min(stop + ROWS_PER_LOOK, n)
        edge, size = lowest[SMALLEST_GROUP - 1], 0
        for i in range(start, stop):
            size += sign * values[i] < edge
        if not size:
            continue
        for i in range(start, stop):
            j = SMALLEST_GROUP - 1
            if sign * values[i] < lowest[j]:
                while j > 0 and sign * values[i] < lowest[j - 1]:
                    lowest[j], theirs[j] = lowest[j - 1], theirs[j - 1]
                    j -= 1
                lowest[j], theirs[j] = sign * values[i], seen[i]
    for j in range(SMALLEST_GROUP):
        any_seen |= theirs[j]
    for t in range(count):
        if any_seen >> t & 1:
            continue
        edge, size = INFINITY, 0
        for i in range(n):
            if seen[i] >> t & 1 and sign * values[i] < edge:
                edge = sign * values[i]
        for i in range(n):
            size += sign * values[i] < edge
        if size >= needed[t] and edge < INFINITY:
            found |= 1ULL << t
    return found
