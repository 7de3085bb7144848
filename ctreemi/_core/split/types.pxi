# The search for the best split on one predictor.

cdef struct Criterion:
    Form form
    Py_ssize_t width  # of a standardised sum
    double n  # the weight to be divided
    double least  # what each child needs of it
    const double* mean  # of h, less `origin` in its first component; only ENTROPY needs them
    double origin


cdef struct CutSearch:
    Arena* arena
    Criterion criterion
    double* items  # [x, w, z] for each
    Py_ssize_t n_items
    int32_t* order  # the items at hand
    int32_t* links  # each item's successor in its bucket, or -1
    double* left  # [w, sum z] of all that lies left of the items at hand
    double floor  # a cut that scores less is of no interest
    double score  # of the best cut so far; negative if there is none
    double threshold
    double left_weight, left_sum
    int32_t holes_child


cdef struct CutBuckets:
    Py_ssize_t count, n_open
    double low  # where the first begins
    double root, scale  # two factors, since the reciprocal of a tiny width would overflow
    double* sums
    int32_t* heads  # each one's first item, or -1
    int32_t* open  # those that could hold the best cut


cdef struct SubsetSearch:
    Arena* arena
    Criterion criterion
    Py_ssize_t most_enumerated
    Py_ssize_t count  # of the levels present
    int32_t* levels  # their codes
    double* items  # [w, sum z] for each
    int32_t* side  # 1 for the levels of the set being tried
    int32_t* best  # 1 for the levels of the best right child
    int32_t* order
    double* keys
    double* total  # [w, sum z] of the set being tried
    double* direction
    const double* covariance  # with blocks, V of all the levels; else NULL
    Py_ssize_t full_size
    double* set_covariance  # with blocks, room for V of one set and for its map
    double score  # negative if no division is admissible


cdef struct Split:
    double score  # which a split must beat to be found
    Py_ssize_t variable
    Rule rule  # its route is the splitter's, and holds until that finds another split
    int32_t n_children
    int32_t holes_child  # where the search put the holes, or -1 if it left them out
    bint weighed  # whether the rest describes the whole node, and two children
    double left, covered  # the weight of the first child, and of all that the search saw
    double mean, left_excess  # of h's first component; and the first child's sum about that mean


cdef struct Splitter:
    const Controls* controls
    Blocks* blocks  # NULL without them
    Spread spread
    Node* spare
    Node* subsample  # NULL without `nodesize`
    CutSearch cuts
    SubsetSearch subsets
    int32_t* route
