# The state of one chain, and the seam that every imputation method fits.

cpdef enum Event:
    COLLINEAR = 1  # this predictor, or a level of it, was left out
    EXACT_FIT = 2
    SEPARATION = 4
    NOT_CONVERGED = 8


cdef struct Chain:
    Arena* arena
    const Plan* plan
    Completed table
    Random random
    uint8_t* events  # steps x p, of Event flags; those of the whole step are under its target
    bint refits  # each model is used once, so the steps can share their donors
    void* shared
    double* gram  # of all terms over all rows, if the plan keeps it
    # Left by factor_predictors:
    Gathered block  # the rows with a hole, if the plan keeps its Gram matrix
    double* crossed  # the Gram matrix of the observed rows
    Py_ssize_t n_crossed
    double* lower  # Cholesky's factor of the predictors that are independent there
    int32_t* kept  # their places in `crossed`
    Py_ssize_t gram_of  # the step that these belong to, or -1
    double* scratch
    float* singles
    int32_t* codes
    double* predictions  # one for each row


cdef struct Model:
    const Step* step
    const Field* target
    uint8_t* events
    int32_t* terms  # the predictors that it uses
    Py_ssize_t n_terms
    Layout layout  # of those
    double* coefficients
    void* state  # the method's own; zeroed before the first fit
    bint fitted  # in this chain


cdef struct Recipients:
    const Completed* table
    const int32_t* rows
    const uint64_t* seeds  # one for each row
    Py_ssize_t count


cdef struct Method:
    bint (*suits)(const Field* target) noexcept nogil
    # Draw a model from the rows of chain.table in which the target is observed.
    int (*fit)(Chain* chain, Model* model) except -1 nogil
    # Draw the target's value for each recipient, with no randomness but its seed.
    int (*draw)(Chain* chain, Model* model, const Recipients* recipients, double* values) \
        except -1 nogil
    size_t state_size


cdef inline void note_event(Model* model, Event event) noexcept nogil:
    model.events[model.step.target] |= event


cdef bint suits_any(const Field* target) noexcept nogil:
    return True


cdef bint suits_numbers(const Field* target) noexcept nogil:
    return target.levels == 0


cdef bint suits_categories(const Field* target) noexcept nogil:
    return target.levels > 1


cdef const double* predict_table(
    Chain* chain, const Model* model, const double* coefficients
) except NULL nogil:
    """The linear predictor of each of the table's rows."""
    cdef const Layout* layout = &model.layout
    cdef Py_ssize_t n = chain.plan.rows.n, c, i
    chain.predictions = reserve_doubles(chain.arena, chain.predictions, n + layout.size)
    cdef double* predictions = chain.predictions
    cdef double* placed = predictions + n
    cdef const double* codes
    place_coefficients(layout, layout.places, coefficients, model.n_terms, placed)
    fill_zero(predictions, n)
    add_columns(predictions, n, chain.table.terms, n, layout.dense, placed, layout.n_dense)
    for c in range(layout.n_coded):
        codes = chain.table.values + layout.coded[c] * n
        for i in range(n):
            predictions[i] += placed[layout.starts[c] + <int32_t>codes[i]]
    return predictions


cdef double* predict_recipients(
    Chain* chain, const Model* model, const Recipients* recipients, Py_ssize_t start,
    Py_ssize_t count, Py_ssize_t n_vectors,
) except NULL nogil:
    """Some recipients' linear predictors, for each of the model's vectors of coefficients."""
    cdef const Layout* layout = &model.layout
    cdef Gathered* block = &chain.block
    cdef const int32_t* columns = layout.dense
    cdef const int32_t* places = model.terms
    if chain.gram_of < 0 or not chain.plan.keeps_gram:  # else the block already holds these rows
        reserve_gathered(chain.arena, block, layout, count)
        gather_terms(
            recipients.table, layout, recipients.rows + start, count, block.dense, block.places,
            count,
        )
        columns, places, start = chain.plan.counting, layout.places, 0
    chain.predictions = reserve_doubles(
        chain.arena, chain.predictions, count * n_vectors + chain.plan.layout.size
    )
    cdef double* placed = chain.predictions + count * n_vectors
    cdef double* total
    cdef const double* coefficients
    cdef Py_ssize_t k
    fill_zero(chain.predictions, count * n_vectors)
    for k in range(n_vectors):
        total, coefficients = chain.predictions + k * count, model.coefficients + k * model.n_terms
        if layout.n_coded:
            place_coefficients(block.layout, places, coefficients, model.n_terms, placed)
            add_coded(total, count, block.places + start, block.count, block.layout.n_coded, placed)
            place_coefficients(layout, layout.places, coefficients, model.n_terms, placed)
            coefficients = placed
        add_columns(
            total, count, block.dense + start, block.count, columns, coefficients, layout.n_dense
        )
    return chain.predictions


cdef inline Py_ssize_t bootstrap_draw(
    uint64_t resample, Random* random, Py_ssize_t count
) noexcept nogil:
    """Draw from a bootstrap sample of range(count), which `resample` fixes and nothing stores."""
    resample += draw_below(random, count) * 0x9E3779B97F4A7C15ULL
    return <Py_ssize_t>(next_fraction(&resample) * count)
