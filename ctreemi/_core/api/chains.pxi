# Running a plan of imputation.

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


cdef class Chains:
    """A plan of imputation. Several threads may run different chains of it at once.

    `report`, in each method, is called now and then with the number of steps done since the last
    call, and may raise an exception to stop the run.
    """

    cdef Workspace workspace
    cdef Plan plan

    def __cinit__(self, fields, steps, Py_ssize_t n, rules=None, nesting=None):
        self.workspace = Workspace()
        read_plan(self.workspace, fields, steps, n, &self.plan)
        if rules is not None:
            read_rules(self.workspace, rules, &self.plan)
        if nesting is not None:
            read_nesting(self.workspace, nesting, fields, &self.plan)

    def run(
        self, chains, const uint64_t[::1] seeds, fills, earlier, double[:, :, :, ::1] traces, report
    ):
        """Write the chosen chains into fills (for each column, holes x m) and traces
        (m x sweeps x p x 2). Return the events, as steps x p.

        `earlier` is as `fills`, for as many of the first chains as it has room, a sweep earlier.
        """
        cdef const Plan* plan = &self.plan
        cdef Workspace workspace = Workspace(report)
        cdef Py_ssize_t m = len(seeds), count = len(chains), sweeps = traces.shape[1], i, j, sweep
        if (traces.shape[0], traces.shape[2], traces.shape[3]) != (m, plan.p, 2):
            raise ValueError("The traces have the wrong shape.")
        cdef const Py_ssize_t* chosen = borrow_positions(workspace, chains, m)
        cdef double** results = borrow_fills(workspace, fills, &plan.rows, plan.p, m, True)
        cdef Py_ssize_t kept = earlier[0].shape[1]
        cdef double** before = borrow_fills(workspace, earlier, &plan.rows, plan.p, kept, True)
        cdef cnp.ndarray events = np.zeros((plan.n_steps, plan.p), np.uint8)
        cdef uint8_t* flags = <uint8_t*>cnp.PyArray_DATA(events)
        cdef Runner* runner
        with nogil:
            runner = new_runner(&workspace.arena, plan, flags)
            for i in range(count):
                j = chosen[i]
                seed_random(&runner.chain.random, seeds[j])
                start_chain(runner)
                for sweep in range(sweeps):
                    if sweep == sweeps - 1 and j < kept:
                        store_fills(&runner.chain.table, plan.p, before, kept, j)
                    run_sweep(runner, &traces[j, sweep, 0, 0])
                store_fills(&runner.chain.table, plan.p, results, m, j)
        return events

    def run_on_new(
        self, chains, const uint64_t[::1] seeds, fills, new_fields, evidence,
        const uint64_t[::1] keys, new_fills, Py_ssize_t sweeps, report, clusters=None,
    ):
        """Impute new rows into new_fills, by models drawn from the table that `fills` completes."""
        cdef const Plan* plan = &self.plan
        cdef Workspace workspace = Workspace(report)
        cdef Py_ssize_t m = len(seeds), count = len(chains), i, c
        cdef Rows rows
        memset(&rows, 0, sizeof(Rows))
        rows.n = len(keys)
        rows.fields = <Field*>reserve(&workspace.arena, NULL, plan.p * sizeof(Field))
        cdef const Py_ssize_t* chosen = borrow_positions(workspace, chains, m)
        cdef double** known = borrow_fills(workspace, fills, &plan.rows, plan.p, m, False)
        cdef Census census
        read_evidence(workspace, evidence, plan, &rows)
        for c in range(plan.p):
            rows.fields[c] = plan.rows.fields[c]
            read_cells(workspace, new_fields[c], rows.n, rows.fields + c)
            census = take_census(known[c], plan.rows.fields[c].n_holes * m, rows.fields[c].levels)
            if census.holes or census.huge or census.bad_codes or (
                take_census(rows.fields[c].values, rows.n, rows.fields[c].levels).bad_codes
            ):
                raise ValueError(f"Column {c} holds a value that its model cannot take.")
        cdef double** results = borrow_fills(workspace, new_fills, &rows, plan.p, m, True)
        cdef uint8_t* flags = <uint8_t*>allocate_zeroed(&workspace.arena, plan.n_steps * plan.p)
        cdef Runner* runner
        cdef Completed new, upper
        if plan.upper != NULL:
            upper.keys = read_new_clusters(workspace, clusters, plan, &rows)
        with nogil:
            runner = new_runner(&workspace.arena, plan, flags)
            init_completed(&workspace.arena, plan, &rows, &new)
            new.keys = &keys[0]
            if plan.upper != NULL:
                init_clusters(&workspace.arena, plan, &new, &upper)
            for i in range(count):
                load_fills(&runner.chain.table, plan.p, known, m, chosen[i])
                run_fixed_chain(runner, &new, sweeps, seeds[chosen[i]])
                store_fills(&new, plan.p, results, m, chosen[i])
