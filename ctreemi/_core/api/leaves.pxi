# Sums by leaf, which for a small tree cost NumPy more to start than to do.

def leaves_of_members(nodes, Py_ssize_t n_members):
    """Each member's leaf, by its number among the leaves."""
    cdef Workspace workspace = Workspace()
    cdef const Record* records = borrow_nodes(workspace, nodes)
    cdef cnp.ndarray result = np.zeros(n_members, np.intp)
    cdef Py_ssize_t* leaves = <Py_ssize_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t leaf = 0, number, i
    for number in range(len(nodes)):
        if records[number].n_children:
            continue
        if not 0 <= records[number].members_start <= records[number].members_stop <= n_members:
            raise ValueError("The tree's members are damaged.")
        for i in range(records[number].members_start, records[number].members_stop):
            leaves[i] = leaf
        leaf += 1
    return result


def moments_by_leaf(leaf, weight, value):
    """Each leaf's total weight, its mean, and its sum of squares about that.

    Negative weights take no mean outside the range of all the values, and no squares below 0.
    """
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t n = len(leaf), count = 0, i, k
    cdef const Py_ssize_t* leaves = borrow_positions(workspace, leaf, 1LL << 31)
    cdef const double* weights = borrow_doubles(workspace, weight, n)
    cdef const double* values = borrow_doubles(workspace, value, n)
    cdef double lowest = INFINITY, highest = -INFINITY
    cdef bint is_signed = False
    for i in range(n):
        count = max(count, leaves[i] + 1)
        is_signed |= weights[i] < 0
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    cdef cnp.ndarray result = np.zeros((3, count))
    cdef double* sizes = <double*>cnp.PyArray_DATA(result)
    cdef double* means = sizes + count
    cdef double* squares = means + count
    # About one of each leaf's own values, so that an offset costs no digits.
    cdef double* origins = <double*>allocate_zeroed(&workspace.arena, count * sizeof(double))
    for i in range(n):
        origins[leaves[i]] = values[i]
    for i in range(n):
        sizes[leaves[i]] += weights[i]
        means[leaves[i]] += weights[i] * (values[i] - origins[leaves[i]])
    for k in range(count):
        means[k] = origins[k] + means[k] / sizes[k]
    for i in range(n):
        squares[leaves[i]] += weights[i] * (values[i] - means[leaves[i]]) ** 2
    if is_signed:
        for k in range(count):
            means[k], squares[k] = min(max(means[k], lowest), highest), max(squares[k], 0)
    return result[0], result[1], result[2]


def scaled_to_totals(records, factors, totals):
    """From LEAF_WEIGHT records: their leaves; their weights times the factors, scaled to add up to
    each leaf's total; and for each leaf the number of equal weights that would be as precise.

    A leaf's weights become 0 if their own sum, or its total, is not positive.
    """
    cdef Workspace workspace = Workspace()
    cdef const LeafWeight* given = <const LeafWeight*>borrow_records(
        workspace, records, LEAF_WEIGHT
    )
    cdef Py_ssize_t n = len(records), count = len(totals), i, k
    cdef const double* multipliers = borrow_doubles(workspace, factors, n)
    cdef const double* wanted = borrow_doubles(workspace, totals, count)
    cdef double* sums = <double*>allocate_zeroed(&workspace.arena, 2 * count * sizeof(double))
    cdef double* squares = sums + count
    cdef cnp.ndarray leaf = np.empty(n, np.intp), weight = np.empty(n), size = np.empty(count)
    cdef Py_ssize_t* leaves = <Py_ssize_t*>cnp.PyArray_DATA(leaf)
    cdef double* weights = <double*>cnp.PyArray_DATA(weight)
    cdef double* sizes = <double*>cnp.PyArray_DATA(size)
    for i in range(n):
        k = leaves[i] = given[i].leaf
        if not 0 <= k < count:
            raise ValueError(f"There is no leaf {k}.")
        weights[i] = given[i].weight * multipliers[i]
        sums[k] += weights[i]
        squares[k] += weights[i] ** 2
    for k in range(count):
        sizes[k] = max(sums[k], 0) ** 2 / max(squares[k], 1e-300)
    for i in range(n):
        k = leaves[i]
        weights[i] = weights[i] * (max(wanted[k], 0) / sums[k]) if sums[k] > 0 else 0
    return leaf, weight, size
