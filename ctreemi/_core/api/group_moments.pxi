# The weighted means of fixed groups of rows, and what their sandwich variance needs.

def group_moments(const Py_ssize_t[::1] group not None, h, weights, Py_ssize_t n_groups):
    """`h` is components x rows. A row in group -1 is left out; `weights` may be None.

    Returns the rows that were used, their shares of their groups' weights, and their scores, which
    are components x rows; then for each group its means, and its sums of the scores' products and
    of the squared shares; and last the covariance over all groups, by the weights' sizes.
    """
    cdef Workspace workspace = Workspace()
    cdef Arena* arena = &workspace.arena
    cdef Py_ssize_t n = group.shape[0], k = len(h), count = 0, i, a, b
    cdef const double* values = borrow_doubles(workspace, h, k * n)
    cdef const double* given = NULL
    if weights is not None:
        given = borrow_doubles(workspace, weights, n)
    cdef int32_t* rows = reserve_ints(arena, NULL, n + 1)
    cdef int32_t* groups = reserve_ints(arena, NULL, n + 1)
    cdef Py_ssize_t highest = -1
    for i in range(n):
        rows[count], groups[count], highest = i, group[i], max(highest, group[i])
        count += group[i] >= 0
    if not (0 <= highest < n_groups < 1LL << 31 and n < 1LL << 31):
        raise ValueError("The groups do not fit their number.")
    shares, scores, squares = np.empty(count), np.empty((k, count)), np.empty(n_groups)
    means, products, overall = np.empty((k, n_groups)), np.empty((k, k, n_groups)), np.empty((k, k))
    cdef double[::1] share = shares, square = squares
    cdef double[:, ::1] score = scores, mean = means, spread = overall
    cdef double[:, :, ::1] product = products
    cdef double* sizes = take_doubles(arena, count)
    cdef double* gaps = take_doubles(arena, k * count)
    cdef double* own
    cdef double whole, origin, centre, freedom
    with nogil:
        for i in range(count):
            share[i] = 1 if given == NULL else given[rows[i]]
            sizes[i] = fabs(share[i])
        sum_by_group(groups, &share[0], NULL, count, &square[0], n_groups)
        for i in range(count):
            share[i] /= square[groups[i]]
        sum_by_group(groups, &share[0], &share[0], count, &square[0], n_groups)
        whole = total_of(sizes, count)
        freedom = whole - long_dot(sizes, sizes, count) / whole
        for a in range(k):
            # About the first row, so that an offset costs no digits.
            own, origin = gaps + a * count, values[a * n + rows[0]]
            for i in range(count):
                own[i] = values[a * n + rows[i]] - origin
            sum_by_group(groups, own, &share[0], count, &mean[a, 0], n_groups)
            centre = long_dot(own, sizes, count) / whole
            for i in range(count):
                score[a, i] = (own[i] - mean[a, groups[i]]) * share[i]
                own[i] -= centre
            for i in range(n_groups):
                mean[a, i] += origin
            for b in range(a + 1):
                sum_by_group(groups, &score[a, 0], &score[b, 0], count, &product[a, b, 0], n_groups)
                memmove(&product[b, a, 0], &product[a, b, 0], n_groups * sizeof(double))
                spread[a, b] = weighted_dot(own, gaps + b * count, sizes, count) / freedom
                spread[b, a] = spread[a, b]
            note_work(arena, count * (a + 4))
    return export(rows, count, INT32), shares, scores, means.T, products.T, squares, overall
