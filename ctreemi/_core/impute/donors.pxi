# Donors sorted by their prediction, and the choice of one near a recipient.
#
# Dealing them into many narrow buckets leaves them nearly sorted, and indexes them too. Nearly all
# buckets are small, and are then ordered and searched by counting, with no branch to mispredict.
# Single precision is enough: a recipient's drawn coefficients move it by far more than that.

cdef enum:
    SMALL_BUCKET = FARTHEST_MOVE + 1
    LOOK_UPS_AT_ONCE = 256
    DONORS_IN_CACHE = 20000


ctypedef uint64_t Donor  # its row, and the bits of its key, so that one store moves both


cdef struct Buckets:
    # As many as there are keys, of equal width.
    float low, scale, last
    int32_t* starts  # of each, and then the end


cdef struct Donors:
    Py_ssize_t count
    Py_ssize_t pool  # how many of the nearest a recipient chooses among
    Donor* in_order
    float* keys  # their predictions, with infinities beyond each end
    bint any_tied
    Buckets buckets


cdef inline Donor as_donor(float key, int32_t row) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &key, 4)
    return <uint64_t>row << 32 | bits


cdef inline int32_t row_of_donor(Donor donor) noexcept nogil:
    return <int32_t>(donor >> 32)


cdef inline void list_keys(const Donor* donors, Py_ssize_t count, float* keys) noexcept nogil:
    cdef uint32_t bits
    cdef Py_ssize_t i
    for i in range(count):
        bits = <uint32_t>donors[i]
        memcpy(keys + i, &bits, 4)


cdef inline int32_t bucket_of(Buckets buckets, float key) noexcept nogil:
    return <int32_t>min(max((key - buckets.low) * buckets.scale, <float>0), buckets.last)


cdef inline int32_t comparable(int32_t bits) noexcept nogil:
    """Between a float's bits and an integer of the same order, in either direction."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


cdef inline bint span_keys(const float* keys, Py_ssize_t count, Buckets* buckets) noexcept nogil:
    """Return whether they differ by enough to be told apart."""
    # Compilers vectorise the extremes of integers, but not those of floats.
    cdef int32_t least = 0x7FFFFFFF, most = -least, bits
    cdef float low, high
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, keys + i, 4)
        least, most = min(least, comparable(bits)), max(most, comparable(bits))
    least, most = comparable(least), comparable(most)
    memcpy(&low, &least, 4)
    memcpy(&high, &most, 4)
    buckets.low, buckets.scale = low, count / max(high - low, 1e-25)
    buckets.last = (count - 1) * 0.9999999  # rounding must not carry it past the last
    return high - low > 1e-25


cdef int deal_donors(
    Arena* arena, const float* keys, const int32_t* rows, Py_ssize_t count, Buckets buckets,
    Donor* dealt,
) except -1 nogil:
    """Put them in order of bucket, and deal each bucket that is not small again."""
    cdef int32_t* chosen = take_ints(arena, 2 * count + count // SMALL_BUCKET)
    cdef int32_t* ranks = chosen + count
    cdef int32_t* large = ranks + count
    cdef int32_t* starts = buckets.starts
    cdef Py_ssize_t i, n_large = 0
    cdef int32_t total = 0, size
    for i in range(count):
        chosen[i] = bucket_of(buckets, keys[i])
    memset(starts, 0, (count + 1) * sizeof(int32_t))
    for i in range(count):
        size = starts[chosen[i]]
        starts[chosen[i]], ranks[i] = size + 1, size
    for i in range(count + 1):
        size, starts[i] = starts[i], total
        total += size
        if size > SMALL_BUCKET:
            large[n_large] = i
            n_large += 1
    for i in range(count):
        ranks[i] += starts[chosen[i]]
    for i in range(count):
        dealt[ranks[i]] = as_donor(keys[i], rows[i])
    for i in range(n_large):
        deal_again(arena, dealt + starts[large[i]], starts[large[i] + 1] - starts[large[i]])
    return give_back(arena, chosen)


cdef int deal_again(Arena* arena, Donor* dealt, Py_ssize_t count) except -1 nogil:
    """Each time, the span of the keys shrinks eightfold or more, so this soon ends."""
    cdef float* keys = take_singles(arena, count)
    cdef int32_t* rows = take_ints(arena, 2 * count + 1)
    cdef Buckets buckets
    buckets.starts = rows + count
    cdef Py_ssize_t i
    list_keys(dealt, count, keys)
    for i in range(count):
        rows[i] = row_of_donor(dealt[i])
    if span_keys(keys, count, &buckets):
        deal_donors(arena, keys, rows, count, buckets, dealt)
    else:
        for i in range(count):
            dealt[i] = as_donor(buckets.low, rows[i])
    return give_back(arena, keys)


cdef int sort_donors(
    Arena* arena, Model* model, const float* predictions, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t pool, Donors* donors,
) except -1 nogil:
    """Make donors of one or more rows. They stay in the model's room."""
    donors.count, donors.pool = count, min(pool, count)
    cdef Py_ssize_t margin = donors.pool + window_of(donors), i
    cdef Donor* in_order = <Donor*>reserve_room(arena, model, (4 * count + 2 * margin + 1) * 4)
    cdef float* keys = <float*>(in_order + count) + margin
    donors.in_order, donors.keys = in_order, keys
    donors.buckets.starts = <int32_t*>(keys + count + margin)
    for i in range(margin):
        keys[-1 - i], keys[count + i] = -INFINITY, INFINITY
    gather_rows(predictions, rows, count, keys)
    for i in range(count):
        keys[i] = in_single_range(keys[i])
    cdef Donor* dealt = <Donor*>take(arena, count * sizeof(Donor))
    span_keys(keys, count, &donors.buckets)
    deal_donors(arena, keys, rows, count, donors.buckets, dealt)
    cdef int32_t* places = take_ints(arena, count)
    list_keys(dealt, count, keys)
    place_nearly_sorted(keys, count, places)
    for i in range(count):
        in_order[places[i]] = dealt[i]
    list_keys(in_order, count, keys)
    cdef int32_t n_tied = 0
    for i in range(count):
        n_tied += keys[i] == keys[i + 1]
    donors.any_tied = n_tied > 0
    return give_back(arena, dealt)


cdef inline Py_ssize_t window_of(const Donors* donors) noexcept nogil:
    """How many places a pool might start at, given a small bucket."""
    return padded(SMALL_BUCKET + donors.pool)


cdef inline Py_ssize_t nearly_count_below(const Donors* donors, float key) noexcept nogil:
    """The count of the donors below the key, or up to SMALL_BUCKET less."""
    cdef const int32_t* starts = donors.buckets.starts + bucket_of(donors.buckets, key)
    cdef Py_ssize_t low = starts[0], high = starts[1], middle
    while high - low > SMALL_BUCKET:
        middle = (low + high) // 2
        if donors.keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


cdef void choose_donors(
    const Donors* source, const double* predictions, const uint64_t* seeds, Py_ssize_t count,
    int32_t* chosen,
) noexcept nogil:
    """The place of one of the nearest donors, for each of up to LOOK_UPS_AT_ONCE recipients.

    Each look-up has a short loop of its own, so that the cache misses of many recipients overlap.
    """
    cdef Donors donors = source[0]
    cdef Py_ssize_t pool = donors.pool, window = window_of(source), i, j
    cdef float keys[LOOK_UPS_AT_ONCE]
    cdef int32_t picks[LOOK_UPS_AT_ONCE]
    cdef const float* near
    cdef int32_t passed
    for i in range(count):
        keys[i], picks[i] = in_single_range(predictions[i]), first_below(seeds[i], pool)
    if donors.count > DONORS_IN_CACHE:
        for i in range(count):
            prefetch(donors.buckets.starts + bucket_of(donors.buckets, keys[i]))
    for i in range(count):
        chosen[i] = nearly_count_below(&donors, keys[i]) - pool
    if donors.count > DONORS_IN_CACHE:
        for i in range(count):
            prefetch(donors.keys + chosen[i])
            prefetch(donors.keys + chosen[i] + window)
    for i in range(count):
        # A pool moves on while the donor after it is nearer than its first.
        near, passed = donors.keys + chosen[i], 0
        for j in range(window):
            passed += near[j] + near[j + pool] < keys[i] + keys[i]
        chosen[i] += passed + picks[i]
        prefetch(donors.in_order + chosen[i])


cdef inline bint is_tied(const Donors* donors, Py_ssize_t place) noexcept nogil:
    cdef const float* keys = donors.keys
    return (keys[place - 1] == keys[place]) | (keys[place + 1] == keys[place])


cdef inline Py_ssize_t count_below(const Donors* donors, float key) noexcept nogil:
    cdef Py_ssize_t low = nearly_count_below(donors, key), i, below = 0
    for i in range(SMALL_BUCKET):
        below += donors.keys[low + i] < key
    return low + below


cdef Py_ssize_t find_ties(const Donors* donors, Py_ssize_t place, Py_ssize_t* first) noexcept nogil:
    """Return how many donors have this one's key, and set the place of the first."""
    first[0] = count_below(donors, donors.keys[place])
    return count_below(donors, nextafterf(donors.keys[place], INFINITY)) - first[0]


cdef inline void copy_donors(
    const Donors* donors, const Field* target, int32_t* chosen, Py_ssize_t count, double* values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        chosen[i] = row_of_donor(donors.in_order[chosen[i]])
        prefetch(target.values + chosen[i])
    for i in range(count):
        values[i] = target.values[chosen[i]]
