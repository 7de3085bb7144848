# The growth loop.
#
# At a split, the lighter child is moved out and grown first, while the heavier takes the parent's
# place and gets its sums by subtraction. So the recursion, and the number of nodes in memory, is at
# most log2 of the total weight, however deep the tree.

cdef enum:
    MOST_NESTED = 128


cdef struct Grower:
    Sample sample
    Controls controls
    Tester tester
    Calibrator calibrator
    Spread spread
    CutSearch cuts
    SubsetSearch subsets
    Node* nested[MOST_NESTED]
    uint8_t* eligible
    uint64_t* moving
    # The result so far, in the order of growth.
    Record* records
    int32_t* routes
    Test* tests
    Check* checks  # beside the tests, for a calibrated tree
    Entry* members
    Py_ssize_t n_records, n_routes, n_tested_nodes, n_members
    Py_ssize_t outcome_rank
    double root_impurity
    Record* arranged  # the finished tree, depth-first


cdef int init_grower(Grower* grower) except -1 nogil:
    """Complete a zeroed grower, whose sample has its columns and whose controls are set."""
    cdef Sample* sample = &grower.sample
    lay_out_sums(sample)
    init_tester(
        &grower.tester, sample, grower.controls.test_form, sample.p if grower.controls.adjust else 1
    )
    init_spread(sample, &grower.spread)
    grower.cuts.arena = grower.subsets.arena = sample.arena
    grower.subsets.most_enumerated = (
        MOST_LEVELS_ENUMERATED_GREEDILY if grower.controls.selection == GREEDY
        else MOST_LEVELS_ENUMERATED
    )
    grower.eligible = <uint8_t*>reserve(sample.arena, NULL, sample.p)
    grower.nested[0] = new_node(sample)
    return 0


cdef Py_ssize_t add_records(Grower* grower, Py_ssize_t parent, Py_ssize_t count) except -1 nogil:
    """Append `count` leaves, and return the number of the first."""
    cdef Py_ssize_t first = grower.n_records, i
    grower.n_records += count
    grower.records = <Record*>reserve(
        grower.sample.arena, grower.records, grower.n_records * sizeof(Record)
    )
    memset(grower.records + first, 0, count * sizeof(Record))
    for i in range(first, grower.n_records):
        make_leaf(grower.records + i)
        grower.records[i].parent = parent
        grower.records[i].depth = 0 if parent < 0 else grower.records[parent].depth + 1
        grower.records[i].tests = -1
    return first


cdef inline bint may_split(const Grower* grower, Py_ssize_t number) noexcept nogil:
    return (
        grower.records[number].weight >= grower.controls.minsplit
        and grower.records[number].depth < grower.controls.maxdepth
    )


cdef int split_on(
    Grower* grower, Node* node, Py_ssize_t v, Record* record, double* score
) except -1 nogil:
    """If a split on predictor v is admissible and beats `score`, record it and return True."""
    cdef const Sample* sample = &grower.sample
    cdef const Controls* controls = &grower.controls
    cdef Spread* spread = &grower.spread
    node = describe_observed(sample, node, v, controls.split_form, spread, grower.tester.spare)
    cdef double least = max(controls.minbucket, ceil(controls.minprob * record.weight), 1)
    cdef Criterion criterion = Criterion(controls.split_form, spread.width, spread.n, least)
    if spread.rank == 0 or spread.n < 2 * least:
        return False
    cdef Py_ssize_t levels = sample.predictors[v].levels, i
    cdef double left, to_beat = score[0] * (1 + TIE)
    if levels:
        grower.subsets.criterion = criterion
        find_subset(&grower.subsets, sample, node, v, spread)
        if grower.subsets.score <= to_beat:
            return False
        score[0], left = grower.subsets.score, spread.n - grower.subsets.total[0]
        record.threshold, record.route = NAN, grower.n_routes
        grower.n_routes += levels
        grower.routes = reserve_ints(sample.arena, grower.routes, grower.n_routes)
        memset(grower.routes + record.route, 0xFF, levels * sizeof(int32_t))
        for i in range(grower.subsets.count):
            grower.routes[record.route + grower.subsets.levels[i]] = grower.subsets.best[i]
    else:
        grower.cuts.criterion, grower.cuts.floor = criterion, max(to_beat, 0)
        find_cut(&grower.cuts, sample, node, v, spread)
        if grower.cuts.score <= to_beat:
            return False
        score[0], left = grower.cuts.score, grower.cuts.left_weight
        record.threshold, record.route = grower.cuts.threshold, -1
    record.variable = v
    record.unplaced = record.weight - spread.n
    record.n_children = 2
    record.default_child = left < spread.n - left
    return True


# A greedy split must remove this share of the root's impurity, as in mice's `cart`.
cdef double LEAST_GAIN = 1e-4


cdef int split_greedily(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef double score = LEAST_GAIN * grower.root_impurity / record.weight
    cdef Py_ssize_t v
    for v in range(grower.sample.p):
        split_on(grower, node, v, record, &score)
    return record.n_children > 0


cdef Test* add_tests(Grower* grower, Record* record) except NULL nogil:
    cdef Py_ssize_t p = grower.sample.p
    record.tests = grower.n_tested_nodes
    grower.n_tested_nodes += 1
    grower.tests = <Test*>reserve(
        grower.sample.arena, grower.tests, grower.n_tested_nodes * p * sizeof(Test)
    )
    return grower.tests + record.tests * p


cdef int split_by_test(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef Py_ssize_t p = grower.sample.p, v
    cdef double any_score = -0.5
    cdef Test* tests = add_tests(grower, record)
    test_variables(&grower.tester, &grower.controls, node, tests)
    for v in range(p):
        grower.eligible[v] = tests[v].p_value < grower.controls.alpha
    for _ in range(grower.controls.splittry):
        v = take_strongest(tests, p, grower.eligible)
        if v < 0:
            break
        if split_on(grower, node, v, record, &any_score):
            return True
    return False


cdef int split_calibrated(Grower* grower, Node* node, Record* record) except -1 nogil:
    cdef Calibrator* calibrator = &grower.calibrator
    cdef Py_ssize_t p = grower.sample.p, v, tries = grower.controls.splittry
    cdef double any_score = -0.5, alpha = grower.controls.alpha
    cdef Test* tests = add_tests(grower, record)
    grower.checks = <Check*>reserve(
        grower.sample.arena, grower.checks, grower.n_tested_nodes * p * sizeof(Check)
    )
    cdef Check* checks = grower.checks + record.tests * p
    screen_variables(calibrator, tests)
    cdef Py_ssize_t tested = count_tested(tests, p) if grower.controls.adjust else 1
    for v in range(p):
        tests[v].p_value = sidak(tests[v].p_value, tested)
        checks[v] = Check(tests[v].p_value, NAN, NAN)
        grower.eligible[v] = tests[v].p_value < SCREEN_WIDTH * alpha
    while tries:
        v = take_strongest(tests, p, grower.eligible)
        if v < 0:
            break
        tests[v].p_value = decide(
            calibrator, &grower.tester, node, v, tested, alpha, tests + v, checks + v
        )
        if tests[v].p_value < alpha:
            if split_on(grower, node, v, record, &any_score):
                pass_weights_down(calibrator)
                return True
            tries -= 1
    return False


cdef int choose_split(Grower* grower, Node* node, Py_ssize_t number) except -1 nogil:
    """Return whether some variable splits the node."""
    cdef Record* record = grower.records + number
    if grower.controls.selection == CALIBRATED:
        record.observed = gather_observed(&grower.calibrator, node)
        return may_split(grower, number) and split_calibrated(grower, node, record)
    if not may_split(grower, number):
        return False
    restore_precision(&grower.sample, node)
    if not describe_node(&grower.tester, node):
        return False
    if grower.controls.selection == GREEDY:
        return split_greedily(grower, node, record)
    return split_by_test(grower, node, record)


cdef int grow_from(Grower* grower, Py_ssize_t level, Py_ssize_t number) except -1 nogil:
    """Grow the subtree of the node at `level`, whose record is `number`."""
    cdef const Sample* sample = &grower.sample
    cdef Node* node = grower.nested[level]
    cdef Py_ssize_t first, light, heavy
    cdef Record* split
    if grower.nested[level + 1] == NULL:
        grower.nested[level + 1] = new_node(sample)
    cdef Node* child = grower.nested[level + 1]
    grower.records[number].members_start = grower.n_members
    while choose_split(grower, node, number):
        first = add_records(grower, number, 2)
        split = grower.records + number
        heavy = first + split.default_child
        light = first + 1 - split.default_child
        grower.records[light].weight = peel_child(
            sample, node, split, grower.routes, light - first, grower.moving, child
        )
        grower.records[heavy].weight = split.weight - grower.records[light].weight
        if may_split(grower, heavy) and grower.controls.selection != CALIBRATED:
            sum_and_subtract(sample, child, node)
        grow_from(grower, level + 1, light)
        number = heavy
        grower.records[number].members_start = grower.n_members
    grower.members = <Entry*>reserve(
        sample.arena, grower.members, (grower.n_members + node.count) * sizeof(Entry)
    )
    memcpy(grower.members + grower.n_members, node.entries, node.count * sizeof(Entry))
    grower.n_members += node.count
    grower.records[number].members_stop = grower.n_members
    return 0


cdef int grow_tree(Grower* grower, const double* weights) except -1 nogil:
    cdef Sample* sample = &grower.sample
    cdef Node* root = grower.nested[0]
    cdef Py_ssize_t k
    grower.n_records = grower.n_routes = grower.n_tested_nodes = grower.n_members = 0
    fill_root(sample, weights, root)
    sample.aside = reserve_ints(sample.arena, sample.aside, root.count)
    grower.moving = <uint64_t*>reserve(sample.arena, grower.moving, root.count * sizeof(uint64_t))
    add_records(grower, -1, 1)
    if root.count:
        if grower.controls.selection == CALIBRATED:  # which takes only the sums that it needs
            centre_outcome(sample, root)
        else:
            centre_all(sample, root)
        grower.records[0].weight = root.sums[0]
        copy_values(grower.spread.moments, root.sums, sample.n_moments)
        describe_outcome(sample, QUADRATIC, &grower.spread)
        grower.outcome_rank = grower.spread.rank
        grower.root_impurity = 0
        for k in range(sample.q):
            grower.root_impurity += outcome_squares(sample, root.sums, k)
    if not grower.records[0].weight < 2.0 ** 53:
        with gil:
            raise ValueError("The weights add up to more than 2**53, and cannot be counted.")
    grow_from(grower, 0, 0)
    grower.arranged = <Record*>reserve(
        sample.arena, grower.arranged, grower.n_records * sizeof(Record)
    )
    sample.aside = reserve_ints(sample.arena, sample.aside, 3 * grower.n_records)
    arrange_depth_first(grower.records, grower.n_records, grower.arranged, sample.aside)
    return 0
