# What the chains share, and never change: the columns, and the steps of one sweep.
#
# A column enters the regressions as *terms*: itself, standardised, or an indicator for each level
# but the first. Term 0 is the intercept.

cdef struct Field:
    const double* values  # NaN at the holes
    Py_ssize_t levels  # 0 unless categorical; every level is observed
    bint nominal
    bint indicators  # whether its terms are indicators
    Py_ssize_t first_term, n_terms
    double centre, scale
    int32_t* rows  # the observed rows, and then the holes
    Py_ssize_t n_observed, n_holes


cdef struct Rows:
    Py_ssize_t n
    Field* fields


cdef struct Step:
    Py_ssize_t target
    Py_ssize_t method  # its place in METHODS
    PyObject* function  # for a user's method
    Py_ssize_t n_predictors
    const Py_ssize_t* predictors
    int32_t* terms  # the intercept, those of the predictors, and then the target's own
    Py_ssize_t n_terms  # without the target's
    # If there are twins, the step fills only the holes where one of them is observed, or only
    # those where none is.
    Py_ssize_t n_twins
    const Py_ssize_t* twins
    bint where_twin_observed
    Py_ssize_t donors
    double shift, lowest, highest


cdef struct Plan:
    Rows rows
    Py_ssize_t p, n_terms, n_steps
    Step* steps
    int32_t* field_of_term
    int32_t* all_terms
    bint keeps_gram  # of all terms; where steps have few predictors, each computes its own


cdef int read_values(Workspace workspace, object values, Py_ssize_t n, Field* field) except -1:
    cdef Py_ssize_t i, count = 0
    field.values = borrow_doubles(workspace, values, n)
    field.rows = reserve_ints(&workspace.arena, NULL, n + 1)
    for i in range(n):
        field.rows[count] = i
        count += field.values[i] == field.values[i]
    field.n_observed, field.n_holes = count, n - count
    for i in range(n):
        field.rows[count] = i
        count += field.values[i] != field.values[i]
    return 0


cdef void standardise_field(Field* field) noexcept nogil:
    cdef Py_ssize_t i
    cdef double first = field.values[field.rows[0]], total = 0, x
    for i in range(field.n_observed):
        total += field.values[field.rows[i]] - first
    field.centre = first + total / field.n_observed
    total = 0
    for i in range(field.n_observed):
        x = field.values[field.rows[i]] - field.centre
        total += x * x
    field.scale = sqrt(total / field.n_observed) if total > 0 else 1


cdef int read_fields(Workspace workspace, object fields, Py_ssize_t n, Plan* plan) except -1:
    cdef Py_ssize_t c, t
    cdef Field* field
    plan.rows.n, plan.p, plan.n_terms = n, len(fields), 1
    plan.rows.fields = <Field*>allocate_zeroed(&workspace.arena, plan.p * sizeof(Field))
    for c, source in enumerate(fields):
        field = plan.rows.fields + c
        read_values(workspace, source.values, n, field)
        field.levels, field.nominal = len(source.codes), source.variable.kind == "nominal"
        refuse_extremes(take_census(field.values, n, field.levels), source.variable.name)
        if field.n_observed == 0:
            raise ValueError(f"Column {source.variable.name!r} has no observed value.")
        standardise_field(field)
        field.indicators = field.levels and source.indicators
        field.first_term = plan.n_terms
        field.n_terms = field.levels - 1 if field.indicators else 1
        plan.n_terms += field.n_terms
    plan.field_of_term = reserve_ints(&workspace.arena, NULL, plan.n_terms)
    plan.all_terms = reserve_ints(&workspace.arena, NULL, plan.n_terms)
    plan.field_of_term[0], plan.all_terms[0] = -1, 0
    for c in range(plan.p):
        field = plan.rows.fields + c
        for t in range(field.first_term, field.first_term + field.n_terms):
            plan.field_of_term[t], plan.all_terms[t] = c, t
    return 0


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
    return 0


cdef int read_plan(
    Workspace workspace, object fields, object steps, Py_ssize_t n, Plan* plan
) except -1:
    if not 0 < n < 1LL << 30:
        raise ValueError("A table to impute needs from 1 to 2**30 rows.")
    read_fields(workspace, fields, n, plan)
    plan.n_steps = len(steps)
    plan.steps = <Step*>reserve(&workspace.arena, NULL, plan.n_steps * sizeof(Step))
    cdef double by_subtraction = 0, direct = 0
    cdef const Field* target
    cdef Py_ssize_t s
    for s in range(plan.n_steps):
        read_step(workspace, steps[s], plan, plan.steps + s)
        target = plan.rows.fields + plan.steps[s].target
        by_subtraction += target.n_holes * <double>plan.n_terms ** 2
        direct += target.n_observed * <double>(plan.steps[s].n_terms + target.n_terms) ** 2
    plan.keeps_gram = by_subtraction < direct
    return 0
