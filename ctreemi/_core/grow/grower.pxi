# The growth loop.
#
# At a split, the lighter children are moved out and grown first, while the heaviest takes the
# parent's place and gets its sums by subtraction. So the recursion, and the number of nodes in
# memory, is at most log2 of the total weight, however deep the tree. Only `maxvar`, whose result
# depends on the order, has the children grown from left to right.

cdef enum:
    MOST_NESTED = 2000
    MOST_DEPTH = 10000


cdef int init_grower(Grower* grower) except -1 nogil:
    """Complete a zeroed grower, whose sample and controls are set."""
    cdef Sample* sample = &grower.sample
    cdef const Controls* controls = &grower.controls
    cdef Py_ssize_t v
    lay_out_sums(sample)
    seed_random(&grower.random, controls.seed)
    grower.rules.seed = controls.seed
    init_tester(&grower.tester, sample, controls)
    init_splitter(&grower.splitter, sample, controls, &grower.rules)
    grower.eligible = <uint8_t*>allocate_zeroed(sample.arena, 2 * sample.p)
    grower.used = grower.eligible + sample.p
    if tests_in_full(controls):
        init_blocks(&grower.blocks, sample, controls)
        grower.permuter.blocks, grower.permuter.controls = &grower.blocks, controls
        grower.permuter.splitter = &grower.splitter
    if controls.blocks != NULL:
        grower.splitter.blocks = &grower.blocks
    grower.next_pack = &grower.outermost_pack
    # These need a row's own position, or keep the sample's columns for themselves.
    grower.may_pack = not (
        controls.selection == CALIBRATED or controls.maxsurrogate or controls.nodesize
        or tests_in_full(controls)
    )
    for v in range(sample.p):
        grower.may_pack &= policy_of(controls, v) != RANDOM
    if controls.nodesize:
        grower.subsample = new_node(sample)
    if controls.maxsurrogate:
        grower.surrogates = <Surrogates*>allocate_zeroed(sample.arena, sizeof(Surrogates))
        init_surrogates(grower.surrogates, sample, controls, &grower.rules)
    return 0


cdef Node* nested_node(Grower* grower, Py_ssize_t place) except NULL nogil:
    """Level k of the recursion has its node at 2 k, and that node's unplaced copies after it."""
    if place > 2 * MOST_NESTED:
        with gil:
            raise ValueError(f"With maxvar, set maxdepth to {MOST_NESTED:,} or less.")
    grower.nested = <Node**>reserve(grower.sample.arena, grower.nested, (place + 1) * sizeof(Node*))
    while grower.n_nested <= place:
        grower.nested[grower.n_nested] = NULL
        grower.n_nested += 1
    if grower.nested[place] == NULL:
        grower.nested[place] = new_node(&grower.sample)
    return grower.nested[place]


cdef Py_ssize_t add_records(Grower* grower, Py_ssize_t parent, Py_ssize_t count) except -1 nogil:
    """Append `count` leaves, and return the number of the first."""
    cdef Py_ssize_t first = grower.n_records, i
    if parent >= 0 and grower.records[parent].depth == MOST_DEPTH:
        with gil:
            raise ValueError(f"The tree is too deep. Set maxdepth to {MOST_DEPTH:,} or less.")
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


cdef Py_ssize_t add_children(Grower* grower, Node* node, Py_ssize_t number) except -1 nogil:
    """Complete the chosen split, and record its children with their observed weights."""
    cdef const Sample* sample = &grower.sample
    cdef const Controls* controls = &grower.controls
    cdef Py_ssize_t first = add_records(grower, number, grower.records[number].n_children), child
    cdef Record* split = grower.records + number
    cdef Record* children = grower.records + first
    grower.n_used += not grower.used[split.variable]
    grower.used[split.variable] = True
    if split.policy == MAJORITY and not controls.multiway and not controls.nodesize:
        children[0].weight = grower.split.left
        children[1].weight = grower.split.covered - grower.split.left
        split.unplaced = split.weight - grower.split.covered
        split.default_child = children[0].weight < children[1].weight * (1 - TIE)
    else:
        take_totals(grower, node, split)
        for child in range(split.n_children):
            children[child].weight = grower.totals[(child + 1) * (1 + sample.q)]
        split.unplaced, split.default_child = grower.totals[0], grower.split.holes_child
        if split.default_child < 0:
            split.default_child = default_child(sample, controls, split, node.origin, grower.totals)
    if not is_present(split.unplaced, split.weight):
        split.unplaced = 0
    for child in range(split.n_children):
        children[child].share = children[child].weight / (split.weight - split.unplaced)
    if controls.maxsurrogate:
        find_surrogates(grower.surrogates, node, split)
    return first


cdef double move_to_child(
    Grower* grower, Node* node, Py_ssize_t number, int32_t which, Node* child
) except -1 nogil:
    """Move out the copies that the split's own rule gives to `which`; -1 for the unplaced ones."""
    cdef const Record* split = grower.records + number
    cdef Sample* sample = &grower.sample
    grower.moving = <uint64_t*>reserve(sample.arena, grower.moving, node.count * sizeof(uint64_t))
    return peel_child(
        sample, node, split, grower.rules.routes, which, which == split.default_child,
        grower.moving, child,
    )


cdef double add_unplaced(
    Grower* grower, const Node* unplaced, Py_ssize_t first, int32_t which, Node* child
) except -1 nogil:
    cdef const Record* split = grower.records + grower.records[first].parent
    cdef Py_ssize_t k
    grower.totals = reserve_doubles(grower.sample.arena, grower.totals, split.n_children)
    for k in range(split.n_children):
        grower.totals[k] = grower.records[first + k].share
    return admit_unplaced(
        &grower.sample, unplaced, split, &grower.rules, grower.totals, which, child
    )


cdef Py_ssize_t divide_node(Grower* grower, Py_ssize_t level, Py_ssize_t number) except -1 nogil:
    """Grow all the node's children but one, which is left in its place. Return its record."""
    cdef Sample* sample = &grower.sample
    cdef Node* node = nested_node(grower, 2 * level)
    cdef Node* child = nested_node(grower, 2 * level + 2)
    cdef Node* unplaced = NULL
    cdef Py_ssize_t first = add_children(grower, node, number), kept = 0, k
    cdef Record split = grower.records[number]
    if split.unplaced and (not has_one_default(&split) or grower.controls.mincatsize):
        unplaced = nested_node(grower, 2 * level + 1)
        move_to_child(grower, node, number, -1, unplaced)
        if grower.controls.selection == CALIBRATED:
            forget_rows(&grower.calibrator, unplaced)
    for k in range(split.n_children):
        if unplaced != NULL:
            grower.records[first + k].weight += add_unplaced(grower, unplaced, first, k, NULL)
        elif k == split.default_child:
            grower.records[first + k].weight += split.unplaced
        if grower.controls.maxvar or grower.records[first + k].weight > (
            grower.records[first + kept].weight
        ):
            kept = k
    for k in range(split.n_children):
        if k == kept:
            continue
        move_to_child(grower, node, number, k, child)
        if unplaced != NULL:
            add_unplaced(grower, unplaced, first, k, child)
        sample.aside = reserve_ints(sample.arena, sample.aside, child.count)
        if grower.controls.selection != CALIBRATED and (
            may_split(grower, first + kept) or may_split(grower, first + k)
        ):
            sum_and_subtract(sample, child, node)
        grow_from(grower, level + 1, first + k)
    if unplaced != NULL:
        add_unplaced(grower, unplaced, first, kept, node)
    return first + kept


cdef int add_members(Grower* grower, const Node* node, Record* leaf) except -1 nogil:
    """Copies that packing made into rows of their own are joined again."""
    grower.members = <Entry*>reserve(
        grower.sample.arena, grower.members, (grower.n_members + node.count) * sizeof(Entry)
    )
    cdef Entry* members = grower.members + grower.n_members
    cdef Py_ssize_t e, count = 0
    cdef Entry entry
    for e in range(node.count):
        entry = source_of(grower.sample.sources, node.entries[e])
        if count and (
            (members[count - 1].row == entry.row) & (members[count - 1].first == entry.first)
            & (members[count - 1].weight == entry.weight)
        ):
            members[count - 1].mask |= entry.mask
        else:
            members[count] = entry
            count += 1
    grower.n_members += count
    leaf.members_stop = grower.n_members
    return 0


cdef inline bint is_worth_packing(Grower* grower, const Node* node, double weight) noexcept nogil:
    cdef const Sample* sample = &grower.sample
    return grower.may_pack and sample.n_cells > CELLS_IN_CACHE and (
        cells_of(sample, node, weight) < min(sample.n_cells / PACKING_RATIO, MOST_PACKED_CELLS)
        and weight > PACKING_RATIO * grower.controls.minsplit
    )


cdef int grow_packed(Grower* grower, Py_ssize_t level, Py_ssize_t number) except -1 nogil:
    """Divide the node and grow its subtree, on a copy of its cells."""
    cdef Sample whole = grower.sample
    cdef Pack** place = grower.next_pack
    if place[0] == NULL:
        place[0] = <Pack*>allocate_zeroed(whole.arena, sizeof(Pack))
    grower.next_pack = &place[0].inner
    pack_node(&grower.sample, nested_node(grower, 2 * level), place[0])
    grow_from(grower, level, divide_node(grower, level, number))
    whole.aside = grower.sample.aside
    grower.sample, grower.next_pack = whole, place
    return 0


cdef int grow_from(Grower* grower, Py_ssize_t level, Py_ssize_t number) except -1 nogil:
    """Grow the subtree of the node at `level`, whose record is `number`."""
    cdef Node* node = nested_node(grower, 2 * level)
    grower.records[number].members_start = grower.n_members
    while choose_split(grower, node, number):
        if is_worth_packing(grower, node, grower.records[number].weight):
            return grow_packed(grower, level, number)
        number = divide_node(grower, level, number)
        grower.records[number].members_start = grower.n_members
    return add_members(grower, node, grower.records + number)


cdef int grow_tree(Grower* grower, const double* weights) except -1 nogil:
    cdef Sample* sample = &grower.sample
    cdef Node* root = nested_node(grower, 0)
    cdef Py_ssize_t k
    grower.n_records = grower.rules.n_routes = grower.n_tested_nodes = grower.n_members = 0
    fill_root(sample, weights, root)
    sample.aside = reserve_ints(sample.arena, sample.aside, root.count)
    add_records(grower, -1, 1)
    if root.count:
        if grower.controls.selection == CALIBRATED:  # which takes only the sums that it needs
            centre_outcome(sample, root)
        else:
            centre_all(sample, root)
        grower.records[0].weight = root.sums[0]
        copy_values(grower.splitter.spread.moments, root.sums, sample.n_moments)
        describe_outcome(sample, QUADRATIC, &grower.splitter.spread)
        grower.outcome_rank = grower.splitter.spread.rank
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
