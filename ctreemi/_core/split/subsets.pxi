# The best division of a nominal predictor's levels into two sets.

cdef enum:
    MOST_LEVELS_ENUMERATED = 20
    MOST_LEVELS_ENUMERATED_GREEDILY = 8  # where every variable is searched in every node
    MOST_CLIMBS = 50


cdef inline void move_level(SubsetSearch* search, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t stride = 1 + search.criterion.width
    add_scaled(search.total, -1 if search.side[i] else 1, search.items + i * stride, stride)
    search.side[i] ^= 1


cdef inline void clear_set(SubsetSearch* search) noexcept nogil:
    memset(search.side, 0, search.count * sizeof(int32_t))
    fill_zero(search.total, 1 + search.criterion.width)


cdef inline double score_set(SubsetSearch* search) noexcept nogil:
    if search.covariance == NULL:
        return score_split(<Several*>NULL, &search.criterion, search.total)
    cdef Py_ssize_t q = search.criterion.width, i, j, a
    cdef const double* row
    fill_zero(search.set_covariance, q * q)
    for i in range(search.count):
        for j in range(search.count):
            if not (search.side[i] and search.side[j]):
                continue
            for a in range(q):
                row = search.covariance + (search.levels[i] * q + a) * search.full_size
                add_scaled(search.set_covariance + a * q, 1, row + search.levels[j] * q, q)
    return full_score(
        search.criterion.form, search.total + 1, search.set_covariance, q,
        search.set_covariance + q * q,
    )


cdef inline bint consider_set(SubsetSearch* search) noexcept nogil:
    """Keep the set if it is the best so far. Of tied divisions, that one wins which sends the
    last level on which they differ to the left. Return whether the score rose.
    """
    if not is_admissible(&search.criterion, search.total[0]):
        return False
    cdef double score = score_set(search)
    if score < search.score * (1 - TIE):
        return False
    cdef bint rose = score > search.score * (1 + TIE)
    cdef Py_ssize_t i = search.count - 1
    if not rose:
        while i > 0 and search.best[i] == search.side[i] ^ search.side[0]:
            i -= 1
        if not search.best[i]:
            return False
    search.score = score
    for i in range(search.count):
        search.best[i] = search.side[i] ^ search.side[0]
    return rose


cdef void try_every_set(SubsetSearch* search) noexcept nogil:
    """Gray's code moves one level at each step."""
    cdef uint64_t step
    clear_set(search)
    for step in range(1, <uint64_t>1 << (search.count - 1)):
        move_level(search, 1 + lowest_bit(step))
        consider_set(search)


cdef double try_sorted_sets(SubsetSearch* search) except -1 nogil:
    """Try each cut of the levels, sorted by their mean along search.direction.
    Return the best score among these cuts, admissible or not.
    """
    cdef Py_ssize_t width = search.criterion.width, i
    cdef const double* item
    cdef double ceiling = 0, floor = search.score
    cdef double* scores = search.keys
    for i in range(search.count):
        item = search.items + i * (1 + width)
        search.keys[i] = dot(item + 1, search.direction, width) / item[0]
        search.order[i] = i
    sort_by_keys(search.arena, search.order, search.count, search.keys, 1)
    clear_set(search)
    for i in range(search.count - 1):
        move_level(search, search.order[i])
        scores[i] = score_set(search)
        ceiling = max(ceiling, scores[i])
        if is_admissible(&search.criterion, search.total[0]):
            floor = max(floor, scores[i])
    # Keeping a set costs a pass over the levels, so only those that may win are considered.
    clear_set(search)
    if ceiling >= floor * (1 - 2 * TIE):
        for i in range(search.count - 1):
            move_level(search, search.order[i])
            if scores[i] >= floor * (1 - 2 * TIE):
                consider_set(search)
    note_work(search.arena, search.count * (20 + 3 * width))
    return ceiling


cdef double try_each_axis(SubsetSearch* search) except -1 nogil:
    cdef double ceiling = 0
    cdef Py_ssize_t k
    for k in range(search.criterion.width):
        fill_zero(search.direction, search.criterion.width)
        search.direction[k] = 1
        ceiling = max(ceiling, try_sorted_sets(search))
    return ceiling


cdef void load_best(SubsetSearch* search) noexcept nogil:
    cdef Py_ssize_t i
    clear_set(search)
    for i in range(search.count):
        if search.best[i]:
            move_level(search, i)


cdef int climb(SubsetSearch* search) except -1 nogil:
    """Improve the best set: sort along the difference between its children, move single levels,
    and repeat while the score rises.
    """
    cdef Py_ssize_t i
    cdef double before
    for _ in range(MOST_CLIMBS):
        before = search.score
        load_best(search)
        copy_values(search.direction, search.total + 1, search.criterion.width)
        try_sorted_sets(search)
        load_best(search)
        for i in range(search.count):
            move_level(search, i)
            if not consider_set(search):
                move_level(search, i)
        if search.score <= before * (1 + TIE):
            break
    return 0


cdef int prepare_subsets(SubsetSearch* search, Py_ssize_t levels) except -1 nogil:
    cdef Py_ssize_t stride = 1 + search.criterion.width
    search.levels = reserve_ints(search.arena, search.levels, 4 * levels)
    search.side = search.levels + levels
    search.best = search.side + levels
    search.order = search.best + levels
    search.items = reserve_doubles(search.arena, search.items, (levels + 2) * stride + levels)
    search.total = search.items + levels * stride
    search.direction = search.total + stride
    search.keys = search.direction + stride
    search.count, search.score, search.covariance = 0, -1, NULL
    return 0


cdef int search_subsets(SubsetSearch* search, Py_ssize_t rank) except -1 nogil:
    """Set search.score and .best, and leave the right child's sums in .total."""
    cdef Py_ssize_t stride = 1 + search.criterion.width
    if search.count < 2:
        return 0

    # Where the score rests on one component, sorting is exact unless the size limit interferes.
    cdef bint sortable = search.covariance == NULL and (
        rank == 1 or search.criterion.form == MAXIMUM
    )
    cdef bint enumerable = search.count <= search.most_enumerated
    cdef bint solved = False
    if sortable or not enumerable:
        solved = try_each_axis(search) * (1 - TIE) <= search.score and sortable
    if not solved and enumerable:
        try_every_set(search)
        note_work(search.arena, stride << search.count)
    elif not solved and search.score >= 0:
        climb(search)
    if search.score >= 0:
        load_best(search)
    return 0


cdef int find_subset(
    SubsetSearch* search, const View* view, Py_ssize_t v, const Spread* spread, const double* linear
) except -1 nogil:
    """`linear` is NULL, or with blocks the predictor's T, followed by its V."""
    cdef const Sample* sample = view.node.sample
    cdef Py_ssize_t q = sample.q, i
    cdef const double* level
    cdef double* item
    prepare_subsets(search, view.levels)
    if linear != NULL:
        search.full_size, search.covariance = view.levels * q, linear + view.levels * q
        search.set_covariance = reserve_doubles(search.arena, search.set_covariance, 2 * q * q)
    for i in range(view.levels):
        level = variable_sums(sample, view.node, v) + i * (1 + q)
        if is_present(level[0], spread.n):
            item = search.items + search.count * (1 + search.criterion.width)
            item[0] = level[0]
            if linear == NULL:
                standardise(<Several*>NULL, sample, spread, level[0], level + 1, item + 1)
            else:
                copy_values(item + 1, linear + i * q, q)
            search.levels[search.count] = i
            search.count += 1
    return search_subsets(search, spread.rank)
