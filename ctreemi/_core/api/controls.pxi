# The settings of a fit. model/controls.py checks them, and which go together.

cpdef enum Form:
    QUADRATIC  # |z|^2 with z whitened, which is T' V^+ T
    MAXIMUM  # the largest z_k^2, with each component scaled by its own variance
    GINI  # |z|^2 with no scaling, which is the fall in Gini's impurity or in the sum of squares
    ENTROPY  # the fall in entropy, from z with no scaling


cpdef enum Policy:
    MAJORITY
    RANDOM
    SEARCH
    DISTRIBUTE
    SMALLRESIDUAL


cdef enum Selection:
    BY_TEST
    CALIBRATED
    GREEDY  # the variable with the best split, and no test


cdef struct Controls:
    Selection selection
    Form test_form, split_form
    bint adjust  # by Sidak's formula, over the variables that can be tested
    bint by_statistic  # which is compared with mincriterion; there are no p-values
    bint splittest, multiway, numsurrogate
    double alpha, mincriterion, minsplit, minbucket, minprob, mincatsize
    Py_ssize_t maxdepth, splittry, maxsurrogate
    Py_ssize_t nresample, mtry, maxvar, nodesize  # 0 for none
    uint64_t seed
    Policy policy
    const int32_t* policies  # for each predictor, or NULL if `policy` holds for all
    const double* prior_factors  # for each class, or NULL
    const int32_t* blocks  # each row's block, or NULL
    Py_ssize_t n_blocks


cdef inline Policy policy_of(const Controls* controls, Py_ssize_t v) noexcept nogil:
    return controls.policy if controls.policies == NULL else <Policy>controls.policies[v]


cdef dict FORMS = {form.name.lower(): form.value for form in Form}
cdef dict POLICIES = {policy.name.lower(): policy.value for policy in Policy}


cdef const int32_t* borrow_codes(
    Workspace workspace, object array, Py_ssize_t size, Py_ssize_t limit
) except? NULL:
    cdef const int32_t* codes = <const int32_t*>borrow(workspace, array, cnp.NPY_INT32, size)
    cdef Py_ssize_t i
    for i in range(size):
        if not 0 <= codes[i] < limit:
            raise ValueError(f"The code {codes[i]} is not below {limit}.")
    return codes


cdef int read_controls(
    Workspace workspace, object source, object extras, const Sample* sample, Controls* controls
) except -1:
    """Fill zeroed controls. `extras` is None, or (seed, policies, prior factors, blocks)."""
    controls.test_form, controls.split_form = FORMS[source.teststat], FORMS[source.splitstat]
    controls.adjust = "bonferroni" in source.testtype
    controls.by_statistic = "teststatistic" in source.testtype
    controls.nresample = source.nresample if "montecarlo" in source.testtype else 0
    controls.alpha, controls.mincriterion = source.alpha, source.mincriterion or 0
    controls.minsplit, controls.minbucket = source.minsplit, source.minbucket
    controls.minprob, controls.mincatsize = source.minprob, source.mincatsize
    controls.maxdepth = 1 << 30 if source.maxdepth is None else source.maxdepth
    controls.splittry, controls.splittest = source.splittry, source.splittest
    controls.multiway = source.multiway
    controls.maxsurrogate, controls.numsurrogate = source.maxsurrogate, source.numsurrogate
    controls.mtry, controls.maxvar = source.mtry or 0, source.maxvar or 0
    controls.nodesize = source.nodesize or 0
    if extras is None:
        return 0
    controls.seed, policies, priors, blocks = extras
    codes = np.array([POLICIES[name] for name in policies], np.int32)
    controls.policies = borrow_codes(workspace, codes, sample.p, len(POLICIES))
    if priors is not None:
        controls.prior_factors = borrow_doubles(workspace, priors, max(sample.outcomes.levels, 2))
    if blocks is not None:
        controls.n_blocks = blocks.max() + 1
        controls.blocks = borrow_codes(workspace, blocks, sample.n, controls.n_blocks)
    return 0
