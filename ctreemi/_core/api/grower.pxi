# The grower's entries from Python.

cdef enum:
    MOST_LEVEL_SUMS = 1000000


cdef int read_sample(
    Workspace workspace, predictors, outcomes, Py_ssize_t n, Py_ssize_t m, Sample* sample
) except -1:
    if not outcomes or n < 0 or m < 1 or n * ((m + 63) // 64) >= 1LL << 31:
        raise ValueError("A tree needs an outcome, an imputation and fewer than 2**31 rows.")
    sample.arena, sample.n, sample.m = &workspace.arena, n, m
    sample.p, sample.n_outcomes = len(predictors), len(outcomes)
    sample.outcomes = read_columns(workspace, outcomes, n, m)
    sample.predictors = read_columns(workspace, predictors, n, m)
    lay_out_moments(sample)
    cdef Py_ssize_t v
    for v in range(sample.p):
        if sample.predictors[v].levels * sample.q > MOST_LEVEL_SUMS:
            raise ValueError(
                f"Column {predictors[v].variable.name!r} has {sample.predictors[v].levels:,} "
                f"levels, and with this outcome the limit is {MOST_LEVEL_SUMS // sample.q:,}."
            )
    return 0


def grow(
    predictors, outcomes, Py_ssize_t n, Py_ssize_t m, weights, controls, auxiliaries=None,
    extras=None,
):
    """Grow a tree; a calibrated one if `auxiliaries` is a list, even an empty one.

    Return its nodes, routes, surrogates, tests, checks and members, h's rank and the total weight.
    """
    cdef Workspace workspace = Workspace()
    cdef Grower* grower = <Grower*>allocate_zeroed(&workspace.arena, sizeof(Grower))
    cdef Sample* sample = &grower.sample
    read_sample(workspace, predictors, outcomes, n, m, sample)
    read_controls(workspace, controls, extras, sample, &grower.controls)
    cdef const double* counts = NULL
    if weights is not None:
        counts = borrow_doubles(workspace, weights, n)
    cdef Column* others = NULL
    cdef Py_ssize_t n_others = 0
    if auxiliaries is not None:
        grower.controls.selection = CALIBRATED
        others, n_others = read_columns(workspace, auxiliaries, n, m), len(auxiliaries)
    with nogil:
        init_grower(grower)
        if grower.controls.selection == CALIBRATED:
            init_calibrator(&grower.calibrator, sample, &grower.controls, others, n_others)
        grow_tree(grower, counts)
    cdef Py_ssize_t n_tests = grower.n_tested_nodes * sample.p
    shape = grower.n_tested_nodes, sample.p
    return (
        export(grower.arranged, grower.n_records, NODE),
        export(grower.rules.routes, grower.rules.n_routes, INT32),
        export(grower.rules.surrogates, grower.rules.n_surrogates, SURROGATE),
        export(grower.tests, n_tests, TEST).reshape(shape),
        None if auxiliaries is None else export(grower.checks, n_tests, CHECK).reshape(shape),
        export(grower.members, grower.n_members, ENTRY),
        grower.outcome_rank,
        grower.arranged[0].weight,
    )


cdef class ObservedRows:
    """The calibrated tree's row weights, for following a tree that is already grown."""

    cdef Workspace workspace
    cdef Sample stack
    cdef Calibrator calibrator
    cdef readonly object root_weights

    def __cinit__(self, predictors, outcomes, auxiliaries, Py_ssize_t n, Py_ssize_t m):
        self.workspace = Workspace()
        read_sample(self.workspace, predictors, outcomes, n, m, &self.stack)
        lay_out_sums(&self.stack)
        init_calibrator(
            &self.calibrator, &self.stack, &self.calibrator.controls,
            read_columns(self.workspace, auxiliaries, n, m), len(auxiliaries),
        )
        self.root_weights = export(self.calibrator.row_weights, n, FLOAT64)

    def after_split(self, const Py_ssize_t[::1] rows, const double[::1] weights, Py_ssize_t v):
        """From the weights of a node's rows, theirs in its children under predictor v."""
        cdef Calibrator* calibrator = &self.calibrator
        cdef Py_ssize_t n = self.stack.n, i
        if not (len(weights) == len(rows) <= n and 0 <= v < self.stack.p):
            raise ValueError("The weights or the predictor do not fit the table.")
        calibrator.rows.count, calibrator.features_loaded = 0, False
        for i in range(len(rows)):
            if not 0 <= rows[i] < n:
                raise ValueError("The rows do not fit the table.")
            if weights[i] > 0:
                calibrator.rows.entries[calibrator.rows.count] = Entry(1, weights[i], rows[i], 0)
                calibrator.rows.count += 1
        weigh_candidate(calibrator, v)
        pass_weights_down(calibrator)
        found = np.zeros(len(rows))
        cdef double[::1] passed = found
        for i in range(len(rows)):
            if weights[i] > 0:
                passed[i] = calibrator.row_weights[rows[i]]
        return found


WEIGHT_DOUBT = DOUBT_SHARE
