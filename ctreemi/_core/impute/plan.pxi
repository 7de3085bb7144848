# What the chains share, and never change: the columns, and the steps of one sweep.

cdef struct Step:
    Py_ssize_t target
    Py_ssize_t method  # its place in METHODS
    PyObject* function  # for a user's method
    Py_ssize_t n_predictors
    const Py_ssize_t* predictors
    int32_t* terms  # the intercept, those of the predictors, and then the target's own
    Py_ssize_t n_terms  # without the target's
    Layout layout  # of them all
    # If there are twins, the step fills only the holes where one of them is observed, or only
    # those where none is.
    Py_ssize_t n_twins
    const Py_ssize_t* twins
    bint where_twin_observed
    Py_ssize_t donors
    double shift, lowest, highest


cdef struct Plan:
    Rows rows
    Py_ssize_t p, n_steps
    Step* steps
    Layout layout  # of all terms
    int32_t* field_of_term
    int32_t* counting  # 0, 1, 2 and so on, for all rows or all terms
    bint keeps_gram  # of all terms; where steps have few predictors, each computes its own


cdef int read_fields(Workspace workspace, object fields, Py_ssize_t n, Plan* plan) except -1:
    """Terms are numbered by their place in the plan's own layout."""
    cdef Arena* arena = &workspace.arena
    cdef Py_ssize_t c, t, count = 1
    cdef Field* field
    plan.rows.n, plan.p = n, len(fields)
    plan.rows.fields = <Field*>allocate_zeroed(arena, plan.p * sizeof(Field))
    for coded in (False, True):
        for c in range(plan.p):
            field = plan.rows.fields + c
            if not coded:
                read_field(workspace, fields[c], n, field)
            if field.coded == coded:
                field.first_term = count + coded
                count = field.first_term + field.n_terms
    plan.field_of_term = reserve_ints(arena, NULL, count)
    plan.counting = reserve_ints(arena, NULL, max(count, n))
    for t in range(max(count, n)):
        plan.counting[t] = t
    plan.field_of_term[0] = -1
    for c in range(plan.p):
        field = plan.rows.fields + c
        for t in range(field.first_term - field.coded, field.first_term + field.n_terms):
            plan.field_of_term[t] = c
    return lay_out_terms(
        arena, plan.rows.fields, plan.field_of_term, plan.counting, count, &plan.layout
    )


cdef const Py_ssize_t* borrow_positions(
    Workspace workspace, object positions, Py_ssize_t p
) except? NULL:
    cdef Py_ssize_t count = len(positions), i
    cdef Py_ssize_t* found = <Py_ssize_t*>borrow(workspace, positions, cnp.NPY_INTP, count)
    for i in range(count):
        if not 0 <= found[i] < p:
            raise ValueError(f"There is no column {found[i]}.")
    return found


cdef int read_step(Workspace workspace, object source, const Plan* plan, Step* step) except -1:
    cdef Py_ssize_t i, t, count = 1
    cdef const Field* field
    step.target = borrow_positions(workspace, [source.target], plan.p)[0]
    step.method = METHOD_NAMES.index("function" if callable(source.method) else source.method)
    workspace.arrays.append(source.method)
    step.function = <PyObject*>workspace.arrays[len(workspace.arrays) - 1]
    step.n_predictors, step.n_twins = len(source.predictors), len(source.twins)
    step.predictors = borrow_positions(workspace, source.predictors, plan.p)
    step.twins = borrow_positions(workspace, source.twins, plan.p)
    step.where_twin_observed = source.where_twin_observed
    step.donors, step.shift = max(source.donors, 1), source.shift
    step.lowest, step.highest = source.bounds
    field = plan.rows.fields + step.target
    if not METHODS[step.method].suits(field):
        raise ValueError(f"The method {source.method!r} does not suit column {step.target}.")
    for i in range(step.n_predictors):
        count += plan.rows.fields[step.predictors[i]].n_terms
    step.n_terms = count
    step.terms = reserve_ints(&workspace.arena, NULL, count + field.n_terms)
    step.terms[0], count = 0, 1
    for i in range(step.n_predictors + 1):
        field = plan.rows.fields + (step.predictors[i] if i < step.n_predictors else step.target)
        for t in range(field.n_terms):
            step.terms[count + t] = field.first_term + t
        count += field.n_terms
    return lay_out_terms(
        &workspace.arena, plan.rows.fields, plan.field_of_term, step.terms, count, &step.layout
    )


cdef inline double gram_cost(const Layout* layout, Py_ssize_t rows) noexcept:
    return rows * <double>(layout.n_dense + 4 * layout.n_coded) ** 2 + 10.0 * layout.size ** 2


cdef int read_plan(
    Workspace workspace, object fields, object steps, Py_ssize_t n, Plan* plan
) except -1:
    if not 0 < n < 1LL << 30:
        raise ValueError("A table to impute needs from 1 to 2**30 rows.")
    read_fields(workspace, fields, n, plan)
    plan.n_steps = len(steps)
    plan.steps = <Step*>allocate_zeroed(&workspace.arena, plan.n_steps * sizeof(Step))
    cdef double by_subtraction = 0, direct = 0
    cdef const Field* target
    cdef Py_ssize_t s
    for s in range(plan.n_steps):
        read_step(workspace, steps[s], plan, plan.steps + s)
        target = plan.rows.fields + plan.steps[s].target
        by_subtraction += gram_cost(&plan.layout, target.n_holes)
        direct += gram_cost(&plan.steps[s].layout, target.n_observed)
    plan.keeps_gram = by_subtraction < direct
    return 0
