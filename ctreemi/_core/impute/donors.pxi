# Donors sorted by their prediction, and the choice of one near a recipient.
#
# Dealing them into many narrow buckets leaves them nearly sorted, and indexes them too. Nearly all
# buckets are small, and are then ordered and searched by counting, with no branch to mispredict.

cdef enum:
    BUCKETS_PER_DONOR = 2
    SMALL_BUCKET = 5
    LOOK_UPS_AT_ONCE = 256
    DONORS_IN_CACHE = 20000


cdef struct Donors:
    Py_ssize_t count, n_buckets
    Py_ssize_t pool  # how many of the nearest a recipient chooses among
    double* keys  # the sorted predictions, with infinities beyond each end
    int32_t* rows
    int32_t* starts  # of each bucket in `keys`
    double low, scale


cdef inline int32_t bucket_of(const Donors* donors, double key) noexcept nogil:
    return <int32_t>min(max((key - donors.low) * donors.scale, 0.0), donors.n_buckets - 1.0)


cdef inline void deal_donors(
    Donors* donors, const double* predictions, const int32_t* rows, double* keys, int32_t* dealt,
    int32_t* buckets,
) noexcept nogil:
    """Put the rows and their keys in order of bucket, and sort the buckets that are not small."""
    cdef Py_ssize_t count = donors.count, i, at, n_large = 0
    # The donors' own arrays are not filled yet, and using them keeps more in the cache.
    cdef double* unsorted = donors.keys
    cdef int32_t* large = donors.rows
    cdef int32_t* starts = donors.starts
    cdef double low = INFINITY, high = -INFINITY
    for i in range(count):
        unsorted[i] = predictions[rows[i]]
        low, high = min(low, unsorted[i]), max(high, unsorted[i])
    donors.low, donors.scale = low, donors.n_buckets / max(high - low, 1e-200)
    cdef Donors fixed = donors[0]
    for i in range(count):
        buckets[i] = bucket_of(&fixed, unsorted[i])
    memset(starts, 0, (fixed.n_buckets + 2) * sizeof(int32_t))
    cdef int32_t total = 0, bucket, size
    for i in range(count):
        bucket = buckets[i]
        size = starts[bucket + 2]
        starts[bucket + 2], large[n_large] = size + 1, bucket
        n_large += size == SMALL_BUCKET
    for i in range(fixed.n_buckets + 2):
        total += starts[i]
        starts[i] = total
    for i in range(count):
        at = starts[buckets[i] + 1]
        starts[buckets[i] + 1] = at + 1
        keys[at], dealt[at] = unsorted[i], rows[i]
    for i in range(n_large):
        bucket = large[i]
        size = starts[bucket + 1] - starts[bucket]
        merge_sort(dealt + starts[bucket], size, predictions, 1, buckets)
        for at in range(starts[bucket], starts[bucket + 1]):
            keys[at] = predictions[dealt[at]]


cdef int sort_donors(
    Arena* arena, Model* model, const double* predictions, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t pool, Donors* donors,
) except -1 nogil:
    """Make donors of one or more rows. They stay in the model's room."""
    pool = min(pool, count)
    cdef Py_ssize_t margin = max(pool, SMALL_BUCKET), n_keys = count + 2 * margin, i, step
    donors.count, donors.n_buckets, donors.pool = count, BUCKETS_PER_DONOR * count, pool
    cdef double* room = <double*>reserve_room(
        arena, model, n_keys * sizeof(double) + (count + donors.n_buckets + 2) * sizeof(int32_t)
    )
    donors.keys, donors.rows = room + margin, <int32_t*>(room + n_keys)
    donors.starts = donors.rows + count
    cdef double* padded = take_doubles(arena, n_keys)
    cdef double* keys = padded + margin
    cdef int32_t* dealt = take_ints(arena, count)
    cdef int32_t* places = take_ints(arena, count)
    for i in range(margin):
        keys[-1 - i] = donors.keys[-1 - i] = -INFINITY
        keys[count + i] = donors.keys[count + i] = INFINITY
    deal_donors(donors, predictions, rows, keys, dealt, places)
    cdef int64_t place
    for i in range(count):
        place = i
        for step in range(1, SMALL_BUCKET):
            place += <int64_t>(keys[i + step] < keys[i]) - <int64_t>(keys[i - step] > keys[i])
        places[i] = place
    for i in range(count):
        donors.keys[places[i]], donors.rows[places[i]] = keys[i], dealt[i]
    return give_back(arena, padded)


cdef inline Py_ssize_t count_below(const Donors* donors, double key) noexcept nogil:
    cdef Py_ssize_t bucket = bucket_of(donors, key), middle, i, below = 0
    cdef Py_ssize_t low = donors.starts[bucket], high = donors.starts[bucket + 1]
    while high - low > SMALL_BUCKET:
        middle = (low + high) // 2
        if donors.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    for i in range(SMALL_BUCKET):
        below += donors.keys[low + i] < key
    return low + below


cdef inline void look_up_keys(
    const Donors* donors, const double* keys, Py_ssize_t count, double* below
) noexcept nogil:
    """Count the donors below each of up to LOOK_UPS_AT_ONCE keys. Callers, too, give each look-up
    a short loop of its own, so that the cache misses of many recipients overlap.
    """
    cdef Py_ssize_t i, start
    if donors.count > DONORS_IN_CACHE:
        for i in range(count):
            start = donors.starts[bucket_of(donors, keys[i])]
            prefetch(donors.keys + start - donors.pool)
            prefetch(donors.keys + start + donors.pool)
            prefetch(donors.rows + start)
    for i in range(count):
        below[i] = count_below(donors, keys[i])


cdef inline Py_ssize_t draw_near_donor(
    const Donors* donors, double key, Py_ssize_t below, Random* random
) noexcept nogil:
    """Return the place of one of the nearest donors, of which `below` lie below the key."""
    cdef const double* keys = donors.keys
    cdef Py_ssize_t pool = donors.pool, first = below - pool, i
    for i in range(pool):
        first += key - keys[below - pool + i] > keys[below + i] - key
    return min(max(first, 0), donors.count - pool) + draw_below(random, pool)


cdef inline bint is_tied(const Donors* donors, Py_ssize_t place) noexcept nogil:
    cdef const double* keys = donors.keys
    return (keys[place - 1] == keys[place]) | (keys[place + 1] == keys[place])


cdef inline Py_ssize_t find_ties(
    const Donors* donors, Py_ssize_t place, Py_ssize_t* first
) noexcept nogil:
    """Return how many donors have this one's key, and set the place of the first."""
    first[0] = count_below(donors, donors.keys[place])
    return count_below(donors, nextafter(donors.keys[place], INFINITY)) - first[0]
