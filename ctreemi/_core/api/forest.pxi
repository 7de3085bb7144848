# Growing a forest's trees, and applying them, from Python.
#
# A tree is a tuple of its twigs, its sides and its leaves' values. `bags` has a row for each tree,
# with a bit for each of the table's rows. `report` is called now and then with the trees done.

TWIG = np.dtype([("threshold", "f8"), ("variable", "i4"), ("first_child", "i4")])


def draw_bags(units, Py_ssize_t n_units, Py_ssize_t wanted, const uint64_t[::1] seeds):
    """For each seed, the rows of `wanted` of the units, which number each row's from 0."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t n = len(units), t
    cdef const int32_t* numbers = borrow_codes(workspace, units, n, n_units)
    bags = np.zeros((len(seeds), (n + 7) // 8), np.uint8)
    cdef uint8_t[:, ::1] bits = bags
    with nogil:
        for t in range(seeds.shape[0]):
            draw_bag(&workspace.arena, numbers, n, n_units, wanted, seeds[t], &bits[t, 0])
    return bags


cdef class SampledSelector(SelectorKind):
    """A forest's choice."""

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        return new_sampled(sample, controls, fitted)


cdef class Planter(TreeGrower):
    """Grows a forest's trees on one complete table. Several threads may use it at once."""

    def plant(self, chosen, const uint8_t[:, ::1] bags, const uint64_t[::1] seeds, targets, report):
        """Return the chosen trees. Their leaves average `targets`, which is rows x width."""
        cdef Workspace workspace = Workspace(report)
        cdef Arena* arena = &workspace.arena
        cdef Py_ssize_t n = self.predictors.n, width = targets.shape[1], t, i
        if self.predictors.m != 1 or self.controls.multiway or self.controls.maxsurrogate:
            raise ValueError("A forest's tree has one table, and splits it two ways.")
        check_bags(bags, len(seeds), n)
        cdef const double* cells = borrow_doubles(workspace, targets, n * width)
        cdef const Py_ssize_t* numbers = borrow_positions(workspace, chosen, len(seeds))
        cdef Grower* grower = self.start(arena)
        cdef double* counts = reserve_doubles(arena, NULL, n)
        cdef Sapling tree
        trees = []
        for t in range(len(chosen)):
            with nogil:
                for i in range(n):
                    counts[i] = in_bag(&bags[numbers[t], 0], i)
                grow_tree(grower, counts, seeds[numbers[t]])
                take_sapling(arena, grower.fitted, self.predictors.columns, cells, width, &tree)
            trees.append((
                export(tree.twigs, tree.n_twigs, TWIG),
                export(tree.sides, tree.n_sides, np.dtype(np.uint8)),
                export(tree.values, tree.n_leaves * width, FLOAT64).reshape(-1, width),
            ))
            give_back(arena, tree.twigs)
            arena.progress += 1
        check_in(arena)
        return trees


cdef int check_bags(const uint8_t[:, ::1] bags, Py_ssize_t n_trees, Py_ssize_t n) except -1:
    if bags is None or bags.shape[0] != n_trees or bags.shape[1] != (n + 7) // 8 or not n:
        raise ValueError("The bags do not fit the trees and the rows.")
    return 0


cdef class Grove:
    """Some trees, checked once. Several threads may use it at once.

    `levels` has each predictor's number of them, or 0 unless it is nominal. Each `x` is rows x
    predictors, with no holes.
    """

    cdef Workspace workspace
    cdef Sapling* trees
    cdef const int32_t* levels
    cdef readonly Py_ssize_t count, p, width

    def __cinit__(self, trees, levels, Py_ssize_t width):
        self.workspace = Workspace()
        self.count, self.p, self.width = len(trees), len(levels), width
        self.levels = borrow_codes(self.workspace, levels, self.p, 1LL << 31)
        self.trees = <Sapling*>reserve(&self.workspace.arena, NULL, self.count * sizeof(Sapling))
        cdef Sapling* tree = self.trees
        for twigs, sides, values in trees:
            tree.n_twigs, tree.n_sides, tree.n_leaves = len(twigs), len(sides), len(values)
            tree.twigs = <const Twig*>borrow_records(self.workspace, twigs, TWIG)
            tree.sides = <const uint8_t*>borrow_records(self.workspace, sides, np.uint8)
            tree.values = borrow_doubles(self.workspace, values, tree.n_leaves * width)
            if width < 1 or not is_sound_sapling(tree, self.levels, self.p):
                raise ValueError("The forest's trees are damaged.")
            tree += 1

    cdef int read_plot(self, Workspace workspace, object x, Plot* plot) except -1:
        cdef Py_ssize_t i, v
        cdef double value
        cdef bint is_sound = len(x) < 1LL << 31
        plot.n, plot.p, plot.levels = len(x), self.p, self.levels
        plot.x = borrow_doubles(workspace, x, plot.n * plot.p)
        for i in range(plot.n):
            for v in range(plot.p):
                value = plot.x[i * plot.p + v]
                is_sound &= 0 <= value < plot.levels[v] if plot.levels[v] else value == value
        if not is_sound:
            raise ValueError("A forest's rows must have no hole, and no code beyond the levels.")
        return 0

    def votes(self, chosen, x, bags=None, rows=None, report=None):
        """For each row: the sums of its leaves' values in the chosen trees, and then their number.

        With `bags`, a tree counts only if it lacks the row, whose place in the table is in `rows`.
        """
        cdef Workspace workspace = Workspace(report)
        cdef Arena* arena = &workspace.arena
        cdef Plot plot
        self.read_plot(workspace, x, &plot)
        cdef const Py_ssize_t* numbers = borrow_positions(workspace, chosen, self.count)
        cdef const uint8_t[:, ::1] bits = bags
        cdef const Py_ssize_t* in_table = NULL
        cdef const uint8_t* bag = NULL
        if bags is not None:
            check_bags(bits, self.count, 8 * bits.shape[1])
            if len(rows) != plot.n:
                raise ValueError("Each row needs its place in the table.")
            in_table = borrow_positions(workspace, rows, 8 * bits.shape[1])
        votes = np.zeros((plot.n, self.width + 1))
        cdef double* sums = <double*>cnp.PyArray_DATA(votes)
        cdef Py_ssize_t n_chosen = len(chosen), start = 0, stop, t, count
        # A large tree is better kept in the cache than the rows are.
        cdef Py_ssize_t size = max(CELLS_AT_ONCE // max(plot.p, 1), 16 * self.trees.n_twigs)
        cdef int32_t* own = reserve_ints(arena, NULL, min(size, plot.n))
        with nogil:
            while start < plot.n:
                stop = min(start + size, plot.n)
                for t in range(n_chosen):
                    if in_table != NULL:
                        bag = &bits[numbers[t], 0]
                    count = list_out_of_bag(bag, in_table, start, stop, own)
                    add_votes(arena, self.trees + numbers[t], &plot, own, count, self.width, sums)
                start = stop
        return votes

    def leaves(self, chosen, x):
        """The chosen trees x rows: each row's leaf, by its number in that tree."""
        cdef Workspace workspace = Workspace()
        cdef Plot plot
        self.read_plot(workspace, x, &plot)
        cdef const Py_ssize_t* numbers = borrow_positions(workspace, chosen, self.count)
        cdef const int32_t* rows = borrow_codes(
            workspace, np.arange(plot.n, dtype=INT32), plot.n, plot.n
        )
        leaves = np.empty((len(chosen), plot.n), INT32)
        cdef int32_t* found = <int32_t*>cnp.PyArray_DATA(leaves)
        cdef Py_ssize_t n_chosen = len(chosen), t
        with nogil:
            for t in range(n_chosen):
                descend_rows(self.trees + numbers[t], &plot, rows, plot.n, found + t * plot.n)
                note_work(&workspace.arena, 20 * plot.n)
        return leaves

    def rises(
        self, chosen, x, targets, known, const uint8_t[:, ::1] bags, const uint64_t[::1] seeds,
        cells=None, report=None,
    ):
        """The rise in out-of-bag squared error when each predictor is permuted: its mean in each of
        the chosen trees, as trees x predictors; and its sum over them, as predictors x rows.

        `x` is the table's. Only the cells that are `known`, predictors x rows, take part. With
        `cells`, in the same shape, they are permuted among the rows that have the same number.
        """
        cdef Workspace workspace = Workspace(report)
        cdef Plot plot
        cdef Shuffler own
        self.read_plot(workspace, x, &plot)
        check_bags(bags, self.count, plot.n)
        if len(seeds) != self.count:
            raise ValueError("Each tree needs a seed.")
        cdef const Py_ssize_t* numbers = borrow_positions(workspace, chosen, self.count)
        own.arena, own.plot, own.width, own.n_cells = &workspace.arena, &plot, self.width, 1
        own.targets = borrow_doubles(workspace, targets, plot.n * self.width)
        own.known = <const uint8_t*>borrow(workspace, known, cnp.NPY_BOOL, plot.p * plot.n)
        if cells is not None:
            own.cells = borrow_codes(workspace, cells, plot.p * plot.n, plot.n)
            own.n_cells = np.max(cells) + 1
        by_tree, by_row = np.zeros((len(chosen), plot.p)), np.zeros((plot.p, plot.n))
        cdef double* of_trees = <double*>cnp.PyArray_DATA(by_tree)
        cdef double* of_rows = <double*>cnp.PyArray_DATA(by_row)
        cdef Py_ssize_t n_chosen = len(chosen), t
        with nogil:
            for t in range(n_chosen):
                seed_random(&own.random, seeds[numbers[t]])
                add_rises(
                    &own, self.trees + numbers[t], &bags[numbers[t], 0], of_trees + t * plot.p,
                    of_rows,
                )
                own.arena.progress += 1
        check_in(own.arena)
        return by_tree, by_row
