# The seam by which a kind of tree chooses its splits.
#
# Each kind is a struct that begins with a Selector, and holds its own state after it. For each tree
# the grower calls `begin`. For each node it calls `enter`; then `choose`, if the node is large and
# shallow enough; and then `follow`, if that found a split. A parent is followed before any of its
# children is entered.

cdef struct Selector:
    int (*begin)(Selector* selector, Node* root, uint64_t seed) except -1 nogil
    int (*enter)(Selector* selector, Node* node, Record* record) except -1 nogil
    # Fill the wanted predictors' tests, as `choose` would. NULL for a kind that makes none alone.
    int (*test)(Selector* selector, Node* node, const uint8_t* wanted, Test* tests) except -1 nogil
    # Return whether there is a split. It may add the node's tests to the tree.
    int (*choose)(Selector* selector, Node* node, Record* record, Split* split) except -1 nogil
    # The split is now in record `number`, and its children's records begin at `first`.
    int (*follow)(Selector* selector, Py_ssize_t number, Py_ssize_t first) except -1 nogil
    # The grower then keeps every predictor's sums in each node, by subtraction where it can. If
    # not, a node has only the moments of its entries, and the selector takes what sums it needs.
    bint may_subtract
    bint may_pack  # it keeps nothing by a row's position in the table
    Py_ssize_t n_notes  # that it writes beside each test
    # What all kinds share:
    const Controls* controls
    Fitted* fitted
    Splitter splitter
    Random random
    uint8_t* used  # for each predictor, whether a split so far has used it
    Py_ssize_t n_used
