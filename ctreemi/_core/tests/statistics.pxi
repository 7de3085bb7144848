# The test of one predictor in one node:  T = vec(sum w g h'),  V = G (x) H / (n - 1).
#
# G and H are the centred sums of squares of g and h. V^+ factors likewise, so V is never formed.

cdef Py_ssize_t size_with_holes(
    Tester* tester, const Node* node, Py_ssize_t v, const Spread* spread, double* size
) noexcept nogil:
    """For g = (x centred where it is observed, the indicator of a hole), whose two parts are
    uncorrelated. Return how many of them vary.
    """
    cdef const Sample* sample = node.sample
    cdef const double* holes = hole_moments(sample, node, v)
    cdef const double* sums = variable_sums(sample, node, v)
    cdef double observed = spread.n - holes[0], squares = centred_squares(sample, node, v), part
    cdef Py_ssize_t k
    if not is_present(observed, spread.n):
        return 0
    standardise(<Several*>NULL, sample, spread, holes[0], holes + 1, tester.z)
    size[0] = size_of(tester.form, tester.z, spread.width) * spread.n / (holes[0] * observed)
    if not squares > 0:
        return 1
    for k in range(sample.q):
        sample.one_h[k] = sums[2 + k] - sums[0] / observed * (node.sums[1 + k] - holes[1 + k])
    standardise(<Several*>NULL, sample, spread, 0, sample.one_h, tester.z)
    part = size_of(tester.form, tester.z, spread.width) / squares
    size[0] = max(size[0], part) if tester.form == MAXIMUM else size[0] + part
    return 2


cdef inline int size_test(
    Tester* tester, const Node* node, Py_ssize_t v, const Spread* spread, Py_ssize_t levels,
    bint with_holes, Test* test,
) except -1 nogil:
    cdef const Sample* sample = node.sample
    test.statistic = test.df = test.p_value = NAN
    if spread.rank == 0:
        return 0
    cdef const double* sums = variable_sums(sample, node, v)
    cdef const double* level
    cdef Py_ssize_t rank = 1, i
    cdef double size = 0, squares, part
    if levels:
        rank = -1
        for i in range(levels):
            level = sums + i * (1 + sample.q)
            if is_present(level[0], spread.n):
                rank += 1
                standardise(<Several*>NULL, sample, spread, level[0], level + 1, tester.z)
                part = size_of(tester.form, tester.z, spread.width) / level[0]
                if tester.form == QUADRATIC:
                    size += part
                elif level[0] < spread.n:
                    size = max(size, part / (1 - level[0] / spread.n))
        if rank < 1:
            return 0
    elif with_holes:
        rank = size_with_holes(tester, node, v, spread, &size)
        if rank == 0:
            return 0
    else:
        squares = centred_squares(sample, node, v)
        if not squares > 0:
            return 0
        standardise(<Several*>NULL, sample, spread, sums[0], sums + 2, tester.z)
        size = size_of(tester.form, tester.z, spread.width) / squares
    size *= spread.n - 1
    if tester.form == QUADRATIC:
        test.statistic = size
        test.df = rank * spread.rank
        if not tester.defers_tails:
            test.p_value = chi_square_tail(size, rank * spread.rank)
    else:
        test.statistic = sqrt(size)
        test.p_value = maximum_p_value(
            sample, spread, sums, levels, rank, test.statistic, tester.expected_tests
        )
    return 0


cdef int test_variable(Tester* tester, Node* node, Py_ssize_t v, Test* test) except -1 nogil:
    """Fill `test`, with its p-value not yet adjusted. The node holds its sums for v."""
    cdef View view
    view_variable(tester.controls, node, v, tester.form, &tester.observed, tester.spare, &view)
    return size_test(tester, view.node, v, &tester.observed, view.levels, view.with_holes, test)


cdef double maximum_p_value(
    const Sample* sample, const Spread* spread, const double* sums, Py_ssize_t levels,
    Py_ssize_t rank, double t, Py_ssize_t expected_tests,
) except -1 nogil:
    """Build the correlation of T's components that vary, and integrate."""
    cdef Py_ssize_t q = sample.q, size = 0, level, k, i, j
    cdef int32_t* components = take_ints(sample.arena, max(levels, rank) * q)
    for level in range(levels or rank):
        for k in range(q):
            if spread.map[k] > 0 and (not levels or is_present(sums[level * (1 + q)], spread.n)):
                components[size] = level * q + k
                size += 1
    cdef Py_ssize_t built = 0 if size > MOST_INTEGRATED else size
    cdef double* correlation = take_doubles(sample.arena, built * built)
    cdef Py_ssize_t a, b
    cdef double first, second
    for i in range(built):
        for j in range(built):
            a, b = components[i], components[j]
            correlation[i * size + j] = (
                centred_product(sample, spread.moments, a % q, b % q)
                * spread.map[a % q] * spread.map[b % q]
            )
            if a // q != b // q and not levels:
                correlation[i * size + j] = 0
            elif a // q != b // q:
                first, second = sums[a // q * (1 + q)], sums[b // q * (1 + q)]
                correlation[i * size + j] *= -sqrt(
                    first / (spread.n - first) * second / (spread.n - second)
                )
    note_work(sample.arena, 1000 * built * built)
    cdef double tail = normal_maximum_tail(sample.arena, t, correlation, size, expected_tests)
    give_back(sample.arena, components)
    return tail
