# The rise in a tree's out-of-bag loss when a predictor is permuted.
#
# Only observed values are permuted, among the rows that have them. A row goes down again only from
# the first split on its path that reads the predictor.

cdef int add_rises(
    Shuffler* own, const Sapling* tree, const uint8_t* bag, double* of_tree, double* of_rows
) except -1 nogil:
    """For each predictor: set the tree's mean rise, and add to each row's."""
    cdef Arena* arena = own.arena
    cdef Py_ssize_t n = own.plot.n, p = own.plot.p, v
    own.rows = take_ints(arena, n)
    own.count = list_out_of_bag(bag, NULL, 0, n, own.rows)
    own.first_met, own.losses = take_ints(arena, p * own.count), take_doubles(arena, own.count)
    own.used = <uint8_t*>memset(take(arena, p), 0, p)
    for v in range(tree.n_twigs):
        if tree.twigs[v].variable >= 0:
            own.used[tree.twigs[v].variable] = True
    trace_paths(own, tree)
    for v in range(p):
        of_tree[v] = 0
        if own.used[v]:
            permute_predictor(own, tree, v, of_tree + v, of_rows + v * n)
    return give_back(arena, own.rows)


cdef inline double loss_in(
    const Shuffler* own, const Sapling* tree, Py_ssize_t leaf, Py_ssize_t row
) noexcept nogil:
    cdef double loss = 0
    cdef Py_ssize_t k
    for k in range(own.width):
        loss += (own.targets[row * own.width + k] - tree.values[leaf * own.width + k]) ** 2
    return loss


cdef int trace_paths(Shuffler* own, const Sapling* tree) except -1 nogil:
    cdef const Plot* plot = own.plot
    cdef Walker walkers[WALKERS_AT_ONCE]
    cdef int32_t* leaves = <int32_t*>memset(take_ints(own.arena, own.count), 0, own.count * 4)
    cdef Py_ssize_t start = 0, count, i
    cdef const Twig* twig
    cdef uint32_t* met
    cdef Walker walker
    for i in range(plot.p):
        if own.used[i]:
            memset(own.first_met + i * own.count, 0xFF, own.count * sizeof(int32_t))
    while start < own.count and tree.n_twigs > 1:
        count = min(own.count - start, WALKERS_AT_ONCE)
        for i in range(count):
            walkers[i] = Walker(start + i, 0)
        start += count
        while count:
            for i in range(count):
                walker = walkers[i]
                twig = tree.twigs + walker.twig
                met = <uint32_t*>own.first_met + twig.variable * own.count + walker.row
                met[0] = min(met[0], <uint32_t>walker.twig)
                walkers[i].twig = next_twig(
                    tree, plot, twig, plot.x[own.rows[walker.row] * plot.p + twig.variable]
                )
            count = drop_arrived(tree, walkers, count, leaves)
    for i in range(own.count):
        own.losses[i] = loss_in(own, tree, leaves[i], own.rows[i])
    return give_back(own.arena, leaves)


cdef int group_by_cell(
    Shuffler* own, Py_ssize_t v, int32_t* places, Py_ssize_t count, int32_t* starts
) except -1 nogil:
    """Reorder these places by the predictor's cells."""
    cdef int32_t* cells = take_ints(own.arena, 2 * count)
    cdef int32_t* before = <int32_t*>memcpy(cells + count, places, count * sizeof(int32_t))
    cdef Py_ssize_t i
    for i in range(count):
        cells[i] = own.cells[v * own.plot.n + own.rows[places[i]]]
    sort_by_group(cells, count, own.n_cells, places, starts)
    for i in range(count):
        places[i] = before[places[i]]
    return give_back(own.arena, cells)


cdef int permute_predictor(
    Shuffler* own, const Sapling* tree, Py_ssize_t v, double* of_tree, double* of_rows
) except -1 nogil:
    cdef const Plot* plot = own.plot
    cdef const int32_t* first_met = own.first_met + v * own.count
    cdef int32_t* places = take_ints(own.arena, 2 * own.count + own.n_cells + 2)
    cdef int32_t* leaves = places + own.count
    cdef int32_t* starts = leaves + own.count
    cdef double* values = take_doubles(own.arena, own.count)
    cdef Walker* walkers = <Walker*>take(own.arena, own.count * sizeof(Walker))
    cdef Py_ssize_t count = 0, n_moved = 0, cell, i, other
    cdef double rise
    for i in range(own.count):
        places[count], values[i] = i, plot.x[own.rows[i] * plot.p + v]
        count += own.known[v * plot.n + own.rows[i]] != 0
    starts[0], starts[1] = 0, count
    if own.n_cells > 1:
        group_by_cell(own, v, places, count, starts)
    for cell in range(own.n_cells):
        for i in range(starts[cell] + 1, starts[cell + 1]):
            other = places[starts[cell] + draw_below(&own.random, i + 1 - starts[cell])]
            values[places[i]], values[other] = values[other], values[places[i]]
    for i in range(count):
        other = places[i]
        places[n_moved], walkers[n_moved] = other, Walker(other, first_met[other])
        n_moved += (first_met[other] >= 0) & (values[other] != plot.x[own.rows[other] * plot.p + v])
    walk_down(tree[0], plot[0], walkers, n_moved, own.rows, v, values, leaves)
    for i in range(n_moved):
        other = places[i]
        rise = loss_in(own, tree, leaves[other], own.rows[other]) - own.losses[other]
        of_rows[own.rows[other]] += rise
        of_tree[0] += rise / count
    give_back(own.arena, places)
    return note_work(own.arena, own.count * (20 + plot.p))
