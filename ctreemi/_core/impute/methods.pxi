# The table of imputation methods, which Python reads too. To add one, write its `fit` and `draw`
# in a file of their own, include that in kernels.pyx, and give it a row here.

cdef enum:
    MOST_METHODS = 64


cdef int ANY_LEVELS = TWO_LEVELS | ORDERED_LEVELS | NOMINAL_LEVELS
cdef int ANY_COLUMN = NUMBERS | ANY_LEVELS
cdef Method METHODS[MOST_METHODS]
cdef Py_ssize_t n_methods = 0


cdef int add_method(Method method) except -1 nogil:
    global n_methods
    if n_methods == MOST_METHODS:
        with gil:
            raise SystemError("The table of imputation methods is full.")
    METHODS[n_methods] = method
    n_methods += 1
    return 0


add_method(Method(
    name=b"pmm", wording=b"predictive mean matching", suits=ANY_COLUMN,
    shifts_log_odds=False, fit=fit_pmm, draw=draw_pmm, state_size=sizeof(Pmm),
))
add_method(Method(
    name=b"match", wording=b"predictive mean matching with resampled donors and local residuals",
    suits=NUMBERS | ORDERED_LEVELS,
    shifts_log_odds=False, fit=fit_match, draw=draw_match, state_size=sizeof(Match),
))
add_method(Method(
    name=b"norm", wording=b"Bayesian linear regression", suits=NUMBERS,
    shifts_log_odds=False, fit=fit_norm, draw=draw_norm, state_size=sizeof(double),
))
add_method(Method(
    name=b"logreg", wording=b"logistic regression", suits=TWO_LEVELS,
    shifts_log_odds=True, fit=fit_multinomial, draw=draw_multinomial, state_size=0,
))
add_method(Method(
    name=b"polyreg", wording=b"multinomial logistic regression", suits=ANY_LEVELS,
    shifts_log_odds=False, fit=fit_multinomial, draw=draw_multinomial, state_size=0,
))
add_method(Method(
    name=b"polr", wording=b"proportional-odds regression", suits=TWO_LEVELS | ORDERED_LEVELS,
    shifts_log_odds=True, fit=fit_ordinal, draw=draw_ordinal, state_size=0,
))
add_method(Method(
    name=b"cart", wording=b"classification and regression trees", suits=ANY_COLUMN,
    shifts_log_odds=False, fit=fit_cart, draw=draw_from_leaves, state_size=sizeof(DonorTrees),
))
add_method(Method(
    name=b"forest", wording=b"random forests", suits=ANY_COLUMN,
    shifts_log_odds=False, fit=fit_forest, draw=draw_from_leaves, state_size=sizeof(DonorTrees),
))
add_method(Method(
    name=b"sample", wording=b"random draws from the observed values", suits=ANY_COLUMN,
    shifts_log_odds=False, fit=fit_sample, draw=draw_sample, state_size=sizeof(uint64_t),
))
