# The grower: one loop for every kind of tree.

cdef struct Surrogates:
    Sides sides
    Sample sample  # the grower's table, under the influence of `sides`
    Controls controls
    Tester tester
    Splitter splitter
    Node* node


cdef struct Grower:
    # It grows any number of trees, one after another, each in the memory of the last.
    const Sample* sample
    const Controls* controls
    Selector* selector
    Fitted* fitted  # the selector's, where the tree is written
    Surrogates* surrogates  # NULL without them
    Spread root_spread  # of h in the last tree
    bint may_subtract, may_pack
    Node** nested  # for each level of recursion, a node and its unplaced copies
    Py_ssize_t n_nested
    Pack* packs  # the outermost; NULL until it is needed
