# The table of imputation methods for Python, and a plan of imputation from it.

ImputationMethod = namedtuple("ImputationMethod", "name wording suits shifts_log_odds")


cdef object export_method(const Method* method):
    return ImputationMethod(
        method.name.decode(), method.wording.decode(), method.suits, method.shifts_log_odds
    )


cdef dict export_methods():
    cdef Py_ssize_t i
    return {METHODS[i].name.decode(): export_method(&METHODS[i]) for i in range(n_methods)}


IMPUTATION_METHODS = export_methods()
FUNCTION_METHOD = export_method(&USER_METHOD)


cdef const Method* find_method(object method) except NULL:
    cdef Py_ssize_t i
    if callable(method):
        return &USER_METHOD
    for i in range(n_methods):
        if METHODS[i].name.decode() == method:
            return &METHODS[i]
    raise ValueError(f"There is no imputation method {method!r}.")


cdef int read_cells(Workspace workspace, object source, Py_ssize_t n, Field* field) except -1:
    cdef const uint8_t* skipped = NULL
    if source.skipped is not None:
        skipped = <const uint8_t*>borrow(workspace, source.skipped, cnp.NPY_BOOL, n)
    find_holes(&workspace.arena, field, borrow_doubles(workspace, source.values, n), n)
    set_skipped_aside(field, skipped, n)
    return 0


cdef int read_field(Workspace workspace, object source, Py_ssize_t n, Field* field) except -1:
    read_cells(workspace, source, n, field)
    field.gate = -1
    field.levels, field.nominal = len(source.codes), source.variable.kind == "nominal"
    refuse_extremes(take_census(field.values, n, field.levels), source.variable.name)
    if field.n_observed == 0:
        raise ValueError(f"Column {source.variable.name!r} has no observed value.")
    if field.levels == 1:
        raise ValueError(f"Column {source.variable.name!r} has only one level.")
    choose_terms(field, source.indicators)
    return 0


cdef int read_step(Workspace workspace, object source, const Plan* plan, Step* step) except -1:
    method = source.method
    workspace.arrays.append(method)
    step.method, step.function = find_method(method), <void*>method
    step.target = borrow_positions(workspace, [source.target], plan.p)[0]
    if not step.method.suits & target_kind(plan.rows.fields + step.target):
        raise ValueError(f"The method {method!r} does not suit column {step.target}.")
    step.n_predictors, step.n_twins = len(source.predictors), len(source.twins)
    step.predictors = borrow_positions(workspace, source.predictors, plan.p)
    step.twins = borrow_positions(workspace, source.twins, plan.p)
    step.where_twin_observed = source.where_twin_observed
    step.donors, step.shift = max(source.donors, 1), source.shift
    step.lowest, step.highest = source.bounds
    return 0


cdef int read_plan(
    Workspace workspace, object fields, object steps, Py_ssize_t n, Plan* plan
) except -1:
    cdef Py_ssize_t c, s
    if not 0 < n < 1LL << 30:
        raise ValueError("A table to impute needs from 1 to 2**30 rows.")
    plan.rows.n, plan.p, plan.n_steps = n, len(fields), len(steps)
    plan.rows.fields = <Field*>allocate_zeroed(&workspace.arena, plan.p * sizeof(Field))
    plan.steps = <Step*>allocate_zeroed(&workspace.arena, plan.n_steps * sizeof(Step))
    for c in range(plan.p):
        read_field(workspace, fields[c], n, plan.rows.fields + c)
    for s in range(plan.n_steps):
        read_step(workspace, steps[s], plan, plan.steps + s)
    return lay_out_plan(&workspace.arena, plan)
