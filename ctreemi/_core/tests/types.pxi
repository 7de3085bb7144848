# The settings of a fit, and the tests of a node's predictors.

cpdef enum Policy:
    MAJORITY
    RANDOM
    SEARCH
    DISTRIBUTE
    SMALLRESIDUAL


cdef struct Controls:
    # Python checks them, and which go together.
    Form test_form, split_form
    bint adjust  # by Sidak's formula, over the variables that can be tested
    bint by_statistic  # which is compared with mincriterion; there are no p-values
    bint splittest, multiway, numsurrogate
    double alpha, mincriterion, minsplit, minbucket, minprob, mincatsize
    Py_ssize_t maxdepth, splittry, maxsurrogate
    Py_ssize_t nresample, mtry, maxvar, nodesize  # 0 for none
    const int32_t* policies  # for each predictor, or NULL if it is MAJORITY for all
    const int32_t* twins  # for each predictor, another of the same variable or itself; or NULL
    const double* prior_factors  # for each class, or NULL
    const int32_t* blocks  # each row's block, or NULL
    Py_ssize_t n_blocks


cdef struct Test:
    double statistic  # NaN if the variable cannot be tested
    double df  # NaN for the maximum form
    double p_value


cdef struct View:
    # One predictor in one node, as its policy for holes has the test and the split search see it.
    Node* node  # whose sums to read
    Py_ssize_t levels  # in those sums; 0 if numeric
    bint with_holes  # as one more level, the last; or, if numeric, as a group of their own


cdef struct Blocks:
    # Room to go through a node block by block.
    const int32_t* block_of  # NULL if all rows are one block
    Py_ssize_t count
    Node* sorted  # the node's entries, by block
    int32_t* starts
    Node* part  # one block of them
    Node* spare
    Spread spread


cdef struct FullSums:
    # T, and then V in full, for some predictors of one node. Both arrays are scratch.
    Py_ssize_t* offsets  # p + 1: where each predictor's begin in `values`
    double* values


cdef struct Tester:
    const Controls* controls
    Form form
    bint defers_tails  # it leaves a chi-square's p-value NaN, for its owner to find if need be
    Py_ssize_t expected_tests  # sets how finely a maximum's p-value is integrated
    Blocks* blocks  # NULL unless V is formed in full
    Spread whole, observed  # room to describe a node, and its rows in which a predictor has a value
    Node* spare
    double* z
