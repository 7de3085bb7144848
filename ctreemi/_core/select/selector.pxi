# What every selector does alike.

cdef Selector* new_selector(
    size_t size, const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    """A zeroed struct of this size, whose hooks do nothing. Its kind sets at least `choose`."""
    cdef Selector* selector = <Selector*>allocate_zeroed(sample.arena, size)
    selector.begin, selector.enter, selector.follow = begin_plainly, enter_plainly, follow_plainly
    selector.controls, selector.fitted = controls, fitted
    selector.used = <uint8_t*>reserve(sample.arena, NULL, sample.table.p)
    init_splitter(&selector.splitter, sample, controls)
    return selector


cdef int begin_plainly(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    return 0


cdef int enter_plainly(Selector* selector, Node* node, Record* record) except -1 nogil:
    return 0


cdef int follow_plainly(Selector* selector, Py_ssize_t number, Py_ssize_t first) except -1 nogil:
    return 0


cdef int begin_tree(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    seed_random(&selector.random, seed)
    memset(selector.used, 0, root.sample.table.p)
    selector.n_used = 0
    return selector.begin(selector, root, seed)


cdef int follow_split(Selector* selector, Py_ssize_t number, Py_ssize_t first) except -1 nogil:
    cdef Py_ssize_t v = selector.fitted.records[number].variable
    selector.n_used += not selector.used[v]
    selector.used[v] = selector.used[twin_of(selector.controls, v)] = True
    return selector.follow(selector, number, first)


cdef inline bint may_split(const Controls* controls, const Record* record) noexcept nogil:
    return record.weight >= controls.minsplit * (1 - TIE) and record.depth < controls.maxdepth


cdef inline bint needs_left_to_right(const Selector* selector) noexcept nogil:
    """With `maxvar`, the result depends on the order in which children are grown."""
    return selector.controls.maxvar > 0


cdef uint8_t* take_candidates(Selector* selector, const Sample* sample) except NULL nogil:
    """Mark the predictors that `maxvar` and `mtry` leave to be tested."""
    cdef const Controls* controls = selector.controls
    cdef Py_ssize_t p = sample.table.p, left = 0, wanted = controls.mtry, v
    cdef uint8_t* marks = <uint8_t*>take(sample.arena, p)
    for v in range(p):
        marks[v] = selector.used[v] or not 0 < controls.maxvar <= selector.n_used
        left += marks[v] if twin_of(controls, v) >= v else 0
    if controls.mtry:
        for v in range(p):
            if twin_of(controls, v) < v:
                marks[v] = marks[twin_of(controls, v)]
            elif marks[v]:
                marks[v] = draw_below(&selector.random, left) < wanted
                wanted -= marks[v]
                left -= 1
    return marks


cdef int split_on(
    Selector* selector, Node* node, Py_ssize_t v, double weight, Split* split
) except -1 nogil:
    """Find the best admissible split on predictor v, and return whether there is one."""
    cdef double least = least_child(selector.controls, weight)
    split.score = ANY_SCORE
    if 0 < selector.controls.nodesize < node.count and find_split_on_subsample(
        &selector.splitter, node, v, least, &selector.random, split
    ) and influence_admits(node, split):
        return True
    while True:
        split.score = ANY_SCORE
        if not find_split(&selector.splitter, node, v, least, split):
            return False
        if influence_admits(node, split):
            return True
        if split.n_children > 2 or selector.controls.multiway and split.rule.route != NULL:
            return False
        least = max(least, min(split.left, split.covered - split.left)) * LIMIT_GROWTH
