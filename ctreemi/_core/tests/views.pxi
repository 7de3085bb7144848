# What the test and the split search see of a predictor's holes and light levels.

cdef inline Policy policy_of(const Controls* controls, Py_ssize_t v) noexcept nogil:
    return MAJORITY if controls.policies == NULL else <Policy>controls.policies[v]


cdef inline Py_ssize_t twin_of(const Controls* controls, Py_ssize_t v) noexcept nogil:
    return v if controls.twins == NULL else controls.twins[v]


cdef int drop_levels(
    const Sample* sample, const Node* node, Py_ssize_t v, double least, Node* part
) except -1 nogil:
    """Put in `part` the copies whose level has at least this weight in the node."""
    cdef const Column* column = sample.table.predictors + v
    cdef const double* sums = variable_sums(sample, node, v)
    cdef Py_ssize_t e, level, count = 0
    cdef Entry entry
    cdef uint64_t rest
    keep_observed(sample, node, column, part)
    for e in range(part.count):
        entry = part.entries[e]
        rest = entry.mask
        while rest:
            level = <Py_ssize_t>value_at(column, entry.row, entry.first + lowest_bit(rest))
            if sums[level * (1 + sample.q)] < least:
                entry.mask ^= <uint64_t>1 << lowest_bit(rest)
            rest &= rest - 1
        part.entries[count] = entry
        count += entry.mask != 0
    part.count = count
    return 0


cdef void merge_into_holes(
    const Sample* sample, const Node* node, Py_ssize_t v, double least, Node* merged
) noexcept nogil:
    """Copy v's sums, with the holes and the levels that are too light as one more level."""
    cdef Py_ssize_t stride = 1 + sample.q, levels = sample.table.predictors[v].levels, i
    cdef double* sums = variable_sums(sample, merged, v)
    merged.sample = sample
    copy_values(merged.origin, node.origin, sample.q)
    copy_values(sums, variable_sums(sample, node, v), levels * stride)
    copy_values(sums + levels * stride, hole_moments(sample, node, v), stride)
    for i in range(levels):
        if sums[i * stride] < least:
            add_scaled(sums + levels * stride, 1, sums + i * stride, stride)
            fill_zero(sums + i * stride, stride)


cdef inline bint has_light_level(
    const Sample* sample, const Node* node, Py_ssize_t v, double least
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double weight
    if least <= 0:
        return False
    for i in range(sample.table.predictors[v].levels):
        weight = variable_sums(sample, node, v)[i * (1 + sample.q)]
        if weight < least and is_present(weight, node.sums[0]):
            return True
    return False


cdef int view_variable(
    const Controls* controls, Node* node, Py_ssize_t v, Form form, Spread* spread, Node* spare,
    View* view,
) except -1 nogil:
    """Also describe h, in `spread`, over the rows that the view covers."""
    cdef const Sample* sample = node.sample
    cdef bint light = has_light_level(sample, node, v, controls.mincatsize)
    view.node, view.levels = node, sample.table.predictors[v].levels
    view.with_holes = policy_of(controls, v) == SEARCH and (
        light or is_present(hole_moments(sample, node, v)[0], node.sums[0])
    )
    if view.with_holes:
        describe_node(node, form, spread)
        if view.levels:
            merge_into_holes(sample, node, v, controls.mincatsize, spare)
            view.node, view.levels = spare, view.levels + 1
    elif light:
        drop_levels(sample, node, v, controls.mincatsize, spare)
        view.node = spare
        spread.n = spread.rank = 0
        if spare.count:
            centre_outcome(sample, spare)
            centre_variable(sample, spare, v)
            describe_observed(spare, v, form, spread, spare)
    else:
        view.node = describe_observed(node, v, form, spread, spare)
    return 0
