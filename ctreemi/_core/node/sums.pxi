# The sums of one predictor over one node, from which its linear statistic and covariance follow.
#
# Each loop first passes over the observed cells without a branch, and sets the other entries aside.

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


cdef inline void cross_four(
    const double* cells, const double* shift, const double* moments, Py_ssize_t size,
    Py_ssize_t count, Py_ssize_t component, double* lanes,
) noexcept nogil:
    """Set the sums w x, then w x^2, and then w x h of four predictors, side by side."""
    cdef Doubles sums[3]
    cdef Doubles x, weighted
    cdef Py_ssize_t n_parts = 4 // doubles_at_once(), part, e, k
    for part in range(n_parts):
        for k in range(3):
            memset(sums + k, 0, sizeof(Doubles))
        for e in range(count):
            x = side_by_side(cells + 4 * e)[part] - side_by_side(shift)[part]
            weighted = moments[e * size] * x
            sums[0] += weighted
            sums[1] += weighted * x
            sums[2] += moments[e * size + 1 + component] * x
        for k in range(3):
            (<Doubles*>(lanes + 4 * k))[part] = sums[k]


cdef void sum_observed(
    const Sample* sample, Node* node, const int32_t* variables, Py_ssize_t count,
    const double* cells, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Of up to four numeric predictors, whose cells lie side by side."""
    cdef double shift[4]
    cdef double lanes[12]
    cdef Py_ssize_t size = sample.n_moments, k, c
    cdef double* sums
    for k in range(4):
        shift[k] = node.shift[variables[min(k, count - 1)]]
    for c in range(sample.q):
        cross_four(cells, shift, node.moments + start * size, size, stop - start, c, lanes)
        for k in range(count):
            sums = variable_sums(sample, node, variables[k])
            sums[2 + c] += lanes[8 + k]
            if c == 0:
                sums[0] += lanes[k]
                sums[1] += lanes[4 + k]


cdef void sum_located(
    const Sample* sample, Node* node, Py_ssize_t v, const int32_t* aside, Py_ssize_t n_aside
) noexcept nogil:
    """The cells that were not observed, of a predictor that reads in lanes."""
    cdef ImputedCell cells[ENTRIES_IN_CACHE]
    cdef const Column* column = sample.table.predictors + v
    cdef double* sums = variable_sums(sample, node, v)
    cdef Py_ssize_t count = locate_cells(node, column, aside, n_aside, cells), e
    if count < n_aside:  # some are holes
        for e in aside[:n_aside]:
            set_holes_aside(<One*>NULL, sample, node, column, e, hole_moments(sample, node, v))
    if column.levels:
        sum_cells_by_level(cells, count, sums)
    elif count:
        sum_cells_in_lanes(cells, count, node.shift[v], sums)


cdef void sum_unobserved(
    Width* width, const Sample* sample, Node* node, Py_ssize_t v, const int32_t* aside,
    Py_ssize_t n_aside,
) noexcept nogil:
    """Of a numeric predictor, copy by copy."""
    cdef const Column* column = sample.table.predictors + v
    cdef const Entry* entry
    cdef const double* fills
    cdef Py_ssize_t i
    cdef double* sums = variable_sums(sample, node, v)
    cdef double* holes = hole_moments(sample, node, v)
    cdef double shift = node.shift[v], x, first, second
    cdef uint64_t mask
    cdef int j
    for i in range(n_aside):
        prefetch_fills(sample, node.entries, column, aside + i, n_aside - i)
        mask = set_holes_aside(width, sample, node, column, aside[i], holes)
        if not mask:
            continue
        entry = node.entries + aside[i]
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
                    width, sample, node.origin, entry.row, entry.first + j, entry.weight * x,
                    sums + 2,
                )
        if not varies:
            add_influence(width, sample, node.origin, entry.row, 0, entry.weight * first, sums + 2)
        sums[0] += entry.weight * first
        sums[1] += entry.weight * second


cdef void sum_numeric(
    Width* width, const Sample* sample, Node* node, const int32_t* variables, Py_ssize_t count,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Of up to four predictors."""
    cdef int32_t aside[ENTRIES_IN_CACHE]
    cdef double cells[4 * ENTRIES_IN_CACHE]
    cdef const double* values[4]
    cdef const Column* column
    cdef Py_ssize_t i, k, row, n_aside
    for k in range(4):
        values[k] = sample.table.predictors[variables[min(k, count - 1)]].values
    for i in range(stop - start):
        row = node.entries[start + i].row
        for k in range(4):
            cells[4 * i + k] = values[k][row]
    for k in range(count):
        column = sample.table.predictors + variables[k]
        if column.complete:
            continue
        n_aside = 0
        for i in range(start, stop):
            aside[n_aside] = i
            n_aside += cells[4 * (i - start) + k] != cells[4 * (i - start) + k]
        for i in range(n_aside):
            cells[4 * (aside[i] - start) + k] = node.shift[variables[k]]  # which adds nothing
        if reads_in_lanes(sample, column):
            sum_located(sample, node, variables[k], aside, n_aside)
        else:
            sum_unobserved(width, sample, node, variables[k], aside, n_aside)
    sum_observed(sample, node, variables, count, cells, start, stop)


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
    cdef const double* values = column.values
    cdef bint is_complete = column.complete
    cdef double discarded = column.levels, x
    cdef uint64_t mask
    cdef int j
    for e in range(start, stop):
        x = values[node.entries[e].row]
        if not is_complete:
            aside[n_aside] = e
            n_aside += x != x
            x = replace_nan(x, discarded)
        level = <Py_ssize_t>x
        add_scaled(sums + level * stride, 1, node.moments + e * size, stride)
    if reads_in_lanes(sample, column):
        sum_located(sample, node, v, aside, n_aside)
        return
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


cdef void sum_block(
    Width* width, const Sample* sample, Node* node, const int32_t* variables, Py_ssize_t count,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef int32_t numeric[4]
    cdef Py_ssize_t n_numeric = 0, i
    for i in range(count):
        if sample.table.predictors[variables[i]].levels:
            sum_nominal(width, sample, node, variables[i], start, stop)
        else:
            numeric[n_numeric] = variables[i]
            n_numeric += 1
        if n_numeric == 4 or (n_numeric and i == count - 1):
            sum_numeric(width, sample, node, numeric, n_numeric, start, stop)
            n_numeric = 0


cdef int sum_variables(
    const Sample* sample, Node* node, const int32_t* variables, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t block, start, stop, v
    for v in variables[:count]:
        fill_zero(hole_moments(sample, node, v), sample.sums_at[v + 1] - sample.sums_at[v])
    for block in range(count_blocks(node)):
        start = block * ENTRIES_IN_CACHE
        stop = min(start + ENTRIES_IN_CACHE, node.count)
        if sample.q == 1:
            sum_block(<One*>NULL, sample, node, variables, count, start, stop)
        else:
            sum_block(<Several*>NULL, sample, node, variables, count, start, stop)
        note_work(sample.arena, count * (stop - start) * (sample.q + sample.table.m // 4))
    for v in variables[:count]:
        node.reach[v] = variable_sums(sample, node, v)[1]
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
    const Sample* sample, Node* node, const int32_t* variables, Py_ssize_t count
) except -1 nogil:
    """Take the sums afresh, as centre_outcome does."""
    cdef int32_t v
    for v in variables[:count]:
        node.shift[v] = first_value(node, sample.table.predictors + v)
    sum_variables(sample, node, variables, count)
    for v in variables[:count]:
        if not variable_is_precise(sample, node, v):
            node.shift[v] += variable_sums(sample, node, v)[0] / observed_weight(sample, node, v)
            sum_variables(sample, node, &v, 1)
    return 0


cdef inline int centre_variable(const Sample* sample, Node* node, int32_t v) except -1 nogil:
    return centre_variables(sample, node, &v, 1)


cdef int centre_all(const Sample* sample, Node* node) except -1 nogil:
    centre_outcome(sample, node)
    return centre_variables(sample, node, sample.summed, sample.n_summed)


cdef int restore_precision(const Sample* sample, Node* node) except -1 nogil:
    """Take afresh the sums that subtraction, or an inherited origin, has left imprecise."""
    cdef Py_ssize_t v
    if not outcome_is_precise(sample, node, node.sums):
        return centre_all(sample, node)
    for v in sample.summed[:sample.n_summed]:
        if not variable_is_precise(sample, node, v):
            centre_variable(sample, node, v)
    return 0


cdef int sum_and_subtract(const Sample* sample, Node* child, Node* parent) except -1 nogil:
    """Take a child's sums, and leave in its parent those of the rest."""
    sum_moments(sample, child)
    sum_variables(sample, child, sample.summed, sample.n_summed)
    add_scaled(parent.sums, -1, child.sums, sample.sums_at[sample.table.p])
    return 0
