# The best cut of a numeric or ordered predictor, found exactly and without sorting it.
#
# The values are dealt into buckets. Only the few that could hold the best cut are opened, in the
# same way, and from left to right, until so few items are left that sorting them is quicker.

# A node's buckets span this many standard deviations on each side of its mean.
cdef double BUCKETS_REACH = 2.5


cdef inline int begin_cuts(CutSearch* search, Criterion criterion, double to_beat) except -1 nogil:
    search.criterion, search.floor, search.score = criterion, max(to_beat * (1 + TIE), 0), -1
    search.left = reserve_doubles(search.arena, search.left, 1 + criterion.width)
    fill_zero(search.left, 1 + criterion.width)
    return 0


cdef inline void offer_cut(
    Width* width, CutSearch* search, const double* left, double threshold
) noexcept nogil:
    """Cuts are offered from left to right, and the first of tied ones wins."""
    if not is_admissible(&search.criterion, left[0]):
        return
    cdef double score = score_split(width, &search.criterion, left)
    if score > search.score * (1 + TIE):
        search.score, search.threshold, search.floor = score, threshold, max(search.floor, score)
        search.left_weight, search.left_sum = left[0], left[1]


cdef inline void scan_with_width(
    Width* width, CutSearch* search, Py_ssize_t size, double* left, const int32_t* order,
    Py_ssize_t count, const double* values, Py_ssize_t stride,
) noexcept nogil:
    cdef const double* sums = search.items + 1
    cdef double n = search.criterion.n, least = search.criterion.least, bar = bar_of(search), x
    cdef double least_divisor = least * (n - least)
    cdef Py_ssize_t i, k
    for k in range(1 + size):
        left[k] = search.left[k]
    for i in range(count):
        add_scaled(left, 1, sums + order[i] * (2 + size), 1 + size)
        if size_of(QUADRATIC, left + 1, size) >= bar * max(left[0] * (n - left[0]), least_divisor):
            x = values[order[i] * stride]
            if i + 1 == count or values[order[i + 1] * stride] != x:
                for k in range(1 + size):
                    search.left[k] = left[k]
                offer_cut(width, search, search.left, x)
                bar = bar_of(search)


cdef void scan_sorted(
    Width* width, CutSearch* search, const int32_t* order, Py_ssize_t count, const double* values,
    Py_ssize_t stride,
) noexcept nogil:
    """Offer each cut of these items, to the right of search.left. Item i has values[i * stride].

    The usual widths are compiled apart, so that their running sums stay in registers.
    """
    cdef double few[5]
    cdef Py_ssize_t size = score_width(width, &search.criterion)
    if Width is One:
        scan_with_width(width, search, 1, few, order, count, values, stride)
    elif size == 3:
        scan_with_width(width, search, 3, few, order, count, values, stride)
    elif size == 4:
        scan_with_width(width, search, 4, few, order, count, values, stride)
    else:
        scan_with_width(width, search, size, search.left, order, count, values, stride)


cdef inline void scan_few(Width* width, CutSearch* search, Py_ssize_t count) noexcept nogil:
    """Pass over the first `count` of search.order."""
    sort_few(search.order, count, search.items, item_size(width, search))
    scan_sorted(width, search, search.order, count, search.items, item_size(width, search))


cdef int open_buckets(Width* width, CutSearch* search, const CutBuckets* buckets) except -1 nogil:
    """The chosen ones have their items linked, unless they hold just one value."""
    cdef Py_ssize_t size = bucket_size(width, search), k, count
    cdef const double* bucket
    cdef int32_t item
    cdef CutBuckets inner
    for k in range(buckets.n_open):
        bucket = buckets.sums + buckets.open[k] * size
        if bucket[0] == bucket[1]:
            offer_cut(width, search, bucket + 2, bucket[0])
            continue
        count, item = 0, buckets.heads[buckets.open[k]]
        while item >= 0:
            search.order[count] = item
            count, item = count + 1, search.links[item]
        copy_values(search.left, bucket + 2 - size, item_size(width, search) - 1)
        if count <= MOST_SORTED_AS_FEW:
            scan_few(width, search, count)
            continue
        take_buckets(width, search, count, bucket[0], bucket[1], &inner)
        deal_items(width, search, inner, search.order, count)
        choose_buckets(width, search, &inner)
        open_buckets(width, search, &inner)
        give_back(search.arena, inner.sums)
    return 0


cdef inline int reserve_links(CutSearch* search) except -1 nogil:
    search.order = reserve_ints(search.arena, search.order, search.n_items)
    search.links = reserve_ints(search.arena, search.links, search.n_items)
    return 0


cdef Py_ssize_t list_entries_to_open(
    Width* width, const CutSearch* search, const CutBuckets* buckets, const uint16_t* places,
    Py_ssize_t count, int32_t* chosen,
) noexcept nogil:
    cdef uint8_t wanted[1 + MOST_BUCKETS + BUCKETS_FOR_HOLES]
    cdef const double* bucket
    cdef Py_ssize_t n_chosen = 0, k, e
    memset(wanted, 0, 1 + buckets.count + BUCKETS_FOR_HOLES)
    for k in range(buckets.n_open):
        bucket = buckets.sums + buckets.open[k] * bucket_size(width, search)
        wanted[buckets.open[k]] = bucket[0] < bucket[1]
    for e in range(count):
        chosen[n_chosen] = e
        n_chosen += wanted[places[e]]
    return n_chosen


cdef int scan_node(
    Width* width, CutSearch* search, const Node* node, Py_ssize_t v, const Spread* spread
) except -1 nogil:
    """An observed cell becomes an item only if its bucket is opened."""
    cdef const Sample* sample = node.sample
    cdef const Column* column = sample.table.predictors + v
    if column.slots == NULL and node.count <= MOST_SORTED_AS_FEW:
        gather_items(width, search, node, column, spread)
        reserve_links(search)
        count_up(search.order, search.n_items)
        scan_few(width, search, search.n_items)
        return 0
    cdef double n = observed_weight(sample, node, v)
    if not n > 0:
        return 0
    cdef double mean = node.shift[v] + variable_sums(sample, node, v)[0] / n
    cdef double reach = BUCKETS_REACH * sqrt(max(centred_squares(sample, node, v), 0) / n)
    cdef double n_values = node.count + sample.table.share_imputed * n
    cdef CutBuckets buckets
    take_buckets(width, search, n_values, mean - reach, mean + reach, &buckets)
    cdef uint16_t* places = <uint16_t*>take(search.arena, node.count * sizeof(uint16_t))
    cdef int32_t* chosen = take_ints(search.arena, node.count)
    cdef Py_ssize_t count, n_imputed, i
    count = deal_entries(width, search, buckets, node, column, spread, places, chosen)
    search.n_items = 0
    add_imputed_items(width, search, node, column, spread, chosen, count)
    n_imputed = search.n_items
    reserve_links(search)
    deal_items(width, search, buckets, count_up(search.order, n_imputed), n_imputed)

    choose_buckets(width, search, &buckets)
    count = list_entries_to_open(width, search, &buckets, places, node.count, chosen)
    add_observed_items(width, search, node, column, spread, chosen, count)
    reserve_links(search)
    for i in range(count):
        link_item(search, buckets.heads + places[chosen[i]], n_imputed + i)
    open_buckets(width, search, &buckets)
    return give_back(search.arena, buckets.sums)


cdef int find_cut(
    CutSearch* search, const View* view, Py_ssize_t v, const Spread* spread
) except -1 nogil:
    """After begin_cuts, set search.score, .threshold, .left_weight and .left_sum."""
    cdef const Node* node = view.node
    cdef const Sample* sample = node.sample
    cdef const double* holes = hole_moments(sample, node, v)
    cdef double before
    cdef Py_ssize_t side
    for side in range(1, -1, -1):  # the holes on the right, and then on the left
        if side == 0:
            if not view.with_holes:
                break
            search.left[0] = holes[0]
            standardise(<Several*>NULL, sample, spread, holes[0], holes + 1, search.left + 1)
        before = search.score
        if sample.q == 1:
            scan_node(<One*>NULL, search, node, v, spread)
        else:
            scan_node(<Several*>NULL, search, node, v, spread)
        if search.score > before:
            search.holes_child = side
    if view.with_holes and search.score >= 0 and search.holes_child == 1 and not is_present(
        spread.n - holes[0] - search.left_weight, spread.n
    ):
        search.threshold = INFINITY  # the holes have a child of their own
    return note_work(search.arena, 4 * (node.count + search.n_items) * spread.width)
