# Tests and splits with T and V formed in full, as sums over blocks, each centred by itself.

cdef enum:
    MOST_FULL_COMPONENTS = 2000


cdef struct Blocks:
    const Sample* sample
    const int32_t* block_of  # NULL if all rows are one block
    Py_ssize_t count
    Node* sorted  # the node's entries, by block
    int32_t* starts
    Node* part  # one block of them
    Node* spare
    Spread spread
    Py_ssize_t* offsets  # p + 1: where each predictor's T, and then its V, begin
    double* sums
    double* scratch
    double* items
    int32_t* order


cdef inline Py_ssize_t full_size(const Sample* sample, Py_ssize_t v) noexcept nogil:
    return max(sample.predictors[v].levels, 1) * sample.q


cdef int init_blocks(
    Blocks* blocks, const Sample* sample, const Controls* controls
) except -1 nogil:
    cdef Py_ssize_t v, size
    blocks.sample, blocks.block_of = sample, controls.blocks
    blocks.count = max(controls.n_blocks, 1)
    blocks.sorted, blocks.part, blocks.spare = new_node(sample), new_node(sample), new_node(sample)
    blocks.starts = reserve_ints(sample.arena, NULL, blocks.count + 2)
    init_spread(sample, &blocks.spread)
    blocks.offsets = <Py_ssize_t*>allocate_zeroed(sample.arena, (sample.p + 1) * sizeof(Py_ssize_t))
    for v in range(sample.p):
        size = full_size(sample, v)
        if size > MOST_FULL_COMPONENTS:
            with gil:
                raise ValueError(
                    "With blocks or Monte Carlo tests, a predictor's levels times the outcome's "
                    f"may be at most {MOST_FULL_COMPONENTS:,}, not {size:,}."
                )
        blocks.offsets[v + 1] = blocks.offsets[v] + size * (1 + size)
    blocks.sums = reserve_doubles(sample.arena, NULL, blocks.offsets[sample.p])
    return 0


cdef inline Py_ssize_t block_of_row(const Blocks* blocks, Py_ssize_t row) noexcept nogil:
    return 0 if blocks.block_of == NULL else blocks.block_of[row]


cdef int sort_by_block(Blocks* blocks, const Node* node) except -1 nogil:
    cdef Py_ssize_t e, b
    cdef int32_t* starts = blocks.starts
    reserve_entries(blocks.sample, blocks.sorted, node.count)
    memset(starts, 0, (blocks.count + 2) * sizeof(int32_t))
    for e in range(node.count):
        starts[block_of_row(blocks, node.entries[e].row) + 2] += 1
    for b in range(blocks.count):
        starts[b + 2] += starts[b + 1]
    for e in range(node.count):
        b = block_of_row(blocks, node.entries[e].row) + 1
        blocks.sorted.entries[starts[b]] = node.entries[e]
        starts[b] += 1
    return 0


cdef int load_block_rows(Blocks* blocks, Py_ssize_t b) except -1 nogil:
    """Make block b of the sorted entries the part at hand. Return whether it has any."""
    cdef Py_ssize_t count = blocks.starts[b + 1] - blocks.starts[b]
    if count:
        reserve_entries(blocks.sample, blocks.part, count)
        memcpy(blocks.part.entries, blocks.sorted.entries + blocks.starts[b], count * sizeof(Entry))
        blocks.part.count = count
        centre_outcome(blocks.sample, blocks.part)
    return count > 0


cdef Node* describe_block(Blocks* blocks, Py_ssize_t v) except NULL nogil:
    """Describe, unscaled, the part's rows in which v has a value. Their rank is 0 if under two."""
    centre_variable(blocks.sample, blocks.part, v)
    return describe_observed(blocks.sample, blocks.part, v, GINI, &blocks.spread, blocks.spare)


cdef inline double outcome_covariance(
    const Sample* sample, const Spread* spread, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    """H / (n - 1), from a spread whose map is 1, or 0 for a constant component."""
    return (
        centred_product(sample, spread.moments, a, b) * spread.map[a] * spread.map[b]
        / (spread.n - 1)
    )


cdef void add_block(Blocks* blocks, const Node* part, Py_ssize_t v) noexcept nogil:
    cdef const Sample* sample = blocks.sample
    cdef const Spread* spread = &blocks.spread
    cdef const double* sums = variable_sums(sample, part, v)
    cdef Py_ssize_t q = sample.q, levels = sample.predictors[v].levels, size = full_size(sample, v)
    cdef Py_ssize_t i, j, a, b
    cdef double* linear = blocks.sums + blocks.offsets[v]
    cdef double* covariance = linear + size
    cdef const double* own
    cdef double squares
    for i in range(max(levels, 1)):
        own = sums + i * (1 + q)
        if levels and not is_present(own[0], spread.n):
            continue
        standardise(<Several*>NULL, sample, spread, own[0], own + 1 + (not levels), sample.scratch)
        add_scaled(linear + i * q, 1, sample.scratch, q)
        for j in range(max(levels, 1)):
            if levels:
                squares = own[0] * ((i == j) - sums[j * (1 + q)] / spread.n)
            else:
                squares = centred_squares(sample, part, v)
            for a in range(q if squares else 0):
                for b in range(q):
                    covariance[(i * q + a) * size + j * q + b] += (
                        squares * outcome_covariance(sample, spread, a, b)
                    )


cdef int sum_blocks(Blocks* blocks, const Node* node, const uint8_t* wanted) except -1 nogil:
    """Take T and V for each wanted predictor."""
    cdef Py_ssize_t b, v
    cdef const Node* part
    sort_by_block(blocks, node)
    fill_zero(blocks.sums, blocks.offsets[blocks.sample.p])
    for b in range(blocks.count):
        for v in range(blocks.sample.p if load_block_rows(blocks, b) else 0):
            if wanted[v]:
                part = describe_block(blocks, v)
                if blocks.spread.rank:
                    add_block(blocks, part, v)
    return 0


cdef int test_in_full(Blocks* blocks, Tester* tester, Py_ssize_t v, Test* test) except -1 nogil:
    """As test_variable, after sum_blocks."""
    cdef Py_ssize_t size = full_size(blocks.sample, v), count = 0, i, j
    cdef const double* linear = blocks.sums + blocks.offsets[v]
    cdef const double* covariance = linear + size
    blocks.scratch = reserve_doubles(blocks.sample.arena, blocks.scratch, size * (3 * size + 1))
    cdef double* map = blocks.scratch
    cdef Py_ssize_t rank = full_map(tester.form, covariance, size, map)
    test[0] = Test(NAN, NAN, NAN)
    if rank == 0:
        return 0
    test.statistic = full_size_of(tester.form, map, rank, linear, size)
    note_work(blocks.sample.arena, size * size * rank)
    if tester.form == QUADRATIC:
        test.df, test.p_value = rank, chi_square_tail(test.statistic, rank)
        return 0
    test.statistic = sqrt(test.statistic)
    blocks.order = reserve_ints(blocks.sample.arena, blocks.order, size)
    for i in range(size):
        blocks.order[count] = i
        count += covariance[i * size + i] > 0
    for i in range(count):
        for j in range(count):
            map[i * count + j] = covariance[blocks.order[i] * size + blocks.order[j]] / sqrt(
                covariance[blocks.order[i] * (size + 1)]
            ) / sqrt(covariance[blocks.order[j] * (size + 1)])
    test.p_value = normal_maximum_tail(
        test.statistic, map, count, tester.expected_tests, map + count * count
    )
    return 0


cdef int find_blocked_cut(
    Blocks* blocks, CutSearch* search, const Node* node, Py_ssize_t v
) except -1 nogil:
    """As find_cut. A cut's variance depends on how it divides each block, so all are tried."""
    cdef const Sample* sample = blocks.sample
    cdef Py_ssize_t q = sample.q, stride = 3 + q, block_size = 2 + q * q, count = 0, b, i, k, added
    blocks.scratch = reserve_doubles(
        sample.arena, blocks.scratch, (blocks.count + 1) * block_size + 2 * q * q + q
    )
    cdef double* linear = blocks.scratch + blocks.count * block_size
    cdef double* covariance = linear + q
    cdef double* block  # [n, the weight on the left, H / (n - 1)]
    cdef const Node* part
    sort_by_block(blocks, node)
    fill_zero(blocks.scratch, blocks.count * block_size + q + q * q)
    search.criterion.width = q
    for b in range(blocks.count):
        if not load_block_rows(blocks, b):
            continue
        part, block = describe_block(blocks, v), blocks.scratch + b * block_size
        block[0] = blocks.spread.n
        for k in range(q):
            if not blocks.spread.rank:
                blocks.spread.map[k] = blocks.spread.mean[k] = 0
        for k in range(q * q if blocks.spread.rank else 0):
            block[2 + k] = outcome_covariance(sample, &blocks.spread, k // q, k % q)
        added = gather_items(
            <Several*>NULL, search, sample, part, sample.predictors + v, &blocks.spread
        )
        blocks.items = reserve_doubles(sample.arena, blocks.items, (count + added) * stride)
        for i in range(added):
            copy_values(blocks.items + (count + i) * stride, search.items + i * (2 + q), 2 + q)
            blocks.items[(count + i) * stride + 2 + q] = b
        count += added
    blocks.order = reserve_ints(sample.arena, blocks.order, 2 * count)
    for i in range(count):
        blocks.order[i] = i
    merge_sort(blocks.order, count, blocks.items, stride, blocks.order + count)

    cdef const double* item
    cdef double left = 0, score, growth
    search.score = -1
    for i in range(count - 1):
        item = blocks.items + blocks.order[i] * stride
        block = blocks.scratch + <Py_ssize_t>item[2 + q] * block_size
        add_scaled(linear, 1, item + 2, q)
        growth = item[1] * (1 - (2 * block[1] + item[1]) / block[0])  # of w (n - w) / n
        add_scaled(covariance, growth, block + 2, q * q)
        block[1] += item[1]
        left += item[1]
        if blocks.items[blocks.order[i + 1] * stride] > item[0] and (
            is_admissible(&search.criterion, left)
        ):
            score = full_score(search.criterion.form, linear, covariance, q, covariance + q * q)
            if score > search.score * (1 + TIE):
                search.score, search.threshold, search.left_weight = score, item[0], left
    return note_work(sample.arena, count * (20 + q * q * q))
