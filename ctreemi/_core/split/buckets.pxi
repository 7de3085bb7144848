# Buckets of equal width, which show where the best cut cannot lie.
#
# The cuts between buckets give a score that the best must reach, and each bucket's sums bound the
# scores inside it. A bucket is [lowest x, highest x, sum w, sum z, sum |z|]. The values go to those
# numbered from 1; the one before them has the sums of all that lies further left, and a few after
# them take the holes in turn, so that one does not wait for the last.

cdef enum:
    MOST_BUCKETS = 1000
    BUCKETS_FOR_HOLES = 4


cdef double BUCKETS_PER_ROOT = 3  # of the number of values


cdef inline Py_ssize_t bucket_size(Width* width, const CutSearch* search) noexcept nogil:
    return 3 + 2 * score_width(width, &search.criterion)


cdef inline int take_buckets(
    Width* width, CutSearch* search, double n_values, double low, double high, CutBuckets* buckets
) except -1 nogil:
    """Empty ones, to the right of search.left. Their scratch begins with `sums`."""
    cdef Py_ssize_t count = <Py_ssize_t>min(BUCKETS_PER_ROOT * sqrt(n_values) + 2, MOST_BUCKETS)
    cdef Py_ssize_t size = bucket_size(width, search), b
    cdef Py_ssize_t in_all = 1 + count + BUCKETS_FOR_HOLES
    buckets.sums = take_doubles(search.arena, in_all * (size + 1))
    buckets.heads = <int32_t*>(buckets.sums + in_all * size)
    buckets.open = buckets.heads + in_all
    fill_zero(buckets.sums, in_all * size)
    for b in range(in_all):
        buckets.sums[b * size], buckets.sums[b * size + 1] = INFINITY, -INFINITY
        buckets.heads[b] = -1
    copy_values(buckets.sums + 2, search.left, item_size(width, search) - 1)
    buckets.count, buckets.low = count, low
    buckets.root = 1 / sqrt(high - low) if high > low else 0
    buckets.scale = buckets.root * (count - 0.5)
    return 0


cdef inline void find_places(
    CutBuckets buckets, const double* values, Py_ssize_t count, uint16_t* places
) noexcept nogil:
    """Each value's bucket. The outermost also take what lies beyond them. A hole stays NaN until
    the last comparison.
    """
    cdef double place, last = buckets.count
    cdef int32_t i, found, for_holes = buckets.count + 1
    for i in range(<int32_t>count):
        place = (values[i] - buckets.low) * buckets.root * buckets.scale + 1
        place = last if place > last else place
        place = 1 if place < 1 else place
        found = <int32_t>(place if place > 0 else 0)
        places[i] = found if found else for_holes + i % BUCKETS_FOR_HOLES


cdef inline void add_to_bucket(
    double* bucket, double x, double weight, const double* z, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t k
    bucket[0] = bucket[0] if bucket[0] < x else x
    bucket[1] = bucket[1] if bucket[1] > x else x
    bucket[2] += weight
    for k in range(width):
        bucket[3 + k] += z[k]
        bucket[3 + width + k] += fabs(z[k])


cdef Py_ssize_t deal_entries(
    Width* width, const CutSearch* search, CutBuckets buckets, const Node* node,
    const Column* column, const Spread* spread, uint16_t* places, int32_t* aside,
) noexcept nogil:
    """Deal the observed cells, and note each entry's bucket. List the others, and count them."""
    cdef double values[ENTRIES_IN_CACHE]
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t size = n_moments(width, sample), n_aside = 0, block, start, count, i
    cdef const double* moments = node.moments
    cdef double single
    cdef double* z = &single if Width is One else sample.one_h
    for block in range(count_blocks(node)):
        start = block * ENTRIES_IN_CACHE
        count = min(node.count - start, ENTRIES_IN_CACHE)
        n_aside += copy_entry_cells(column, node.entries, start, count, values, aside + n_aside)
        find_places(buckets, values, count, places + start)
        for i in range(count):
            standardise(width, sample, spread, moments[0], moments + 1, z)
            add_to_bucket(
                buckets.sums + places[start + i] * bucket_size(width, search), values[i],
                moments[0], z, score_width(width, &search.criterion),
            )
            moments += size
    return n_aside


cdef inline void link_item(CutSearch* search, int32_t* head, int32_t item) noexcept nogil:
    search.links[item] = head[0]
    head[0] = item


cdef void deal_items(
    Width* width, CutSearch* search, CutBuckets buckets, const int32_t* order, Py_ssize_t n_items
) noexcept nogil:
    """Also link each to its bucket."""
    cdef double values[ENTRIES_IN_CACHE]
    cdef uint16_t places[ENTRIES_IN_CACHE]
    cdef const double* item
    cdef Py_ssize_t count, i
    while n_items:
        count = min(n_items, ENTRIES_IN_CACHE)
        for i in range(count):
            values[i] = search.items[order[i] * item_size(width, search)]
        find_places(buckets, values, count, places)
        for i in range(count):
            item = search.items + order[i] * item_size(width, search)
            link_item(search, buckets.heads + places[i], order[i])
            add_to_bucket(
                buckets.sums + places[i] * bucket_size(width, search), item[0], item[1], item + 2,
                score_width(width, &search.criterion),
            )
        order, n_items = order + count, n_items - count


cdef inline bint could_hold_best(
    Width* width, const CutSearch* search, const double* before, const double* after, double bar
) noexcept nogil:
    """Given [w, sum z] on either side of a bucket, and its sum |z| after those. Inside it, each
    left sum lies within sum |z| / 2 of their midpoint.
    """
    cdef const Criterion* criterion = &search.criterion
    cdef Py_ssize_t size = score_width(width, criterion), k
    cdef double lightest = max(before[0], criterion.least)
    cdef double heaviest = min(after[0], criterion.n - criterion.least)
    cdef double single
    cdef double* bound = &single if Width is One else search.left
    for k in range(size):
        bound[k] = (fabs(before[1 + k] + after[1 + k]) + after[1 + size + k]) / 2
    cdef double divisor = min(
        lightest * (criterion.n - lightest), heaviest * (criterion.n - heaviest)
    )
    return (lightest <= heaviest) & (size_of(criterion.form, bound, size) >= bar * divisor)


cdef void choose_buckets(Width* width, CutSearch* search, CutBuckets* buckets) noexcept nogil:
    """Make w and z running sums, raise the floor, and list the buckets that must be opened."""
    cdef Py_ssize_t size = bucket_size(width, search), n_sums = item_size(width, search) - 1
    cdef Py_ssize_t n_open = 0, b
    cdef double local[2]
    cdef double* left = &local[0] if Width is One else search.left
    cdef double* bucket
    cdef double floor = search.floor, score
    copy_values(left, buckets.sums + 2, n_sums)
    for b in range(1, buckets.count + 1):
        bucket = buckets.sums + b * size
        add_scaled(left, 1, bucket + 2, n_sums)
        copy_values(bucket + 2, left, n_sums)
        if is_admissible(&search.criterion, left[0]):
            score = score_split(width, &search.criterion, left)
            floor = max(floor, score)
    search.floor = floor
    cdef double bar = bar_of(search)
    for b in range(1, buckets.count + 1):
        bucket = buckets.sums + b * size
        buckets.open[n_open] = b
        n_open += could_hold_best(width, search, bucket + 2 - size, bucket + 2, bar) & (
            bucket[0] <= bucket[1]
        )
    buckets.n_open = n_open
