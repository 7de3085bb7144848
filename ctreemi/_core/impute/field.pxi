# A column's holes, its scale and its terms.

cdef enum:
    FEWEST_LEVELS_CODED = 16


cdef int find_holes(Arena* arena, Field* field, const double* values, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t i, count = 0
    field.values = values
    # Every row is written, and only a wanted one kept, so that there is no branch to mispredict.
    field.rows = reserve_ints(arena, NULL, n + 1)
    for i in range(n):
        field.rows[count] = i
        count += values[i] == values[i]
    field.n_observed, field.n_holes = count, n - count
    for i in range(n):
        field.rows[count] = i
        count += values[i] != values[i]
    return 0


cdef void set_skipped_aside(Field* field, const uint8_t* skipped, Py_ssize_t n) noexcept nogil:
    """After `find_holes`. Of the rows with no value, those that are `skipped` are no holes."""
    cdef Py_ssize_t i, count = field.n_observed
    field.skipped, field.n_skipped = skipped, 0
    if skipped == NULL:
        return
    for i in range(n):
        field.rows[count] = i
        count += is_unobserved(field, i) and not skipped[i]
    field.n_holes, field.n_skipped = count - field.n_observed, n - count
    for i in range(n):
        field.rows[count] = i
        count += is_unobserved(field, i) and skipped[i] != 0


cdef inline bint is_unobserved(const Field* field, Py_ssize_t row) noexcept nogil:
    return field.values[row] != field.values[row]


cdef inline bint is_skipped(const Field* field, Py_ssize_t row) noexcept nogil:
    return field.skipped != NULL and field.skipped[row]


cdef inline double value_where_skipped(const Field* field) noexcept nogil:
    return 0 if field.levels else field.centre


cdef inline double random_observed(const Field* field, Random* random) noexcept nogil:
    return field.values[field.rows[draw_below(random, field.n_observed)]]


cdef void standardise_field(Field* field) noexcept nogil:
    cdef Py_ssize_t i
    cdef double first = field.values[field.rows[0]], total = 0, x
    for i in range(field.n_observed):
        total += field.values[field.rows[i]] - first
    field.centre = first + total / field.n_observed
    total = 0
    for i in range(field.n_observed):
        x = field.values[field.rows[i]] - field.centre
        total += x * x
    field.scale = sqrt(total / field.n_observed) if total > 0 else 1


cdef void choose_terms(Field* field, bint indicators) noexcept nogil:
    standardise_field(field)
    field.indicators = indicators and field.levels > 0
    field.coded = field.indicators and field.levels >= FEWEST_LEVELS_CODED
    field.n_terms = field.levels - 1 if field.indicators else 1


cdef inline Target target_kind(const Field* field) noexcept nogil:
    if field.levels == 0:
        return NUMBERS
    if field.levels == 2:
        return TWO_LEVELS
    return NOMINAL_LEVELS if field.nominal else ORDERED_LEVELS


cdef inline const int32_t* holes_of(const Field* field) noexcept nogil:
    return field.rows + field.n_observed


cdef inline double term_value(const Field* field, Py_ssize_t term, double value) noexcept nogil:
    return value == term + 1 if field.indicators else (value - field.centre) * (1 / field.scale)


cdef inline float in_single_range(floating x) noexcept nogil:
    """A new row, or a shifted one, may lie anywhere. Even NaN is given a place."""
    cdef floating largest = 1e30
    return <float>(x if x < largest else largest) if x > -largest else <float>-largest
