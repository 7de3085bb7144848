# Rows go down a tree together, a level at a time. Their steps do not depend on one another, so
# the processor overlaps them, and there is no branch to mispredict.

cdef enum:
    WALKERS_AT_ONCE = 512
    CELLS_AT_ONCE = 60000  # of the rows that every tree takes in turn, while they are in the cache


cdef inline int32_t next_twig(
    const Sapling* tree, const Plot* plot, const Twig* twig, double x
) noexcept nogil:
    cdef int32_t side = x > twig.threshold, listed
    if tree.n_sides:
        # Both answers are found, since the kind of the next split cannot be foreseen.
        listed = tree.sides[<Py_ssize_t>min(tree.n_sides - 1.0, max(0.0, twig.threshold + x))]
        side += (listed - side) * (plot.levels[twig.variable] != 0)
    return twig.first_child + side


cdef inline Py_ssize_t drop_arrived(
    const Sapling* tree, Walker* walkers, Py_ssize_t count, int32_t* leaves
) noexcept nogil:
    """Note the leaves of up to WALKERS_AT_ONCE, and keep the others. In a loop of their own, the
    slow reads of twigs hold up no write whose place depends on them.
    """
    cdef int32_t variables[WALKERS_AT_ONCE]
    cdef int32_t signs = 0
    cdef Py_ssize_t left = 0, i
    for i in range(count):
        variables[i] = tree.twigs[walkers[i].twig].variable
        signs |= variables[i]
    if signs >= 0:
        return count
    for i in range(count):
        leaves[walkers[i].row], walkers[left] = -1 - variables[i], walkers[i]
        left += variables[i] >= 0
    return left


cdef inline void walk_down(
    Sapling tree, Plot plot, Walker* walkers, Py_ssize_t count, const int32_t* rows,
    Py_ssize_t changed, const double* replacements, int32_t* leaves,
) noexcept nogil:
    """Set each walker's leaf. Its `row` is a place in `rows`, `replacements` and `leaves`.

    Predictor `changed`, unless that is -1, has the replacements as its values.
    """
    cdef Py_ssize_t size, i
    cdef const Twig* twig
    cdef const double* x
    cdef Walker walker
    cdef Walker* stop = walkers + count
    if tree.n_twigs == 1:
        for i in range(count):
            leaves[walkers[i].row] = 0
        return
    while walkers < stop:
        count = size = min(stop - walkers, WALKERS_AT_ONCE)  # so that their rows stay in the cache
        while count:
            for i in range(count):
                walker = walkers[i]
                twig = tree.twigs + walker.twig
                x = plot.x + rows[walker.row] * plot.p + twig.variable
                if changed >= 0:
                    x = replacements + walker.row if twig.variable == changed else x
                walkers[i].twig = next_twig(&tree, &plot, twig, x[0])
            count = drop_arrived(&tree, walkers, count, leaves)
        walkers += size


cdef void descend_rows(
    const Sapling* tree, const Plot* plot, const int32_t* rows, Py_ssize_t count, int32_t* leaves
) noexcept nogil:
    cdef Walker walkers[WALKERS_AT_ONCE]
    cdef Py_ssize_t start = 0, size, i
    while start < count:
        size = min(count - start, WALKERS_AT_ONCE)
        for i in range(size):
            walkers[i] = Walker(start + i, 0)
        walk_down(tree[0], plot[0], walkers, size, rows, -1, NULL, leaves)
        start += size


cdef inline Py_ssize_t list_out_of_bag(
    const uint8_t* bag, const Py_ssize_t* in_table, Py_ssize_t start, Py_ssize_t stop, int32_t* rows
) noexcept nogil:
    """Of a plot's rows, whose places in the bag are `in_table`. With no bag, all are."""
    cdef Py_ssize_t count = 0, i
    for i in range(start, stop):
        rows[count] = i
        count += bag == NULL or not in_bag(bag, i if in_table == NULL else in_table[i])
    return count


cdef int add_votes(
    Arena* arena, const Sapling* tree, const Plot* plot, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t width, double* votes,
) except -1 nogil:
    """`votes` has for each of the plot's rows its sums of the leaves' values, and their number."""
    cdef int32_t* leaves = take_ints(arena, count)
    cdef double* own
    cdef Py_ssize_t i
    descend_rows(tree, plot, rows, count, leaves)
    for i in range(count):
        own = votes + rows[i] * (width + 1)
        if width == 1:
            own[0] += tree.values[leaves[i]]
        else:
            add_scaled(own, 1, tree.values + leaves[i] * width, width)
        own[width] += 1
    give_back(arena, leaves)
    return note_work(arena, count * (20 + width))
