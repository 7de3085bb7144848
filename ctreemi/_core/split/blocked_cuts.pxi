# The best cut when every statistic is centred within blocks. A cut's variance then depends on how
# it divides each block, so all cuts are tried, in order.

cdef int find_blocked_cut(
    Blocks* blocks, CutSearch* search, const Node* node, Py_ssize_t v
) except -1 nogil:
    """As find_cut."""
    cdef const Sample* sample = node.sample
    cdef Arena* arena = sample.arena
    cdef Py_ssize_t q = sample.q, stride = 3 + q, block_size = 2 + q * q, count = 0, b, i, k
    # For each block: [n, the weight on the left, H / (n - 1)].
    cdef double* summaries = take_zeros(arena, blocks.count * block_size)
    cdef double* items = take_doubles(arena, count_items(node, v) * stride)
    cdef double* block
    cdef const Node* part
    sort_by_block(blocks, node)
    search.criterion.width = q
    for b in range(blocks.count):
        if not load_block_rows(blocks, b):
            continue
        part, block = describe_block(blocks, v), summaries + b * block_size
        block[0] = blocks.spread.n
        if blocks.spread.rank:
            for k in range(q * q):
                block[2 + k] = outcome_covariance(sample, &blocks.spread, k // q, k % q)
        else:
            fill_zero(blocks.spread.map, q)
            fill_zero(blocks.spread.mean, q)
        gather_items(<Several*>NULL, search, part, sample.table.predictors + v, &blocks.spread)
        for i in range(search.n_items):
            copy_values(items + (count + i) * stride, search.items + i * (2 + q), 2 + q)
            items[(count + i) * stride + 2 + q] = b
        count += search.n_items
    scan_blocked(search, items, count, summaries)
    give_back(arena, summaries)
    return note_work(arena, count * (20 + q * q * q))


cdef Py_ssize_t count_items(const Node* node, Py_ssize_t v) noexcept nogil:
    """At most this many: an entry gives one, or one for each copy if its cell is imputed."""
    cdef const Column* column = node.sample.table.predictors + v
    cdef Py_ssize_t e, count = 0
    for e in range(node.count):
        count += 1 if slot_of(column, node.entries[e].row) < 0 else count_bits(node.entries[e].mask)
    return count


cdef int scan_blocked(
    CutSearch* search, const double* items, Py_ssize_t count, double* summaries
) except -1 nogil:
    """An item is [x, w, z, its block]."""
    cdef Py_ssize_t q = search.criterion.width, stride = 3 + q, i
    cdef int32_t* order = count_up(take_ints(search.arena, count), count)
    cdef double* linear = take_zeros(search.arena, q + 2 * q * q)
    cdef double* covariance = linear + q
    cdef const double* item
    cdef double* block
    cdef double left = 0, score, growth
    sort_by_keys(search.arena, order, count, items, stride)
    search.score, search.left_sum = -1, 0
    for i in range(count - 1):
        item = items + order[i] * stride
        block = summaries + <Py_ssize_t>item[2 + q] * (2 + q * q)
        add_scaled(linear, 1, item + 2, q)
        growth = item[1] * (1 - (2 * block[1] + item[1]) / block[0])  # of w (n - w) / n
        add_scaled(covariance, growth, block + 2, q * q)
        block[1] += item[1]
        left += item[1]
        if items[order[i + 1] * stride] > item[0] and is_admissible(&search.criterion, left):
            score = full_score(search.criterion.form, linear, covariance, q, covariance + q * q)
            if score > search.score * (1 + TIE):
                search.score, search.threshold, search.left_weight = score, item[0], left
    return give_back(search.arena, order)
