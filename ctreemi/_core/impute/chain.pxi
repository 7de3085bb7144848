# The state of one chain, and the seam that every imputation method fits.

cdef struct Completed:
    # A table with its holes filled for now.
    const Rows* rows
    double* values  # n x p
    double* terms  # n x n_terms
    const uint64_t* keys  # from which each row's random numbers come; NULL for its position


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
    double* block  # the rows of the terms that `crossed` was computed from
    double* crossed  # the Gram matrix of the observed rows
    Py_ssize_t n_crossed
    double* lower  # Cholesky's factor of the predictors that are independent there
    int32_t* kept  # their places in `crossed`
    Py_ssize_t gram_of  # the step that these belong to, or -1
    double* scratch
    double* predictions  # one for each row


cdef struct Model:
    const Step* step
    const Field* target
    uint8_t* events
    int32_t* terms  # the predictors that it uses
    Py_ssize_t n_terms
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


cdef int init_completed(
    Arena* arena, const Plan* plan, const Rows* rows, Completed* table
) except -1 nogil:
    cdef Py_ssize_t n = rows.n, c, i
    cdef const Field* field
    table.rows = rows
    table.values = reserve_doubles(arena, NULL, n * plan.p)
    table.terms = reserve_doubles(arena, NULL, n * plan.n_terms)
    for i in range(n):
        table.terms[i] = 1
    for c in range(plan.p):
        field = rows.fields + c
        copy_values(table.values + c * n, field.values, n)
        encode_cells(table, c, field.rows, field.n_observed)
    return 0


cdef inline double term_value(const Field* field, Py_ssize_t term, double value) noexcept nogil:
    return value == term + 1 if field.indicators else (value - field.centre) * (1 / field.scale)


cdef void encode_cells(
    Completed* table, Py_ssize_t c, const int32_t* rows, Py_ssize_t count
) noexcept nogil:
    """Bring a column's terms up to date in the given rows."""
    cdef Field field = table.rows.fields[c]
    cdef Py_ssize_t n = table.rows.n, t, i
    cdef const double* values = table.values + c * n
    cdef double* term
    for t in range(field.n_terms):
        term = table.terms + (field.first_term + t) * n
        for i in range(count):
            term[rows[i]] = term_value(&field, t, values[rows[i]])


cdef void gather_terms(
    const Completed* table, const int32_t* terms, Py_ssize_t n_terms, const int32_t* rows,
    Py_ssize_t count, double* block, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t t, i
    cdef const double* term
    for t in range(n_terms):
        term = table.terms + terms[t] * table.rows.n
        for i in range(count):
            block[t * stride + i] = term[rows[i]]


cdef const double* predict_recipients(
    Chain* chain, const Model* model, const Recipients* recipients, Py_ssize_t n_vectors
) except NULL nogil:
    """The linear predictor of each recipient, for each of the model's vectors of coefficients."""
    cdef Py_ssize_t count = recipients.count, k
    cdef const int32_t* columns = model.terms
    if chain.gram_of < 0 or not chain.plan.keeps_gram:  # else the block already holds these rows
        chain.block = reserve_doubles(chain.arena, chain.block, count * model.n_terms)
        gather_terms(
            recipients.table, model.terms, model.n_terms, recipients.rows, count, chain.block, count
        )
        columns = chain.plan.all_terms
    chain.predictions = reserve_doubles(chain.arena, chain.predictions, count * n_vectors)
    fill_zero(chain.predictions, count * n_vectors)
    for k in range(n_vectors):
        add_columns(
            chain.predictions + k * count, count, chain.block, count, columns,
            model.coefficients + k * model.n_terms, model.n_terms,
        )
    return chain.predictions


cdef inline Py_ssize_t bootstrap_draw(
    uint64_t resample, Random* random, Py_ssize_t count
) noexcept nogil:
    """Draw from a bootstrap sample of range(count), which `resample` fixes and nothing stores."""
    resample += draw_below(random, count) * 0x9E3779B97F4A7C15ULL
    return <Py_ssize_t>(next_fraction(&resample) * count)
