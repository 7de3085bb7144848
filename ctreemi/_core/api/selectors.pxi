# The kinds of tree that Python can ask for.

cdef class SelectorKind:
    """Makes a Selector for each thread that grows trees."""

    cdef object test_dtype  # TEST, followed by the selector's notes
    cdef TreeModel model  # in each node, or None

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        with gil:
            raise TypeError("This is only the base of the kinds of selector.")

    cdef int check_fits(self, Columns predictors) except -1:
        return 0 if self.model is None else self.model.columns.check_fits(predictors)

    cdef Influence make_influence(self, Arena* arena, Columns outcomes) except *:
        """A model takes the place of the outcomes."""
        if self.model is None:
            return fixed_influence(outcomes.columns, outcomes.count)
        return new_node_model(arena, &self.model.model, outcomes.n).influence


cdef class TestSelector(SelectorKind):
    """ctree's choice."""

    def __cinit__(self, TreeModel model=None):
        self.test_dtype, self.model = TEST, model

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        return new_by_test(sample, controls, fitted)


cdef object CALIBRATED_TEST = np.dtype(
    TEST.descr + [("p_observed", "f8"), ("p_pooled", "f8"), ("fmi", "f8")]
)


cdef class CalibratedSelector(SelectorKind):
    """The calibrated tree's choice. The auxiliary columns may explain holes."""

    cdef Workspace workspace
    cdef Columns auxiliaries
    cdef Background background

    def __cinit__(self, Columns auxiliaries not None, sampling=None, TreeModel model=None):
        self.test_dtype, self.auxiliaries, self.model = CALIBRATED_TEST, auxiliaries, model
        self.workspace = Workspace()
        read_background(self.workspace, auxiliaries, sampling, &self.background)

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        if self.model is None:
            return new_calibrated(sample, controls, fitted, &self.background)
        return new_calibrated_model(sample, controls, fitted, &self.model.model, &self.background)

    cdef int check_fits(self, Columns predictors) except -1:
        self.auxiliaries.check_fits(predictors)
        return SelectorKind.check_fits(self, predictors)

    cdef Influence make_influence(self, Arena* arena, Columns outcomes) except *:
        if self.model is None:
            return fixed_influence(outcomes.columns, outcomes.count)
        return new_marker_influence(arena, &self.model.model)[0]
