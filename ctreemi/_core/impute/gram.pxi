# The Gram matrix of a step's observed rows, and its factor.
#
# The chain keeps the Gram matrix of all rows. Only the rows with a hole need be taken off it before
# a step, and only the target's terms added back after.

# A term is left out if the others leave less than this share of its sum of squares.
cdef double COLLINEARITY_TOLERANCE = 1e-7


cdef inline Py_ssize_t place_in_crossed(
    const Chain* chain, const Step* step, Py_ssize_t t
) noexcept nogil:
    return step.terms[t] if chain.plan.keeps_gram else step.layout.places[t]


cdef int take_crossed_by_subtraction(
    Chain* chain, const Field* target, Crossed* crossed, Gathered* holes
) except -1 nogil:
    """From the chain's Gram matrix, less the target's `holes`, which its skipped rows follow.
    Give back crossed.gram.
    """
    cdef Py_ssize_t size = chain.plan.layout.size, count = target.n_holes + target.n_skipped, i
    cdef double* gram = take_doubles(chain.arena, size * size)
    take_block(chain.arena, &chain.plan.layout, count, holes)
    gather_and_cross(chain.arena, &chain.table, holes_of(target), count, holes, gram)
    for i in range(size * size):
        gram[i] = chain.gram[i] - gram[i]
    crossed.gram, crossed.size = gram, size
    return note_work(chain.arena, size * size)


cdef int take_crossed_directly(Chain* chain, const Model* model, Crossed* crossed) except -1 nogil:
    """Give back crossed.gram."""
    cdef const Layout* layout = &model.step.layout
    crossed.gram, crossed.size = take_doubles(chain.arena, layout.size * layout.size), layout.size
    return cross_rows(
        chain.arena, &chain.table, layout, model.target.rows, model.target.n_observed, crossed.gram
    )


cdef int take_factor(
    Chain* chain, Model* model, const Crossed* crossed, Factor* factor
) except -1 nogil:
    """Set the model's terms to those that are independent in the observed rows, and factor them.
    Give back factor.lower.
    """
    cdef const Step* step = model.step
    cdef Py_ssize_t size = step.n_terms, i, j
    cdef const double* column
    cdef double* lower = take_doubles(chain.arena, size * size)
    factor.lower, factor.places = lower, take_ints(chain.arena, size)
    if crossed != NULL:
        factor.crossed = crossed[0]
    else:
        take_crossed_directly(chain, model, &factor.crossed)
    cdef double* floors = take_doubles(chain.arena, size)
    cdef int32_t* independent = take_ints(chain.arena, size)
    for j in range(size):
        column = factor.crossed.gram + place_in_crossed(chain, step, j) * factor.crossed.size
        for i in range(j, size):
            lower[j * size + i] = column[place_in_crossed(chain, step, i)]
        # The second part exceeds what subtraction leaves of a term that is 0 in these rows.
        floors[j] = COLLINEARITY_TOLERANCE * lower[j * size + j] + 1e-11 * chain.plan.rows.n
    cdef Py_ssize_t count = factor_independent(chain.arena, lower, size, floors, independent)
    for i in range(count):
        factor.places[i] = place_in_crossed(chain, step, independent[i])
    factor.changed = keep_terms(chain, model, independent, count)
    give_back(chain.arena, floors)
    return note_work(chain.arena, size * size * (1 + size // 100))


cdef double cross_response(
    const Chain* chain, const Model* model, const Factor* factor, const double* loadings,
    double* products,
) noexcept nogil:
    """The model's terms times the target's, combined by `loadings`. Return their sum of squares."""
    cdef const double* gram = factor.crossed.gram
    cdef Py_ssize_t size = factor.crossed.size, n_own = model.target.n_terms, i, t
    cdef Py_ssize_t first = place_in_crossed(chain, model.step, model.step.n_terms)
    cdef double squares = 0
    for i in range(model.n_terms):
        products[i] = dot(gram + factor.places[i] * size + first, loadings, n_own)
    for t in range(n_own):
        squares += loadings[t] * dot(gram + (first + t) * size + first, loadings, n_own)
    return squares


cdef int keep_terms(
    Chain* chain, Model* model, const int32_t* kept, Py_ssize_t count
) except -1 nogil:
    """Give the model these of its step's terms. Return whether it had others before."""
    cdef const Step* step = model.step
    cdef bint changed = not model.fitted or count != model.n_terms
    cdef Py_ssize_t i = 0, j
    for j in range(step.n_terms):
        if i < count and kept[i] == j:
            changed = changed or model.terms[i] != step.terms[j]
            model.terms[i] = step.terms[j]
            i += 1
        else:
            model.events[chain.plan.field_of_term[step.terms[j]]] |= COLLINEAR
    model.n_terms = count
    if changed:
        lay_out_terms(
            chain.arena, chain.plan.rows.fields, chain.plan.field_of_term, model.terms, count,
            &model.layout,
        )
    return changed


cdef void update_gram(
    Chain* chain, const Model* model, const Crossed* crossed, Gathered* holes
) noexcept nogil:
    """Bring the chain's Gram matrix up to date, after a step has changed its target's holes."""
    cdef const Field* target = model.target
    cdef Py_ssize_t size = crossed.size, count = holes.count, start = 0, t, j
    cdef Py_ssize_t first = first_place(target), stop = target.first_term + target.n_terms
    regather_column(&chain.table, model.step.target, holes_of(target), holes)
    copy_values(chain.gram + first * size, crossed.gram + first * size, (stop - first) * size)
    while start < count:
        add_products(holes, start, min(count - start, ROWS_PER_TILE), first, stop, chain.gram)
        start += ROWS_PER_TILE
    for t in range(first, stop):
        for j in range(size):
            chain.gram[j * size + t] = chain.gram[t * size + j]
