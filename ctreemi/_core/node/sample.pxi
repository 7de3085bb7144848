# The data of one fit, and the layout of the sums that are taken over it.
#
# h(y) has q components: one for a numeric, ordered or two-level outcome, and one for each level of
# any other. The *moments* of some rows are [sum w, sum w h (q values), sum w h_a h_b (some pairs)].

# Hot loops are compiled once for q = 1 and once for any q. Their first argument selects which.
cdef struct One:
    char unused


cdef struct Several:
    char unused


ctypedef fused Width:
    One
    Several


# A *copy* is one row in one imputation. An entry stands for the copies of one row that share a node
# and a weight. A row may have several entries: one for each 64 imputations, and for each weight.

cdef struct Entry:
    uint64_t mask  # bit j stands for imputation first + j; never 0
    double weight  # of each copy
    int32_t row
    int32_t first


ENTRY = np.dtype([("mask", "u8"), ("weight", "f8"), ("row", "i4"), ("first", "i4")])


cdef enum:
    MOST_MOMENTS = 5000
    STACKED_CELLS_IN_CACHE = 5000000


cdef struct Sample:
    Arena* arena
    Py_ssize_t n, m, p
    double n_cells, share_imputed  # of the predictors
    bint exceeds_cache
    const Entry* sources  # NULL unless it is a copy of one node: see packing.pxi
    Column* predictors
    Py_ssize_t n_outcomes
    Column* outcomes
    Py_ssize_t q
    bint classes_only  # h is the indicators of one outcome
    Py_ssize_t n_moments
    int32_t* product_at  # q x q: where the moments hold sum w h_a h_b; -1 where it is always 0
    int32_t* pairs  # (a, b) for each moment after the first 1 + q
    Py_ssize_t* sums_at  # p + 1: where each predictor's sums begin in a node's
    double* scratch  # q values
    int32_t* aside  # room for an index to each entry of the node at hand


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
    for c in range(sample.n_outcomes):
        if slot_of(sample.outcomes + c, row) >= 0:
            return True
    return False


cdef inline void add_influence(
    Width* width, const Sample* sample, const double* origin, Py_ssize_t row,
    Py_ssize_t imputation, double factor, double* total,
) noexcept nogil:
    """total += factor * (h(y) - origin). Indicators have origin 0, so their sums are counts."""
    cdef Py_ssize_t c, k = 0
    cdef double y
    if Width is One:
        total[0] += factor * (value_at(sample.outcomes, row, imputation) - origin[0])
    else:
        for c in range(sample.n_outcomes):
            y = value_at(sample.outcomes + c, row, imputation)
            if sample.outcomes[c].levels > 2:
                total[k + <Py_ssize_t>y] += factor
            else:
                total[k] += factor * (y - origin[k])
            k += components_of(sample.outcomes + c)


cdef int lay_out_moments(Sample* sample) except -1 nogil:
    cdef Py_ssize_t q = 0, products = 0, c, size
    for c in range(sample.n_outcomes):
        size = components_of(sample.outcomes + c)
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
    sample.scratch = reserve_doubles(sample.arena, NULL, q)
    sample.pairs = reserve_ints(sample.arena, NULL, 2 * products)
    sample.product_at = reserve_ints(sample.arena, NULL, q * q)
    memset(sample.product_at, 0xFF, q * q * sizeof(int32_t))
    cdef Py_ssize_t first = 0, a, b
    cdef int32_t* pair = sample.pairs
    for c in range(sample.n_outcomes):
        size = components_of(sample.outcomes + c)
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
    """A node's sums are its moments, then for each predictor the moments of its holes and

    - numeric: [sum w x, sum w x^2, sum w x h];
    - nominal: [sum w, sum w h] for each level, and for one more that takes what is discarded.

    lay_out_moments comes first.
    """
    sample.exceeds_cache = sample.n * sample.m * sample.p > STACKED_CELLS_IN_CACHE
    sample.sums_at = <Py_ssize_t*>reserve(sample.arena, NULL, (sample.p + 1) * sizeof(Py_ssize_t))
    sample.sums_at[0] = sample.n_moments
    cdef Py_ssize_t v, levels
    cdef double imputed = 0
    for v in range(sample.p):
        levels = sample.predictors[v].levels
        sample.sums_at[v + 1] = sample.sums_at[v] + sample.n_moments + (
            (levels + 1) * (1 + sample.q) if levels else 2 + sample.q
        )
        imputed += sample.predictors[v].n_imputed
    sample.share_imputed = imputed / max(sample.n * sample.p, 1)
    sample.n_cells = sample.n * sample.p + imputed * sample.m
    return 0
