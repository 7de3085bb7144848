# The calibrated tree's row weights, along a tree that is already grown.

cdef class Follower:
    """Follows a tree's splits through the observed cells of a table.

    The `variable` of each of its `nodes` is a place among the `predictors`. A model takes the place
    of the outcomes, and has one set of scores.
    """

    cdef Workspace workspace
    cdef tuple held
    cdef Evidence evidence
    cdef Fitted fitted
    cdef Lineage lineage
    cdef Locale locale
    cdef LocalModel local
    cdef int32_t* n_entered  # children of each node

    def __cinit__(
        self, nodes, routes, Columns predictors not None, Columns outcomes not None,
        Columns auxiliaries not None, sampling=None, TreeModel model=None,
    ):
        cdef CalibratedSelector kind = CalibratedSelector(auxiliaries, sampling, model)
        self.workspace, self.held = Workspace(), (predictors, outcomes, kind)
        cdef Arena* arena = &self.workspace.arena
        cdef const Record* record
        cdef Controls controls
        cdef Py_ssize_t i
        memset(&controls, 0, sizeof(Controls))
        kind.check_fits(predictors)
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
        cdef const Sample* sample = read_sample(arena, predictors, outcomes, kind)
        if model is None:
            init_evidence(&self.evidence, sample, &controls, &kind.background)
        else:
            self.local.model = &model.model
            init_model_evidence(&self.evidence, sample, &controls, &kind.background, &model.model)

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

    def node_weights(self, const uint8_t[::1] wanted, Py_ssize_t outcome):
        """By each wanted node's number, its sure rows and their weights, as for a leaf."""
        if len(wanted) != self.fitted.n_records or not 0 <= outcome < self.evidence.n_outcomes:
            raise IndexError(outcome)
        cdef const Membership* membership
        cdef double* weights
        cdef Py_ssize_t number, n
        found = {}
        for number in range(self.fitted.n_records):
            membership = self.enter(number)
            if wanted[number]:
                gather_locale(&self.locale, &self.evidence, membership, 0)
                n = self.locale.n
                weights = take_doubles(self.evidence.arena, n)
                weigh_for_estimates(&self.locale, outcome, weights)
                found[number] = export(membership.rows, n, INT32), export(weights, n, FLOAT64)
                give_back(self.evidence.arena, weights)
        return found

    def odds_of_holes(self, Py_ssize_t column):
        """Each row's odds of lacking a column. The outcomes are numbered after the predictors."""
        return export(self.holes_of(column).odds, self.evidence.n, FLOAT64)

    def is_in_two_stages(self, Py_ssize_t column):
        """Whether those odds come from groups' intercepts, which empty groups do not get."""
        return self.holes_of(column).in_two_stages

    cdef const Holes* holes_of(self, Py_ssize_t column) except NULL:
        if not 0 <= column < self.evidence.p + self.evidence.n_outcomes:
            raise IndexError(column)
        return modelled_holes(&self.evidence, column)

    def split_scores(self):
        """For each split in order, and each outcome, the SplitScores of its own variable."""
        cdef const Membership* membership
        cdef const Record* split
        cdef Py_ssize_t number
        found = []
        for number in range(self.fitted.n_records):
            membership = self.enter(number)
            split = self.fitted.records + number
            if split.n_children and self.local.model == NULL:
                gather_locale(&self.locale, &self.evidence, membership, softness_for(membership))
                found.append(self.outcome_scores(split))
            elif split.n_children:
                place_locale(&self.locale, &self.evidence, membership, 0)
                found.append([self.model_scores(split)])
        return found

    cdef list outcome_scores(self, const Record* split):
        cdef const Locale* locale = &self.locale
        cdef Py_ssize_t v = split.variable, c
        cdef double* x = take_candidate(locale, v)
        cdef Causes causes
        cdef Scores scores
        find_causes(locale, v, &causes)
        cdef Remedy remedy = remedy_for(&self.evidence, &causes, v)
        found = []
        for c in range(self.evidence.n_outcomes):
            take_scores(locale, v, x + locale.n, c, &causes, remedy, NULL, 0, &scores)
            found.append(self.export_scores(split, &scores, remedy == WEIGHTING))
            give_back(self.evidence.arena, scores.weights)
        give_back(self.evidence.arena, x)
        return found

    cdef object model_scores(self, const Record* split):
        """None if no row has the split's variable."""
        cdef const Locale* locale = &self.locale
        cdef double* x = take_candidate(locale, split.variable)
        cdef Scores scores
        cdef bint is_weighted
        found = None
        if total_of(x + locale.n, locale.n):
            fit_shared_model(&self.local, locale, &scores)
            is_weighted = take_candidate_scores(
                &self.local, locale, split.variable, x + locale.n, &scores
            )
            found = self.export_scores(split, &scores, is_weighted)
        give_back(self.evidence.arena, x)
        return found

    cdef object export_scores(self, const Record* split, const Scores* scores, bint is_weighted):
        cdef const Membership* membership = self.locale.membership
        cdef const double* values = self.evidence.predictors[split.variable].values
        cdef Py_ssize_t n = self.locale.n, i
        cdef Rule rule = rule_of(split, &self.fitted)
        cdef int32_t[::1] children = np.empty(n, INT32)
        for i in range(n):
            children[i] = child_of(&rule, values[membership.rows[i]])
        return SplitScores(
            export(membership.rows, n, INT32),
            np.asarray(children),
            export(scores.weights, n, FLOAT64),
            export(scores.residuals, n * scores.width, FLOAT64).reshape(scores.width, n).T,
            membership.n_sure,
            DOUBT_SHARE if is_weighted else 0.0,
        )
