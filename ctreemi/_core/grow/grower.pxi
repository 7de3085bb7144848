# The growth loop.
#
# At a split, the lighter children are moved out and grown first, while the heaviest takes the
# parent's place and gets its sums by subtraction. So the recursion, and the number of nodes in
# memory, is at most log2 of the total weight, however deep the tree. Only `maxvar`, whose result
# depends on the order, has the children grown from left to right.

cdef enum:
    MOST_NESTED = 2000
    LIKELY_LEAVES_OF_ROW = 4  # at most, over its imputations


cdef int init_grower(Grower* grower, const Sample* sample, Selector* selector) except -1 nogil:
    """Complete a zeroed grower. The selector was made for this sample."""
    cdef const Controls* controls = selector.controls
    cdef bint is_fixed = not changes_between_nodes(&sample.influence)
    grower.sample, grower.controls, grower.selector = sample, controls, selector
    grower.fitted = selector.fitted
    grower.fitted.arena, grower.fitted.n_notes = sample.arena, selector.n_notes
    init_spread(sample, &grower.root_spread)
    if controls.maxsurrogate:
        grower.surrogates = new_surrogates(sample, controls)
    grower.may_subtract = selector.may_subtract and is_fixed
    grower.may_pack = selector.may_pack and is_fixed and not (
        controls.maxsurrogate or places_by_row(controls, sample.table.p)
    )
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
        grower.nested[place] = new_node(grower.sample)
    return grower.nested[place]


cdef int choose_split(Grower* grower, Node* node, Py_ssize_t number, Split* split) except -1 nogil:
    """Return whether some variable splits the node."""
    cdef Selector* selector = grower.selector
    cdef Record* record = grower.fitted.records + number
    selector.enter(selector, node, record)
    if not may_split(grower.controls, record) or not node.count:
        return False
    if changes_between_nodes(&node.sample.influence):
        if number:  # the root has its h already
            apply_influence(node.sample, node, node)
            centre_outcome(node.sample, node)
        centre_variables(node.sample, node, node.sample.summed, node.sample.n_summed)
    elif grower.may_subtract:
        restore_precision(node.sample, node)
    return selector.choose(selector, node, record, split)


cdef Py_ssize_t add_children(
    Grower* grower, const Node* node, Py_ssize_t number, const Split* split
) except -1 nogil:
    """Record a split, and its children with their observed weights. Return the first of those."""
    cdef const Sample* sample = node.sample
    cdef Fitted* fitted = grower.fitted
    cdef Py_ssize_t first = add_records(fitted, number, split.n_children), child
    cdef Record* record = fitted.records + number
    cdef Record* children = fitted.records + first
    cdef double* totals
    record.variable, record.n_children = split.variable, split.n_children
    record.policy = policy_of(grower.controls, split.variable)
    record.threshold = split.rule.threshold
    record.route = add_route(fitted, &split.rule, sample.table.predictors[split.variable].levels)
    if split.weighed and record.policy == MAJORITY:
        children[0].weight, children[1].weight = split.left, split.covered - split.left
        record.unplaced = record.weight - split.covered
        record.default_child = children[0].weight < children[1].weight * (1 - TIE)
    else:
        totals = take_totals(node, split.variable, split.rule, split.n_children)
        for child in range(split.n_children):
            children[child].weight = totals[(child + 1) * (1 + sample.q)]
        record.unplaced, record.default_child = totals[0], split.holes_child
        if record.default_child < 0:
            record.default_child = default_child(
                sample, grower.controls, record, node.origin, totals
            )
        give_back(sample.arena, totals)
    if not is_present(record.unplaced, record.weight):
        record.unplaced = 0
    for child in range(split.n_children):
        children[child].share = children[child].weight / (record.weight - record.unplaced)
    if grower.surrogates != NULL:
        find_surrogates(grower.surrogates, node, fitted, record)
    return first


cdef inline int move_to_child(
    const Fitted* fitted, Node* node, const Record* split, int32_t which, Node* child
) except -1 nogil:
    return peel_child(
        node, split.variable, rule_of(split, fitted), which, which == split.default_child, child
    )


cdef Py_ssize_t divide_node(
    Grower* grower, Py_ssize_t level, Py_ssize_t number, const Split* split, Pack** packs
) except -1 nogil:
    """Grow all the node's children but one, which is left in its place. Return its record."""
    cdef Fitted* fitted = grower.fitted
    cdef Node* node = nested_node(grower, 2 * level)
    cdef Node* child = nested_node(grower, 2 * level + 2)
    cdef Node* unplaced = NULL
    cdef Py_ssize_t first = add_children(grower, node, number, split), kept = 0, k
    cdef Record parent = fitted.records[number]
    if parent.unplaced and (not has_one_default(&parent) or grower.controls.mincatsize):
        unplaced = nested_node(grower, 2 * level + 1)
        move_to_child(fitted, node, &parent, -1, unplaced)
    follow_split(grower.selector, number, first)
    for k in range(parent.n_children):
        if unplaced != NULL:
            fitted.records[first + k].weight += admit_unplaced(unplaced, fitted, first, k, NULL)
        elif k == parent.default_child:
            fitted.records[first + k].weight += parent.unplaced
        if needs_left_to_right(grower.selector) or (
            fitted.records[first + k].weight > fitted.records[first + kept].weight
        ):
            kept = k
    for k in range(parent.n_children):
        if k == kept:
            continue
        move_to_child(fitted, node, &parent, k, child)
        if unplaced != NULL:
            admit_unplaced(unplaced, fitted, first, k, child)
        if grower.may_subtract and (
            may_split(grower.controls, fitted.records + first + kept)
            or may_split(grower.controls, fitted.records + first + k)
        ):
            sum_and_subtract(node.sample, child, node)
        grow_from(grower, level + 1, first + k, packs)
    if unplaced != NULL:
        admit_unplaced(unplaced, fitted, first, kept, node)
    return first + kept


cdef int grow_from(
    Grower* grower, Py_ssize_t level, Py_ssize_t number, Pack** packs
) except -1 nogil:
    """Grow the subtree of the node at `level`, whose record is `number`.

    `packs` is where the next pack is kept, inside those that are in use.
    """
    cdef Fitted* fitted = grower.fitted
    cdef Node* node = nested_node(grower, 2 * level)
    cdef Split split
    cdef double weight
    fitted.records[number].members_start = fitted.n_members
    while choose_split(grower, node, number, &split):
        weight = fitted.records[number].weight
        if grower.may_pack and weight > PACKING_RATIO * grower.controls.minsplit and (
            is_worth_packing(node, weight)
        ):
            if packs[0] == NULL:
                packs[0] = <Pack*>allocate_zeroed(fitted.arena, sizeof(Pack))
            pack_node(node, packs[0])
            packs = &packs[0].inner
        number = divide_node(grower, level, number, &split, packs)
        fitted.records[number].members_start = fitted.n_members
    return add_members(fitted, node, fitted.records + number)


cdef Node* plant_root(Grower* grower, const double* weights, uint64_t seed) except NULL nogil:
    """Begin a tree, with one record. `weights` are counts for each row, or NULL."""
    cdef const Sample* sample = grower.sample
    cdef Node* root = nested_node(grower, 0)
    clear_fitted(grower.fitted, seed)
    add_records(grower.fitted, -1, 1)
    fill_root(sample, weights, root)
    if not root.count:
        fill_zero(root.sums, sample.n_moments)
    elif grower.may_subtract:
        centre_all(sample, root)
    else:
        centre_outcome(sample, root)
    if not root.sums[0] < 2.0 ** 53:
        with gil:
            raise ValueError("The weights add up to more than 2**53, and cannot be counted.")
    grower.fitted.records[0].weight = root.sums[0]
    describe_node(root, QUADRATIC, &grower.root_spread)
    begin_tree(grower.selector, root, seed)
    return root


cdef int grow_tree(Grower* grower, const double* weights, uint64_t seed) except -1 nogil:
    """Leave an arranged tree in grower.fitted."""
    cdef Fitted* fitted = grower.fitted
    cdef Node* root = plant_root(grower, weights, seed)
    # Room that is never touched costs nothing, and outgrowing it costs a copy.
    cdef Py_ssize_t likely = root.count * min(root.sample.table.m, LIKELY_LEAVES_OF_ROW)
    fitted.members = <Entry*>reserve(fitted.arena, fitted.members, likely * sizeof(Entry))
    grow_from(grower, 0, 0, &grower.packs)
    return arrange_depth_first(fitted)


cdef Test* test_root(Grower* grower, const double* weights, uint64_t seed) except NULL nogil:
    """The tests that a tree would make in its root, by a selector that has `test`."""
    cdef Node* root = plant_root(grower, weights, seed)
    cdef Test* tests = add_tests(grower.fitted, grower.fitted.records, grower.sample.table.p)
    cdef uint8_t* wanted = take_candidates(grower.selector, grower.sample)
    if grower.root_spread.rank:
        grower.selector.test(grower.selector, root, wanted, tests)
    give_back(grower.sample.arena, wanted)
    return tests
