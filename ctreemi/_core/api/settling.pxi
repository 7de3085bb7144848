# Formulas, totals and gates, as `_impute/settling.py` and `_impute/gates.py` give them.

cdef int read_program(Workspace workspace, object source, Program* program) except -1:
    cdef Py_ssize_t depth = 0, i
    program.length, program.n_inputs = len(source.operations), len(source.sources)
    program.operations = borrow_positions(workspace, source.operations, Operation.SMALLER + 1)
    program.numbers = borrow_doubles(workspace, source.numbers, program.length)
    for i in range(program.length):
        depth += <int>(program.operations[i] <= Operation.CONSTANT)
        depth -= <int>(program.operations[i] >= Operation.ADD)
        if depth < 1 or (
            program.operations[i] == Operation.INPUT
            and not 0 <= program.numbers[i] < program.n_inputs
        ):
            raise ValueError("A formula's program reads a number that is not there.")
    if depth != 1:
        raise ValueError("A formula's program must leave one number.")
    return 0


def evaluate_program(source, const double[:, :] inputs):
    """`inputs` is the program's sources x rows."""
    cdef Workspace workspace = Workspace()
    cdef Program program
    read_program(workspace, source, &program)
    if inputs.shape[0] != program.n_inputs:
        raise ValueError("The inputs have the wrong shape.")
    cdef double* cells = reserve_doubles(&workspace.arena, NULL, program.n_inputs + program.length)
    result = np.empty(inputs.shape[1])
    cdef double[::1] values = result
    cdef Py_ssize_t row, i
    with nogil:
        for row in range(inputs.shape[1]):
            for i in range(program.n_inputs):
                cells[i] = inputs[i, row]
            values[row] = run_program(&program, cells)
            note_work(&workspace.arena, program.length)
    return result


cdef int refuse_inputs(const Computation* computation, const double* inputs) except -1 with gil:
    cells = export(inputs, computation.program.n_inputs, FLOAT64)
    raise ValueError((<object>computation.source).undefined_at(cells))


cdef int read_computation(
    Workspace workspace, object source, const Plan* plan, Computation* computation
) except -1:
    workspace.arrays.append(source)
    computation.source, computation.refuse = <void*>source, refuse_inputs
    computation.target = borrow_positions(workspace, [source.target], plan.p)[0]
    if plan.rows.fields[computation.target].levels:
        raise ValueError("Only a column of numbers can be computed.")
    computation.sources = borrow_positions(workspace, source.program.sources, plan.p)
    return read_program(workspace, source.program, &computation.program)


cdef int read_group(Workspace workspace, object source, const Plan* plan, Group* group) except -1:
    cdef Py_ssize_t k = len(source.parts), n_totals = len(source.targets), t
    group.sums.n_parts, group.sums.size = k, k + n_totals
    group.parts = borrow_positions(workspace, source.parts, plan.p)
    group.n_predictors = len(source.predictors)
    group.predictors = borrow_positions(workspace, source.predictors, plan.p)
    group.targets = <Py_ssize_t*>reserve(&workspace.arena, NULL, n_totals * sizeof(Py_ssize_t))
    for t in range(n_totals):
        group.targets[t] = position_or_none(source.targets[t], plan.p)
    group.constants = borrow_doubles(workspace, source.constants, n_totals)
    group.units = borrow_doubles(workspace, source.units, k)
    group.sums.weights = borrow_doubles(workspace, source.weights, n_totals * k)
    group.sums.tolerances = borrow_doubles(workspace, source.tolerances, n_totals)
    group.sums.lowest = borrow_doubles(workspace, source.lowest, k)
    group.sums.highest = borrow_doubles(workspace, source.highest, k)
    group.sums.spacing = borrow_doubles(workspace, source.spacing, k)
    return 0


cdef Py_ssize_t position_or_none(object position, Py_ssize_t limit) except -2:
    if position is None:
        return -1
    if not 0 <= position < limit:
        raise ValueError(f"The position {position} is not below {limit}.")
    return position


cdef int read_gate(Workspace workspace, object source, Plan* plan, Py_ssize_t g) except -1:
    """A gate may read only columns of earlier gates."""
    cdef Gate* gate = plan.gates + g
    cdef Range* one
    cdef Field* field
    gate.answer_rate, gate.filler_rate = source.answer_rate, source.filler_rate
    gate.n_ranges = len(source.ranges)
    gate.ranges = <Range*>reserve(&workspace.arena, NULL, gate.n_ranges * sizeof(Range))
    for r, given in enumerate(source.ranges):
        one = gate.ranges + <Py_ssize_t>r
        one.field, one.gate = position_or_none(given.field, plan.p), position_or_none(given.gate, g)
        one.constant, one.when_skipped = given.constant, given.when_skipped
        one.ends_clause, one.n_spans = given.ends_clause, len(given.spans)
        one.spans = borrow_doubles(workspace, given.spans, 2 * one.n_spans)
    for c in source.members:
        plan.rows.fields[borrow_positions(workspace, [c], plan.p)[0]].gate = g
    for c, directly in source.drawn_sources.items():
        field = plan.rows.fields + borrow_positions(workspace, [c], plan.p)[0]
        field.readers = reserve_ints(&workspace.arena, field.readers, plan.n_gates)
        field.readers[field.n_readers] = g
        field.n_readers += 1
        field.read_through_formula |= not directly
    return 0


cdef int read_evidence(
    Workspace workspace, object evidence, const Plan* plan, Rows* rows
) except -1:
    rows.evidence = <Findings*>reserve(&workspace.arena, NULL, plan.n_gates * sizeof(Findings))
    cdef Py_ssize_t g
    for g in range(plan.n_gates):
        states, known = evidence[g]
        rows.evidence[g].states = <uint8_t*>borrow(workspace, states, cnp.NPY_UINT8, rows.n)
        rows.evidence[g].known = <uint8_t*>borrow(
            workspace, known, cnp.NPY_UINT8, rows.n * plan.gates[g].n_ranges
        )
    return 0


cdef int read_rules(Workspace workspace, object rules, Plan* plan) except -1:
    cdef Arena* arena = &workspace.arena
    cdef Py_ssize_t k
    plan.n_computations, plan.n_groups = len(rules.computations), len(rules.groups)
    plan.n_gates = len(rules.gates)
    plan.computations = <Computation*>reserve(
        arena, NULL, plan.n_computations * sizeof(Computation)
    )
    plan.groups = <Group*>reserve(arena, NULL, plan.n_groups * sizeof(Group))
    plan.gates = <Gate*>reserve(arena, NULL, plan.n_gates * sizeof(Gate))
    for k in range(plan.n_computations):
        read_computation(workspace, rules.computations[k], plan, plan.computations + k)
    for k in range(plan.n_groups):
        read_group(workspace, rules.groups[k], plan, plan.groups + k)
    for k in range(plan.n_gates):
        read_gate(workspace, rules.gates[k], plan, k)
    return read_evidence(workspace, rules.evidence, plan, &plan.rows)


def screen_for_skips(targets, candidates, Py_ssize_t n):
    """Pairs (target, candidate) where the target is unobserved in a level or a tail of the other,
    in so many rows that holes at random would hardly do it.
    """
    cdef Workspace workspace = Workspace()
    cdef uint64_t* seen = <uint64_t*>reserve(&workspace.arena, NULL, n * sizeof(uint64_t))
    cdef double needed[64]
    cdef const double* values
    cdef Py_ssize_t observed, count, t, i
    cdef uint64_t found
    pairs = []
    for first in range(0, len(targets), 64):
        count = min(len(targets) - first, 64)
        memset(seen, 0, n * sizeof(uint64_t))
        for t in range(count):
            values, observed = borrow_doubles(workspace, targets[first + t], n), 0
            for i in range(n):
                seen[i] |= <uint64_t>(values[i] == values[i]) << t
                observed += values[i] == values[i]
            needed[t] = INFINITY
            if 0 < observed <= n - SMALLEST_GROUP:
                needed[t] = max(log(1e-3) / log(1 - observed / <double>n), SMALLEST_GROUP)
        for c, candidate in enumerate(candidates):
            values = borrow_doubles(workspace, candidate, n)
            found = unseen_in_a_level(values, seen, n, needed, count)
            found |= unseen_in_a_tail(values, 1, seen, n, needed, count)
            found |= unseen_in_a_tail(values, -1, seen, n, needed, count)
            if found:
                pairs += [(first + t, c) for t in range(count) if found >> t & 1]
            workspace.arrays.pop()
            note_work(&workspace.arena, 10 * n)
    return pairs
