# A split that was searched on some of a node's rows may not know every level of the others.

cdef int place_stray_levels(
    Splitter* splitter, Node* node, const Split* split, int32_t* route
) except -1 nogil:
    """Give each such level to the child whose mean of h is nearest, or on a tie to the heavier.
    Left without a child, its copies would pass for holes.

    `route` is the split's own, and the node holds its sums for the split's variable.
    """
    cdef const Sample* sample = node.sample
    cdef Py_ssize_t v = split.variable, stride = 1 + sample.q, i
    cdef Spread* spread = &splitter.spread
    cdef View view
    view_variable(splitter.controls, node, v, QUADRATIC, spread, splitter.spare, &view)
    cdef const double* sums = variable_sums(sample, view.node, v)
    cdef double* children = take_zeros(sample.arena, split.n_children * stride)
    for i in range(view.levels):
        if route[i] >= 0:
            add_scaled(children + route[i] * stride, 1, sums + i * stride, stride)
    for i in range(sample.table.predictors[v].levels):
        if route[i] < 0 and is_present(sums[i * stride], spread.n):
            route[i] = nearest_child(sample, spread, sums + i * stride, children, split.n_children)
    return give_back(sample.arena, children)


cdef int32_t nearest_child(
    const Sample* sample, const Spread* spread, const double* level, const double* children,
    Py_ssize_t n_children,
) except -1 nogil:
    """`level` is [w, w h], and `children` has the same for each."""
    cdef Py_ssize_t q = sample.q, k, a
    cdef double* gap = take_doubles(sample.arena, 2 * q)
    cdef const double* child
    cdef double distance = 0, least = INFINITY, heaviest = 0
    cdef int32_t best = 0
    for k in range(n_children):
        child = children + k * (1 + q)
        if not child[0] > 0:
            continue
        if spread.rank:
            for a in range(q):
                gap[a] = level[1 + a] / level[0] - child[1 + a] / child[0]
            standardise(<Several*>NULL, sample, spread, 0, gap, gap + q)
            distance = size_of(QUADRATIC, gap + q, spread.width)
        if distance < least * (1 - TIE) or (
            distance <= least * (1 + TIE) and child[0] > heaviest * (1 + TIE)
        ):
            best, least, heaviest = k, distance, child[0]
    give_back(sample.arena, gap)
    return best
