# Monte Carlo tests: h is permuted among the node's rows, within blocks.
#
# A shuffle costs far more than a sum, so the permutations are the cells of a grid: each applies its
# lane's shuffle and then its round's. Any two are independent, and the observed order has a cell
# that is drawn at random, so its rank is an exact p-value. docs/trees.md gives the reason.
#
# Predictors without a hole in the node share their permutations. With `splittest`, the statistic
# is that of the best admissible split.

cdef enum:
    MOST_PERMUTED_ROWS = 50000000
    MOST_CELLS_IN_LANES = 8000000


cdef struct Permuter:
    const Sample* sample
    Blocks* blocks
    SubsetSearch subsets
    const Controls* controls
    Random random
    Py_ssize_t n, width, rank
    int32_t* rows  # one for each case, by block
    int32_t* starts
    double* z  # q for each case: h, centred in each block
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
    cdef double weight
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
            weight = part.entries[e].weight
            for _ in range(<Py_ssize_t>weight):
                permuter.rows[n] = part.entries[e].row
                for k in range(spread.width):
                    permuter.z[n * q + k] = z[k] / weight
                n += 1
    permuter.starts[blocks.count] = permuter.n = n
    permuter.rank = spread.rank
    permuter.width = spread.width if permuter.controls.splittest else q
    return 0


cdef int prepare_variable(
    Permuter* permuter, Permuted* one, const FullSums* sums, double least
) except -1 nogil:
    cdef const Sample* sample = permuter.sample
    cdef const Column* column = sample.table.predictors + one.v
    cdef Py_ssize_t n = permuter.n, size = full_size(sample, one.v), i
    one.x = reserve_doubles(sample.arena, one.x, n + size * size)
    one.map, one.levels, one.n_as_large = one.x + n, column.levels, 0
    cdef double origin = 0 if column.levels else column.values[permuter.rows[0]]
    for i in range(n):
        one.x[i] = column.values[permuter.rows[i]] - origin
    if not permuter.controls.splittest:
        one.rank = full_map(
            permuter.controls.test_form, sums.values + sums.offsets[one.v] + size, size, one.map
        )
    if column.levels:
        order_by_level(sample.arena, one, n)
    elif permuter.controls.splittest:
        weigh_cuts(sample.arena, one, n, least)
    return 0


cdef int order_by_level(Arena* arena, Permuted* one, Py_ssize_t n) except -1 nogil:
    one.order = reserve_ints(arena, one.order, n + one.levels + 2)
    cdef int32_t* codes = take_ints(arena, n)
    cdef Py_ssize_t i
    for i in range(n):
        codes[i] = <int32_t>one.x[i]
    sort_by_group(codes, n, one.levels, one.order, one.order + n)
    return give_back(arena, codes)


cdef int weigh_cuts(Arena* arena, Permuted* one, Py_ssize_t n, double least) except -1 nogil:
    """Order the cases, and replace their values by the cuts' factors: 0 where there is none."""
    cdef double* values = take_doubles(arena, n)
    cdef Py_ssize_t i
    copy_values(values, one.x, n)
    one.order = reserve_ints(arena, one.order, n)
    sort_observed(arena, values, n, one.order)
    fill_zero(one.x, n)
    for i in range(n - 1):
        if least <= i + 1 <= n - least and values[one.order[i + 1]] > values[one.order[i]]:
            one.x[i] = 1 / ((i + 1.0) * (n - i - 1))
    return give_back(arena, values)


cdef int permuted_statistics(
    Permuter* permuter, const Permutations* own, const Permuted* one, double least,
    double* statistics,
) except -1 nogil:
    """One for each lane. They are squared, for the maximum form."""
    cdef Arena* arena = permuter.sample.arena
    cdef const Controls* controls = permuter.controls
    cdef Py_ssize_t n = own.n, lane
    note_work(arena, n * own.width * own.n_lanes)
    if not controls.splittest:
        return size_permuted_sums(arena, own, one, controls.test_form, statistics)
    if one.levels:
        permuter.subsets.criterion = make_criterion(controls.split_form, own.width, n, least)
        score_permuted_subsets(&permuter.subsets, own, one, permuter.rank, statistics)
    else:
        score_permuted_cuts(arena, own, one, controls.split_form, statistics)
    for lane in range(own.n_lanes):
        statistics[lane] *= n * (n - 1.0)
    return 0


cdef inline void shuffle_places(int32_t* places, uint64_t count, uint64_t* state) noexcept nogil:
    """Fisher and Yates's method, with two positions from each 64 random bits."""
    cdef uint64_t i = 1, j, bits, own = state[0]
    while i < count:
        bits = next_bits(&own)
        j = ((bits >> 32) * (i + 1)) >> 32
        places[i], places[j] = places[j], places[i]
        if i + 1 < count:
            j = ((bits & 0xFFFFFFFFULL) * (i + 2)) >> 32
            places[i + 1], places[j] = places[j], places[i + 1]
        i += 2
    state[0] = own


cdef void shuffle_cases(Permuter* permuter, int32_t* places) noexcept nogil:
    cdef const int32_t* starts = permuter.starts
    cdef Py_ssize_t b
    for b in range(permuter.blocks.count):
        shuffle_places(places + starts[b], starts[b + 1] - starts[b], &permuter.random.state)


cdef inline Py_ssize_t count_lanes(const Permuter* permuter) noexcept nogil:
    """A square grid needs the fewest shuffles."""
    cdef Py_ssize_t side = 4 * <Py_ssize_t>ceil(sqrt(<double>permuter.controls.nresample) / 4)
    cdef Py_ssize_t most = MOST_CELLS_IN_LANES // max(permuter.n * permuter.width, 1)
    return max(min(side, most, MOST_PERMUTED_LANES), 1)


cdef int take_permutations(
    Permuter* permuter, Py_ssize_t n_lanes, Py_ssize_t observed_lane, Permutations* own
) except -1 nogil:
    """Shuffle all lanes but one, and leave each case in its place. All is scratch, from `z`."""
    cdef Arena* arena = permuter.sample.arena
    cdef Py_ssize_t n = permuter.n, width = permuter.width, q = permuter.sample.q, lane, i, k
    own.n, own.width, own.n_lanes = n, width, n_lanes
    own.z, own.ones = take_doubles(arena, n * width * n_lanes), take_doubles(arena, n)
    own.places, own.in_order = take_ints(arena, n), take_ints(arena, n)
    fill_with(own.ones, 1, n)
    count_up(own.places, n)
    count_up(own.in_order, n)
    cdef int32_t* orders = take_ints(arena, n * n_lanes)
    for lane in range(n_lanes):
        count_up(orders + lane * n, n)
        if lane != observed_lane:
            shuffle_cases(permuter, orders + lane * n)
    for i in range(n):
        for k in range(width):
            for lane in range(n_lanes):
                own.z[(i * width + k) * n_lanes + lane] = permuter.z[orders[lane * n + i] * q + k]
    return give_back(arena, orders)


cdef int count_as_large(
    Permuter* permuter, Permuted* group, Py_ssize_t count, double least
) except -1 nogil:
    """Go through the grid from the observed order's round. The last round may be short."""
    cdef Py_ssize_t n_cells = permuter.controls.nresample + 1, n_lanes = count_lanes(permuter)
    cdef Py_ssize_t n_rounds = (n_cells - 1) // n_lanes + 1, turn, first_cell, i, lane
    cdef Py_ssize_t observed_cell = draw_below(&permuter.random, n_cells)
    cdef double statistics[MOST_PERMUTED_LANES]
    cdef double bar
    cdef Permutations own
    take_permutations(permuter, n_lanes, observed_cell % n_lanes, &own)
    for turn in range(n_rounds):
        first_cell = (observed_cell // n_lanes + turn) % n_rounds * n_lanes
        for i in range(count):
            permuted_statistics(permuter, &own, group + i, least, statistics)
            if not turn:
                group[i].observed = statistics[observed_cell % n_lanes]
            # Less what rounding leaves, even of a statistic that is 0.
            bar = group[i].observed * (1 - 1e-8) - 1e-16
            for lane in range(min(n_lanes, n_cells - first_cell)):
                group[i].n_as_large += statistics[lane] >= bar
        shuffle_cases(permuter, own.places)
    return give_back(permuter.sample.arena, own.z)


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
    count_as_large(permuter, group, count, least)
    for i in range(count):
        test = tests + group[i].v
        test.p_value = group[i].n_as_large / (1.0 + controls.nresample)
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
