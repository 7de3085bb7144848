# A column of the table that is imputed.
#
# It enters the regressions as *terms*: itself, standardised, or an indicator for each level but
# the first. Term 0 is the intercept.

cdef enum:
    FEWEST_LEVELS_CODED = 16


cdef struct Field:
    const double* values  # NaN at the holes
    Py_ssize_t levels  # 0 unless categorical; every level is observed
    bint nominal
    bint indicators  # whether its terms are indicators
    bint coded  # whether they are too many to be stored
    Py_ssize_t first_term, n_terms
    double centre, scale
    int32_t* rows  # the observed rows, and then the holes
    Py_ssize_t n_observed, n_holes


cdef struct Rows:
    Py_ssize_t n
    Field* fields


cdef int read_values(Workspace workspace, object values, Py_ssize_t n, Field* field) except -1:
    cdef Py_ssize_t i, count = 0
    field.values = borrow_doubles(workspace, values, n)
    field.rows = reserve_ints(&workspace.arena, NULL, n + 1)
    for i in range(n):
        field.rows[count] = i
        count += field.values[i] == field.values[i]
    field.n_observed, field.n_holes = count, n - count
    for i in range(n):
        field.rows[count] = i
        count += field.values[i] != field.values[i]
    return 0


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


cdef int read_field(Workspace workspace, object source, Py_ssize_t n, Field* field) except -1:
    read_values(workspace, source.values, n, field)
    field.levels, field.nominal = len(source.codes), source.variable.kind == "nominal"
    refuse_extremes(take_census(field.values, n, field.levels), source.variable.name)
    if field.n_observed == 0:
        raise ValueError(f"Column {source.variable.name!r} has no observed value.")
    standardise_field(field)
    field.indicators = field.levels and source.indicators
    field.coded = field.indicators and field.levels >= FEWEST_LEVELS_CODED
    field.n_terms = field.levels - 1 if field.indicators else 1
    return 0


cdef inline double term_value(const Field* field, Py_ssize_t term, double value) noexcept nogil:
    return value == term + 1 if field.indicators else (value - field.centre) * (1 / field.scale)
