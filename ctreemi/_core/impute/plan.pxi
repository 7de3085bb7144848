# Laying out a plan whose fields and steps are given.

cdef int number_terms(Arena* arena, Plan* plan) except -1 nogil:
    cdef Py_ssize_t c, t, count = 1
    cdef Field* field
    for c in range(plan.p):
        field = plan.rows.fields + c
        if not field.coded:
            field.first_term = count
            count += field.n_terms
    for c in range(plan.p):
        field = plan.rows.fields + c
        if field.coded:
            field.first_term = count + 1  # its first level has a place, but is no term
            count += field.levels
    plan.field_of_term = reserve_ints(arena, NULL, count)
    plan.counting = reserve_ints(arena, NULL, max(count, plan.rows.n))
    for t in range(max(count, plan.rows.n)):
        plan.counting[t] = t
    plan.field_of_term[0] = -1
    for c in range(plan.p):
        field = plan.rows.fields + c
        for t in range(first_place(field), field.first_term + field.n_terms):
            plan.field_of_term[t] = c
    return lay_out_terms(
        arena, plan.rows.fields, plan.field_of_term, plan.counting, count, &plan.layout
    )


cdef inline Py_ssize_t first_place(const Field* field) noexcept nogil:
    """In the plan's layout."""
    return field.first_term - 1 if field.coded else field.first_term


cdef inline Py_ssize_t list_terms(const Field* field, int32_t* terms) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(field.n_terms):
        terms[t] = field.first_term + t
    return field.n_terms


cdef int lay_out_step(Arena* arena, const Plan* plan, Step* step) except -1 nogil:
    cdef const Field* fields = plan.rows.fields
    cdef Py_ssize_t i, count = 1
    step.n_terms = 1
    for i in range(step.n_predictors):
        step.n_terms += fields[step.predictors[i]].n_terms
    step.terms = reserve_ints(arena, NULL, step.n_terms + fields[step.target].n_terms)
    step.terms[0] = 0
    for i in range(step.n_predictors):
        count += list_terms(fields + step.predictors[i], step.terms + count)
    count += list_terms(fields + step.target, step.terms + count)
    return lay_out_terms(arena, fields, plan.field_of_term, step.terms, count, &step.layout)


cdef inline double gram_cost(const Layout* layout, Py_ssize_t rows) noexcept nogil:
    return rows * <double>(layout.n_dense + 4 * layout.n_coded) ** 2 + 10.0 * layout.size ** 2


cdef int lay_out_plan(Arena* arena, Plan* plan) except -1 nogil:
    cdef double by_subtraction = 0, direct = 0
    cdef const Field* target
    cdef Py_ssize_t s
    number_terms(arena, plan)
    for s in range(plan.n_steps):
        lay_out_step(arena, plan, plan.steps + s)
        target = plan.rows.fields + plan.steps[s].target
        by_subtraction += gram_cost(&plan.layout, target.n_holes + target.n_skipped)
        direct += gram_cost(&plan.steps[s].layout, target.n_observed)
    plan.keeps_gram = by_subtraction < direct
    return 0
