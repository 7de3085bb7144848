# Monte Carlo tests: h is permuted among the node's rows, within blocks.
#
# Predictors without a hole in the node share their permutations. With `splittest`, the statistic
# is that of the best admissible split.

cdef enum:
    MOST_PERMUTED_ROWS = 50000000


cdef struct Permuted:
    # One predictor, prepared for many permutations.
    Py_ssize_t v
    double* x  # centred, or the levels; for a numeric splittest, 1 / (k (n - k)) at each cut
    int32_t* order  # the cases by value; for a nominal test, followed by where each level ends
    double* map
    Py_ssize_t rank
    double observed, exceeded


cdef struct Permuter:
    const Sample* sample
    Blocks* blocks
    SubsetSearch subsets
    const Controls* controls
    Random random
    Py_ssize_t n, width, rank
    int32_t* rows  # one for each case, by block
    int32_t* starts
    double* z  # width x n: h, centred in each block
    double* linear
    Permuted* variables


cdef Permuter* new_permuter(const Sample* sample, const Controls* controls) except NULL nogil:
    cdef Permuter* permuter = <Permuter*>allocate_zeroed(sample.arena, sizeof(Permuter))
    permuter.sample, permuter.controls = sample, controls
    permuter.blocks = new_blocks(sample, controls)
    permuter.subsets.arena, permuter.subsets.most_enumerated = sample.arena, MOST_LEVELS_ENUMERATED
    permuter.variables = <Permuted*>allocate_zeroed(sample.arena, sample.table.p * sizeof(Permuted))
    return permuter


cdef int list_cases(Permuter* permuter, const Node* node, const Column* column) except -1 nogil:
    """List the cases in which `column` (if any) has a value, and their h."""
    cdef Blocks* blocks = permuter.blocks
    cdef const Sample* sample = permuter.sample
    cdef Spread* spread = &blocks.spread
    cdef Node* part = blocks.part
    cdef Py_ssize_t capacity = <Py_ssize_t>node.sums[0] + 1, q = sample.q, n = 0, b, e, k
    if capacity > MOST_PERMUTED_ROWS:
        with gil:
            raise ValueError(f"Monte Carlo tests take at most {MOST_PERMUTED_ROWS:,} cases.")
    permuter.rows = reserve_ints(sample.arena, permuter.rows, capacity + blocks.count + 1)
    permuter.starts = permuter.rows + capacity
    permuter.z = reserve_doubles(sample.arena, permuter.z, (capacity + 1) * q)
    cdef double* z = permuter.z + capacity * q
    sort_by_block(blocks, node)
    for b in range(blocks.count):
        permuter.starts[b] = n
        if not load_block_rows(blocks, b):
            continue
        if column != NULL:
            keep_observed(sample, part, column, part)
            if part.count:
                centre_outcome(sample, part)
        copy_values(spread.moments, part.sums, sample.n_moments)
        describe_outcome(
            sample, permuter.controls.split_form if permuter.controls.splittest else GINI, spread
        )
        if not spread.rank:
            continue
        for e in range(part.count):
            standardise(
                <Several*>NULL, sample, spread, part.entries[e].weight,
                part.moments + e * sample.n_moments + 1, z,
            )
            for _ in range(<Py_ssize_t>part.entries[e].weight):
                permuter.rows[n] = part.entries[e].row
                for k in range(spread.width):
                    permuter.z[k * capacity + n] = z[k] / part.entries[e].weight
                n += 1
    permuter.starts[blocks.count] = permuter.n = n
    permuter.rank = spread.rank
    permuter.width = spread.width if permuter.controls.splittest else q
    for k in range(1, permuter.width):
        memmove(permuter.z + k * n, permuter.z + k * capacity, n * sizeof(double))
    return 0


cdef int prepare_variable(
    Permuter* permuter, Permuted* one, const FullSums* sums, double least
) except -1 nogil:
    cdef const Sample* sample = permuter.sample
    cdef const Column* column = sample.table.predictors + one.v
    cdef Py_ssize_t n = permuter.n, size = full_size(sample, one.v), i
    one.x = reserve_doubles(sample.arena, one.x, 2 * n + size * size)
    one.map, one.exceeded = one.x + 2 * n, 0
    permuter.linear = reserve_doubles(sample.arena, permuter.linear, size + 2 * sample.q)
    cdef double origin = 0 if column.levels else column.values[permuter.rows[0]]
    for i in range(n):
        one.x[i] = column.values[permuter.rows[i]] - origin
    one.order = reserve_ints(sample.arena, one.order, n + column.levels)
    if column.levels or permuter.controls.splittest:
        for i in range(n):
            one.order[i], one.x[n + i] = i, one.x[i]
        sort_by_keys(sample.arena, one.order, n, one.x + n, 1)
    if not permuter.controls.splittest:
        one.rank = full_map(
            permuter.controls.test_form, sums.values + sums.offsets[one.v] + size, size, one.map
        )
        memset(one.order + n, 0, column.levels * sizeof(int32_t))
        if column.levels:
            for i in range(n):
                one.order[n + <Py_ssize_t>one.x[i]] += 1
        for i in range(1, column.levels):
            one.order[n + i] += one.order[n + i - 1]
    elif not column.levels:
        for i in range(n):
            one.x[i] = 0
            if least <= i + 1 <= n - least and (
                one.x[n + one.order[i + 1]] > one.x[n + one.order[i]]
            ):
                one.x[i] = 1 / ((i + 1.0) * (n - i - 1))
    return 0


cdef double best_cut_score(const Permuter* permuter, const Permuted* one) noexcept nogil:
    cdef Py_ssize_t n = permuter.n, i, k
    cdef double best = 0, single = 0
    cdef double* left = permuter.linear
    if permuter.width == 1:
        for i in range(n):
            single += permuter.z[one.order[i]]
            best = max(best, single * single * one.x[i])
        return best
    fill_zero(left, permuter.width)
    for i in range(n):
        for k in range(permuter.width):
            left[k] += permuter.z[k * n + one.order[i]]
        best = max(best, size_of(permuter.controls.split_form, left, permuter.width) * one.x[i])
    return best


cdef double best_subset_score(
    Permuter* permuter, const Permuted* one, double least
) except -1 nogil:
    cdef SubsetSearch* search = &permuter.subsets
    cdef Py_ssize_t levels = permuter.sample.table.predictors[one.v].levels, i, k
    cdef Py_ssize_t stride = 1 + permuter.width, n = permuter.n
    cdef double* item
    search.criterion = make_criterion(permuter.controls.split_form, permuter.width, n, least)
    prepare_subsets(search, levels)
    fill_zero(search.items, levels * stride)
    for i in range(n):
        item = search.items + <Py_ssize_t>one.x[i] * stride
        item[0] += 1
        for k in range(permuter.width):
            item[1 + k] += permuter.z[k * n + i]
    for i in range(levels):
        item = search.items + i * stride
        memmove(search.items + search.count * stride, item, stride * sizeof(double))
        search.count += item[0] > 0
    search_subsets(search, permuter.rank)
    return max(search.score, 0)


cdef inline double sum_at(
    const double* values, const int32_t* places, Py_ssize_t count
) noexcept nogil:
    cdef double even = 0, odd = values[places[count - 1]] if count % 2 else 0
    cdef Py_ssize_t i
    for i in range(0, count - 1, 2):
        even += values[places[i]]
        odd += values[places[i + 1]]
    return even + odd


cdef double permuted_statistic(
    Permuter* permuter, const Permuted* one, double least
) except -1 nogil:
    """Squared, for the maximum form."""
    cdef const Sample* sample = permuter.sample
    cdef Py_ssize_t n = permuter.n, q = sample.q, size = full_size(sample, one.v), i, k, start
    cdef bint nominal = sample.table.predictors[one.v].levels > 0
    if permuter.controls.splittest:
        return n * (n - 1.0) * (
            best_subset_score(permuter, one, least) if nominal else best_cut_score(permuter, one)
        )
    cdef const int32_t* ends = one.order + n
    for k in range(q):
        if nominal:
            for i in range(size // q):
                start = ends[i - 1] if i else 0
                permuter.linear[i * q + k] = sum_at(
                    permuter.z + k * n, one.order + start, ends[i] - start
                )
        else:
            permuter.linear[k] = dot(one.x, permuter.z + k * n, n)
    return full_size_of(permuter.controls.test_form, one.map, one.rank, permuter.linear, size)


cdef inline void shuffle_values(double* values, Py_ssize_t count, uint64_t* state) noexcept nogil:
    """Fisher and Yates's method, with two positions from each 64 random bits."""
    cdef uint64_t i, j, bits, own = state[0]
    for i in range(1, count, 2):
        bits = next_bits(&own)
        j = ((bits >> 32) * (i + 1)) >> 32
        values[i], values[j] = values[j], values[i]
        if i + 1 < <uint64_t>count:
            j = ((bits & 0xFFFFFFFFULL) * (i + 2)) >> 32
            values[i + 1], values[j] = values[j], values[i + 1]
    state[0] = own


cdef inline void shuffle_cases(Permuter* permuter) noexcept nogil:
    """Each component of h replays the same random numbers, and so gets the same order."""
    cdef const int32_t* starts = permuter.starts
    cdef uint64_t first = permuter.random.state
    cdef Py_ssize_t b, k
    for k in range(permuter.width):
        permuter.random.state = first
        for b in range(permuter.blocks.count):
            shuffle_values(
                permuter.z + k * permuter.n + starts[b], starts[b + 1] - starts[b],
                &permuter.random.state,
            )


cdef int permute_together(
    Permuter* permuter, const Node* node, const Column* column, Permuted* group, Py_ssize_t count,
    const FullSums* sums, Test* tests,
) except -1 nogil:
    cdef const Controls* controls = permuter.controls
    cdef double least = least_child(controls, node.sums[0])
    cdef Py_ssize_t i
    cdef Test* test
    list_cases(permuter, node, column)
    for i in range(count):
        prepare_variable(permuter, group + i, sums, least)
        group[i].observed = permuted_statistic(permuter, group + i, least)
    for _ in range(controls.nresample):
        shuffle_cases(permuter)
        for i in range(count):
            group[i].exceeded += (
                permuted_statistic(permuter, group + i, least) >= group[i].observed * (1 - 1e-8)
            )
        note_work(permuter.sample.arena, permuter.n * permuter.width * (1 + count))
    for i in range(count):
        test = tests + group[i].v
        test.p_value = (1 + group[i].exceeded) / (1 + controls.nresample)
        if controls.splittest:
            test.df, test.statistic = NAN, group[i].observed
            if controls.split_form == MAXIMUM:
                test.statistic = sqrt(test.statistic)
    return 0


cdef int permutation_tests(Permuter* permuter, const Node* node, Test* tests) except -1 nogil:
    """Replace the p-value of each variable that could be tested."""
    cdef const Sample* sample = permuter.sample
    cdef Py_ssize_t p = sample.table.p, v, shared = 0
    cdef Permuted* variables = permuter.variables
    cdef uint8_t* tested = <uint8_t*>take(sample.arena, p)
    cdef FullSums sums
    for v in range(p):
        tested[v] = tests[v].statistic == tests[v].statistic
    if not permuter.controls.splittest:
        take_full_sums(permuter.blocks, node, tested, &sums)
    for v in range(p):
        if not tested[v]:
            continue
        variables[shared].v = v
        if hole_moments(sample, node, v)[0] > 0:
            permute_together(
                permuter, node, sample.table.predictors + v, variables + shared, 1, &sums, tests
            )
        else:
            shared += 1
    if shared:
        permute_together(permuter, node, NULL, variables, shared, &sums, tests)
    return give_back(sample.arena, tested)
