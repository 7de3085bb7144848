# Running chains: on the table itself, and on new rows with the models held fixed.

cdef struct Runner:
    Chain chain
    Model* models
    uint64_t* seeds
    double* drawn


cdef int init_runner(
    Runner* runner, Arena* arena, const Plan* plan, Py_ssize_t most_rows, uint8_t* events
) except -1 nogil:
    cdef Chain* chain = &runner.chain
    cdef Py_ssize_t s
    cdef Model* model
    chain.arena, chain.plan, chain.gram_of = arena, plan, -1
    init_completed(arena, plan, &plan.rows, &chain.table)
    if plan.keeps_gram:
        chain.gram = reserve_doubles(arena, NULL, plan.layout.size * plan.layout.size)
    runner.seeds = <uint64_t*>reserve(arena, NULL, most_rows * sizeof(uint64_t))
    runner.drawn = reserve_doubles(arena, NULL, most_rows)
    runner.models = <Model*>allocate_zeroed(arena, plan.n_steps * sizeof(Model))
    for s in range(plan.n_steps):
        model = runner.models + s
        model.step = plan.steps + s
        model.target = plan.rows.fields + model.step.target
        model.events = events + s * plan.p
        model.terms = reserve_ints(arena, NULL, model.step.n_terms)
        model.state = allocate_zeroed(arena, METHODS[model.step.method].state_size)
        chain.kept = reserve_ints(arena, chain.kept, model.step.n_terms)
    return 0


cdef inline uint64_t seed_of_row(
    const Completed* table, uint64_t stream, Py_ssize_t row
) noexcept nogil:
    stream += <uint64_t>row * 0x9E3779B97F4A7C15ULL if table.keys == NULL else table.keys[row]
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
            row = field.rows[field.n_observed + i]
            own.state = seed_of_row(table, stream, row)
            donor = source.rows[draw_below(&own, source.n_observed)]
            table.values[c * table.rows.n + row] = source.values[donor]
        encode_cells(table, c, field.rows + field.n_observed, field.n_holes)


cdef inline int start_models(Runner* runner) except -1 nogil:
    cdef Chain* chain = &runner.chain
    cdef Py_ssize_t s
    for s in range(chain.plan.n_steps):
        runner.models[s].fitted = False
    if chain.plan.keeps_gram:
        take_gram(
            chain.arena, &chain.table, &chain.plan.layout, chain.plan.counting, chain.plan.rows.n,
            False, &chain.block, chain.gram,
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
    Runner* runner, Model* model, Completed* table, uint64_t stream
) except -1 nogil:
    cdef const Step* step = model.step
    cdef const Field* field = table.rows.fields + step.target
    cdef Recipients recipients
    recipients.table, recipients.rows = table, field.rows + field.n_observed
    recipients.seeds, recipients.count = runner.seeds, field.n_holes
    cdef double* values = table.values + step.target * table.rows.n
    cdef Py_ssize_t i
    for i in range(field.n_holes):
        runner.seeds[i] = seed_of_row(table, stream, recipients.rows[i])
    METHODS[step.method].draw(&runner.chain, model, &recipients, runner.drawn)
    for i in range(field.n_holes if field.levels == 0 else 0):
        runner.drawn[i] = min(max(runner.drawn[i] + step.shift, step.lowest), step.highest)
    for i in range(field.n_holes):
        if step_fills(step, table.rows, recipients.rows[i]):
            values[recipients.rows[i]] = runner.drawn[i]
    encode_cells(table, step.target, recipients.rows, field.n_holes)
    return note_work(runner.chain.arena, 100 + 20 * field.n_holes)


cdef void summarise_holes(const Completed* table, Py_ssize_t c, double* trace) noexcept nogil:
    """The mean and the standard deviation of a column's imputed values."""
    cdef const Field* field = table.rows.fields + c
    cdef const int32_t* rows = field.rows + field.n_observed
    cdef double total = 0, squares = 0, x, count = field.n_holes
    cdef Py_ssize_t i
    for i in range(field.n_holes):
        x = table.values[c * table.rows.n + rows[i]] - field.centre
        total += x
        squares += x * x
    trace[0] = field.centre + total / count
    trace[1] = sqrt(max(squares - total * total / count, 0) / (count - 1)) if count > 1 else NAN


cdef int run_chain(Runner* runner, Py_ssize_t sweeps, double* traces) except -1 nogil:
    """`traces` is sweeps x p x 2."""
    cdef Chain* chain = &runner.chain
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t sweep, s
    cdef Model* model
    start_at_random(&chain.table, plan, &chain.random)
    start_models(runner)
    for sweep in range(sweeps):
        for s in range(plan.n_steps):
            model = runner.models + s
            chain.arena.progress += 1
            if model.target.n_holes == 0:
                continue
            chain.gram_of = -1
            METHODS[model.step.method].fit(chain, model)
            model.fitted = True
            if plan.keeps_gram and chain.gram_of < 0:
                cross_observed(chain, model)
            redraw_holes(runner, model, &chain.table, next_bits(&chain.random.state))
            if plan.keeps_gram:
                update_gram(chain, model)
            summarise_holes(
                &chain.table, model.step.target, traces + 2 * (sweep * plan.p + model.step.target)
            )
    return 0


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
            METHODS[model.step.method].fit(chain, model)
    chain.gram_of = -1
    start_at_random(new, plan, &streams)
    for _ in range(sweeps):
        for s in range(plan.n_steps):
            stream = next_bits(&streams.state)
            chain.arena.progress += 1
            if new.rows.fields[plan.steps[s].target].n_holes:
                redraw_holes(runner, runner.models + s, new, stream)
    return 0


cdef double** borrow_fills(
    Workspace workspace, object fills, const Rows* rows, Py_ssize_t p, Py_ssize_t m, bint to_write
) except NULL:
    """Point at each column's holes x m values."""
    cdef double** found = <double**>reserve(&workspace.arena, NULL, p * sizeof(double*))
    cdef cnp.ndarray array
    cdef Py_ssize_t c
    for c in range(p):
        array = fills[c]
        if to_write and not (array.dtype == FLOAT64 and cnp.PyArray_ISCARRAY(array)):
            raise ValueError("The fills must be writable, contiguous floats.")
        found[c] = <double*>borrow(workspace, array, cnp.NPY_FLOAT64, rows.fields[c].n_holes * m)
    return found


cdef void exchange_fills(
    Completed* table, Py_ssize_t p, double** fills, Py_ssize_t m, Py_ssize_t j, bint load
) noexcept nogil:
    """Copy a table's holes to imputation j of the fills, or load them from there."""
    cdef Py_ssize_t c, i
    cdef const Field* field
    cdef const int32_t* rows
    cdef double* values
    for c in range(p):
        field = table.rows.fields + c
        rows, values = field.rows + field.n_observed, table.values + c * table.rows.n
        for i in range(field.n_holes):
            if load:
                values[rows[i]] = fills[c][i * m + j]
            else:
                fills[c][i * m + j] = values[rows[i]]
        if load:
            encode_cells(table, c, rows, field.n_holes)


cdef class Chains:
    """A plan of imputation. Several threads may run different chains of it at once.

    `report`, in each method, is called now and then with the number of steps done since the last
    call, and may raise an exception to stop the run.
    """

    cdef Workspace workspace
    cdef Plan plan

    def __cinit__(self, fields, steps, Py_ssize_t n):
        self.workspace = Workspace()
        read_plan(self.workspace, fields, steps, n, &self.plan)

    def run(self, chains, const uint64_t[::1] seeds, fills, double[:, :, :, ::1] traces, report):
        """Write the chosen chains into fills (for each column, holes x m) and traces
        (m x sweeps x p x 2). Return the events, as steps x p.
        """
        cdef const Plan* plan = &self.plan
        cdef Workspace workspace = Workspace(report)
        cdef Py_ssize_t m = len(seeds), count = len(chains), sweeps = traces.shape[1], i, j
        if (traces.shape[0], traces.shape[2], traces.shape[3]) != (m, plan.p, 2):
            raise ValueError("The traces have the wrong shape.")
        cdef const Py_ssize_t* chosen = borrow_positions(workspace, chains, m)
        cdef double** results = borrow_fills(workspace, fills, &plan.rows, plan.p, m, True)
        cdef cnp.ndarray events = np.zeros((plan.n_steps, plan.p), np.uint8)
        cdef uint8_t* flags = <uint8_t*>cnp.PyArray_DATA(events)
        cdef Runner* runner = <Runner*>allocate_zeroed(&workspace.arena, sizeof(Runner))
        with nogil:
            init_runner(runner, &workspace.arena, plan, plan.rows.n, flags)
            runner.chain.refits = True
            for i in range(count):
                j = chosen[i]
                seed_random(&runner.chain.random, seeds[j])
                run_chain(runner, sweeps, &traces[j, 0, 0, 0])
                exchange_fills(&runner.chain.table, plan.p, results, m, j, False)
        return events

    def run_on_new(
        self, chains, const uint64_t[::1] seeds, fills, new_values, const uint64_t[::1] keys,
        new_fills, Py_ssize_t sweeps, report,
    ):
        """Impute new rows into new_fills, by models drawn from the table that `fills` completes."""
        cdef const Plan* plan = &self.plan
        cdef Workspace workspace = Workspace(report)
        cdef Py_ssize_t m = len(seeds), count = len(chains), i, c
        cdef Rows rows
        rows.n = len(keys)
        rows.fields = <Field*>reserve(&workspace.arena, NULL, plan.p * sizeof(Field))
        cdef const Py_ssize_t* chosen = borrow_positions(workspace, chains, m)
        cdef double** known = borrow_fills(workspace, fills, &plan.rows, plan.p, m, False)
        cdef Census census
        for c in range(plan.p):
            rows.fields[c] = plan.rows.fields[c]
            read_values(workspace, new_values[c], rows.n, rows.fields + c)
            census = take_census(known[c], plan.rows.fields[c].n_holes * m, rows.fields[c].levels)
            if census.holes or census.huge or census.bad_codes or (
                take_census(rows.fields[c].values, rows.n, rows.fields[c].levels).bad_codes
            ):
                raise ValueError(f"Column {c} holds a value that its model cannot take.")
        cdef double** results = borrow_fills(workspace, new_fills, &rows, plan.p, m, True)
        cdef uint8_t* flags = <uint8_t*>allocate_zeroed(&workspace.arena, plan.n_steps * plan.p)
        cdef Runner* runner = <Runner*>allocate_zeroed(&workspace.arena, sizeof(Runner))
        cdef Completed new
        with nogil:
            init_runner(runner, &workspace.arena, plan, rows.n, flags)
            init_completed(&workspace.arena, plan, &rows, &new)
            new.keys = &keys[0]
            for i in range(count):
                exchange_fills(&runner.chain.table, plan.p, known, m, chosen[i], True)
                run_fixed_chain(runner, &new, sweeps, seeds[chosen[i]])
                exchange_fills(&new, plan.p, results, m, chosen[i], False)
