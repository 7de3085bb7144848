# Tests with T and V formed in full, as sums over blocks, each centred by itself.

cdef enum:
    MOST_FULL_COMPONENTS = 2000


cdef inline Py_ssize_t full_size(const Sample* sample, Py_ssize_t v) noexcept nogil:
    return max(sample.table.predictors[v].levels, 1) * sample.q


cdef Blocks* new_blocks(const Sample* sample, const Controls* controls) except NULL nogil:
    cdef Blocks* blocks = <Blocks*>allocate_zeroed(sample.arena, sizeof(Blocks))
    cdef Py_ssize_t v
    for v in range(sample.table.p):
        if full_size(sample, v) > MOST_FULL_COMPONENTS:
            with gil:
                raise ValueError(
                    "With blocks or Monte Carlo tests, a predictor's levels times the outcome's "
                    f"may be at most {MOST_FULL_COMPONENTS:,}, not {full_size(sample, v):,}."
                )
    blocks.block_of, blocks.count = controls.blocks, max(controls.n_blocks, 1)
    blocks.sorted, blocks.part, blocks.spare = new_node(sample), new_node(sample), new_node(sample)
    blocks.starts = reserve_ints(sample.arena, NULL, blocks.count + 2)
    init_spread(sample, &blocks.spread)
    return blocks


cdef inline Py_ssize_t block_of_row(const Blocks* blocks, Py_ssize_t row) noexcept nogil:
    return 0 if blocks.block_of == NULL else blocks.block_of[row]


cdef int sort_by_block(Blocks* blocks, const Node* node) except -1 nogil:
    cdef int32_t* own = take_ints(node.sample.arena, 2 * node.count)
    cdef int32_t* order = own + node.count
    cdef Py_ssize_t e
    reserve_entries(node.sample, blocks.sorted, node.count)
    for e in range(node.count):
        own[e] = block_of_row(blocks, node.entries[e].row)
    sort_by_group(own, node.count, blocks.count, order, blocks.starts)
    for e in range(node.count):
        blocks.sorted.entries[e] = node.entries[order[e]]
    return give_back(node.sample.arena, own)


cdef int load_block_rows(Blocks* blocks, Py_ssize_t b) except -1 nogil:
    """Make block b of the sorted entries the part at hand. Return whether it has any."""
    cdef Py_ssize_t count = blocks.starts[b + 1] - blocks.starts[b]
    if count:
        reserve_entries(blocks.sorted.sample, blocks.part, count)
        memcpy(blocks.part.entries, blocks.sorted.entries + blocks.starts[b], count * sizeof(Entry))
        blocks.part.count = count
        centre_outcome(blocks.part.sample, blocks.part)
    return count > 0


cdef Node* describe_block(Blocks* blocks, Py_ssize_t v) except NULL nogil:
    """Describe, unscaled, the part's rows in which v has a value. Their rank is 0 if under two."""
    centre_variable(blocks.part.sample, blocks.part, v)
    return describe_observed(blocks.part, v, GINI, &blocks.spread, blocks.spare)


cdef inline double outcome_covariance(
    const Sample* sample, const Spread* spread, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    """H / (n - 1), from a spread whose map is 1, or 0 for a constant component."""
    return (
        centred_product(sample, spread.moments, a, b) * spread.map[a] * spread.map[b]
        / (spread.n - 1)
    )


cdef void add_block(
    const Node* part, Py_ssize_t v, const Spread* spread, double* linear
) noexcept nogil:
    cdef const Sample* sample = part.sample
    cdef const double* sums = variable_sums(sample, part, v)
    cdef Py_ssize_t q = sample.q, levels = sample.table.predictors[v].levels
    cdef Py_ssize_t size = full_size(sample, v), i, j, a, b
    cdef double* covariance = linear + size
    cdef const double* own
    cdef double squares
    for i in range(max(levels, 1)):
        own = sums + i * (1 + q)
        if levels and not is_present(own[0], spread.n):
            continue
        standardise(<Several*>NULL, sample, spread, own[0], own + 1 + (not levels), sample.one_h)
        add_scaled(linear + i * q, 1, sample.one_h, q)
        for j in range(max(levels, 1)):
            if levels:
                squares = own[0] * ((i == j) - sums[j * (1 + q)] / spread.n)
            else:
                squares = centred_squares(sample, part, v)
            if not squares:
                continue
            for a in range(q):
                for b in range(q):
                    covariance[(i * q + a) * size + j * q + b] += (
                        squares * outcome_covariance(sample, spread, a, b)
                    )


cdef int take_full_sums(
    Blocks* blocks, const Node* node, const uint8_t* wanted, FullSums* sums
) except -1 nogil:
    """Take T and V for each wanted predictor. Give `sums.offsets` back afterwards."""
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t p = sample.table.p, b, v, size
    cdef const Node* part
    sums.offsets = <Py_ssize_t*>take(sample.arena, (p + 1) * sizeof(Py_ssize_t))
    sums.offsets[0] = 0
    for v in range(p):
        size = full_size(sample, v) if wanted[v] else 0
        sums.offsets[v + 1] = sums.offsets[v] + size * (1 + size)
    sums.values = take_zeros(sample.arena, sums.offsets[p])
    sort_by_block(blocks, node)
    for b in range(blocks.count):
        if not load_block_rows(blocks, b):
            continue
        for v in range(p):
            if wanted[v]:
                part = describe_block(blocks, v)
                if blocks.spread.rank:
                    add_block(part, v, &blocks.spread, sums.values + sums.offsets[v])
    return 0


cdef uint8_t* take_only(const Sample* sample, Py_ssize_t v) except NULL nogil:
    """Marks for the predictors, with one of them wanted."""
    cdef uint8_t* wanted = <uint8_t*>memset(take(sample.arena, sample.table.p), 0, sample.table.p)
    wanted[v] = True
    return wanted


cdef Py_ssize_t full_map(
    Form form, const double* covariance, Py_ssize_t size, double* map
) noexcept nogil:
    """Fill the rows that standardise a linear statistic with this covariance. Return how many."""
    if form == QUADRATIC:
        return whiten(covariance, size, map)
    cdef Py_ssize_t count = 0, k
    for k in range(size):
        if covariance[k * size + k] > 0:
            fill_zero(map + count * size, size)
            map[count * size + k] = 1 / sqrt(covariance[k * size + k])
            count += 1
    return count


cdef inline double full_size_of(
    Form form, const double* map, Py_ssize_t rank, const double* linear, Py_ssize_t size
) noexcept nogil:
    cdef double total = 0, z
    cdef Py_ssize_t i
    for i in range(rank):
        z = dot(map + i * size, linear, size)
        total = max(total, z * z) if form == MAXIMUM else total + z * z
    return total


cdef int test_in_full(
    const Tester* tester, Arena* arena, const double* linear, Py_ssize_t size, Test* test
) except -1 nogil:
    """`linear` is T, followed by V."""
    cdef const double* covariance = linear + size
    cdef double* map = take_doubles(arena, size * size)
    cdef Py_ssize_t rank = full_map(tester.form, covariance, size, map)
    test[0] = Test(NAN, NAN, NAN)
    if rank:
        test.statistic = full_size_of(tester.form, map, rank, linear, size)
    give_back(arena, map)
    if rank and tester.form == QUADRATIC:
        test.df, test.p_value = rank, chi_square_tail(test.statistic, rank)
    elif rank:
        test.statistic = sqrt(test.statistic)
        test.p_value = full_maximum_tail(
            arena, test.statistic, covariance, size, tester.expected_tests
        )
    return note_work(arena, size * size * rank)


cdef double full_maximum_tail(
    Arena* arena, double t, const double* covariance, Py_ssize_t size, Py_ssize_t expected_tests
) except -1 nogil:
    cdef int32_t* varying = take_ints(arena, size)
    cdef Py_ssize_t count = 0, i, j
    for i in range(size):
        varying[count] = i
        count += covariance[i * size + i] > 0
    cdef double* correlation = take_doubles(arena, count * count)
    for i in range(count):
        for j in range(count):
            correlation[i * count + j] = covariance[varying[i] * size + varying[j]] / sqrt(
                covariance[varying[i] * (size + 1)]
            ) / sqrt(covariance[varying[j] * (size + 1)])
    cdef double tail = normal_maximum_tail(arena, t, correlation, count, expected_tests)
    give_back(arena, varying)
    return tail
