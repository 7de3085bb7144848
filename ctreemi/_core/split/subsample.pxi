# `nodesize`: a large node's split is searched on a sample of its rows.

cdef inline Py_ssize_t stratum_of(const Sample* sample, const Entry* entry) noexcept nogil:
    if sample.n_outcomes > 1 or not sample.outcomes.levels:
        return 0
    return <Py_ssize_t>sample.outcomes.values[entry.row]


cdef int draw_subsample(
    const Sample* sample, const Node* node, Py_ssize_t size, Random* random, double* scratch,
    Node* part,
) except -1 nogil:
    """Rare classes are kept whole, the others share the rest equally, and weights restore the
    proportions. `scratch` holds 4 values for each class.
    """
    cdef Py_ssize_t strata = max(sample.outcomes.levels, 1), e, k
    cdef double* left = scratch  # entries not yet passed
    cdef double* wanted = left + strata
    cdef double* weight = wanted + strata
    cdef double* drawn_weight = weight + strata
    fill_zero(scratch, 4 * strata)
    for e in range(node.count):
        k = stratum_of(sample, node.entries + e)
        left[k] += 1
        weight[k] += node.entries[e].weight
    cdef double quota = 0, room, open_strata
    for _ in range(strata):
        room, open_strata = size, 0
        for k in range(strata):
            room -= left[k] if left[k] <= quota else 0
            open_strata += left[k] > quota
        quota = room / open_strata if open_strata else quota
    for k in range(strata):
        wanted[k] = min(left[k], max(<Py_ssize_t>quota, 1))
    reserve_entries(sample, part, node.count)
    part.count = 0
    for e in range(node.count):
        k = stratum_of(sample, node.entries + e)
        if draw_uniform(random) * left[k] < wanted[k]:
            part.entries[part.count] = node.entries[e]
            part.count += 1
            wanted[k] -= 1
            drawn_weight[k] += node.entries[e].weight
        left[k] -= 1
    for e in range(part.count):
        k = stratum_of(sample, part.entries + e)
        part.entries[e].weight *= weight[k] / drawn_weight[k]
    return 0
