# The best cut of a numeric or ordered predictor, found exactly and without sorting it.
#
# The values are dealt into buckets of equal width. The cuts between buckets give a score that the
# best must reach, and each bucket's sums bound the scores inside it. Only the few buckets that
# could hold the best cut are opened, in the same way, and from left to right.

cdef enum:
    FEWEST_TO_BUCKET = 10
    MOST_COMPARED_IN_PAIRS = 32  # a multiple of 4
    WIDEST_IN_PAIRS = 5  # odd
    MOST_BUCKETS = 2048


cdef Py_ssize_t gather_items(
    Width* width, CutSearch* search, const Sample* sample, const Node* node, const Column* column,
    const Spread* spread,
) except -1 nogil:
    cdef Py_ssize_t stride = 2 + score_width(width, &search.criterion)
    cdef Py_ssize_t size = n_moments(width, sample), e, i, k, count = 0, n_aside = 0, copies = 0
    cdef const Entry* entry
    cdef const double* fills
    cdef double* item
    cdef double x, single
    cdef double* h = &single if Width is One else sample.one_h
    cdef int32_t* aside = take_ints(sample.arena, node.count)
    cdef uint64_t mask
    cdef int j
    cdef double* items = reserve_doubles(search.arena, search.items, node.count * stride)
    for e in range(node.count):
        x = column.values[node.entries[e].row]
        item = items + count * stride
        item[0] = x
        item[1] = node.moments[e * size]
        standardise(width, sample, spread, item[1], node.moments + e * size + 1, item + 2)
        aside[n_aside] = e
        n_aside += x != x
        count += x == x
    search.items = items
    if column.slots == NULL:
        give_back(sample.arena, aside)
        return count
    for i in range(n_aside):
        copies += count_bits(node.entries[aside[i]].mask)
    if count + copies >= 1LL << 31:
        with gil:
            raise MemoryError("A column has more than 2**31 imputed values.")
    search.items = reserve_doubles(search.arena, search.items, (count + copies) * stride)
    item = search.items + count * stride
    for i in range(n_aside):
        prefetch_fills(sample, node.entries, column, aside + i, n_aside - i)
        entry = node.entries + aside[i]
        mask = observed_copies(column, entry)
        if not mask:
            continue
        fills = fills_of(column, entry)
        varies = outcome_varies(sample, entry.row)
        fresh = True
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            item[0] = fills[j]
            item[1] = entry.weight
            if Width is One or fresh:
                for k in range(n_components(width, sample)):
                    h[k] = 0
                add_influence(width, sample, node.origin, entry.row, entry.first + j, item[1], h)
                standardise(width, sample, spread, item[1], h, item + 2)
                fresh = varies
            else:
                copy_values(item + 2, item + 2 - stride, stride - 2)
            item += stride
    give_back(sample.arena, aside)
    return (item - search.items) // stride


cdef inline void scan_sorted(Width* width, CutSearch* search, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t stride = 2 + score_width(width, &search.criterion), i
    cdef const double* item
    cdef double score
    for i in range(count):
        item = search.items + search.order[i] * stride
        add_scaled(search.left, 1, item + 1, stride - 1)
        if i + 1 < count and search.items[search.order[i + 1] * stride] == item[0]:
            continue
        if is_admissible(&search.criterion, search.left[0]):
            score = score_split(width, &search.criterion, search.left)
            if score > search.score * (1 + TIE):
                search.score, search.threshold = score, item[0]
                search.left_weight, search.left_sum = search.left[0], search.left[1]
                search.floor = max(search.floor, score)


cdef void scan_in_pairs(Width* width, CutSearch* search, Py_ssize_t count) noexcept nogil:
    """As sorting and scanning would, for a sum of squares. Comparing each item with every other is
    more arithmetic, but it fills the vectors and has no branch to mispredict.
    """
    cdef double values[MOST_COMPARED_IN_PAIRS]
    # The left child's weight, and its sums of z, were each value the cut.
    cdef double lefts[1 + WIDEST_IN_PAIRS][MOST_COMPARED_IN_PAIRS]
    cdef double scores[MOST_COMPARED_IN_PAIRS]
    cdef Criterion criterion = search.criterion
    cdef Py_ssize_t size = 1 + score_width(width, &criterion), padded = (count + 3) // 4 * 4
    cdef Py_ssize_t i, j, k
    cdef const double* item
    cdef double best = -1, x, first, second
    fill_with(values, INFINITY, padded)
    for i in range(count):
        values[i] = search.items[search.order[i] * (1 + size)]
    for k in range(size + size % 2):
        fill_with(lefts[k], search.left[k] if k < size else 0, padded)
    for j in range(count):
        item = search.items + search.order[j] * (1 + size)
        for k in range(0, size, 2):
            x, first, second = item[0], item[1 + k], item[2 + k] if k + 1 < size else 0
            for i in range(padded):
                lefts[k][i] += first if x <= values[i] else 0.0
                lefts[k + 1][i] += second if x <= values[i] else 0.0
        add_scaled(search.left, 1, item + 1, size)
    multiply(scores, lefts[1], lefts[1], padded)
    for k in range(2, size):
        for i in range(padded):
            scores[i] += lefts[k][i] * lefts[k][i]
    for i in range(padded):
        x = lefts[0][i]
        scores[i] = scores[i] / (x * (criterion.n - x)) if is_admissible(&criterion, x) else -1
    for i in range(count):
        best = max(best, scores[i])
    if not (best >= 0 and best > search.score * (1 + TIE)):
        return
    j = -1
    for i in range(count):
        if scores[i] * (1 + TIE) >= best and (j < 0 or values[i] < values[j]):
            j = i
    search.score, search.threshold, search.floor = scores[j], values[j], max(search.floor, best)
    search.left_weight, search.left_sum = lefts[0][j], lefts[1][j]


cdef inline bint could_hold_best(
    Width* width, CutSearch* search, const double* bucket
) noexcept nogil:
    """Inside a bucket, each left sum lies within sum |z| / 2 of its midpoint."""
    cdef const Criterion* criterion = &search.criterion
    cdef Py_ssize_t size = score_width(width, criterion), k
    cdef double lightest = max(search.left[0], criterion.least)
    cdef double heaviest = min(search.left[0] + bucket[0], criterion.n - criterion.least)
    cdef double single
    cdef double* bound = &single if Width is One else search.left + 1 + size
    for k in range(size):
        bound[k] = fabs(search.left[1 + k] + bucket[1 + k] / 2) + bucket[1 + size + k] / 2
    cdef double divisor = min(
        lightest * (criterion.n - lightest), heaviest * (criterion.n - heaviest)
    )
    return (lightest <= heaviest) & (
        (size_of(criterion.form, bound, size) >= search.floor * (1 - 10 * TIE) * divisor)
        | (criterion.form == ENTROPY)  # which this does not bound
    )


cdef inline void raise_floor(
    Width* width, CutSearch* search, const double* buckets, Py_ssize_t n_buckets
) noexcept nogil:
    cdef Py_ssize_t size = 1 + score_width(width, &search.criterion), b
    cdef double local[2]
    cdef double* left = &local[0] if Width is One else search.left + size
    cdef double floor = search.floor
    copy_values(left, search.left, size)
    for b in range(n_buckets):
        add_scaled(left, 1, buckets + b * (2 * size - 1), size)
        if is_admissible(&search.criterion, left[0]):
            floor = max(floor, score_split(width, &search.criterion, left))
    search.floor = floor


cdef int scan_items(
    Width* width, CutSearch* search, Py_ssize_t count, Py_ssize_t base
) except -1 nogil:
    """Pass over the first `count` items of search.order. `base` buckets are in use above."""
    cdef Py_ssize_t size = score_width(width, &search.criterion), stride = 2 + size
    cdef Py_ssize_t bucket_size = 1 + 2 * size, i, k, b
    cdef const double* items = search.items
    cdef int32_t* order = search.order
    cdef int32_t* links = search.links
    cdef double low = INFINITY, high = -INFINITY
    if count <= MOST_COMPARED_IN_PAIRS and size <= WIDEST_IN_PAIRS and (
        search.criterion.form == QUADRATIC or search.criterion.form == GINI
    ):
        scan_in_pairs(width, search, count)
        return 0
    if count < FEWEST_TO_BUCKET:
        insertion_sort(order, count, items, stride)
        scan_sorted(width, search, count)
        return 0
    for i in range(count):
        low = min(low, items[order[i] * stride])
        high = max(high, items[order[i] * stride])
    if low == high:
        scan_sorted(width, search, count)
        return 0

    cdef Py_ssize_t n_buckets = min(<Py_ssize_t>(2 * sqrt(count)), MOST_BUCKETS)
    search.buckets = reserve_doubles(search.arena, search.buckets, (base + n_buckets) * bucket_size)
    search.heads = reserve_ints(search.arena, search.heads, base + n_buckets)
    cdef double* buckets = search.buckets + base * bucket_size
    cdef int32_t* heads = search.heads + base
    fill_zero(buckets, n_buckets * bucket_size)
    memset(heads, 0xFF, n_buckets * sizeof(int32_t))
    # Two factors, since the reciprocal of a tiny range would overflow.
    cdef double root = 1 / sqrt(high - low), scale = root * (n_buckets - 0.5)
    cdef const double* item
    cdef double* bucket
    for i in range(count):
        item = items + order[i] * stride
        b = <Py_ssize_t>((item[0] - low) * root * scale)
        links[order[i]] = heads[b]
        heads[b] = order[i]
        bucket = buckets + b * bucket_size
        bucket[0] += item[1]
        for k in range(size):
            bucket[1 + k] += item[2 + k]
            bucket[1 + size + k] += fabs(item[2 + k])
    raise_floor(width, search, buckets, n_buckets)

    for b in range(base, base + n_buckets):
        bucket = search.buckets + b * bucket_size  # opening a bucket can move the stack
        if not could_hold_best(width, search, bucket):
            add_scaled(search.left, 1, bucket, 1 + size)
            continue
        count, i = 0, search.heads[b]
        while i >= 0:
            order[count] = i
            count, i = count + 1, links[i]
        scan_items(width, search, count, base + n_buckets)
    return 0


cdef int find_cut(
    CutSearch* search, const View* view, Py_ssize_t v, const Spread* spread
) except -1 nogil:
    """Given search.floor, set .score, .threshold and .left_weight. The first of tied cuts wins."""
    cdef Py_ssize_t count, i, side
    cdef const Node* node = view.node
    cdef const Sample* sample = node.sample
    cdef const double* holes = hole_moments(sample, node, v)
    cdef double before
    cdef const Column* column = sample.table.predictors + v
    if sample.q == 1:
        count = gather_items(<One*>NULL, search, sample, node, column, spread)
    else:
        count = gather_items(<Several*>NULL, search, sample, node, column, spread)
    search.order = reserve_ints(search.arena, search.order, count)
    search.links = reserve_ints(search.arena, search.links, count)
    search.left = reserve_doubles(search.arena, search.left, 2 * (1 + spread.width))
    search.score = -1
    for side in range(1, -1, -1):  # the holes on the right, and then on the left
        if side == 0 and not view.with_holes:
            break
        fill_zero(search.left, 1 + spread.width)
        if side == 0:
            search.left[0] = holes[0]
            standardise(<Several*>NULL, sample, spread, holes[0], holes + 1, search.left + 1)
        for i in range(count):
            search.order[i] = i
        before = search.score
        if spread.width == 1:
            scan_items(<One*>NULL, search, count, 0)
        else:
            scan_items(<Several*>NULL, search, count, 0)
        if search.score > before:
            search.holes_child = side
    if view.with_holes and search.score >= 0 and search.holes_child == 1 and not is_present(
        spread.n - holes[0] - search.left_weight, spread.n
    ):
        search.threshold = INFINITY  # the holes have a child of their own
    return note_work(search.arena, 4 * count * spread.width)
