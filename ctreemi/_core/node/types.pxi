# A node's rows, and the sums over them from which every statistic follows.
#
# h has q components: one for a numeric, ordered or two-level column, and one for each level of any
# other. The *moments* of some rows are [sum w, sum w h (q values), sum w h_a h_b (some pairs)].

# Hot loops are compiled once for q = 1 and once for any q. Their first argument selects which.
cdef struct One:
    char unused


cdef struct Several:
    char unused


ctypedef fused Width:
    One
    Several


cdef struct Sample:
    # A table under an influence, in one thread. It does not change once it is in use.
    Arena* arena
    Table table
    Influence influence
    Py_ssize_t q, n_moments
    bint classes_only  # h is the indicators of one outcome
    int32_t* summed  # the predictors whose sums pass from node to node; usually all
    Py_ssize_t n_summed
    int32_t* product_at  # q x q: where the moments hold sum w h_a h_b; -1 where it is always 0
    int32_t* pairs  # (a, b) for each moment after the first 1 + q
    Py_ssize_t* sums_at  # p + 1: where each predictor's sums begin in a node's
    double* one_h  # room for q values, for loops too hot to take scratch; dead between calls


cdef struct Node:
    const Sample* sample  # whose rows its entries name; a copy of some entries takes it along
    Entry* entries
    double* moments  # n_moments for each entry
    Py_ssize_t count
    # Sums are taken about `origin` (of h) and `shift` (of each x). `reach` is the sum of squares
    # when a sum was last taken directly: its rounding error is in proportion to that.
    double* origin
    double* outcome_reach
    double* shift
    double* reach
    # The node's moments; then for each predictor the moments of its holes, and
    # - if numeric: [sum w x, sum w x^2, sum w x h];
    # - if nominal: [sum w, sum w h] for each level, and for one more that takes what is discarded.
    double* sums


cdef struct ImputedCell:
    # Of one entry. Its copy j has the value x[j], and h - origin = h[j] + constant.
    const double* x
    const double* h
    double constant, weight
    uint64_t mask
    Py_ssize_t span


cdef enum Form:
    QUADRATIC  # |z|^2 with z whitened, which is T' V^+ T
    MAXIMUM  # the largest z_k^2, with each component scaled by its own variance
    GINI  # |z|^2 with no scaling, which is the fall in Gini's impurity or in the sum of squares
    ENTROPY  # the fall in entropy, from z with no scaling


cdef struct Spread:
    # The mean and covariance of h over some rows, as a map that standardises linear statistics.
    double n
    Py_ssize_t rank  # of the covariance (under MAXIMUM, only whether it is 0)
    Py_ssize_t width  # of a standardised vector
    bint diagonal
    double* mean
    double* moments  # room for the moments that it describes
    double* map  # q factors if diagonal, else width x q
    double* covariance  # q x q; filled only if not diagonal


cdef struct Pack:
    # A copy of one node's cells, side by side.
    Sample sample
    Pack* inner  # room for a pack within this one
    Column* columns  # the predictors, and then the influence's
    Entry* sources  # for each row, the copies that it stands for in the table itself
    double* cells
    int32_t* slots
