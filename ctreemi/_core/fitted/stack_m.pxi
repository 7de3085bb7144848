# Stack/M's correction: each statistic of a tree grown on the stack is divided by M.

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


cdef void judge_tree(
    const Record* records, const Test* tests, Py_ssize_t n_tested_nodes, Py_ssize_t p, double m,
    double alpha, Verdict* verdicts,
) noexcept nogil:
    cdef Py_ssize_t count = records[0].end, i
    for i in range(count):
        verdicts[i] = Verdict(NAN, -1, False)
    for i in range(count - 1, -1, -1):
        if records[i].n_children and 0 <= records[i].tests < n_tested_nodes:
            judge_node(tests + records[i].tests * p, p, m, verdicts + i)
            verdicts[i].retained |= verdicts[i].p_min < alpha
        if i:
            verdicts[records[i].parent].retained |= verdicts[i].retained
