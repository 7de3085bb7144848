# The pooled test: the statistic on the stack, allowing for the variance between imputations.
#
#     r = (1 + 1/M) tr(B V^+) / d        F = (statistic / M) / (d (1 + r))
#
# B is the covariance of T_j, the part of the stack's T that imputation j contributes.

cdef double between_imputations(
    Width* width, const Node* node, Py_ssize_t v, const Spread* spread
) except -1 nogil:
    """tr(B V^+)."""
    cdef const Sample* sample = node.sample
    cdef const Column* column = sample.table.predictors + v
    cdef const double* sums = variable_sums(sample, node, v)
    cdef Py_ssize_t q = n_components(width, sample), groups = max(column.levels, 1)
    cdef Py_ssize_t m = sample.table.m
    cdef Py_ssize_t size = 1 if Width is One else spread.width, e, j, k, level = 0
    cdef double mean = 0 if column.levels else node.shift[v] + sums[0] / spread.n, x, g = 1
    cdef double* parts = take_zeros(sample.arena, (m * (groups + 1) + 1) * size)
    cdef double single_h, single_z
    cdef double* h = &single_h if Width is One else sample.one_h
    cdef double* z = &single_z if Width is One else parts + m * (groups + 1) * size
    cdef const Entry* entry
    cdef uint64_t mask
    for e in range(node.count):
        entry = node.entries + e
        mask = observed_copies(column, entry)
        varies = outcome_varies(sample, entry.row)
        if not varies and slot_of(column, entry.row) < 0 and count_bits(mask) == m:
            continue  # it adds the same to every T_j
        fresh = True
        while mask:
            j = entry.first + lowest_bit(mask)
            mask &= mask - 1
            if fresh:
                fill_zero(h, q)
                add_influence(width, sample, node.origin, entry.row, j, entry.weight, h)
                standardise(width, sample, spread, entry.weight, h, z)
                fresh = varies
            x = value_at(column, entry.row, j)
            if column.levels:
                level = <Py_ssize_t>x
            else:
                g = x - mean
            add_scaled(parts + (level * m + j) * size, g, z, size)

    cdef double* totals = parts + groups * m * size
    cdef double trace = 0, weight, average
    cdef double* part
    for level in range(column.levels):
        add_scaled(totals, 1, parts + level * m * size, m * size)
    for level in range(groups):
        weight = sums[level * (1 + q)] if column.levels else centred_squares(sample, node, v)
        if column.levels and not is_present(weight, spread.n):
            continue
        part = parts + level * m * size
        add_scaled(part, -weight / spread.n, totals, m * size)
        for k in range(size):
            average = 0
            for j in range(m):
                average += part[j * size + k] / m
            for j in range(m):
                trace += (part[j * size + k] - average) ** 2 / weight
    give_back(sample.arena, parts)
    return trace * spread.n * m / (m - 1)


cdef double pooled_p_value(const Test* stacked, double n, double m, double riv) noexcept nogil:
    """n is the stack's weight. The last factor makes M equal tables give their own statistic."""
    cdef double statistic = stacked.statistic / m * max(n - m, 0) / (n - 1)
    cdef double df2 = pooled_df(stacked.df, m, riv)
    if stacked.df == 1 and riv > 0:
        df2 = (m - 1) * (1 + 1 / riv) ** 2  # Rubin (1987)
    return f_tail(statistic / (stacked.df * (1 + riv)), stacked.df, df2)
