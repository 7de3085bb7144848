# Chained equations: the plan that chains share, one chain's state, and the seam of a method.
#
# A column enters the regressions as *terms*: itself, standardised, or an indicator for each level
# but the first. Term 0 is the intercept. *Dense* terms are stored as columns of numbers, in
# single precision; their Gram matrices are in double. A *coded* column has too many levels for
# that: it has a place for each level, the first included, and a row's code says which holds a 1.
#
# In this folder, a function named `take_...` returns scratch, which its caller gives back.

cpdef enum Target:
    # The kinds of column, as flags, by which a method says what it suits.
    NUMBERS = 1
    TWO_LEVELS = 2
    ORDERED_LEVELS = 4  # three or more
    NOMINAL_LEVELS = 8  # three or more


cpdef enum Event:
    COLLINEAR = 1  # this predictor, or a level of it, was left out
    EXACT_FIT = 2
    SEPARATION = 4
    NOT_CONVERGED = 8


cpdef enum Operation:
    # Of a formula's program: those that push a number, those of one number, and those of two.
    INPUT, CONSTANT
    ABS, EXP, FLOOR, LOG, LOG10, LOG1P, ROUND, SQRT
    ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, EQUAL, UNEQUAL, BELOW, AT_MOST, ABOVE, AT_LEAST
    BOTH, EITHER, LARGER, SMALLER


cpdef enum RowState:
    # What a row's observed cells say of a gate. After the first two, its condition is missing.
    CLOSED, OPEN
    UNDECIDED  # and nothing more is known
    UNANSWERED, ANSWERED  # the questions behind the gate
    FILLED_IN  # with a value that only closed rows have


cdef enum Link:
    # Of a two-level model.
    NO_EFFECTS, LINEAR, AGAINST_FIRST, CUMULATIVE


cdef struct Field:
    # A column of the table that is imputed.
    const double* values  # NaN at the holes, and where it is known not to apply
    Py_ssize_t levels  # 0 for numbers, or else 2 or more
    bint nominal
    bint indicators  # whether its terms are indicators
    bint coded
    Py_ssize_t first_term, n_terms
    double centre, scale
    int32_t* rows  # the observed rows, then the holes, and then the skipped rows
    Py_ssize_t n_observed, n_holes  # a plan's own rows have an observed value in every field
    Py_ssize_t n_skipped  # where it is known not to apply
    const uint8_t* skipped  # for each row; or NULL
    Py_ssize_t gate  # that says where it applies, or -1
    Py_ssize_t n_readers
    int32_t* readers  # the gates that read it
    bint read_through_formula  # by any of them
    bint cluster_level  # it has one value in each cluster
    int32_t* speakers  # if so, the row that holds each cluster's: an observed one, if there is any


cdef struct Range:
    # A comparison: the column's value must lie in one of the closed spans.
    Py_ssize_t field  # or -1 for a constant column
    double constant
    Py_ssize_t gate  # the column's own, or -1
    bint when_skipped  # whether it holds where that gate is closed
    Py_ssize_t n_spans
    const double* spans
    bint ends_clause


cdef struct Gate:
    # It is open where all the ranges of any one clause hold.
    Py_ssize_t n_ranges
    Range* ranges
    double answer_rate  # in rows that are known to be open
    double filler_rate  # in those known to be closed


cdef struct Findings:
    # Of one gate, as RowState.
    const uint8_t* states  # n
    const uint8_t* known  # n x ranges: CLOSED if it fails, OPEN if it holds, or UNDECIDED


cdef struct Program:
    Py_ssize_t length, n_inputs
    const Py_ssize_t* operations
    const double* numbers  # for each operation, its constant or its input's place


cdef struct Computation:
    Py_ssize_t target
    const Py_ssize_t* sources
    Program program
    int (*refuse)(const Computation* computation, const double* inputs) except -1 nogil
    void* source  # for its use


cdef struct Sums:
    Py_ssize_t n_parts, size  # a row has its parts, and then its totals
    const double* covariance  # size x size
    const double* weights  # totals x parts
    const double* tolerances  # of the totals
    const double* lowest  # of each part; likewise the next two
    const double* highest
    const double* spacing  # of its values from the lowest, or 0


cdef struct Group:
    # Totals that have parts in common.
    Sums sums  # with no covariance yet
    const Py_ssize_t* parts
    Py_ssize_t* targets  # -1 for shares of a fixed whole
    const double* constants  # of the totals
    const double* units  # 10 to the power of each part's decimals
    Py_ssize_t n_predictors
    const Py_ssize_t* predictors


cdef struct Rows:
    Py_ssize_t n
    Field* fields
    Findings* evidence  # for each gate
    const int32_t* clusters  # of each row; or NULL, and then so is the rest
    Py_ssize_t n_clusters
    Rows* upper  # one for each cluster
    const int32_t* known  # only for new rows: each cluster's number in the plan's own rows, or -1


cdef struct Layout:
    # Where each of some terms stands in a matrix of them: the dense ones first, and then each
    # coded column's levels.
    Py_ssize_t size, n_dense, n_coded
    int32_t* places  # of the terms that it was made from
    int32_t* dense  # their numbers
    int32_t* coded  # their columns
    int32_t* starts  # the place of each coded column's first level


cdef struct Step:
    Py_ssize_t target
    const Method* method  # which suits the target
    void* function  # for a user's method
    Py_ssize_t n_predictors
    const Py_ssize_t* predictors
    int32_t* terms  # the intercept, those of the predictors, and then the target's own
    Py_ssize_t n_terms  # without the target's
    Layout layout  # of them all
    # If there are twins, the step fills only the holes where one of them is observed, or only
    # those where none is.
    Py_ssize_t n_twins
    const Py_ssize_t* twins
    bint where_twin_observed
    Py_ssize_t donors  # at least 1
    double shift, lowest, highest


cdef struct Plan:
    # Chains in several threads share it, so nothing changes it once it is laid out.
    Rows rows
    Py_ssize_t p, n_steps
    Step* steps
    Layout layout  # of all terms; a term's number is its place here
    int32_t* field_of_term
    int32_t* counting  # 0, 1, 2 and so on, for all rows or all terms
    bint keeps_gram  # of all terms; where steps have few predictors, each computes its own
    Py_ssize_t n_gates, n_computations, n_groups
    Gate* gates  # each after those of the columns that it reads
    Computation* computations  # likewise
    Group* groups
    Plan* upper  # for the table of clusters, or NULL


cdef struct Completed:
    # A table with its holes filled for now. Between steps, its terms agree with its values.
    const Rows* rows
    double* values  # n x p
    double* drawn  # likewise, with a draw where a hole does not apply; `values` if there is no gate
    float** terms  # n values for each dense term
    const uint64_t* keys  # from which each row's random numbers come; NULL for its position
    double* sums  # for each cluster, those of the dense terms; the first is its size
    Completed* upper  # the table of clusters, in which a step updates its predictors


cdef struct Gathered:
    # The terms of some rows, side by side.
    const Layout* layout
    Py_ssize_t count, stride
    double* dense  # stride x n_dense, `padded` with zeros
    int32_t* places  # stride x n_coded: where each row has its 1


cdef struct Crossed:
    # The Gram matrix of the rows in which a step's target is observed. It has the plan's layout if
    # the plan keeps its Gram matrix, and the step's if not.
    double* gram
    Py_ssize_t size


cdef struct Factor:
    # Of a model's terms, which are independent in the observed rows.
    Crossed crossed
    int32_t* places  # of those terms in `crossed`
    double* lower  # Cholesky's factor of their Gram matrix
    bint changed  # they differ from the terms of the model's last fit in this chain


cdef struct TermSpread:
    double mean, between, within  # the variances of the clusters' means, and about them


cdef struct Effects:
    # The clusters' part of a row-level model, which lasts from fit to fit. See effects.pxi.
    Link family
    Py_ssize_t n_vectors, n_means
    int32_t* terms  # whose cluster means enter
    double* slopes  # n_means x n_vectors
    double* variances  # of each vector's effects; in a linear model, over the residual variance
    double* offsets  # clusters x n_vectors
    double* new_offsets  # likewise, for new rows
    double sigma  # of a linear model
    double* loadings  # that make its response from the target's terms
    double* beliefs  # of a logistic one; see centring.pxi
    double* held


cdef struct Chain:
    Arena* arena
    const Plan* plan
    Completed table
    Random random
    double* gram  # of all terms over all rows, if the plan keeps it; up to date between steps
    double* answer_rates  # for each gate, where its condition is missing
    double* stack  # for a formula's program
    Chain* upper  # on the table of clusters, or NULL
    TermSpread* spreads  # of the dense terms, for new rows
    Py_ssize_t first_rounds  # of slopes and then offsets, in a two-level logistic model's first fit


cdef struct Model:
    # What a step's `fit` hands to its `draw`. Nothing else passes between the two.
    const Step* step
    const Field* target
    uint8_t* events  # Event flags, for each field; those of the whole step are under its target
    int32_t* terms  # the predictors that it uses
    Py_ssize_t n_terms
    Layout layout  # of those
    double* coefficients
    void* state  # the method's own, which lasts from fit to fit; zeroed before the first
    # For a fit's bulky results, through reserve_room. They last only until the model's last draw,
    # so models that are drawn from once, straight after their fit, all have the same room.
    void** room
    bint fitted  # in this chain
    Effects* effects  # for a row-level column in a table with clusters, or NULL
    Model* upper  # for a cluster-level column, the model that stands in for this one


cdef struct Recipients:
    const Completed* table
    const int32_t* rows
    const uint64_t* seeds  # one for each row
    Py_ssize_t count
    const Gathered* gathered  # their terms in the plan's layout, or NULL if those are not at hand


cdef struct Method:
    const char* name
    const char* wording  # in a methods paragraph
    int suits  # Target flags
    bint shifts_log_odds  # of a category, by the step's shift; numbers are shifted after any draw
    # Draw a model from the rows of chain.table in which the target is observed. `crossed` is NULL
    # unless the plan keeps its Gram matrix; a regression hands it to take_factor either way.
    int (*fit)(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil
    # Draw the target's value for each recipient, with no randomness but its seed.
    int (*draw)(Chain* chain, Model* model, const Recipients* recipients, double* values) \
        except -1 nogil
    size_t state_size
