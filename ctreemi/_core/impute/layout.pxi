# Giving terms their places in a matrix. terms.pxi does the arithmetic.

cdef int lay_out_terms(
    Arena* arena, const Field* fields, const int32_t* field_of_term, const int32_t* terms,
    Py_ssize_t count, Layout* layout,
) except -1 nogil:
    """The intercept comes first, and each column's terms stand together."""
    layout.places = reserve_ints(arena, layout.places, 4 * count)
    layout.dense = layout.places + count
    layout.coded, layout.starts = layout.dense + count, layout.dense + 2 * count
    layout.n_dense = layout.n_coded = 0
    cdef Py_ssize_t t, c
    for t in range(count):
        if t == 0 or not fields[field_of_term[terms[t]]].coded:
            layout.places[t], layout.dense[layout.n_dense] = layout.n_dense, terms[t]
            layout.n_dense += 1
    layout.size = layout.n_dense
    if layout.n_dense == count:
        return 0
    for t in range(1, count):
        c = field_of_term[terms[t]]
        if not fields[c].coded:
            continue
        if c != field_of_term[terms[t - 1]]:
            layout.coded[layout.n_coded], layout.starts[layout.n_coded] = c, layout.size
            layout.n_coded += 1
            layout.size += fields[c].levels
        layout.places[t] = layout.starts[layout.n_coded - 1] + 1 + terms[t] - fields[c].first_term
    return 0
