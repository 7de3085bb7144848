# Running chains: on the table itself, and on new rows with the models held fixed.

cdef enum:
    FIRST_ROUNDS = 2
    ONLY_ROUNDS = 5  # for new rows, where no later sweep fits the model again


cdef struct Runner:
    Chain chain
    Model* models  # one for each step
    void** rooms  # likewise


cdef Runner* new_runner(Arena* arena, const Plan* plan, uint8_t* events) except NULL nogil:
    """`events` is steps x p."""
    cdef Runner* runner = <Runner*>allocate_zeroed(arena, sizeof(Runner))
    cdef Chain* chain = &runner.chain
    cdef Py_ssize_t s, depth = 0
    cdef const Program* program
    chain.arena, chain.plan = arena, plan
    init_completed(arena, plan, &plan.rows, &chain.table)
    if plan.keeps_gram:
        chain.gram = reserve_doubles(arena, NULL, plan.layout.size * plan.layout.size)
    chain.answer_rates = <double*>allocate_zeroed(arena, plan.n_gates * sizeof(double))
    for s in range(plan.n_computations):
        program = &plan.computations[s].program
        depth = max(depth, program.n_inputs + program.length)
    chain.stack = reserve_doubles(arena, NULL, depth)
    runner.models = <Model*>allocate_zeroed(arena, plan.n_steps * sizeof(Model))
    runner.rooms = <void**>allocate_zeroed(arena, plan.n_steps * sizeof(void*))
    for s in range(plan.n_steps):
        init_model(arena, plan, plan.steps + s, events + s * plan.p, runner.models + s)
    if plan.upper != NULL:
        add_upper_level(runner)
    return runner


cdef int init_model(
    Arena* arena, const Plan* plan, const Step* step, uint8_t* events, Model* model
) except -1 nogil:
    model.step, model.target, model.events = step, plan.rows.fields + step.target, events
    model.terms = reserve_ints(arena, NULL, step.n_terms)
    model.state = allocate_zeroed(arena, step.method.state_size)
    return 0


cdef int add_upper_level(Runner* runner) except -1 nogil:
    cdef Chain* chain = &runner.chain
    cdef Arena* arena = chain.arena
    cdef const Plan* plan = chain.plan
    cdef Model* model
    cdef Py_ssize_t s
    chain.upper, chain.first_rounds = <Chain*>allocate_zeroed(arena, sizeof(Chain)), FIRST_ROUNDS
    chain.upper.arena, chain.upper.plan = arena, plan.upper
    chain.spreads = <TermSpread*>allocate_zeroed(arena, plan.layout.n_dense * sizeof(TermSpread))
    init_clusters(arena, plan, &chain.table, &chain.upper.table)
    for s in range(plan.n_steps):
        model = runner.models + s
        if model.target.cluster_level:
            model.upper = <Model*>allocate_zeroed(arena, sizeof(Model))
            init_model(arena, plan.upper, model.step, model.events, model.upper)
        else:
            model.effects = <Effects*>allocate_zeroed(arena, sizeof(Effects))
    return 0


cdef void start_column(
    const Field* source, Completed* table, Py_ssize_t c, uint64_t stream
) noexcept nogil:
    """In short loops, so that the cache misses of many holes overlap."""
    cdef const Field* field = table.rows.fields + c
    cdef const int32_t* holes = holes_of(field)
    cdef int32_t chosen[LOOK_UPS_AT_ONCE]
    cdef Py_ssize_t start = 0, count, i
    while start < field.n_holes:
        count = min(field.n_holes - start, LOOK_UPS_AT_ONCE)
        for i in range(count):
            chosen[i] = first_below(seed_of_row(table, stream, holes[start + i]), source.n_observed)
        for i in range(count):
            chosen[i] = source.rows[chosen[i]]
        for i in range(count):
            put_value(table, c, holes[start + i], source.values[chosen[i]])
        start += count


cdef void start_at_random(Chain* chain, Completed* table, Random* random) noexcept nogil:
    """Fill each hole with one of the values observed in the plan's own rows."""
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t c, i, g
    for c in range(plan.p):
        start_column(plan.rows.fields + c, table, c, next_bits(&random.state))
    for g in range(plan.n_gates):
        for c in range(plan.p):
            for i in range(plan.rows.fields[c].n_readers):
                if plan.rows.fields[c].readers[i] == g:
                    start_within_gates(chain, table, c, next_bits(&random.state))
    for c in range(plan.p):
        copy_from_speakers(table, c)
    for c in range(plan.p):
        show_holes(plan, table, c)


cdef inline int start_models(Runner* runner) except -1 nogil:
    cdef Py_ssize_t s
    for s in range(runner.chain.plan.n_steps):
        runner.models[s].fitted = False
    return renew_gram(&runner.chain)


cdef inline int renew_gram(Chain* chain) except -1 nogil:
    renew_sums(chain.plan, &chain.table)
    if chain.plan.keeps_gram:
        cross_rows(
            chain.arena, &chain.table, &chain.plan.layout, chain.plan.counting, chain.plan.rows.n,
            chain.gram,
        )
    return 0


cdef int redraw_holes(
    Chain* chain, Model* model, Completed* table, const Gathered* gathered, uint64_t stream
) except -1 nogil:
    """`gathered` has the terms of the rows with a hole, or is NULL."""
    cdef Py_ssize_t c = model.step.target
    if table.rows.known != NULL and model.effects != NULL and model.effects.family != NO_EFFECTS:
        draw_new_offsets(chain, model, table, ~stream)
    count_holes_in_sums(chain.plan, table, c, -1)
    if model.upper == NULL:
        redraw_rows(chain, model, table, gathered, stream)
    else:
        redraw_clusters(chain, model, table, stream)
    show_holes(chain.plan, table, c)
    count_holes_in_sums(chain.plan, table, c, 1)
    return note_work(chain.arena, 100 + 20 * table.rows.fields[c].n_holes)


cdef int redraw_rows(
    Chain* chain, Model* model, Completed* table, const Gathered* gathered, uint64_t stream
) except -1 nogil:
    cdef const Step* step = model.step
    cdef const Field* field = table.rows.fields + step.target
    cdef const int32_t* holes = holes_of(field)
    cdef Py_ssize_t count = field.n_holes, i
    cdef uint64_t* seeds = <uint64_t*>take(chain.arena, count * sizeof(uint64_t))
    cdef double* drawn = take_doubles(chain.arena, count)
    for i in range(count):
        seeds[i] = seed_of_row(table, stream, holes[i])
    cdef Recipients recipients = Recipients(
        table=table, rows=holes, seeds=seeds, count=count, gathered=gathered
    )
    draw_values(chain, model, &recipients, drawn)
    if field.n_readers:
        draw_within_gates(chain, model, table, &recipients, drawn)
    elif step.n_twins:
        for i in range(count):
            if step_fills(step, table.rows, holes[i]):
                put_value(table, step.target, holes[i], drawn[i])
    else:
        put_values(table, step.target, holes, drawn, count)
    return give_back(chain.arena, seeds)


cdef int run_step(Chain* chain, Model* model) except -1 nogil:
    """Draw the model, and then its target's holes in the chain's own table."""
    cdef Crossed crossed
    cdef Gathered holes
    if not chain.plan.keeps_gram:
        fit_model(chain, model, NULL)
        return redraw_holes(chain, model, &chain.table, NULL, next_bits(&chain.random.state))
    take_crossed_by_subtraction(chain, model.target, &crossed, &holes)
    fit_model(chain, model, &crossed)
    redraw_holes(chain, model, &chain.table, &holes, next_bits(&chain.random.state))
    update_gram(chain, model, &crossed, &holes)
    return give_back(chain.arena, crossed.gram)


cdef int summarise_holes(Chain* chain, Py_ssize_t c, double* trace) except -1 nogil:
    """The mean and the standard deviation of a column's imputed values, where it applies."""
    cdef const Completed* table = &chain.table
    cdef const Field* field = table.rows.fields + c
    cdef const int32_t* rows = holes_of(field)
    cdef const double* values = table.values + c * table.rows.n
    cdef double* centred = take_doubles(chain.arena, field.n_holes)
    cdef double centre = field.centre
    cdef Py_ssize_t count = field.n_holes, i
    for i in range(count):
        centred[i] = values[rows[i]] - centre
    if field.gate >= 0:
        count = 0
        for i in range(field.n_holes):
            centred[count] = centred[i]
            count += is_open(chain.plan, table, field.gate, rows[i])
    cdef double total = total_of(centred, count), squares = long_dot(centred, centred, count)
    trace[0] = field.centre + total / count
    trace[1] = sqrt(max(squares - total * total / count, 0) / (count - 1)) if count > 1 else NAN
    return give_back(chain.arena, centred)


cdef int settle_chain(Chain* chain) except -1 nogil:
    cdef uint64_t model_seed = next_bits(&chain.random.state)
    return settle(chain, &chain.table, model_seed, next_bits(&chain.random.state))


cdef int start_chain(Runner* runner) except -1 nogil:
    cdef Chain* chain = &runner.chain
    start_at_random(chain, &chain.table, &chain.random)
    if has_rules(chain.plan):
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
    if has_rules(plan):
        settle_chain(chain)
        renew_gram(chain)
    for c in range(plan.p):
        if plan.rows.fields[c].n_holes:
            summarise_holes(chain, c, traces + 2 * c)
    return 0


cdef int fit_to_keep(Chain* chain, Model* model) except -1 nogil:
    cdef Crossed crossed
    cdef Gathered holes
    if not chain.plan.keeps_gram:
        return fit_model(chain, model, NULL)
    take_crossed_by_subtraction(chain, model.target, &crossed, &holes)
    fit_model(chain, model, &crossed)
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
    if plan.n_gates:
        for s in range(plan.p):
            show_holes(plan, &chain.table, s)
    start_models(runner)
    if plan.upper != NULL:
        chain.first_rounds = ONLY_ROUNDS
        measure_spreads(chain)
    streams.state = seed
    for s in range(plan.n_steps):
        model = runner.models + s
        seed_random(&chain.random, next_bits(&streams.state))
        if new.rows.fields[model.step.target].n_holes:
            model.room = runner.rooms + s
            fit_to_keep(chain, model)
    for s in range(plan.n_gates):
        estimate_answer_rate(chain, s)
    start_at_random(chain, new, &streams)
    if has_rules(plan):
        settle(chain, new, seed, next_bits(&streams.state))
    for _ in range(sweeps):
        renew_sums(plan, new)
        for s in range(plan.n_steps):
            stream = next_bits(&streams.state)
            chain.arena.progress += 1
            if new.rows.fields[plan.steps[s].target].n_holes:
                redraw_holes(chain, runner.models + s, new, NULL, stream)
        if has_rules(plan):
            settle(chain, new, seed, next_bits(&streams.state))
    return 0
