# Running chains: on the table itself, and on new rows with the models held fixed.

cdef struct Runner:
    Chain chain
    Model* models  # one for each step
    void** rooms  # likewise


cdef Runner* new_runner(Arena* arena, const Plan* plan, uint8_t* events) except NULL nogil:
    """`events` is steps x p."""
    cdef Runner* runner = <Runner*>allocate_zeroed(arena, sizeof(Runner))
    cdef Chain* chain = &runner.chain
    cdef Py_ssize_t s
    cdef Model* model
    chain.arena, chain.plan = arena, plan
    init_completed(arena, plan, &plan.rows, &chain.table)
    if plan.keeps_gram:
        chain.gram = reserve_doubles(arena, NULL, plan.layout.size * plan.layout.size)
    runner.models = <Model*>allocate_zeroed(arena, plan.n_steps * sizeof(Model))
    runner.rooms = <void**>allocate_zeroed(arena, plan.n_steps * sizeof(void*))
    for s in range(plan.n_steps):
        model = runner.models + s
        model.step = plan.steps + s
        model.target = plan.rows.fields + model.step.target
        model.events = events + s * plan.p
        model.terms = reserve_ints(arena, NULL, model.step.n_terms)
        model.state = allocate_zeroed(arena, model.step.method.state_size)
    return runner


cdef inline uint64_t seed_of_row(
    const Completed* table, uint64_t stream, Py_ssize_t row
) noexcept nogil:
    if table.keys == NULL:
        stream += <uint64_t>row * 0x9E3779B97F4A7C15ULL
    else:
        stream += table.keys[row]
    return next_bits(&stream)


cdef void start_at_random(Completed* table, const Plan* plan, Random* random) noexcept nogil:
    """Fill each hole with one of the values observed in the plan's own rows."""
    cdef Py_ssize_t c, i, row, donor
    cdef const Field* field
    cdef const Field* source
    cdef uint64_t stream
    cdef Random own
    for c in range(plan.p):
        field, source = table.rows.fields + c, plan.rows.fields + c
        stream = next_bits(&random.state)
        for i in range(field.n_holes):
            row = holes_of(field)[i]
            own.state = seed_of_row(table, stream, row)
            donor = source.rows[draw_below(&own, source.n_observed)]
            table.values[c * table.rows.n + row] = source.values[donor]
        encode_cells(table, c, holes_of(field), field.n_holes)


cdef inline int start_models(Runner* runner) except -1 nogil:
    cdef Py_ssize_t s
    for s in range(runner.chain.plan.n_steps):
        runner.models[s].fitted = False
    return renew_gram(&runner.chain)


cdef inline int renew_gram(Chain* chain) except -1 nogil:
    if chain.plan.keeps_gram:
        cross_rows(
            chain.arena, &chain.table, &chain.plan.layout, chain.plan.counting, chain.plan.rows.n,
            chain.gram,
        )
    return 0


cdef inline bint step_fills(const Step* step, const Rows* rows, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t t
    cdef double twin
    for t in range(step.n_twins):
        twin = rows.fields[step.twins[t]].values[row]
        if twin == twin:
            return step.where_twin_observed
    return not step.where_twin_observed


cdef int redraw_holes(
    Chain* chain, Model* model, Completed* table, const Gathered* gathered, uint64_t stream
) except -1 nogil:
    """`gathered` has the terms of the rows with a hole, or is NULL."""
    cdef const Step* step = model.step
    cdef const Field* field = table.rows.fields + step.target
    cdef const int32_t* holes = holes_of(field)
    cdef Py_ssize_t count = field.n_holes, i
    cdef uint64_t* seeds = <uint64_t*>take(chain.arena, count * sizeof(uint64_t))
    cdef double* drawn = take_doubles(chain.arena, count)
    cdef double* values = table.values + step.target * table.rows.n
    for i in range(count):
        seeds[i] = seed_of_row(table, stream, holes[i])
    cdef Recipients recipients = Recipients(
        table=table, rows=holes, seeds=seeds, count=count, gathered=gathered
    )
    step.method.draw(chain, model, &recipients, drawn)
    if field.levels == 0:
        for i in range(count):
            drawn[i] = min(max(drawn[i] + step.shift, step.lowest), step.highest)
    for i in range(count):
        if step_fills(step, table.rows, holes[i]):
            values[holes[i]] = drawn[i]
    encode_cells(table, step.target, holes, count)
    give_back(chain.arena, seeds)
    return note_work(chain.arena, 100 + 20 * count)


cdef int run_step(Chain* chain, Model* model) except -1 nogil:
    """Draw the model, and then its target's holes in the chain's own table."""
    cdef Crossed crossed
    cdef Gathered holes
    if not chain.plan.keeps_gram:
        model.step.method.fit(chain, model, NULL)
        return redraw_holes(chain, model, &chain.table, NULL, next_bits(&chain.random.state))
    take_crossed_by_subtraction(chain, model.target, &crossed, &holes)
    model.step.method.fit(chain, model, &crossed)
    redraw_holes(chain, model, &chain.table, &holes, next_bits(&chain.random.state))
    update_gram(chain, model, &crossed, &holes)
    return give_back(chain.arena, crossed.gram)


cdef void summarise_holes(const Completed* table, Py_ssize_t c, double* trace) noexcept nogil:
    """The mean and the standard deviation of a column's imputed values."""
    cdef const Field* field = table.rows.fields + c
    cdef const int32_t* rows = holes_of(field)
    cdef double total = 0, squares = 0, x, count = field.n_holes
    cdef Py_ssize_t i
    for i in range(field.n_holes):
        x = table.values[c * table.rows.n + rows[i]] - field.centre
        total += x
        squares += x * x
    trace[0] = field.centre + total / count
    trace[1] = sqrt(max(squares - total * total / count, 0) / (count - 1)) if count > 1 else NAN


cdef int settle_chain(Chain* chain) except -1 nogil:
    cdef uint64_t model_seed = next_bits(&chain.random.state)
    return chain.plan.settle(chain, &chain.table, model_seed, next_bits(&chain.random.state))


cdef int start_chain(Runner* runner) except -1 nogil:
    cdef Chain* chain = &runner.chain
    start_at_random(&chain.table, chain.plan, &chain.random)
    if chain.plan.settle != NULL:
        settle_chain(chain)
    return start_models(runner)


cdef int run_sweep(Runner* runner, double* traces) except -1 nogil:
    """`traces` is p x 2."""
    cdef Chain* chain = &runner.chain
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t s, c
    cdef Model* model
    for s in range(plan.n_steps):
        model = runner.models + s
        chain.arena.progress += 1
        if model.target.n_holes == 0:
            continue
        model.room = runner.rooms  # the first serves all
        run_step(chain, model)
        model.fitted = True
    if plan.settle != NULL:
        settle_chain(chain)
        renew_gram(chain)
    for c in range(plan.p):
        if plan.rows.fields[c].n_holes:
            summarise_holes(&chain.table, c, traces + 2 * c)
    return 0


cdef int fit_to_keep(Chain* chain, Model* model) except -1 nogil:
    cdef Crossed crossed
    cdef Gathered holes
    if not chain.plan.keeps_gram:
        return model.step.method.fit(chain, model, NULL)
    take_crossed_by_subtraction(chain, model.target, &crossed, &holes)
    model.step.method.fit(chain, model, &crossed)
    return give_back(chain.arena, crossed.gram)


cdef int run_fixed_chain(
    Runner* runner, Completed* new, Py_ssize_t sweeps, uint64_t seed
) except -1 nogil:
    """Each model has its own stream, so that it is the same whichever others are needed."""
    cdef Chain* chain = &runner.chain
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t s
    cdef Model* model
    cdef Random streams
    cdef uint64_t stream
    start_models(runner)
    streams.state = seed
    for s in range(plan.n_steps):
        model = runner.models + s
        seed_random(&chain.random, next_bits(&streams.state))
        if new.rows.fields[model.step.target].n_holes:
            model.room = runner.rooms + s
            fit_to_keep(chain, model)
    start_at_random(new, plan, &streams)
    if plan.settle != NULL:
        plan.settle(chain, new, seed, next_bits(&streams.state))
    for _ in range(sweeps):
        for s in range(plan.n_steps):
            stream = next_bits(&streams.state)
            chain.arena.progress += 1
            if new.rows.fields[plan.steps[s].target].n_holes:
                redraw_holes(chain, runner.models + s, new, NULL, stream)
        if plan.settle != NULL:
            plan.settle(chain, new, seed, next_bits(&streams.state))
    return 0
