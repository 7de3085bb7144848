# What a forest does for a new row beside descending: it draws for its holes, and finds neighbours.

N_STEPS_PER_DRAW = STEPS_PER_DRAW


def draw_for_holes(layout, precision, means, scales, offsets, normals, known, holes, asked, keys):
    """Holes x draws, row by row: a quantity's normal scores, or the numbers of a category's levels.

    `layout` has for each predictor its number of coded columns, whether those are levels, and which
    of them means a skip, or their number. `known` is rows x coded columns, with 0 for the unknown.
    `holes` and `asked` are rows x predictors. Each row's key settles its random numbers.
    """
    cdef Workspace workspace = Workspace()
    cdef Arena* arena = &workspace.arena
    cdef HoleModel model
    widths, by_level, skipped = layout
    cdef Py_ssize_t n = len(keys), p = len(widths), q = len(means), row, last = -1, i
    model.p, model.q, model.n_draws = p, q, len(normals) // STEPS_PER_DRAW
    model.by_level = <const uint8_t*>borrow(workspace, by_level, cnp.NPY_BOOL, p)
    if not (
        0 < model.n_draws <= MOST_DRAWS and widths.sum() == q and widths.min() > 0
        and np.all(by_level | (widths == 1))
    ):
        raise ValueError("The forest's model for holes is damaged.")
    model.starts = borrow_positions(workspace, np.append(0, widths.cumsum()), q + 1)
    model.skipped = borrow_codes(workspace, skipped, p, q + 1)
    model.precision = borrow_doubles(workspace, precision, q * q)
    model.means = borrow_doubles(workspace, means, q)
    model.scales = borrow_doubles(workspace, scales, q)
    model.offsets = borrow_doubles(workspace, offsets, q)
    model.normals = borrow_doubles(workspace, normals, model.n_draws * STEPS_PER_DRAW)
    cdef const double* cells = borrow_doubles(workspace, known, n * q)
    cdef const uint8_t* lacks = <const uint8_t*>borrow(workspace, holes, cnp.NPY_BOOL, n * p)
    cdef const uint8_t* was_asked = <const uint8_t*>borrow(workspace, asked, cnp.NPY_BOOL, n * p)
    cdef const uint64_t* row_keys = <const uint64_t*>borrow(workspace, keys, cnp.NPY_UINT64, n)
    flags = np.asarray(holes, bool).reshape(n, p)
    counts = np.append(0, np.count_nonzero(flags, axis=1).cumsum())
    cdef const Py_ssize_t* firsts = borrow_positions(workspace, counts, n * p + 1)
    # Rows with the same holes come together, and share one factor.
    by_pattern = np.argsort(flags @ first_bits(np.arange(p)))
    cdef const Py_ssize_t* order = borrow_positions(workspace, by_pattern, n)
    draws = np.empty((firsts[n], model.n_draws))
    cdef double* found = <double*>cnp.PyArray_DATA(draws)
    cdef HolePattern* pattern = <HolePattern*>allocate_zeroed(arena, sizeof(HolePattern))
    pattern.predictors, pattern.places = reserve_ints(arena, NULL, p), reserve_ints(arena, NULL, p)
    pattern.columns = reserve_ints(arena, NULL, q)
    with nogil:
        for i in range(n):
            row = order[i]
            if last < 0 or memcmp(lacks + row * p, lacks + last * p, p):
                settle_pattern(arena, &model, lacks + row * p, pattern)
            last = row
            draw_holes_of_row(
                arena, &model, pattern, cells + row * q, was_asked + row * p, row_keys[row],
                found + firsts[row] * model.n_draws,
            )
    return draws


cdef class LeafCompany:
    """The n training rows in each tree's leaves, checked once. Several threads may use it at once.

    `rows` lists each leaf's in order. `starts` says where those begin, and `first_leaves` where
    each tree's leaves do; both end with the total. Each `leaves` is trees x new rows; -1 skips one.
    """

    cdef Workspace workspace
    cdef LeafMembers members

    def __cinit__(self, rows, starts, first_leaves, Py_ssize_t n):
        cdef LeafMembers* own = &self.members
        self.workspace, own.n, own.n_trees = Workspace(), n, len(first_leaves) - 1
        if own.n_trees < 1 or not 0 < n < 1LL << 31 or np.diff(first_leaves).min() < 1:
            raise ValueError("A forest needs rows, and trees with leaves.")
        own.rows = borrow_codes(self.workspace, rows, len(rows), n)
        own.starts = borrow_positions(self.workspace, starts, len(rows) + 1)
        own.first_leaves = borrow_positions(self.workspace, first_leaves, len(starts))

    cdef const int32_t* read_leaves(self, Workspace workspace, object leaves) except? NULL:
        cdef Py_ssize_t count = leaves.shape[1], t, i
        cdef const Py_ssize_t* firsts = self.members.first_leaves
        cdef const int32_t* found = <const int32_t*>borrow(
            workspace, leaves, cnp.NPY_INT32, self.members.n_trees * count
        )
        cdef int32_t highest
        for t in range(self.members.n_trees):
            highest = 0
            for i in range(count):
                highest = max(highest, found[t * count + i])
            if highest >= firsts[t + 1] - firsts[t]:
                raise ValueError("A tree has no such leaf.")
        return found

    def each(self, leaves):
        """Yield each new row's neighbours, and their weights."""
        cdef Workspace workspace = Workspace()
        cdef Arena* arena = &workspace.arena
        cdef const int32_t* found = self.read_leaves(workspace, leaves)
        cdef Py_ssize_t count = leaves.shape[1], n = self.members.n, size, i
        cdef LeafSpan* spans = <LeafSpan*>take(arena, self.members.n_trees * sizeof(LeafSpan))
        cdef int32_t* rows = take_ints(arena, n + 1)
        cdef double* weights = take_doubles(arena, n)
        cdef double* totals = take_zeros(arena, n)
        for i in range(count):
            size = list_leaves(&self.members, found + i, count, spans)
            size = merge_leaves(spans, size, totals, rows, weights)
            yield export(rows, size, INT32), export(weights, size, FLOAT64)

    def quantile_rows(self, leaves, shares):
        """New rows x shares: the first training row at or before which that share of the weight
        lies, or -1 for a row with no neighbour.
        """
        cdef Workspace workspace = Workspace()
        cdef Arena* arena = &workspace.arena
        cdef const int32_t* found = self.read_leaves(workspace, leaves)
        cdef Py_ssize_t count = leaves.shape[1], width = len(shares), size, i, k
        order = np.argsort(shares)
        cdef const double* rising = borrow_doubles(workspace, np.take(shares, order), width)
        result = np.empty((count, width), np.intp)
        cdef Py_ssize_t* rows = <Py_ssize_t*>cnp.PyArray_DATA(result)
        cdef LeafSpan* spans = <LeafSpan*>take(arena, self.members.n_trees * sizeof(LeafSpan))
        cdef double* wanted = take_doubles(arena, width)
        with nogil:
            for i in range(count):
                size = list_leaves(&self.members, found + i, count, spans)
                for k in range(width):
                    wanted[k] = rising[k] * size * (1 - 1e-12)
                find_rows_at(
                    arena, spans, size, 0, self.members.n - 1, wanted, width, rows + i * width
                )
                note_work(arena, 50 * (size + 1) * (width + 1))
        return result.take(order.argsort(), axis=1)
