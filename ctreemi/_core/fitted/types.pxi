# A fitted tree as flat arrays.

cdef struct Record:
    double weight
    double unplaced  # the part of it that the split could not place
    double observed  # in a calibrated tree, its rows whose outcome and path were not imputed
    double share  # of its parent's observed weight
    double threshold  # NaN unless the split is numeric or ordered
    int64_t members_start  # its entries, in the tree's array of members
    int64_t members_stop
    int32_t parent  # -1 for the root
    int32_t end  # one past its last descendant
    int32_t depth
    int32_t variable  # -1 for a leaf
    int32_t route  # for a nominal split, where each level's child (or -1) is listed; else -1
    int32_t n_children
    int32_t default_child  # takes what the split cannot place
    int32_t tests  # its row in the table of tests, or -1
    int32_t policy
    int32_t surrogates  # where its own begin
    int32_t n_surrogates
    int32_t unused


cdef struct Surrogate:
    double threshold
    double agreement
    int32_t variable
    int32_t route
    int64_t reversed  # its left is the primary split's right


cdef struct Fitted:
    # While it grows, parents come before their children, and siblings stand together. Once it is
    # arranged, nodes are in depth-first order: a node's first child follows it, and each later
    # child begins at the `end` of the one before.
    Arena* arena
    Record* records
    int32_t* routes
    Surrogate* surrogates
    Test* tests  # for each tested node, one for each predictor
    double* notes  # n_notes beside each test, which are the selector's own
    Entry* members
    Py_ssize_t n_records, n_routes, n_surrogates, n_tested_nodes, n_notes, n_members
    uint64_t seed  # of the policy RANDOM


cdef struct Verdict:
    double p_min  # the node's smallest p-value, rescaled and adjusted; NaN for a leaf
    int32_t variable_min
    int32_t retained  # this node, or one below it, passes


cdef struct Placed:
    int64_t row
    int64_t node
    double weight
