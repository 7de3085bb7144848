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


cdef int cross_observed(Chain* chain, const Model* model) except -1 nogil:
    cdef const Plan* plan = chain.plan
    cdef const Field* target = model.target
    cdef const Layout* layout = &model.step.layout
    cdef const int32_t* rows = target.rows
    cdef Py_ssize_t count = target.n_observed, i
    if plan.keeps_gram:
        layout, count, rows = &plan.layout, target.n_holes, target.rows + target.n_observed
    cdef Py_ssize_t size = layout.size
    chain.crossed = reserve_doubles(chain.arena, chain.crossed, size * size)
    take_gram(
        chain.arena, &chain.table, layout, rows, count, plan.keeps_gram, &chain.block, chain.crossed
    )
    for i in range(size * size if plan.keeps_gram else 0):
        chain.crossed[i] = chain.gram[i] - chain.crossed[i]
    chain.n_crossed, chain.gram_of = size, model.step - plan.steps
    return note_work(chain.arena, size * size * (1 + size // 100))


cdef int factor_predictors(Chain* chain, Model* model) except -1 nogil:
    """Set the model's terms to those that are independent in the observed rows, and factor them.
    Return whether they differ from the terms of its last fit.
    """
    cdef const Step* step = model.step
    cdef Py_ssize_t size = step.n_terms, i, j, at
    cross_observed(chain, model)
    chain.lower = reserve_doubles(chain.arena, chain.lower, size * size)
    chain.scratch = reserve_doubles(chain.arena, chain.scratch, 2 * size)
    for j in range(size):
        at = place_in_crossed(chain, step, j) * chain.n_crossed
        for i in range(j, size):
            chain.lower[j * size + i] = chain.crossed[at + place_in_crossed(chain, step, i)]
        # The second part exceeds what subtraction leaves of a term that is 0 in these rows.
        chain.scratch[j] = (
            COLLINEARITY_TOLERANCE * chain.lower[j * size + j] + 1e-11 * chain.plan.rows.n
        )
    cdef Py_ssize_t count = factor_independent(
        chain.arena, chain.lower, size, chain.scratch, chain.kept
    )
    cdef bint changed = not model.fitted or count != model.n_terms
    i = 0
    for j in range(size):
        if i < count and chain.kept[i] == j:
            changed = changed or model.terms[i] != step.terms[j]
            model.terms[i], chain.kept[i] = step.terms[j], -1 - place_in_crossed(chain, step, j)
            i += 1
        else:
            model.events[chain.plan.field_of_term[step.terms[j]]] |= COLLINEAR
    for i in range(count):
        chain.kept[i] = -1 - chain.kept[i]
    model.n_terms = count
    if changed:
        lay_out_terms(
            chain.arena, chain.plan.rows.fields, chain.plan.field_of_term, model.terms, count,
            &model.layout,
        )
    return changed


cdef int update_gram(Chain* chain, const Model* model) except -1 nogil:
    """Bring the chain's Gram matrix up to date, after a step has changed its target's holes."""
    cdef const Field* target = model.target
    cdef Py_ssize_t size = chain.plan.layout.size, count = target.n_holes, start = 0, t, j
    cdef Py_ssize_t first = target.first_term - target.coded
    cdef Py_ssize_t stop = target.first_term + target.n_terms
    regather_column(&chain.table, model.step.target, target.rows + target.n_observed, &chain.block)
    copy_values(chain.gram + first * size, chain.crossed + first * size, (stop - first) * size)
    while start < count:
        add_products(
            &chain.block, start, min(count - start, ROWS_PER_TILE), first, stop, chain.gram
        )
        start += ROWS_PER_TILE
    for t in range(first, stop):
        for j in range(size):
            chain.gram[j * size + t] = chain.gram[t * size + j]
    return 0
