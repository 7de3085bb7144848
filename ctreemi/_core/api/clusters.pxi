# The clusters of a table to impute, and of new rows.

cdef int read_clusters(Workspace workspace, object source, Rows* rows) except -1:
    rows.n_clusters = len(source.ids)
    rows.clusters = borrow_codes(workspace, source.clusters, rows.n, rows.n_clusters)
    if not np.bincount(source.clusters, minlength=rows.n_clusters).all():
        raise ValueError("A cluster has no row.")
    return 0


cdef int read_nesting(Workspace workspace, object source, object fields, Plan* plan) except -1:
    cdef Py_ssize_t c
    read_clusters(workspace, source, &plan.rows)
    for c in range(plan.p):
        plan.rows.fields[c].cluster_level = fields[c].position in source.cluster_level
    return lay_out_upper_plan(&workspace.arena, plan)


cdef const uint64_t* read_new_clusters(
    Workspace workspace, object source, const Plan* plan, Rows* rows
) except NULL:
    """Return the clusters' keys."""
    cdef Py_ssize_t j
    read_clusters(workspace, source, rows)
    rows.known = <const int32_t*>borrow(workspace, source.known, cnp.NPY_INT32, rows.n_clusters)
    for j in range(rows.n_clusters):
        if rows.known[j] >= plan.rows.n_clusters:
            raise ValueError(f"There is no cluster {rows.known[j]}.")
    lay_out_clusters(&workspace.arena, rows, plan.p)
    return <const uint64_t*>borrow(workspace, source.keys, cnp.NPY_UINT64, rows.n_clusters)
