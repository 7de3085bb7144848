# A forest's trees, in a form that is small and quick to descend. Their tables have no holes.

cdef struct Twig:
    double threshold  # for a nominal split, where its levels' sides are listed
    int32_t variable  # for a leaf, -1 less its number
    int32_t first_child  # the second follows it, and both come after their parent


cdef struct Sapling:
    const Twig* twigs
    const uint8_t* sides  # 0 or 1
    const double* values  # leaves x width: the mean of each target
    Py_ssize_t n_twigs, n_sides, n_leaves


cdef struct Plot:
    # The rows that trees are applied to.
    const double* x  # each row's p values, side by side; a nominal one is a code below its levels
    const int32_t* levels  # of each predictor; 0 unless nominal
    Py_ssize_t n, p


cdef struct Walker:
    # A row on its way down a tree.
    int32_t row
    int32_t twig


cdef struct Shuffler:
    # One thread's room for the importance of predictors. Arrays of rows have the tree's own
    # out-of-bag ones, by their places in `rows`.
    Arena* arena
    const Plot* plot
    const double* targets  # each row's, side by side
    Py_ssize_t width
    const uint8_t* known  # p x n: whether a value was observed
    const int32_t* cells  # p x n: within which a predictor is permuted; unread if there is one
    Py_ssize_t n_cells
    Random random
    int32_t* rows
    Py_ssize_t count
    int32_t* first_met  # p x count: the first twig on a row's path that reads a predictor, or -1
    uint8_t* used  # for each predictor
    double* losses
