# Growing trees, from Python.

cdef enum:
    MOST_LEVEL_SUMS = 1000000


cdef Sample* read_sample(
    Arena* arena, Columns predictors, Columns outcomes, SelectorKind kind
) except NULL:
    if not outcomes.count:
        raise ValueError("A tree needs an outcome.")
    outcomes.check_fits(predictors)
    cdef Table table = make_table(predictors.columns, predictors.n, predictors.m, predictors.count)
    cdef Influence influence = kind.make_influence(arena, outcomes)
    cdef Sample* sample = <Sample*>reserve(arena, NULL, sizeof(Sample))
    cdef Py_ssize_t v, levels
    init_sample(sample, arena, &table, &influence)
    for v in range(table.p):
        levels = table.predictors[v].levels
        if levels * sample.q > MOST_LEVEL_SUMS:
            raise ValueError(
                f"Column {predictors.sources[v].variable.name!r} has {levels:,} levels, and with "
                f"this outcome the limit is {MOST_LEVEL_SUMS // sample.q:,}."
            )
    return sample


cdef class TreeGrower:
    """Grows trees of one kind on one table. Several threads may use it at once.

    `policies` names one for each predictor, `prior_factors` has one for each class, and `blocks`
    numbers each row's from 0. `twins` maps a predictor to an earlier one of the same variable.
    """

    cdef Workspace workspace
    cdef Columns predictors, outcomes
    cdef SelectorKind kind
    cdef Controls controls

    def __cinit__(
        self, Columns predictors not None, Columns outcomes not None, controls,
        SelectorKind selector not None, policies=None, prior_factors=None, blocks=None,
        twins=None,
    ):
        self.workspace, self.kind = Workspace(), selector
        self.predictors, self.outcomes = predictors, outcomes
        selector.check_fits(predictors)
        read_controls(controls, &self.controls)
        if policies is not None:
            codes = np.array([POLICIES[name] for name in policies], np.int32)
            self.controls.policies = borrow_codes(
                self.workspace, codes, predictors.count, len(POLICIES)
            )
        if twins:
            codes = np.arange(predictors.count, dtype=np.int32)
            codes[list(twins)], codes[list(twins.values())] = list(twins.values()), list(twins)
            self.controls.twins = borrow_codes(
                self.workspace, codes, predictors.count, predictors.count
            )
        if prior_factors is not None and outcomes.count:
            self.controls.prior_factors = borrow_doubles(
                self.workspace, prior_factors, max(outcomes.columns.levels, 2)
            )
        if blocks is not None:
            self.controls.n_blocks = blocks.max() + 1
            self.controls.blocks = borrow_codes(
                self.workspace, blocks, predictors.n, self.controls.n_blocks
            )

    def grow(self, weights, seeds):
        """Return a Grown for each seed. `weights` has the rows' counts, or None, for each."""
        cdef Workspace workspace = Workspace()
        cdef Grower* grower = self.start(&workspace.arena)
        cdef const double* counts
        cdef uint64_t seed
        trees = []
        for own, seed in zip(weights, seeds, strict=True):
            counts = self.borrow_weights(workspace, own)
            with nogil:
                grow_tree(grower, counts, seed)
            trees.append(self.export_tree(grower))
        return trees

    def test_node(self, weights=None, uint64_t seed=0):
        """The test of each predictor, on the rows that have a weight."""
        cdef Workspace workspace = Workspace()
        cdef Grower* grower = self.start(&workspace.arena)
        cdef const double* counts = self.borrow_weights(workspace, weights)
        cdef Test* tests
        if grower.selector.test == NULL:
            raise TypeError("This selector makes its tests only while it grows a tree.")
        with nogil:
            tests = test_root(grower, counts, seed)
        return export(tests, self.predictors.count, TEST)

    cdef Grower* start(self, Arena* arena) except NULL:
        cdef Sample* sample = read_sample(arena, self.predictors, self.outcomes, self.kind)
        cdef Grower* grower = <Grower*>allocate_zeroed(arena, sizeof(Grower))
        cdef Fitted* fitted = <Fitted*>allocate_zeroed(arena, sizeof(Fitted))
        with nogil:
            init_grower(grower, sample, self.kind.make(sample, &self.controls, fitted))
        return grower

    cdef const double* borrow_weights(self, Workspace workspace, weights) except? NULL:
        if weights is None:
            return NULL
        return borrow_doubles(workspace, weights, self.predictors.n)

    cdef object export_tree(self, const Grower* grower):
        cdef Fitted* fitted = grower.fitted
        cdef Py_ssize_t p = self.predictors.count, width = 3 + fitted.n_notes, i
        cdef cnp.ndarray tests = new_array(self.kind.test_dtype, 2, [fitted.n_tested_nodes, p])
        cdef double* cells = <double*>cnp.PyArray_DATA(tests)
        for i in range(fitted.n_tested_nodes * p):
            memcpy(cells + i * width, fitted.tests + i, sizeof(Test))
            copy_values(cells + i * width + 3, fitted.notes + i * fitted.n_notes, fitted.n_notes)
        cdef void* memory = fitted.members
        members = export_for_good(&memory, fitted.n_members, ENTRY)
        fitted.members = <Entry*>memory
        return Grown(
            export(fitted.records, fitted.n_records, NODE),
            export(fitted.routes, fitted.n_routes, INT32),
            export(fitted.surrogates, fitted.n_surrogates, SURROGATE),
            tests,
            members,
            grower.root_spread.rank,
            fitted.records[0].weight,
        )
