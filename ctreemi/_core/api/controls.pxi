# Reading the settings of a fit.

cdef dict FORMS = {"quadratic": QUADRATIC, "maximum": MAXIMUM, "gini": GINI, "entropy": ENTROPY}
cdef dict POLICIES = {policy.name.lower(): policy.value for policy in Policy}


cdef int read_controls(object source, Controls* controls) except -1:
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
    return 0
