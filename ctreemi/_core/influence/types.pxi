# The influence function h: what the tests and the cuts see of the outcome.

cdef struct Influence:
    # h is these columns side by side. One with over two levels stands for their indicators. A copy
    # with a hole in any of them has no h, and takes no part.
    const Column* columns
    Py_ssize_t n_columns
    # Set h for these entries, and perhaps spoil it for all others. NULL if h is the same in every
    # node: only then can a node's sums be had by subtraction, or its cells be packed.
    int (*fill)(void* state, const Entry* entries, Py_ssize_t count) except -1 nogil
    # Whether h could be had in each child of a rule on these entries. NULL if it always can.
    int (*admits)(
        void* state, const Entry* entries, Py_ssize_t count, const Column* divided,
        const Rule* rule, Py_ssize_t n_children,
    ) except -1 nogil
    void* state
