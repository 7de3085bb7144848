# An h that is fixed before growth: the outcomes themselves, or scores made from them.

cdef inline Influence fixed_influence(const Column* columns, Py_ssize_t count) noexcept nogil:
    cdef Influence influence
    influence.columns, influence.n_columns = columns, count
    influence.fill, influence.admits, influence.state = NULL, NULL, NULL
    return influence


cdef inline bint changes_between_nodes(const Influence* influence) noexcept nogil:
    return influence.fill != NULL
