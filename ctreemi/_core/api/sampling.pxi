# Reading how a table's rows were sampled.

cdef int read_background(
    Workspace workspace, Columns auxiliaries, object sampling, Background* background
) except -1:
    workspace.arrays.append(auxiliaries)
    background.auxiliaries, background.n_auxiliaries = auxiliaries.columns, auxiliaries.count
    return read_sampling(workspace, sampling, auxiliaries.n, &background.sampling)


cdef int read_sampling(
    Workspace workspace, object source, Py_ssize_t n, Sampling* sampling
) except -1:
    """From None, or from the clusters, their strata and the weights, which may be None."""
    memset(sampling, 0, sizeof(Sampling))
    if source is None:
        return 0
    clusters, strata, weights = source
    sampling.n_clusters = len(strata)
    sampling.clusters = borrow_codes(workspace, clusters, n, len(strata))
    sampling.strata = borrow_codes(workspace, strata, len(strata), len(strata))
    if weights is not None:
        if not np.all((weights >= 0) & (weights < 2.0 ** 32)):
            raise ValueError("Survey weights must be scaled to a mean near 1, and not be negative.")
        sampling.weights = borrow_doubles(workspace, weights, n)
    return 0
