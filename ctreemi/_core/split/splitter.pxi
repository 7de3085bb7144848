# The best split on one predictor, of whichever kind.

cdef double ANY_SCORE = -0.5
cdef double LIMIT_GROWTH = 1.1  # of the least child, after a best split that will not do


cdef int init_splitter(
    Splitter* splitter, const Sample* sample, const Controls* controls
) except -1 nogil:
    """Complete a zeroed splitter."""
    splitter.controls, splitter.spare = controls, new_node(sample)
    init_spread(sample, &splitter.spread)
    if controls.blocks != NULL:
        splitter.blocks = new_blocks(sample, controls)
    if controls.nodesize:
        splitter.subsample = new_node(sample)
    splitter.cuts.arena = splitter.subsets.arena = sample.arena
    splitter.subsets.most_enumerated = MOST_LEVELS_ENUMERATED
    return 0


cdef int32_t* new_route(Splitter* splitter, Py_ssize_t levels, Split* split) except NULL nogil:
    """A route has room for one more level than its variable, for the holes."""
    splitter.route = reserve_ints(splitter.cuts.arena, splitter.route, levels + 1)
    split.rule.threshold, split.rule.route = NAN, splitter.route
    return <int32_t*>memset(splitter.route, 0xFF, (levels + 1) * sizeof(int32_t))


cdef int split_each_level(
    Splitter* splitter, const View* view, Py_ssize_t v, double least, Split* split
) except -1 nogil:
    """Each level gets a child, but those that are too light share the last."""
    cdef const Sample* sample = view.node.sample
    cdef const double* sums = variable_sums(sample, view.node, v)
    cdef Py_ssize_t levels = sample.table.predictors[v].levels, heavy = 0, child = 0, i
    cdef bint any_light = False
    cdef double weight
    for i in range(view.levels):
        weight = sums[i * (1 + sample.q)]
        heavy += weight >= least
        any_light |= weight < least and is_present(weight, splitter.spread.n)
    if heavy + any_light < 2:
        return False
    cdef int32_t* route = new_route(splitter, levels, split)
    for i in range(view.levels):
        weight = sums[i * (1 + sample.q)]
        if is_present(weight, splitter.spread.n):
            route[i] = child if weight >= least else heavy
            child += weight >= least
    split.n_children, split.holes_child = heavy + any_light, route[levels]
    return True


cdef int split_levels(
    Splitter* splitter, const View* view, Py_ssize_t v, Criterion criterion, Split* split
) except -1 nogil:
    cdef const Sample* sample = view.node.sample
    cdef SubsetSearch* search = &splitter.subsets
    cdef Py_ssize_t levels = sample.table.predictors[v].levels, i
    cdef uint8_t* wanted
    cdef FullSums sums
    search.criterion = criterion
    if splitter.blocks == NULL:
        find_subset(search, view, v, &splitter.spread, NULL)
    else:
        wanted, search.criterion.width = take_only(sample, v), sample.q
        take_full_sums(splitter.blocks, view.node, wanted, &sums)
        find_subset(search, view, v, &splitter.spread, sums.values)
        give_back(sample.arena, wanted)
    if search.score <= split.score * (1 + TIE):
        return False
    cdef int32_t* route = new_route(splitter, levels, split)
    for i in range(search.count):
        route[search.levels[i]] = search.best[i]
    split.score, split.n_children, split.holes_child = search.score, 2, route[levels]
    split.left = criterion.n - search.total[0]
    split.left_excess = -search.total[1] / splitter.spread.map[0]
    return True


cdef int split_values(
    Splitter* splitter, const View* view, Py_ssize_t v, Criterion criterion, Split* split
) except -1 nogil:
    cdef CutSearch* search = &splitter.cuts
    begin_cuts(search, criterion, split.score)
    if splitter.blocks != NULL:
        find_blocked_cut(splitter.blocks, search, view.node, v)
    else:
        find_cut(search, view, v, &splitter.spread)
    return accept_cut(splitter, view.with_holes, split)


cdef inline bint accept_cut(const Splitter* splitter, bint with_holes, Split* split) noexcept nogil:
    """Make the search's best cut the split, if it scores more."""
    cdef const CutSearch* search = &splitter.cuts
    if search.score <= split.score * (1 + TIE):
        return False
    split.score, split.rule.threshold, split.rule.route = search.score, search.threshold, NULL
    split.n_children, split.holes_child = 2, search.holes_child if with_holes else -1
    split.left, split.left_excess = search.left_weight, search.left_sum / splitter.spread.map[0]
    return True


cdef inline void complete_split(
    const Splitter* splitter, const Node* node, Py_ssize_t v, Split* split
) noexcept nogil:
    """`node` is the one whose sums were searched."""
    split.variable = v
    split.weighed = not (splitter.controls.multiway or splitter.controls.nodesize)
    split.covered, split.mean = splitter.spread.n, splitter.spread.mean[0] + node.origin[0]


cdef int find_split(
    Splitter* splitter, Node* node, Py_ssize_t v, double least, Split* split
) except -1 nogil:
    """Return whether there is an admissible split that beats split.score, and fill it in.

    The node holds its sums for v.
    """
    cdef const Controls* controls = splitter.controls
    cdef Spread* spread = &splitter.spread
    cdef View view
    view_variable(controls, node, v, controls.split_form, spread, splitter.spare, &view)
    if spread.rank == 0:
        return False
    cdef Criterion criterion = make_criterion(controls.split_form, spread.width, spread.n, least)
    criterion.mean, criterion.origin = spread.mean, view.node.origin[0]
    cdef bint found
    if view.levels and controls.multiway:
        found = split_each_level(splitter, &view, v, least, split)
    elif spread.n < 2 * least:
        return False
    elif view.levels:
        found = split_levels(splitter, &view, v, criterion, split)
    else:
        found = split_values(splitter, &view, v, criterion, split)
    if found:
        complete_split(splitter, view.node, v, split)
    return found


cdef int is_admissible_in(const Node* node, const Split* split, double least) except -1 nogil:
    """For a split that was found on other weights than the node's own. It stops once it knows."""
    cdef const Column* column = node.sample.table.predictors + split.variable
    cdef double* totals = take_zeros(node.sample.arena, split.n_children)
    cdef Py_ssize_t n_short = split.n_children, e = 0, j, child
    cdef const Entry* entry
    cdef uint64_t mask
    while n_short and e < node.count:
        entry, mask, e = node.entries + e, node.entries[e].mask, e + 1
        while mask:
            j = entry.first + lowest_bit(mask)
            child = child_of(&split.rule, value_at(column, entry.row, j))
            child, mask = child if child >= 0 else split.holes_child, mask & (mask - 1)
            if child >= 0 and (totals[child] < least or not totals[child]):
                totals[child] += entry.weight
                n_short -= totals[child] >= least
    give_back(node.sample.arena, totals)
    return n_short == 0 and influence_admits(node, split)


cdef inline int influence_admits(const Node* node, const Split* split) except -1 nogil:
    cdef const Influence* influence = &node.sample.influence
    return influence.admits == NULL or influence.admits(
        influence.state, node.entries, node.count, node.sample.table.predictors + split.variable,
        &split.rule, split.n_children,
    )
