# The pooled test in a clustered or weighted sample.
#
# In each imputation, every cluster's sums lose its predicted effect, as in the observed test. The
# variance within imputations is that of the clusters' totals.

cdef int test_pooled_in_clusters(
    Guard* guard, const Node* node, Py_ssize_t v, const Aim* aim, double* p_value, double* fmi
) except -1 nogil:
    cdef Arena* arena = guard.evidence.arena
    cdef Py_ssize_t m = node.sample.table.m, count, c
    cdef ScoredEntries scored
    aim_guard(guard, v, aim, m)
    cdef Entry* entries = <Entry*>take(arena, node.count * sizeof(Entry))
    cdef int32_t* starts = take_ints(arena, node.count + 2)
    count = sort_by_cluster(guard.evidence, node, entries, starts)
    cdef Pairs* by_imputation = <Pairs*>take_zeros(arena, 4 * (2 * (m + 1) + count))
    cdef Pairs* by_cluster = by_imputation + m + 1
    guard.by_imputation = by_cluster + count
    take_scored_entries(guard, entries, node.count, &scored)
    for c in range(count):
        if sum_pairs(guard, &scored, starts[c], starts[c + 1]):
            pass_on_each(guard.by_imputation, m, aim.ratio, by_imputation, by_cluster + c)
        else:
            pass_on(guard.by_imputation[m], m, aim.ratio, by_imputation + m, by_cluster + c)
    pool_clusters(by_imputation, m, by_cluster, count, p_value, fmi)
    return give_back(arena, entries)


cdef Py_ssize_t sort_by_cluster(
    const Evidence* evidence, const Node* node, Entry* entries, int32_t* starts
) except -1 nogil:
    """Copy the node's entries, with their survey weights. Return the number of clusters."""
    cdef const Sampling* sampling = &evidence.sampling
    cdef int32_t* cluster = take_ints(evidence.arena, 3 * node.count)
    cdef int32_t* rows = cluster + node.count
    cdef int32_t* order = rows + node.count
    cdef Py_ssize_t e
    for e in range(node.count):
        rows[e] = node.entries[e].row
    cdef Py_ssize_t count = renumber(
        sampling.clusters, rows, node.count, evidence.local_number, cluster
    )
    sort_by_group(cluster, node.count, count, order, starts)
    for e in range(node.count):
        entries[e] = node.entries[order[e]]
        if sampling.weights != NULL:
            entries[e].weight *= sampling.weights[entries[e].row]
    give_back(evidence.arena, cluster)
    return count


cdef inline void pass_on(
    Pairs sums, double copies, double ratio, Pairs* of_imputation, Pairs* of_cluster
) noexcept nogil:
    """Add one cluster's sums, less its predicted effect, which hold in this many imputations."""
    cdef double shrinkage = shrinkage_for(ratio, sums.count), kept = 1 - shrinkage * sums.count
    sums = Pairs(
        kept * sums.count, kept * sums.g, kept * sums.h, sums.gh - shrinkage * sums.g * sums.h
    )
    add_scaled(<double*>of_imputation, 1, <const double*>&sums, 4)
    add_scaled(<double*>of_cluster, copies, <const double*>&sums, 4)


cdef void pass_on_each(
    Pairs* own, Py_ssize_t m, double ratio, Pairs* by_imputation, Pairs* of_cluster
) noexcept nogil:
    """For a cluster that differs between imputations. Its sums for those are then cleared."""
    cdef Py_ssize_t j
    for j in range(m):
        add_scaled(<double*>(own + j), 1, <const double*>(own + m), 4)
        pass_on(own[j], 1, ratio, by_imputation + j, of_cluster)
        own[j] = Pairs(0, 0, 0, 0)


cdef void pool_clusters(
    const Pairs* each, Py_ssize_t m, const Pairs* by_cluster, Py_ssize_t count, double* p_value,
    double* fmi,
) noexcept nogil:
    cdef Pairs whole = sum_imputations(each, m)
    p_value[0] = 1
    if not whole.count > 0:
        return
    cdef double g = whole.g / whole.count, h = whole.h / whole.count, within = 0
    cdef double crossed = sum_about(&whole, g, h)
    cdef Py_ssize_t c
    for c in range(count):
        within += (
            sum_about(by_cluster + c, g, h) - crossed * by_cluster[c].count / whole.count
        ) ** 2
    if crossed:
        within = max(within, DUST * crossed * crossed)
        refer_to_rubin(crossed / m, within / m / m, each, m, &whole, p_value, fmi)
