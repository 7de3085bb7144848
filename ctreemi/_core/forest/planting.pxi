# Drawing a tree's rows, and making a grown tree small.

cdef inline bint in_bag(const uint8_t* bag, Py_ssize_t row) noexcept nogil:
    """A bag has a bit for each row."""
    return bag[row >> 3] >> (row & 7) & 1


cdef int draw_bag(
    Arena* arena, const int32_t* units, Py_ssize_t n, Py_ssize_t n_units, Py_ssize_t wanted,
    uint64_t seed, uint8_t* bag,
) except -1 nogil:
    """The rows of `wanted` units, drawn without replacement."""
    cdef uint8_t* chosen = <uint8_t*>take(arena, n_units)
    cdef Py_ssize_t i
    cdef Random random
    random.state = ~seed
    for i in range(n_units):
        chosen[i] = draw_below(&random, n_units - i) < wanted
        wanted -= chosen[i]
    memset(bag, 0, (n + 7) // 8)
    for i in range(n):
        bag[i >> 3] |= chosen[units[i]] << (i & 7)
    give_back(arena, chosen)
    return note_work(arena, n)


cdef int take_sapling(
    Arena* arena, const Fitted* fitted, const Column* predictors, const double* targets,
    Py_ssize_t width, Sapling* sapling,
) except -1 nogil:
    """From an arranged tree of two-way splits. All is scratch, beginning with `twigs`."""
    cdef Py_ssize_t count = fitted.n_records, i, level
    cdef Twig* twigs = <Twig*>take(arena, count * sizeof(Twig))
    cdef uint8_t* sides = <uint8_t*>take(arena, fitted.n_routes)
    cdef double* values = take_zeros(arena, (count + 1) // 2 * width)
    cdef int32_t* places = take_ints(arena, count)
    cdef const Record* record
    cdef Twig* twig
    cdef int32_t side
    sapling[0] = Sapling(twigs, sides, values, 1, fitted.n_routes, 0)
    places[0] = 0
    for i in range(count):
        record, twig = fitted.records + i, twigs + places[i]
        if not record.n_children:
            twig[0] = Twig(0, -1 - sapling.n_leaves, 0)
            average_members(fitted, record, targets, width, values + sapling.n_leaves * width)
            sapling.n_leaves += 1
            continue
        twig[0] = Twig(record.threshold, record.variable, sapling.n_twigs)
        places[i + 1], places[record[1].end] = sapling.n_twigs, sapling.n_twigs + 1
        sapling.n_twigs += 2
        if record.route >= 0:
            twig.threshold = record.route
            for level in range(record.route, record.route + predictors[record.variable].levels):
                side = fitted.routes[level]
                sides[level] = record.default_child if side < 0 else side
    return 0


cdef inline void average_members(
    const Fitted* fitted, const Record* leaf, const double* targets, Py_ssize_t width, double* means
) noexcept nogil:
    cdef const Entry* member
    cdef Py_ssize_t e, k
    for e in range(leaf.members_start, leaf.members_stop):
        member = fitted.members + e
        add_scaled(means, member.weight, targets + member.row * width, width)
    for k in range(width):
        means[k] /= leaf.weight


cdef bint is_sound_sapling(const Sapling* tree, const int32_t* levels, Py_ssize_t p) noexcept nogil:
    """It may come from a file."""
    cdef const Twig* twig
    cdef Py_ssize_t i
    for i in range(tree.n_twigs):
        twig = tree.twigs + i
        if twig.variable < 0:
            if -1 - twig.variable >= tree.n_leaves:
                return False
        elif not (twig.variable < p and i < twig.first_child < tree.n_twigs - 1):
            return False
        elif levels[twig.variable] and not (
            0 <= twig.threshold <= tree.n_sides - levels[twig.variable]
        ):
            return False
    for i in range(tree.n_sides):
        if tree.sides[i] > 1:
            return False
    return tree.n_twigs > 0
