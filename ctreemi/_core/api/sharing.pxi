# Sharing new rows among the leaves, from Python.

N_SIDE_TERMS = MOST_SIDE_TERMS


cdef class RowSharer:
    """Shares some rows among a tree's leaves. One thread may use it at a time.

    `values` maps a predictor's number to its column, and needs those that the tree splits on.
    `models` maps a node to its side model, and `sizes` has a number for every node.
    """

    cdef Workspace workspace
    cdef Sharing sharing
    cdef Py_ssize_t p
    cdef double** shuffled  # a buffer for each twin

    def __cinit__(self, structure, dict models, sizes, dict values, Py_ssize_t n):
        self.workspace, self.p = Workspace(), len(structure.predictors)
        cdef Arena* arena = &self.workspace.arena
        cdef Sharing* sharing = &self.sharing
        cdef Predictor* predictor = <Predictor*>reserve(arena, NULL, sizeof(Predictor))
        cdef Py_ssize_t count = len(structure.nodes), n_leaves = 0, v, node
        if n >= 1LL << 31:
            raise ValueError(f"{n:,} rows are too many to predict at once.")
        read_tree(self.workspace, structure, values, n, predictor)
        sharing.arena, sharing.fitted, sharing.n, sharing.n_slopes = arena, predictor.fitted, n, 1
        sharing.sizes = borrow_doubles(self.workspace, sizes, count)
        sharing.columns = <const double**>allocate_zeroed(arena, self.p * sizeof(double*))
        self.shuffled = <double**>allocate_zeroed(arena, 2 * sizeof(double*))
        for v in range(self.p):
            if v in values:
                sharing.columns[v] = borrow_doubles(self.workspace, values[v], n)
            if predictor.sources[v].data != NULL:
                check_new_values(
                    sharing.columns[v], n, predictor.sources[v].levels, structure.predictors[v]
                )
        sharing.pending = <Arrival*>allocate_zeroed(arena, count * sizeof(Arrival))
        sharing.models = <SideModel*>allocate_zeroed(arena, count * sizeof(SideModel))
        sharing.leaf_numbers = <Py_ssize_t*>reserve(arena, NULL, count * sizeof(Py_ssize_t))
        for node in range(count):
            sharing.leaf_numbers[node] = n_leaves
            n_leaves += not sharing.fitted.records[node].n_children
            if node in models:
                self.read_model(models[node], node)

    cdef int read_model(self, object given, Py_ssize_t node) except -1:
        (variables, levels, centres, scales), means, covariance = given
        cdef Py_ssize_t k = len(variables)
        cdef Py_ssize_t n_children = self.sharing.fitted.records[node].n_children
        cdef SideModel* model = self.sharing.models + node
        if k > MOST_SIDE_TERMS:
            raise ValueError(f"A side model has {k} terms.")
        model.n_terms, model.variables = k, borrow_positions(self.workspace, variables, self.p)
        model.levels = <Py_ssize_t*>borrow(self.workspace, levels, cnp.NPY_INTP, k)
        model.centres = borrow_doubles(self.workspace, centres, k)
        model.scales = borrow_doubles(self.workspace, scales, k)
        model.means = borrow_doubles(self.workspace, means, k * n_children)
        model.covariance = borrow_doubles(self.workspace, covariance, k * k)
        return 0

    def parts(self, rows, twins=(), donors=None):
        """For each part of these rows: its row's place among them, its leaf, and its share.

        Each row takes its values of the `twins`, one or two predictors, from the one of `donors`
        that stands beside it.
        """
        cdef Workspace call = Workspace()
        cdef Sharing* sharing = &self.sharing
        cdef Py_ssize_t count = len(rows), n_twins = len(twins), i, k
        if n_twins > 2 or n_twins and len(donors) != count:
            raise ValueError("Each row needs a donor, for at most two predictors.")
        cdef const Py_ssize_t* own = borrow_positions(call, rows, sharing.n)
        cdef const Py_ssize_t* variables = borrow_positions(call, twins, self.p)
        cdef const Py_ssize_t* others = borrow_positions(call, donors if n_twins else [], sharing.n)
        cdef const double** columns = sharing.columns
        cdef const double** seen = <const double**>reserve(
            &call.arena, NULL, self.p * sizeof(double*)
        )
        memcpy(seen, columns, self.p * sizeof(double*))
        for k in range(n_twins):
            if columns[variables[k]] != NULL:
                self.shuffled[k] = reserve_doubles(sharing.arena, self.shuffled[k], sharing.n)
                seen[variables[k]] = self.shuffled[k]
                for i in range(count):
                    self.shuffled[k][own[i]] = columns[variables[k]][others[i]]
        sharing.columns, sharing.n_found, i = seen, 0, 0
        try:
            with nogil:
                while i < count:
                    share_block(sharing, own, i, min(count - i, SHARED_ROWS_PER_BLOCK))
                    i += SHARED_ROWS_PER_BLOCK
        finally:
            sharing.columns = columns
        return (
            export(sharing.found_rows, sharing.n_found, np.dtype(np.intp)),
            export(sharing.found_leaves, sharing.n_found, np.dtype(np.intp)),
            export(sharing.found_shares, sharing.n_found, FLOAT64),
        )

    def cells_read(self):
        """Predictors x rows: the cells on which the rows' parts depend."""
        cdef Sharing* sharing = &self.sharing
        cdef cnp.ndarray reads = np.zeros((self.p, sharing.n), bool)
        cdef Py_ssize_t start, size = SHARED_ROWS_PER_BLOCK
        sharing.reads = <uint8_t*>cnp.PyArray_DATA(reads)
        try:
            for start in range(0, sharing.n, size):
                self.parts(np.arange(start, min(start + size, sharing.n)))
        finally:
            sharing.reads = NULL
        return reads


def standardise_terms(double[:, ::1] cells not None, levels, centres, scales):
    """Turn terms x rows, of their predictors' cells, into a side model's scores."""
    cdef Py_ssize_t t
    if cells.shape[1]:
        for t in range(cells.shape[0]):
            standardise_term(&cells[t, 0], cells.shape[1], levels[t], centres[t], scales[t])


def average_of_parts(rows, leaves, shares, by_leaf, Py_ssize_t n):
    """For each of n rows, the sum of its parts' shares times their leaves' rows of `by_leaf`."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t count = len(rows), n_leaves, width, i
    n_leaves, width = by_leaf.shape
    cdef const Py_ssize_t* row = <Py_ssize_t*>borrow(workspace, rows, cnp.NPY_INTP, count)
    cdef const Py_ssize_t* leaf = <Py_ssize_t*>borrow(workspace, leaves, cnp.NPY_INTP, count)
    cdef const double* share = borrow_doubles(workspace, shares, count)
    cdef const double* table = borrow_doubles(workspace, by_leaf, n_leaves * width)
    cdef cnp.ndarray result = np.zeros((n, width))
    cdef double* sums = <double*>cnp.PyArray_DATA(result)
    for i in range(count):
        if not (0 <= row[i] < n and 0 <= leaf[i] < n_leaves):
            raise ValueError(f"There is no row {row[i]} in leaf {leaf[i]}.")
        if width == 1:
            sums[row[i]] += share[i] * table[leaf[i]]
        else:
            add_scaled(sums + row[i] * width, share[i], table + leaf[i] * width, width)
    return result
