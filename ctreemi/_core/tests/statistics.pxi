# The test of one predictor in one node:  T = vec(sum w g h'),  V = G (x) H / (n - 1).
#
# G and H are the centred sums of squares of g and h. V^+ factors likewise, so V is never formed.

cdef struct Test:
    double statistic  # NaN if the variable cannot be tested
    double df  # NaN for the maximum form
    double p_value


TEST = np.dtype([("statistic", "f8"), ("df", "f8"), ("p_value", "f8")])


cdef struct Tester:
    const Sample* sample
    const Controls* controls
    Form form
    Py_ssize_t expected_tests  # sets how finely a maximum's p-value is integrated
    Spread whole  # of the node at hand
    Spread observed  # of its rows in which the predictor at hand has a value
    Node* spare
    double* z
    double* integration
    int32_t* components


cdef int init_tester(
    Tester* tester, const Sample* sample, const Controls* controls
) except -1 nogil:
    tester.sample, tester.controls, tester.form = sample, controls, controls.test_form
    tester.expected_tests = sample.p if controls.adjust else 1
    init_spread(sample, &tester.whole)
    init_spread(sample, &tester.observed)
    tester.spare = new_node(sample)
    tester.z = reserve_doubles(sample.arena, NULL, sample.q)
    return 0


cdef inline bint describe_node(Tester* tester, const Node* node) noexcept nogil:
    """Prepare for the node's tests, and tell whether its outcome varies."""
    copy_values(tester.whole.moments, node.sums, tester.sample.n_moments)
    describe_outcome(tester.sample, tester.form, &tester.whole)
    return tester.whole.rank > 0


cdef Py_ssize_t size_with_holes(
    Tester* tester, const Node* node, Py_ssize_t v, const Spread* spread, double* size
) noexcept nogil:
    """For g = (x centred where it is observed, the indicator of a hole), whose two parts are
    uncorrelated. Return how many of them vary.
    """
    cdef const Sample* sample = tester.sample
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
        sample.scratch[k] = sums[2 + k] - sums[0] / observed * (node.sums[1 + k] - holes[1 + k])
    standardise(<Several*>NULL, sample, spread, 0, sample.scratch, tester.z)
    part = size_of(tester.form, tester.z, spread.width) / squares
    size[0] = max(size[0], part) if tester.form == MAXIMUM else size[0] + part
    return 2


cdef inline int size_test(
    Tester* tester, const Node* node, Py_ssize_t v, const Spread* spread, Py_ssize_t levels,
    bint with_holes, Test* test,
) except -1 nogil:
    cdef const Sample* sample = tester.sample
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
        test.p_value = chi_square_tail(size, rank * spread.rank)
    else:
        test.statistic = sqrt(size)
        test.p_value = maximum_p_value(tester, spread, sums, levels, rank, test.statistic)
    return 0


cdef int test_variable(Tester* tester, Node* node, Py_ssize_t v, Test* test) except -1 nogil:
    """Fill `test`, with its p-value not yet adjusted. describe_node comes first."""
    cdef const Sample* sample = tester.sample
    cdef const Spread* spread = &tester.whole
    cdef View view
    view.node, view.levels, view.with_holes = node, sample.predictors[v].levels, False
    if hole_moments(sample, node, v)[0] > 0 or tester.controls.mincatsize:
        view_variable(
            sample, tester.controls, node, v, tester.form, &tester.observed, tester.spare, &view
        )
        spread = &tester.observed
    return size_test(tester, view.node, v, spread, view.levels, view.with_holes, test)


cdef double maximum_p_value(
    Tester* tester, const Spread* spread, const double* sums, Py_ssize_t levels, Py_ssize_t rank,
    double t,
) except -1 nogil:
    """Build the correlation of T's components that vary, and integrate."""
    cdef const Sample* sample = tester.sample
    cdef Py_ssize_t q = sample.q, size = 0, level, k, i, j
    tester.components = reserve_ints(sample.arena, tester.components, max(levels, rank) * q)
    for level in range(levels or rank):
        for k in range(q):
            if spread.map[k] > 0 and (not levels or is_present(sums[level * (1 + q)], spread.n)):
                tester.components[size] = level * q + k
                size += 1
    cdef Py_ssize_t built = 0 if size > MOST_INTEGRATED else size
    tester.integration = reserve_doubles(sample.arena, tester.integration, built * (3 * built + 1))
    cdef double* correlation = tester.integration
    cdef Py_ssize_t a, b
    cdef double first, second
    for i in range(built):
        for j in range(built):
            a, b = tester.components[i], tester.components[j]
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
    return normal_maximum_tail(
        t, correlation, size, tester.expected_tests, correlation + built * built
    )
