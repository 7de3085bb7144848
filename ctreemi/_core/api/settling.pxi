# Columns that follow from others. Python says how, in `_impute/settling.py`.

cdef int settle_by_function(
    Chain* chain, Completed* table, uint64_t model_seed, uint64_t stream
) except -1 with gil:
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t p = chain.plan.p, n = table.rows.n, c, i, row
    cdef const Field* field
    cdef Census census
    own = export(chain.table.values, p * chain.plan.rows.n, FLOAT64).reshape(p, -1)
    given = own if table == &chain.table else export(table.values, p * n, FLOAT64).reshape(p, n)
    result = (<object>chain.plan.settler)(own, given, model_seed, stream)
    cdef const double* settled = borrow_doubles(workspace, result.ravel(), p * n)
    for c in range(p):
        field = table.rows.fields + c
        census = take_census(settled + c * n, n, field.levels)
        if census.holes or census.huge or census.bad_codes:
            raise ValueError("A formula gave a value that its column cannot hold.")
        for i in range(field.n_holes):
            row = holes_of(field)[i]
            table.values[c * n + row] = settled[c * n + row]
        encode_cells(table, c, holes_of(field), field.n_holes)
    return check_in(chain.arena)


def draw_parts(
    double[:, ::1] cells, double[:, ::1] means, covariance, weights, tolerances, lowest, highest,
    spacing, const uint64_t[::1] seeds,
):
    """Fill the parts that are NaN in `cells`: rows x (parts, then totals). `means` is used up."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t n = len(seeds), size = cells.shape[1], k = len(lowest), i
    if (cells.shape[0], means.shape[0], means.shape[1]) != (n, n, size) or not 0 < k < size:
        raise ValueError("The cells or their means have the wrong shape.")
    cdef Sums sums
    sums.n_parts, sums.size = k, size
    sums.covariance = borrow_doubles(workspace, covariance.ravel(), size * size)
    sums.weights = borrow_doubles(workspace, weights.ravel(), (size - k) * k)
    sums.tolerances = borrow_doubles(workspace, tolerances, size - k)
    sums.lowest = borrow_doubles(workspace, lowest, k)
    sums.highest = borrow_doubles(workspace, highest, k)
    sums.spacing = borrow_doubles(workspace, spacing, k)
    cdef double* scratch = reserve_doubles(&workspace.arena, NULL, 2 * (size + 1) * size)
    with nogil:
        for i in range(n):
            draw_row_parts(&sums, &cells[i, 0], &means[i, 0], scratch, seeds[i])
            note_work(&workspace.arena, size * size * size)
