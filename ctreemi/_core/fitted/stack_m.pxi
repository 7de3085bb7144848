# Stack/M's correction: each statistic of a tree grown on the stack is divided by M.

cdef struct Verdict:
    double p_min  # the node's smallest p-value, rescaled and adjusted; NaN for a leaf
    int32_t variable_min
    int32_t retained  # this node, or one below it, passes


VERDICT = np.dtype([("p_min", "f8"), ("variable_min", "i4"), ("retained", "i4")])


cdef void judge_node(const Test* tests, Py_ssize_t p, double m, Verdict* verdict) noexcept nogil:
    cdef Test best = Test(0, 0, 1), rescaled
    cdef Py_ssize_t v
    for v in range(p):
        rescaled.statistic, rescaled.df = tests[v].statistic / m, tests[v].df
        if not rescaled.df >= 1 or (
            verdict.variable_min >= 0
            and rescaled.df >= best.df and rescaled.statistic < best.statistic * (1 - TIE)
        ):
            continue
        rescaled.p_value = chi_square_tail(rescaled.statistic, <Py_ssize_t>rescaled.df)
        if (
            verdict.variable_min < 0 or rescaled.p_value < best.p_value * (1 - P_VALUE_TIE)
            or rescaled.p_value <= best.p_value * (1 + P_VALUE_TIE)
            and is_stronger(&rescaled, &best)
        ):
            best, verdict.variable_min = rescaled, v
    if verdict.variable_min >= 0:
        verdict.p_min = sidak(best.p_value, count_tested(tests, p))


def prune_stack_m(nodes, tests, double m, double alpha):
    """Return a verdict on each node, the pruned nodes, and the splits before and after."""
    cdef Workspace workspace = Workspace()
    cdef const Record* records = borrow_nodes(workspace, nodes)
    cdef const Test* table = <const Test*>borrow_records(workspace, tests.reshape(-1), TEST)
    cdef Py_ssize_t count = len(nodes), rows = tests.shape[0], p = tests.shape[1], i
    cdef Verdict* verdicts = <Verdict*>reserve(&workspace.arena, NULL, count * sizeof(Verdict))
    with nogil:
        for i in range(count):
            verdicts[i] = Verdict(NAN, -1, False)
        for i in range(count - 1, -1, -1):
            if records[i].n_children and 0 <= records[i].tests < rows:
                judge_node(table + records[i].tests * p, p, m, verdicts + i)
                verdicts[i].retained |= verdicts[i].p_min < alpha
            if i:
                verdicts[records[i].parent].retained |= verdicts[i].retained
    cdef uint8_t* keep = <uint8_t*>reserve(&workspace.arena, NULL, count)
    cdef Py_ssize_t before = 0, after = 0
    for i in range(count):
        keep[i] = verdicts[i].retained
        before += records[i].n_children > 0
        after += keep[i]
    return export(verdicts, count, VERDICT), prune_records(workspace, records, keep), before, after


def chi_square_p_values(const double[:] statistics, const double[:] df, const double[:] tests):
    """Upper tails, each adjusted by Sidak's formula for its number of tests."""
    if not len(statistics) == len(df) == len(tests):
        raise ValueError("The arrays differ in length.")
    result = np.full(len(statistics), np.nan)
    cdef double[::1] p_values = result
    cdef Py_ssize_t i
    for i in range(len(statistics)):
        if 1 <= df[i] < 1e9 and statistics[i] == statistics[i]:
            p_values[i] = sidak(
                chi_square_tail(min(statistics[i], LARGEST_VALUE), <Py_ssize_t>df[i]), tests[i]
            )
    return result
