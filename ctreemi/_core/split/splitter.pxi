# The best split on one predictor, of whichever kind.

cdef struct Split:
    double score  # which a split must beat to be found
    double threshold
    int32_t route
    int32_t n_children
    int32_t holes_child  # where the search put the holes, or -1 if it left them out
    double left, covered  # the weight of the first child, and of all that the search saw
    double left_sum  # of the first standardised component of h
    double origin  # about which that was taken


cdef struct Splitter:
    const Sample* sample
    const Controls* controls
    Blocks* blocks  # NULL without them
    Spread spread
    Node* spare
    CutSearch cuts
    SubsetSearch subsets
    Rules* rules  # where a nominal split's route is written


cdef int init_splitter(
    Splitter* splitter, const Sample* sample, const Controls* controls, Rules* rules
) except -1 nogil:
    splitter.sample, splitter.controls, splitter.rules = sample, controls, rules
    init_spread(sample, &splitter.spread)
    splitter.spare = new_node(sample)
    splitter.cuts.arena = splitter.subsets.arena = sample.arena
    splitter.subsets.most_enumerated = (
        MOST_LEVELS_ENUMERATED_GREEDILY if controls.selection == GREEDY else MOST_LEVELS_ENUMERATED
    )
    return 0


cdef inline double least_child(const Controls* controls, double weight) noexcept nogil:
    return max(controls.minbucket, ceil(controls.minprob * weight), 1)


cdef int32_t* add_route(Splitter* splitter, Py_ssize_t v, Split* split) except NULL nogil:
    """A route has room for one more level than its variable, for the holes."""
    cdef Rules* rules = splitter.rules
    cdef Py_ssize_t levels = splitter.sample.predictors[v].levels
    split.threshold, split.route = NAN, rules.n_routes
    rules.n_routes += levels
    rules.routes = reserve_ints(splitter.sample.arena, rules.routes, rules.n_routes + 1)
    return <int32_t*>memset(rules.routes + split.route, 0xFF, (levels + 1) * sizeof(int32_t))


cdef int split_each_level(
    Splitter* splitter, const View* view, Py_ssize_t v, double least, Split* split
) except -1 nogil:
    """Each level gets a child, but those that are too light share the last."""
    cdef const Sample* sample = splitter.sample
    cdef const double* sums = variable_sums(sample, view.node, v)
    cdef Py_ssize_t heavy = 0, child = 0, i
    cdef bint any_light = False
    cdef double weight
    for i in range(view.levels):
        weight = sums[i * (1 + sample.q)]
        heavy += weight >= least
        any_light |= weight < least and is_present(weight, splitter.spread.n)
    if heavy + any_light < 2:
        return False
    cdef int32_t* route = add_route(splitter, v, split)
    for i in range(view.levels):
        weight = sums[i * (1 + sample.q)]
        if is_present(weight, splitter.spread.n):
            route[i] = child if weight >= least else heavy
            child += weight >= least
    split.n_children, split.holes_child = heavy + any_light, route[sample.predictors[v].levels]
    return True


cdef int split_levels(
    Splitter* splitter, const View* view, Py_ssize_t v, Criterion criterion, Split* split
) except -1 nogil:
    cdef const Sample* sample = splitter.sample
    cdef SubsetSearch* search = &splitter.subsets
    cdef Py_ssize_t i
    cdef const double* linear = NULL
    if splitter.blocks != NULL:
        linear = splitter.blocks.sums + splitter.blocks.offsets[v]
        criterion.width = sample.q
    search.criterion = criterion
    find_subset(search, sample, view, v, &splitter.spread, linear)
    if search.score <= split.score * (1 + TIE):
        return False
    cdef int32_t* route = add_route(splitter, v, split)
    for i in range(search.count):
        route[search.levels[i]] = search.best[i]
    split.score, split.holes_child = search.score, route[sample.predictors[v].levels]
    split.left, split.left_sum = criterion.n - search.total[0], -search.total[1]
    return True


cdef int split_values(
    Splitter* splitter, const View* view, Py_ssize_t v, Criterion criterion, Split* split
) except -1 nogil:
    cdef CutSearch* search = &splitter.cuts
    search.criterion, search.floor = criterion, max(split.score * (1 + TIE), 0)
    if splitter.blocks != NULL:
        find_blocked_cut(splitter.blocks, search, view.node, v)
    else:
        find_cut(search, splitter.sample, view, v, &splitter.spread)
    if search.score <= split.score * (1 + TIE):
        return False
    split.score, split.threshold, split.route = search.score, search.threshold, -1
    split.left, split.left_sum = search.left_weight, search.left_sum
    split.holes_child = search.holes_child if view.with_holes else -1
    return True


cdef int find_split(
    Splitter* splitter, Node* node, Py_ssize_t v, double least, Split* split
) except -1 nogil:
    """Return whether there is an admissible split that beats split.score, and fill it in."""
    cdef const Controls* controls = splitter.controls
    cdef Spread* spread = &splitter.spread
    cdef View view
    view_variable(
        splitter.sample, controls, node, v, controls.split_form, spread, splitter.spare, &view
    )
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
        split.covered, split.origin = spread.n, criterion.origin
        split.n_children = split.n_children if view.levels and controls.multiway else 2
    return found
