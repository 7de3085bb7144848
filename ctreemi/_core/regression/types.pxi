# The regression in a model tree's node: linear, logistic, Poisson or Cox.

cpdef enum Family:
    GAUSSIAN
    BINOMIAL
    POISSON
    COX


cdef struct Cases:
    # Weighted cases with no holes. Each array has a value for each, and sizes itself.
    Family family
    Py_ssize_t n, size  # the number of columns of x, whose first is 1
    double* x  # n x size; centred, and on a scale on which a coefficient of 5 is large
    double* y  # for Cox, 1 for an event and 0 for a censored time
    double* offset
    double* weights
    double* times  # for Cox, as are the next three
    int32_t* order  # by time
    int32_t* first_tied  # for each case, the place in `order` of the first with its time,
    int32_t* last_tied  # and of the last


cdef struct Estimate:
    # Of some Cases. Its arrays size themselves.
    double precision  # of each slope's normal prior; 0 for none. Set by its owner
    int32_t* used  # the columns that have a coefficient
    Py_ssize_t n_used
    double* coefficients  # for each column; 0 if it has none
    double* lower  # Cholesky's factor of the used columns' information
    double* linear  # each case's linear predictor
    double* residuals  # y less its expected value
    double* variances  # of y, times the case's weight
    double* risks  # for Cox: exp(linear),
    double* at_risk  # the weighted sum of that at the case's time,
    double* means  # and n x size: each column's mean among those at risk
    bint separated  # some coefficient has no finite estimate


cdef struct Specification:
    # A model on a table's columns.
    Family family
    const Column* y
    const Column* time  # NULL unless Cox
    const Column* offset  # or NULL
    const Column* terms
    Py_ssize_t n_terms
    # It is imputed in every row in which any of those is, and has a hole wherever any has.
    const Column* marker
    const uint8_t* tested  # for the intercept and each term
    Py_ssize_t n_tested
