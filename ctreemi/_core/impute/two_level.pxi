# The steps of a table with clusters. A cluster-level column is imputed in the table of clusters.

cdef int fit_model(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    if model.upper == NULL:
        return model.step.method.fit(chain, model, crossed)
    show_step_in_clusters(chain, model.step, &chain.table)
    seed_random(&chain.upper.random, next_bits(&chain.random.state))
    model.upper.room, model.upper.fitted = model.room, model.fitted
    return model.step.method.fit(chain.upper, model.upper, NULL)


cdef void show_step_in_clusters(
    const Chain* chain, const Step* step, Completed* table
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(step.n_predictors):
        show_in_clusters(chain, table, step.predictors[i])


cdef inline Py_ssize_t trained_speaker(
    const Chain* chain, const Completed* table, Py_ssize_t c, Py_ssize_t j
) noexcept nogil:
    """The row of the chain's own table that has a known cluster's value, or -1."""
    cdef const Field* field = chain.plan.rows.fields + c
    if table.rows.known == NULL or table.rows.known[j] < 0:
        return -1
    cdef Py_ssize_t row = field.speakers[table.rows.known[j]]
    return -1 if is_skipped(field, row) else row


cdef int redraw_clusters(
    Chain* chain, Model* model, Completed* table, uint64_t stream
) except -1 nogil:
    """A cluster draws again while its value contradicts the answers behind a gate. If the model
    offers nothing that fits, each level is tried, or observed values.
    """
    cdef Py_ssize_t c = model.step.target, attempt, i, j, row
    cdef const Field* field = table.rows.fields + c
    cdef const Field* upper = table.upper.rows.fields + c
    cdef uint64_t* seeds = <uint64_t*>take(chain.arena, upper.n_holes * sizeof(uint64_t))
    cdef double* drawn = take_doubles(chain.arena, upper.n_holes)
    cdef double* against = take_doubles(chain.arena, table.rows.n_clusters)
    cdef Recipients recipients = Recipients(
        table=table.upper, rows=holes_of(upper), seeds=seeds, count=upper.n_holes, gathered=NULL
    )
    cdef double chance
    cdef uint64_t own
    cdef Random random
    if table.rows.known != NULL:
        show_step_in_clusters(chain, model.step, table)
    fill_with(against, 1, table.rows.n_clusters)
    for attempt in range(MOST_PROPOSALS + max(field.levels, MOST_PROPOSALS)):
        own = next_bits(&stream)
        for i in range(upper.n_holes):
            seeds[i] = seed_of_row(table.upper, own, recipients.rows[i])
        if attempt >= MOST_PROPOSALS:
            for i in range(upper.n_holes):
                random.state = seeds[i]
                drawn[i] = random_observed(model.upper.target, &random)
                if field.levels:
                    drawn[i] = attempt % field.levels
        elif upper.n_holes:
            draw_values(chain.upper, model.upper, &recipients, drawn)
        for i in range(upper.n_holes):
            j = recipients.rows[i]
            row = trained_speaker(chain, table, c, j)
            if row >= 0:
                put_value(table, c, field.speakers[j], drawn_value(&chain.table, c, row))
            elif against[j] and step_fills(model.step, table.rows, field.speakers[j]):
                put_value(table, c, field.speakers[j], drawn[i])
        copy_from_speakers(table, c)
        fill_zero(against, table.rows.n_clusters)
        for i in range(field.n_holes if field.n_readers else 0):
            row = holes_of(field)[i]
            against[table.rows.clusters[row]] += misfit(chain, table, c, row, &chance)
        if upper.n_holes == 0 or total_of(against, table.rows.n_clusters) == 0:
            break
    return give_back(chain.arena, seeds)


cdef int draw_new_offsets(
    Chain* chain, Model* model, const Completed* table, uint64_t stream
) except -1 nogil:
    """For the clusters of new rows. One that the model knows keeps its own."""
    cdef Effects* effects = model.effects
    cdef Py_ssize_t count = table.rows.n_clusters, trained = chain.plan.rows.n_clusters, j, k
    cdef double* offsets = reserve_doubles(
        chain.arena, effects.new_offsets, count * effects.n_vectors
    )
    cdef double* means = take_doubles(chain.arena, count * effects.n_means)
    effects.new_offsets = offsets
    expect_offsets(chain, effects, table, means, offsets)
    if effects.family == LINEAR:
        add_new_linear_effects(chain, model, table, stream, offsets)
    else:
        redraw_logistic_effects(chain, model, table, stream, offsets)
    for j in range(count):
        if table.rows.known[j] >= 0:
            for k in range(effects.n_vectors):
                offsets[k * count + j] = effects.offsets[k * trained + table.rows.known[j]]
    return give_back(chain.arena, means)
