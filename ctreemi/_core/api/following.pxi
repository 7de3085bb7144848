# The calibrated tree's row weights, along a tree that is already grown.

cdef class Follower:
    """Follows a tree's splits through the observed cells of a table.

    The `variable` of each of its `nodes` is a place among the `predictors`.
    """

    cdef Workspace workspace
    cdef tuple held
    cdef Evidence evidence
    cdef Fitted fitted
    cdef Lineage lineage
    cdef Locale locale
    cdef int32_t* n_entered  # children of each node

    def __cinit__(
        self, nodes, routes, Columns predictors not None, Columns outcomes not None,
        Columns auxiliaries not None, sampling=None,
    ):
        self.workspace, self.held = Workspace(), (predictors, outcomes, auxiliaries)
        cdef Arena* arena = &self.workspace.arena
        cdef const Record* record
        cdef Controls controls
        cdef Sampling drawn
        cdef Py_ssize_t i
        memset(&controls, 0, sizeof(Controls))
        auxiliaries.check_fits(predictors)
        read_sampling(self.workspace, sampling, predictors.n, &drawn)
        self.locale.reach = LARGEST_VALUE  # a fixed split is tested on the outcome as it is
        self.fitted.records = <Record*>borrow_nodes(self.workspace, nodes)
        self.fitted.routes = <int32_t*>borrow_records(self.workspace, routes, INT32)
        self.fitted.n_records = len(nodes)
        for i in range(self.fitted.n_records):
            record = self.fitted.records + i
            if record.variable >= predictors.count or record.n_children and record.route >= 0 and (
                not 0 < predictors.columns[record.variable].levels <= len(routes) - record.route
            ):
                raise ValueError("The tree's splits are damaged.")
        self.n_entered = reserve_ints(arena, NULL, self.fitted.n_records)
        init_evidence(
            &self.evidence, read_sample(arena, predictors, outcomes), &controls,
            auxiliaries.columns, auxiliaries.count, &drawn,
        )

    cdef Membership* enter(self, Py_ssize_t number) except NULL:
        """Nodes are entered in their order."""
        cdef const Record* record = self.fitted.records + number
        cdef int32_t which = 0
        if number:
            which = self.n_entered[record.parent]
            self.n_entered[record.parent] += 1
        self.n_entered[number] = 0
        cdef Membership* membership = enter_lineage(
            &self.lineage, &self.evidence, &self.fitted, number, which
        )
        if record.n_children:
            keep_for_children(&self.lineage, self.evidence.arena, &self.fitted, number)
        return membership

    def leaf_weights(self, double softness):
        """For each outcome, LEAF_WEIGHT records that stand for a leaf's rows that have it.

        With a softness of 1 they use the most rows. With 0 none is negative.
        """
        cdef Arena* arena = self.evidence.arena
        cdef Py_ssize_t count = self.evidence.n_outcomes, leaf = 0, number, c, i
        cdef LeafWeight** found = <LeafWeight**>allocate_zeroed(arena, count * sizeof(LeafWeight*))
        cdef Py_ssize_t* sizes = <Py_ssize_t*>allocate_zeroed(arena, count * sizeof(Py_ssize_t))
        cdef const Membership* membership
        cdef double* weights
        for number in range(self.fitted.n_records):
            membership = self.enter(number)
            if self.fitted.records[number].n_children:
                continue
            gather_locale(&self.locale, &self.evidence, membership, softness)
            weights = take_doubles(arena, self.locale.n)
            for c in range(count):
                weigh_for_estimates(&self.locale, c, weights)
                found[c] = <LeafWeight*>reserve(
                    arena, found[c], (sizes[c] + self.locale.n) * sizeof(LeafWeight)
                )
                for i in range(self.locale.n):
                    found[c][sizes[c]] = LeafWeight(weights[i], leaf, membership.rows[i])
                    sizes[c] += weights[i] != 0
            give_back(arena, weights)
            leaf += 1
        return [export(found[c], sizes[c], LEAF_WEIGHT) for c in range(count)]

    def odds_of_holes(self, Py_ssize_t column):
        """Each row's odds of lacking a column. The outcomes are numbered after the predictors."""
        if not 0 <= column < self.evidence.p + self.evidence.n_outcomes:
            raise IndexError(column)
        return export(modelled_holes(&self.evidence, column).odds, self.evidence.n, FLOAT64)

    def split_scores(self):
        """For each split in order, and each outcome, the SplitScores of its own variable."""
        cdef const Membership* membership
        cdef Py_ssize_t number
        found = []
        for number in range(self.fitted.n_records):
            membership = self.enter(number)
            if self.fitted.records[number].n_children:
                gather_locale(&self.locale, &self.evidence, membership, softness_for(membership))
                found.append(self.scores_of(self.fitted.records + number))
        return found

    cdef list scores_of(self, const Record* split):
        cdef const Locale* locale = &self.locale
        cdef Arena* arena = self.evidence.arena
        cdef Py_ssize_t n = locale.n, v = split.variable, c, i
        cdef Rule rule = rule_of(split, &self.fitted)
        cdef int32_t* children = take_ints(arena, n)
        cdef double* x = take_candidate(locale, v)
        cdef Causes causes
        cdef Scores scores
        cdef const double* values = self.evidence.predictors[v].values
        for i in range(n):
            children[i] = child_of(&rule, values[locale.membership.rows[i]])
        find_causes(locale, v, &causes)
        cdef Remedy remedy = remedy_for(&self.evidence, &causes, v)
        found = []
        for c in range(self.evidence.n_outcomes):
            take_scores(locale, v, x + n, c, &causes, remedy, NULL, 0, &scores)
            found.append(SplitScores(
                export(locale.membership.rows, n, INT32),
                export(children, n, INT32),
                export(scores.weights, n, FLOAT64),
                export(scores.residuals, n * scores.width, FLOAT64).reshape(scores.width, n).T,
                locale.membership.n_sure,
                DOUBT_SHARE if remedy == WEIGHTING else 0.0,
            ))
            give_back(arena, scores.weights)
        give_back(arena, children)
        return found
