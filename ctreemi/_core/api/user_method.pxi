# A user's method: function(y_observed, X_observed, X_missing, seed), which fits and draws at once.

cdef int fit_function(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    if model.effects != NULL:
        draw_offsets_alone(chain, model, crossed)
    (<uint64_t*>model.state)[0] = next_bits(&chain.random.state)
    return 0


cdef object predictor_matrix(
    const Plan* plan, const Completed* table, const Model* model, const int32_t* rows,
    Py_ssize_t count,
):
    """With clusters, each row's offset comes last."""
    cdef const Step* step = model.step
    cdef cnp.ndarray matrix = np.empty((count, step.n_terms - (model.effects == NULL)), order="F")
    cdef double* cells = <double*>cnp.PyArray_DATA(matrix)
    cdef const Field* field
    cdef Py_ssize_t t, c, i
    for t in range(1, step.n_terms):
        c = plan.field_of_term[step.terms[t]]
        field = plan.rows.fields + c
        for i in range(count):
            cells[(t - 1) * count + i] = term_value(
                field, step.terms[t] - field.first_term, table.values[c * table.rows.n + rows[i]]
            ) if field.coded else table.terms[step.terms[t]][rows[i]]
    if model.effects != NULL:
        for i in range(count):
            cells[(step.n_terms - 1) * count + i] = offset_of(model, table, rows[i], 0)
    return matrix


cdef int draw_function(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 with gil:
    cdef const Field* target = model.target
    cdef Workspace workspace = Workspace()
    observed = export(target.rows, target.n_observed, INT32)
    drawn = (<object>model.step.function)(
        export(target.values, chain.plan.rows.n, FLOAT64)[observed],
        predictor_matrix(chain.plan, &chain.table, model, target.rows, target.n_observed),
        predictor_matrix(chain.plan, recipients.table, model, recipients.rows, recipients.count),
        (<uint64_t*>model.state)[0] ^ recipients.seeds[0],
    )
    copy_values(values, borrow_doubles(workspace, drawn, recipients.count), recipients.count)
    cdef Census census = take_census(values, recipients.count, target.levels)
    if census.holes or census.huge or census.bad_codes:
        raise ValueError("An imputation method returned a value that its column cannot hold.")
    return check_in(chain.arena)


cdef Method USER_METHOD = Method(
    name=b"function", wording=b"a custom method", suits=ANY_COLUMN,
    shifts_log_odds=False, fit=fit_function, draw=draw_function, state_size=sizeof(uint64_t),
)
