# The calibrated test, which rests on each row's score. docs/calibration.md gives its formulas.
#
# Nothing in this folder reads an imputed value: to it, an imputed cell is a hole.

cdef enum:
    MOST_TERMS = 10  # of a logistic model, with its intercept
    MOST_SOFT = 6  # conditions of one node
    MOST_CAUSES = 8
    MOST_PROGNOSTIC = 8
    KNOTS = 32  # an imputed value's rank is interpolated between this many quantiles


cdef enum Role:
    OF_PREDICTOR
    OF_OUTCOME
    OF_BOTH  # an auxiliary column, or the product of an outcome and a predictor


cdef struct Feature:
    const Column* column
    Role role
    bint is_number  # and not the indicator of a level


cdef struct Features:
    # What a logistic model may choose from, for some rows. Those of the outcomes come first.
    Py_ssize_t n, stride, count, n_of_outcomes
    Feature* about
    double* values  # n x count, a stride apart; standardised over the table, with 0 for a hole


cdef struct Term:
    int32_t first, second  # features to multiply; the second may be -1
    Role role
    double threshold  # that its score statistic must exceed
    double mean, spread  # its mean and variance, over the rows that are fitted
    double clumping  # the sum of its centred products over pairs of rows in one cluster


cdef struct Offers:
    # The terms that a model may take, and the rows that it is fitted on.
    const Features* features
    const double* fitted  # 1 or 0 for each row
    double n_fitted
    const int32_t* clusters  # of the rows, or NULL
    Py_ssize_t n_clusters
    double n_pairs  # of fitted rows in one cluster
    Term* terms
    Py_ssize_t count


cdef struct Logistic:
    Py_ssize_t n_terms  # with the intercept, which is the first
    Term terms[MOST_TERMS]
    double coefficients[MOST_TERMS]


cdef struct Holes:
    # One column's chance P of being observed. It is modelled once, for the whole table.
    Logistic model
    bint by_groups[3]  # for each role, whether some such groups have their own intercepts
    bint in_two_stages  # whether P is a product, with the chance of a group that has any value
    double* outcome_shifts  # the intercepts of each row's groups in the outcome's role, or NULL
    double* odds  # (1 - P) / P for each row; NULL until it is modelled
    double* log_chance  # log P; NULL until it is needed
    double* log_balance  # log of P(x, 0) P(0, y) / (P(x, y) P(0, 0)); likewise


cdef struct Grouping:
    const int32_t* of_row  # `count` where it is unknown
    Py_ssize_t count
    const Column* column  # whose levels the groups are, or NULL
    Role role


cdef struct Sampling:
    # How the rows were drawn. With only weights or strata, each row is its own cluster.
    const int32_t* clusters  # of each row; NULL if the rows are independent and count alike
    const int32_t* strata  # of each cluster, and below their number
    const double* weights  # with a mean of 1; NULL if they are equal
    Py_ssize_t n_clusters


cdef struct Background:
    # What the calibrated test knows of a table besides the formula's columns.
    const Column* auxiliaries
    Py_ssize_t n_auxiliaries
    Sampling sampling


cdef struct Evidence:
    # The observed cells of a table, and what is known of their holes.
    Arena* arena
    Py_ssize_t n, p, n_outcomes
    const Column* predictors
    const Column* outcomes  # in a model tree: all the model's columns, with its marker last
    Py_ssize_t width  # of h, which in a model tree is not made of the outcomes
    bint has_auxiliaries  # or a design, whose groups count as such
    bint distrusts_variance  # that of a score may well go with a predictor
    int32_t* outcome_order  # the most complete first
    Py_ssize_t* components_at  # n_outcomes + 1: where each outcome's part of h begins
    double* ranks  # n x p: midranks from -1 to 1, with NaN for a hole; codes for a nominal column
    int32_t* knot_rows  # KNOTS x p: the rows that hold those quantiles
    Features features
    double* has_outcome  # 1 or 0 for each row
    Offers of_predictors, of_outcomes  # for the models of their holes; made when first needed
    Holes* holes  # of the predictors, and then of the outcomes
    Grouping* groupings  # that may explain those
    Py_ssize_t n_groupings
    const int32_t* blocks  # each row's block, or NULL
    Sampling sampling  # which has no clusters if there are blocks
    int32_t* local_number  # -1 for each block or cluster; `renumber` uses it, and puts that back


cdef struct Condition:
    # All that the path to a node asks of one incomplete predictor.
    Py_ssize_t variable
    bint soft  # if not, the three ranges below are empty
    Py_ssize_t outside, holes, stop  # rows that fail only this condition, and then lack only it


cdef struct Membership:
    # The rows that bear on a node. First come the *sure* ones, which are observed to meet every
    # condition. Then come the *near* ones of each soft condition. All have some outcome.
    int32_t* rows
    Py_ssize_t n_sure, count
    Condition* conditions
    Py_ssize_t n_conditions
    # A split in two on a new variable gives both children one model of that condition, but for its
    # sign. The first to need it leaves it with the parent. It has no terms until then.
    Logistic of_children
    Logistic* of_siblings  # the parent's, or NULL; it holds until another node is entered
    double sign  # by which the log odds of this node's models are multiplied


cdef struct Guess:
    # A soft condition, on a Locale's rows.
    Py_ssize_t outside, holes, stop
    double* chance  # that the row meets it; set for the sure rows, and those of these ranges
    double* odds  # that its predictor is missing
    double explained  # sum chance^2 / sum chance


cdef struct Clusters:
    # Those of a node, numbered from 0, as are their strata.
    int32_t* of_row  # NULL without them
    int32_t* stratum
    Py_ssize_t count, n_strata


cdef struct Locale:
    # A node's rows, gathered for its tests.
    Evidence* evidence
    const Membership* membership
    Py_ssize_t n  # only the sure rows, if softness is 0
    double reach  # in standard deviations, beyond which an outcome is winsorised; set by its owner
    double softness  # from 0 to 1: how much the near rows count
    Guess guesses[MOST_SOFT]
    Py_ssize_t n_guesses
    double* h  # n x q: winsorised and centred, with 0 for a hole
    double* known  # n x n_outcomes: 1 or 0
    double* limits  # for each outcome, the lowest and the highest value of a winsorised h
    int32_t* block  # each row's, from 0; NULL without blocks
    Py_ssize_t n_blocks
    Clusters clusters
    double* room  # for the guesses
    Offers offers  # likewise


cdef struct Causes:
    # What the holes that bear on one test depend on.
    int32_t features[MOST_CAUSES]  # of predictors
    Py_ssize_t count
    bint on_outcome, on_auxiliary
    bint on_groups  # of a predictor, which cannot be adjusted for


cdef enum Remedy:
    NO_REMEDY  # the holes cannot link the candidate with the outcome
    ADJUSTING  # for the causes
    WEIGHTING  # the candidate is itself a cause, or an auxiliary column is


cdef struct Basis:
    # Columns that are orthogonal under some weights, which may be negative.
    Py_ssize_t n, count
    const double* weights
    double* columns
    double* duals  # each column times the weights, over its squared norm
    const int32_t* block
    Py_ssize_t n_blocks
    double* inverse_totals  # of each block's weight, or 0
    double* means  # room for each block's


cdef struct Scores:
    # One outcome's scores for one candidate, on a Locale's rows. A row's score is w r (x) g.
    # All is scratch, beginning with `weights`.
    double* weights  # w; 0 where the candidate or the outcome is missing
    double* residuals  # r: n x width
    Py_ssize_t width
    Basis basis  # that r is orthogonal to


cdef struct Outlook:
    # Where a test also puts its scores, for the search of a cut.
    double* weights  # each row's largest |w|
    double* scores  # n x q: w r
    double ratio  # of the variance between clusters to that within them, by which they were shrunk


cdef struct Standardised:
    # All is scratch, beginning with `map`.
    Py_ssize_t n, rank
    double* map  # rank x width
    double* z  # n x rank
    double* change  # n x rank: what weighting changed in z; or NULL
    double* variances  # v, which add up to 1
    double n_used, n_free  # rows with a weight; and those less the columns of the basis


cdef struct Shape:
    # Of a standardised vector z; all three are 0 if it is normal.
    double kurtosis  # E |z|^4 - rank (rank + 2)
    double skew_of_size  # |E z |z|^2|^2
    double skewness  # the sum of the squares of all third moments


cdef struct Component:
    # One column of z, in the working model of clusters.pxi.
    const double* z
    const double* change  # or NULL
    double within, between
    double ratio  # of the two, for a row of weight 1; 0 if clusters' effects are not taken out
    double* sums  # each cluster's total
    double* variances  # of those
    double* residuals  # those totals, standardised; and then each row's z less its cluster's part
    double* shrinkage  # for each cluster
    double* centring  # each row's weight in the mean of generalised least squares


cdef struct Dependence:
    # One outcome's scores in a Locale's clusters.
    const double* weights
    const Standardised* own
    double* totals  # each cluster's sum of w,
    double* sizes  # of |w|,
    double* squares  # of w^2,
    double* variances  # and of v
    double n_used  # clusters with a weight
    double free_between, free_within  # degrees of freedom
    double share_within  # of the sum of z^2 that independent rows would leave within clusters
    Component* components


cdef struct Statistic:
    # A quadratic form of one outcome's scores, or a weighted sum of such forms.
    double value, df
    double withheld  # from the value, since the clusters varied more than their model says
    double doubt  # the same form, of the change that the weights made
    double second, third  # its cumulants, were it a sum of chi-squares
    double ceiling  # that the value could reach, were the outcomes wholly explained; 0 for none
    double heavy_second, heavy_third  # what heavy tails add to those


cdef struct Finding:
    Test test  # its p-value is not adjusted for the other predictors
    double strength  # the statistic beyond chance, for each row that it used


cdef struct LocalModel:
    # A model tree's model, on a Locale's rows.
    const Specification* model
    Cases cases  # after the model's own columns come the prognostic features, and the candidate's
    Estimate estimate
    int32_t prognostic[MOST_PROGNOSTIC]
    double prognostic_slopes[MOST_PROGNOSTIC]
    Py_ssize_t n_prognostic


cdef struct LeafWeight:
    double weight
    int32_t leaf, row
