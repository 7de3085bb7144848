# A table's clusters: the sums and means of its terms in each, and the table of one row for each.

cdef inline void add_to_sums(
    const Completed* table, Py_ssize_t width, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t first, Py_ssize_t stop, double sign, double* sums,
) noexcept nogil:
    """Add some rows' dense terms, from `first` to `stop`, to their clusters' `width` sums."""
    cdef Py_ssize_t i, t
    cdef double* own
    for i in range(count):
        own = sums + table.rows.clusters[rows[i]] * width
        for t in range(first, stop):
            own[t] += sign * table.terms[t][rows[i]]


cdef void renew_sums(const Plan* plan, Completed* table) noexcept nogil:
    cdef const Rows* rows = table.rows
    cdef Py_ssize_t width = plan.layout.n_dense
    if rows.clusters != NULL:
        fill_zero(table.sums, rows.n_clusters * width)
        add_to_sums(table, width, rows.fields[0].rows, rows.n, 0, width, 1, table.sums)


cdef void count_holes_in_sums(
    const Plan* plan, Completed* table, Py_ssize_t c, double sign
) noexcept nogil:
    """Take a column's holes out before they change, and put them back after."""
    cdef const Field* field = table.rows.fields + c
    if table.rows.clusters != NULL and not field.coded:
        add_to_sums(
            table, plan.layout.n_dense, holes_of(field), field.n_holes, field.first_term,
            field.first_term + field.n_terms, sign, table.sums,
        )


cdef void measure_spreads(Chain* chain) noexcept nogil:
    """Of each dense term in the chain's own table, for `cluster_mean` in new rows."""
    cdef const Rows* rows = chain.table.rows
    cdef Py_ssize_t width = chain.plan.layout.n_dense, t, j
    cdef const double* sums
    cdef const float* term
    cdef double mean, squares, all_squares
    for t in range(width):
        term, mean, squares, all_squares = chain.table.terms[t], 0, 0, 0
        for j in range(rows.n_clusters):
            sums = chain.table.sums + j * width
            squares += sums[t] * sums[t] / sums[0]
            mean += sums[t] / rows.n
        for j in range(rows.n):
            all_squares += <double>term[j] * term[j]
        chain.spreads[t] = TermSpread(
            mean=mean, between=max(squares / rows.n - mean * mean, 1e-9),
            within=max(all_squares - squares, 0) / max(rows.n - rows.n_clusters, 1),
        )


cdef inline double cluster_mean(
    const Chain* chain, const Completed* table, Py_ssize_t j, Py_ssize_t t
) noexcept nogil:
    """A new cluster may show only a few of its rows. Its mean is then shrunk to what a cluster of
    the usual size would be expected to have.
    """
    cdef const double* sums = table.sums + j * chain.plan.layout.n_dense
    if table.rows.known == NULL:
        return sums[t] * (1 / sums[0])
    cdef const TermSpread* spread = chain.spreads + t
    cdef double usual = <double>chain.plan.rows.n / chain.plan.rows.n_clusters
    cdef double noise = spread.within * max(1 / sums[0] - 1 / usual, 0)
    cdef double trust = spread.between / (spread.between + noise)
    return spread.mean + trust * (sums[t] / sums[0] - spread.mean)


cdef int lay_out_cluster_field(
    Arena* arena, const Rows* rows, Field* field, Field* upper
) except -1 nogil:
    cdef Py_ssize_t count = rows.n_clusters, i, j
    cdef double* values = <double*>allocate_zeroed(arena, count * sizeof(double))
    cdef uint8_t* skipped = <uint8_t*>allocate_zeroed(arena, count)
    upper[0] = field[0]
    upper.gate, upper.n_readers = -1, 0
    if field.cluster_level:
        field.speakers = reserve_ints(arena, NULL, count)
        # Backwards, so that an observed row has the last word, and failing that a hole.
        for i in range(rows.n - 1, -1, -1):
            field.speakers[rows.clusters[field.rows[i]]] = field.rows[i]
        for j in range(count):
            values[j] = field.values[field.speakers[j]]
            skipped[j] = is_skipped(field, field.speakers[j])
    else:
        upper.nominal = False
    find_holes(arena, upper, values, count)
    set_skipped_aside(upper, skipped, count)
    return 0


cdef int lay_out_clusters(Arena* arena, Rows* rows, Py_ssize_t p) except -1 nogil:
    cdef Py_ssize_t c
    rows.upper = <Rows*>allocate_zeroed(arena, sizeof(Rows))
    rows.upper.n = rows.n_clusters
    rows.upper.fields = <Field*>allocate_zeroed(arena, p * sizeof(Field))
    for c in range(p):
        lay_out_cluster_field(arena, rows, rows.fields + c, rows.upper.fields + c)
    return 0


cdef int lay_out_upper_plan(Arena* arena, Plan* plan) except -1 nogil:
    """It has the same terms and steps, so any method can impute clusters as it does rows."""
    lay_out_clusters(arena, &plan.rows, plan.p)
    cdef Plan* upper = <Plan*>allocate_zeroed(arena, sizeof(Plan))
    upper.rows, upper.p, upper.layout = plan.rows.upper[0], plan.p, plan.layout
    upper.field_of_term, upper.counting = plan.field_of_term, plan.counting
    plan.upper = upper
    return 0


cdef int init_clusters(
    Arena* arena, const Plan* plan, Completed* table, Completed* upper
) except -1 nogil:
    table.sums = reserve_doubles(arena, NULL, table.rows.n_clusters * plan.layout.n_dense)
    table.upper = upper
    return init_completed(arena, plan.upper, table.rows.upper, upper)


cdef void show_in_clusters(const Chain* chain, Completed* table, Py_ssize_t c) noexcept nogil:
    """Bring a column up to date in the table of clusters: its one value, or its terms' means."""
    cdef const Field* field = table.rows.fields + c
    cdef Py_ssize_t count = table.rows.n_clusters, j, t
    cdef double* values = table.upper.values + c * count
    cdef float* term
    if field.cluster_level:
        for j in range(count):
            values[j] = table.values[c * table.rows.n + field.speakers[j]]
        encode_cells(table.upper, c, table.upper.rows.fields[c].rows, count)
    elif not field.coded:
        fill_zero(values, count)
        for t in range(field.n_terms):
            term = table.upper.terms[field.first_term + t]
            for j in range(count):
                term[j] = <float>cluster_mean(chain, table, j, field.first_term + t)
                values[j] += (t + 1) * term[j]  # a mean score, for `cart` to cut


cdef void copy_from_speakers(Completed* table, Py_ssize_t c) noexcept nogil:
    """Give all of a cluster's holes the same value."""
    cdef const Field* field = table.rows.fields + c
    cdef Py_ssize_t i, row
    if field.cluster_level:
        for i in range(field.n_holes):
            row = holes_of(field)[i]
            put_value(
                table, c, row, drawn_value(table, c, field.speakers[table.rows.clusters[row]])
            )
