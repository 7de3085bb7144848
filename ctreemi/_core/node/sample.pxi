# Where each sum over a sample's rows stands.

cdef enum:
    MOST_MOMENTS = 5000


cdef int init_sample(
    Sample* sample, Arena* arena, const Table* table, const Influence* influence
) except -1 nogil:
    sample.arena, sample.table, sample.influence = arena, table[0], influence[0]
    sample.summed, sample.n_summed = count_up(reserve_ints(arena, NULL, table.p), table.p), table.p
    lay_out_moments(sample)
    return lay_out_sums(sample)


cdef void sum_only_nominal(Sample* sample) noexcept nogil:
    """For a selector that neither tests the others, nor searches them by find_split."""
    cdef Py_ssize_t v
    sample.n_summed = 0
    for v in range(sample.table.p):
        sample.summed[sample.n_summed] = v
        sample.n_summed += sample.table.predictors[v].levels > 0


cdef inline Py_ssize_t n_components(Width* width, const Sample* sample) noexcept nogil:
    return 1 if Width is One else sample.q


cdef inline Py_ssize_t n_moments(Width* width, const Sample* sample) noexcept nogil:
    return 3 if Width is One else sample.n_moments


cdef inline Py_ssize_t components_of(const Column* outcome) noexcept nogil:
    return outcome.levels if outcome.levels > 2 else 1


cdef inline bint is_indicator(const Sample* sample, Py_ssize_t k) noexcept nogil:
    return sample.product_at[k * sample.q + k] == 1 + k


cdef inline bint outcome_varies(const Sample* sample, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(sample.influence.n_columns):
        if slot_of(sample.influence.columns + c, row) >= 0:
            return True
    return False


cdef inline void add_influence(
    Width* width, const Sample* sample, const double* origin, Py_ssize_t row,
    Py_ssize_t imputation, double factor, double* total,
) noexcept nogil:
    """total += factor * (h(y) - origin). Indicators have origin 0, so their sums are counts."""
    cdef Py_ssize_t c, k = 0
    cdef const Column* columns = sample.influence.columns
    cdef double y
    if Width is One:
        total[0] += factor * (value_at(columns, row, imputation) - origin[0])
    else:
        for c in range(sample.influence.n_columns):
            y = value_at(columns + c, row, imputation)
            if columns[c].levels > 2:
                total[k + <Py_ssize_t>y] += factor
            else:
                total[k] += factor * (y - origin[k])
            k += components_of(columns + c)


cdef int lay_out_moments(Sample* sample) except -1 nogil:
    cdef Py_ssize_t q = 0, products = 0, c, size
    for c in range(sample.influence.n_columns):
        size = components_of(sample.influence.columns + c)
        products += q * size + (size == 1)
        q += size
    if 1 + q + products > MOST_MOMENTS:
        with gil:
            raise ValueError(
                f"The outcome is too wide: its {q:,} columns and levels need "
                f"{1 + q + products:,} sums for each row, and the limit is {MOST_MOMENTS:,}."
            )
    sample.q = q
    sample.classes_only = products == 0
    sample.n_moments = 1 + q
    sample.one_h = reserve_doubles(sample.arena, NULL, q)
    sample.pairs = reserve_ints(sample.arena, NULL, 2 * products)
    sample.product_at = reserve_ints(sample.arena, NULL, q * q)
    memset(sample.product_at, 0xFF, q * q * sizeof(int32_t))
    cdef Py_ssize_t first = 0, a, b
    cdef int32_t* pair = sample.pairs
    for c in range(sample.influence.n_columns):
        size = components_of(sample.influence.columns + c)
        for a in range(first, first + size):
            # An indicator is its own square, and its product with a sibling is 0.
            sample.product_at[a * q + a] = 1 + a
            for b in range(first + (size == 1)):
                sample.product_at[a * q + b] = sample.product_at[b * q + a] = sample.n_moments
                sample.n_moments += 1
                pair[0], pair[1] = a, b
                pair += 2
        first += size
    return 0


cdef int lay_out_sums(Sample* sample) except -1 nogil:
    cdef Py_ssize_t p = sample.table.p, v, levels
    sample.sums_at = <Py_ssize_t*>reserve(sample.arena, NULL, (p + 1) * sizeof(Py_ssize_t))
    sample.sums_at[0] = sample.n_moments
    for v in range(p):
        levels = sample.table.predictors[v].levels
        sample.sums_at[v + 1] = sample.sums_at[v] + sample.n_moments + (
            (levels + 1) * (1 + sample.q) if levels else 2 + sample.q
        )
    return 0
