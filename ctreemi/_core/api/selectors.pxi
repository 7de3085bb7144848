# The kinds of tree that Python can ask for.

cdef class SelectorKind:
    """Makes a Selector for each thread that grows trees."""

    cdef object test_dtype  # TEST, followed by the selector's notes

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        with gil:
            raise TypeError("This is only the base of the kinds of selector.")

    cdef int check_fits(self, Columns predictors) except -1:
        return 0


cdef class TestSelector(SelectorKind):
    """ctree's choice."""

    def __cinit__(self):
        self.test_dtype = TEST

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
    cdef Sampling sampling

    def __cinit__(self, Columns auxiliaries not None, sampling=None):
        self.test_dtype, self.auxiliaries = CALIBRATED_TEST, auxiliaries
        self.workspace = Workspace()
        read_sampling(self.workspace, sampling, auxiliaries.n, &self.sampling)

    cdef Selector* make(
        self, const Sample* sample, const Controls* controls, Fitted* fitted
    ) except NULL nogil:
        return new_calibrated(
            sample, controls, fitted, self.auxiliaries.columns, self.auxiliaries.count,
            &self.sampling,
        )

    cdef int check_fits(self, Columns predictors) except -1:
        return self.auxiliaries.check_fits(predictors)
