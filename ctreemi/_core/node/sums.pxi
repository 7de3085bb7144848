# The sums of one predictor over one node, from which its linear statistic and covariance follow.
#
# Each loop first passes over the observed cells without a branch, and sets the other entries aside.

cdef enum:
    ENTRIES_IN_CACHE = 4096


cdef inline double* hole_moments(
    const Sample* sample, const Node* node, Py_ssize_t v
) noexcept nogil:
    return node.sums + sample.sums_at[v]


cdef inline double* variable_sums(
    const Sample* sample, const Node* node, Py_ssize_t v
) noexcept nogil:
    return hole_moments(sample, node, v) + sample.n_moments


cdef inline uint64_t set_holes_aside(
    Width* width, const Sample* sample, const Node* node, const Column* column, Py_ssize_t e,
    double* holes,
) noexcept nogil:
    """For an entry whose cell was not observed: add its holes, and return its imputed copies."""
    cdef const Entry* entry = node.entries + e
    cdef Py_ssize_t size = n_moments(width, sample)
    if slot_of(column, entry.row) < 0:
        add_scaled(holes, 1, node.moments + e * size, size)
        return 0
    cdef uint64_t imputed = observed_copies(column, entry)
    if imputed != entry.mask:
        add_moments(width, sample, node.origin, entry, entry.mask & ~imputed, holes)
    return imputed


cdef inline void prefetch_fills(
    const Sample* sample, const Entry* entries, const Column* column, const int32_t* coming,
    Py_ssize_t n_coming,
) noexcept nogil:
    """The loops over imputed copies mispredict too often to overlap their own cache misses."""
    if not sample.table.exceeds_cache or column.slots == NULL or n_coming <= 2 * LOOKAHEAD:
        return
    prefetch(column.slots + entries[coming[2 * LOOKAHEAD]].row)
    cdef const Entry* entry = entries + coming[LOOKAHEAD]
    cdef const double* fills = fills_of(column, entry)
    cdef const double* outcomes = fills
    cdef Py_ssize_t j, at
    if slot_of(sample.influence.columns, entry.row) >= 0:
        outcomes = fills_of(sample.influence.columns, entry)
    for j in range(0, min(sample.table.m, 64), 8):
        at = lowest_bit(entry.mask >> j << j if entry.mask >> j else entry.mask)
        prefetch(fills + at)
        prefetch(outcomes + at)


cdef inline void cross_moments(
    double* totals, Py_ssize_t q, const double* x, const double* moments, Py_ssize_t stride,
    Py_ssize_t count,
) noexcept nogil:
    """Of x with q moments, four at a time so that the sums stay in one register."""
    cdef double even[4]
    cdef double odd[4]
    cdef Py_ssize_t first, e, k
    for first in range(0, q, 4):
        fill_zero(even, 4)
        fill_zero(odd, 4)
        for e in range(0, count - 1, 2):
            add_scaled(even, x[e], moments + e * stride + first, 4)
            add_scaled(odd, x[e + 1], moments + (e + 1) * stride + first, 4)
        if count % 2:
            add_scaled(even, x[count - 1], moments + (count - 1) * stride + first, 4)
        for k in range(min(q - first, 4)):
            totals[first + k] += even[k] + odd[k]


cdef void sum_numeric(
    Width* width, const Sample* sample, Node* node, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef int32_t aside[ENTRIES_IN_CACHE]
    cdef double centred[ENTRIES_IN_CACHE]
    cdef const Column* column = sample.table.predictors + v
    cdef const double* values = column.values
    cdef const Entry* entries = node.entries
    cdef const Entry* entry
    cdef const double* moments = node.moments
    cdef const double* fills
    cdef Py_ssize_t q = n_components(width, sample), size = n_moments(width, sample)
    cdef Py_ssize_t e, i, n_aside = 0
    cdef double* sums = variable_sums(sample, node, v)
    cdef double shift = node.shift[v], x, total = 0, squares = 0, single = 0, first, second
    cdef double* cross = &single if Width is One else sums + 2
    cdef uint64_t mask
    cdef int j
    for e in range(start, stop):
        x = values[entries[e].row] - shift
        if not column.complete:
            aside[n_aside] = e
            n_aside += x != x
            x = replace_nan(x, 0)
        total += moments[e * size] * x
        squares += moments[e * size] * x * x
        if Width is One:
            single += x * moments[e * size + 1]
        else:
            centred[e - start] = x
    if Width is Several:
        cross_moments(cross, q, centred, moments + start * size + 1, size, stop - start)
    for i in range(n_aside):
        prefetch_fills(sample, node.entries, column, aside + i, n_aside - i)
        mask = set_holes_aside(width, sample, node, column, aside[i], sums - size)
        if not mask:
            continue
        entry = entries + aside[i]
        fills = fills_of(column, entry)
        first = second = 0
        varies = outcome_varies(sample, entry.row)
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            x = fills[j] - shift
            first += x
            second += x * x
            if varies:
                add_influence(
                    width, sample, node.origin, entry.row, entry.first + j, entry.weight * x, cross
                )
        if not varies:
            add_influence(width, sample, node.origin, entry.row, 0, entry.weight * first, cross)
        total += entry.weight * first
        squares += entry.weight * second
    sums[0] += total
    sums[1] += squares
    node.reach[v] = sums[1]
    if Width is One:
        sums[2] += single


cdef void sum_nominal(
    Width* width, const Sample* sample, Node* node, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef int32_t aside[ENTRIES_IN_CACHE]
    cdef const Column* column = sample.table.predictors + v
    cdef const Entry* entry
    cdef const double* fills
    cdef Py_ssize_t stride = 1 + n_components(width, sample), size = n_moments(width, sample)
    cdef Py_ssize_t e, i, level, n_aside = 0
    cdef double* sums = variable_sums(sample, node, v)
    cdef double* level_sums
    cdef double discarded = column.levels
    cdef uint64_t mask
    cdef int j
    for e in range(start, stop):
        level = <Py_ssize_t>replace_nan(column.values[node.entries[e].row], discarded)
        aside[n_aside] = e
        n_aside += level == column.levels
        add_scaled(sums + level * stride, 1, node.moments + e * size, stride)
    for i in range(n_aside):
        prefetch_fills(sample, node.entries, column, aside + i, n_aside - i)
        mask = set_holes_aside(width, sample, node, column, aside[i], sums - size)
        if not mask:
            continue
        entry = node.entries + aside[i]
        fills = fills_of(column, entry)
        while mask:
            j = lowest_bit(mask)
            mask &= mask - 1
            level_sums = sums + <Py_ssize_t>fills[j] * stride
            level_sums[0] += entry.weight
            add_influence(
                width, sample, node.origin, entry.row, entry.first + j, entry.weight, level_sums + 1
            )


cdef int sum_variables(
    const Sample* sample, Node* node, Py_ssize_t first, Py_ssize_t count
) except -1 nogil:
    """The variables take turns on a block of entries, which is thus read from memory only once."""
    cdef Py_ssize_t block, start, stop, v
    fill_zero(
        hole_moments(sample, node, first), sample.sums_at[first + count] - sample.sums_at[first]
    )
    for block in range(node.count // ENTRIES_IN_CACHE + 1):
        start = block * ENTRIES_IN_CACHE
        stop = min(start + ENTRIES_IN_CACHE, node.count)
        for v in range(first, first + count):
            if sample.table.predictors[v].levels and sample.q == 1:
                sum_nominal(<One*>NULL, sample, node, v, start, stop)
            elif sample.table.predictors[v].levels:
                sum_nominal(<Several*>NULL, sample, node, v, start, stop)
            elif sample.q == 1:
                sum_numeric(<One*>NULL, sample, node, v, start, stop)
            else:
                sum_numeric(<Several*>NULL, sample, node, v, start, stop)
        note_work(sample.arena, count * (stop - start) * (sample.q + sample.table.m // 4))
    return 0


cdef inline double observed_weight(
    const Sample* sample, const Node* node, Py_ssize_t v
) noexcept nogil:
    return node.sums[0] - hole_moments(sample, node, v)[0]


cdef inline double centred_squares(
    const Sample* sample, const Node* node, Py_ssize_t v
) noexcept nogil:
    """sum w (x - mean)^2 of a numeric predictor."""
    cdef const double* sums = variable_sums(sample, node, v)
    cdef double n = observed_weight(sample, node, v)
    return sums[1] - sums[0] * (sums[0] / n) if n > 0 else 0


cdef inline bint variable_is_precise(
    const Sample* sample, const Node* node, Py_ssize_t v
) noexcept nogil:
    return sample.table.predictors[v].levels or (
        centred_squares(sample, node, v) >= PRECISION_FLOOR * node.reach[v]
    )


cdef double first_value(const Node* node, const Column* column) noexcept nogil:
    cdef Py_ssize_t e
    cdef uint64_t mask
    for e in range(node.count):
        mask = observed_copies(column, node.entries + e)
        if mask:
            return value_at(column, node.entries[e].row, node.entries[e].first + lowest_bit(mask))
    return 0


cdef int centre_variables(
    const Sample* sample, Node* node, Py_ssize_t first, Py_ssize_t count
) except -1 nogil:
    """Take the sums afresh, as centre_outcome does."""
    cdef Py_ssize_t v
    for v in range(first, first + count):
        node.shift[v] = first_value(node, sample.table.predictors + v)
    sum_variables(sample, node, first, count)
    for v in range(first, first + count):
        if not variable_is_precise(sample, node, v):
            node.shift[v] += variable_sums(sample, node, v)[0] / observed_weight(sample, node, v)
            sum_variables(sample, node, v, 1)
    return 0


cdef inline int centre_variable(const Sample* sample, Node* node, Py_ssize_t v) except -1 nogil:
    return centre_variables(sample, node, v, 1)


cdef int centre_all(const Sample* sample, Node* node) except -1 nogil:
    centre_outcome(sample, node)
    return centre_variables(sample, node, 0, sample.table.p)


cdef int restore_precision(const Sample* sample, Node* node) except -1 nogil:
    """Take afresh the sums that subtraction, or an inherited origin, has left imprecise."""
    cdef Py_ssize_t v
    if not outcome_is_precise(sample, node, node.sums):
        return centre_all(sample, node)
    for v in range(sample.table.p):
        if not variable_is_precise(sample, node, v):
            centre_variable(sample, node, v)
    return 0


cdef int sum_and_subtract(const Sample* sample, Node* child, Node* parent) except -1 nogil:
    """Take a child's sums, and leave in its parent those of the rest."""
    if sample.q == 1:
        sum_moments(<One*>NULL, sample, child)
    else:
        sum_moments(<Several*>NULL, sample, child)
    sum_variables(sample, child, 0, sample.table.p)
    add_scaled(parent.sums, -1, child.sums, sample.sums_at[sample.table.p])
    return 0
