# What the methods do with a model: note its events, keep its results, and predict by it.

cdef inline void note_event(Model* model, Event event) noexcept nogil:
    model.events[model.step.target] |= event


cdef inline void* reserve_room(Arena* arena, Model* model, size_t size) except NULL nogil:
    model.room[0] = reserve(arena, model.room[0], size)
    return model.room[0]


cdef int predict_table(
    Chain* chain, const Model* model, const Completed* table, const double* coefficients,
    floating* predictions,
) except -1 nogil:
    """The linear predictor of each of the table's rows, without its cluster's offset."""
    cdef const Layout* layout = &model.layout
    cdef Py_ssize_t n = table.rows.n, c, i
    cdef floating* placed = <floating*>take(chain.arena, layout.size * sizeof(floating))
    cdef const double* codes
    place_coefficients(layout, layout.places, coefficients, model.n_terms, placed)
    memset(predictions, 0, n * sizeof(floating))
    add_columns(predictions, n, table.terms[0], padded(n), layout.dense, placed, layout.n_dense)
    for c in range(layout.n_coded):
        codes = table.values + layout.coded[c] * n
        for i in range(n):
            predictions[i] += placed[layout.starts[c] + <int32_t>codes[i]]
    return give_back(chain.arena, placed)


cdef inline double offset_of(
    const Model* model, const Completed* table, Py_ssize_t row, Py_ssize_t vector
) noexcept nogil:
    cdef const Effects* own = model.effects
    cdef const double* offsets = own.offsets if table.rows.known == NULL else own.new_offsets
    return offsets[vector * table.rows.n_clusters + table.rows.clusters[row]]


cdef double* take_predictions(
    Chain* chain, const Model* model, const Recipients* recipients, Py_ssize_t start,
    Py_ssize_t count, Py_ssize_t n_vectors,
) except NULL nogil:
    """Some recipients' linear predictors, for each of the model's vectors of coefficients."""
    cdef const Layout* layout = &model.layout
    cdef double* predictions = take_zeros(chain.arena, count * n_vectors)
    cdef double* placed = take_doubles(chain.arena, max(layout.size, chain.plan.layout.size))
    cdef Gathered block
    cdef Py_ssize_t k, i
    if model.effects != NULL:
        for k in range(n_vectors):
            for i in range(count):
                predictions[k * count + i] = offset_of(
                    model, recipients.table, recipients.rows[start + i], k
                )
    # Where the block has the model's dense terms, and all of its terms.
    cdef const int32_t* columns
    cdef const int32_t* places
    if recipients.gathered != NULL:
        block = recipients.gathered[0]
        columns, places = layout.dense, model.terms
    else:
        take_block(chain.arena, layout, count, &block)
        gather_terms(
            recipients.table, layout, recipients.rows + start, count, block.dense, block.places,
            block.stride,
        )
        columns, places, start = chain.plan.counting, layout.places, 0
    cdef double* total
    cdef const double* coefficients
    for k in range(n_vectors):
        total, coefficients = predictions + k * count, model.coefficients + k * model.n_terms
        if layout.n_coded:
            place_coefficients(block.layout, places, coefficients, model.n_terms, placed)
            add_coded(
                total, count, block.places + start, block.stride, block.layout.n_coded, placed
            )
            place_coefficients(layout, layout.places, coefficients, model.n_terms, placed)
            coefficients = placed
        add_columns(
            total, count, block.dense + start, block.stride, columns, coefficients, layout.n_dense
        )
    give_back(chain.arena, placed)
    return predictions


cdef inline bint step_fills(const Step* step, const Rows* rows, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t t
    cdef double twin
    for t in range(step.n_twins):
        twin = rows.fields[step.twins[t]].values[row]
        if twin == twin:
            return step.where_twin_observed
    return not step.where_twin_observed


cdef inline int draw_values(
    Chain* chain, Model* model, const Recipients* recipients, double* drawn
) except -1 nogil:
    """By the step's method, and then with its shift and its bounds."""
    cdef const Step* step = model.step
    cdef double shift = step.shift, lowest = step.lowest, highest = step.highest
    cdef Py_ssize_t i
    step.method.draw(chain, model, recipients, drawn)
    if model.target.levels == 0:
        for i in range(recipients.count):
            drawn[i] = min(max(drawn[i] + shift, lowest), highest)
    return 0


cdef inline Py_ssize_t bootstrap_draw(
    uint64_t resample, Random* random, Py_ssize_t count
) noexcept nogil:
    """Draw from a bootstrap sample of range(count), which `resample` fixes and nothing stores."""
    resample += draw_below(random, count) * 0x9E3779B97F4A7C15ULL
    return <Py_ssize_t>(next_fraction(&resample) * count)
