# The observed-rows test: the ordinary test, on rows in which nothing that it uses was imputed.
#
# Three corrections make it hold its level. Unequal weights inflate its variance (by the first-order
# factor of Rao and Scott). The weights come from a model that may be wrong, so part of the change
# that they make counts as error. And with a rare or skewed outcome its tail is heavier than
# chi-square's, so a Pearson type III distribution takes its first three cumulants.

# Half of the change that the weights make counts as a standard error.
cdef double DOUBT_SHARE = 0.25


cdef struct Shape:
    # Of a standardised vector z; all three are 0 if it is normal.
    double kurtosis  # E |z|^4 - rank (rank + 2)
    double skew_of_size  # |E z |z|^2|^2
    double skewness  # the sum of the squares of all third moments


cdef struct Adjustment:
    double inflation  # of the variance, by the weights
    double doubt  # the squared change that the weights make, as a chi-square statistic
    Shape predictor, outcome


cdef inline double skewness_of_levels(double levels) noexcept nogil:
    """By how much, for indicators, `skewness` exceeds `skew_of_size`."""
    return (levels - 1) * (levels - 2) if levels > 2 else 0


cdef Shape shape_of_levels(
    const double* sums, Py_ssize_t levels, Py_ssize_t stride, double n
) noexcept nogil:
    cdef double rarity = 0, present = 0
    cdef Py_ssize_t level
    for level in range(levels):
        if is_present(sums[level * stride], n):
            rarity += n / sums[level * stride]
            present += 1
    rarity -= present * present
    return Shape(rarity - 2 * (present - 1), rarity, rarity + skewness_of_levels(present))


cdef int measure_adjustment(
    const Node* node, Py_ssize_t v, const Spread* spread, Adjustment* found
) except -1 nogil:
    """The node has no hole in v."""
    cdef const Sample* sample = node.sample
    cdef const Column* column = sample.table.predictors + v
    cdef const double* sums = variable_sums(sample, node, v)
    cdef Py_ssize_t width = spread.width, groups = max(column.levels, 1), e, k, level = 0
    cdef double n = spread.n, mean = 0, scale = 1
    if not column.levels:
        mean, scale = node.shift[v] + sums[0] / n, sqrt(n / centred_squares(sample, node, v))
    cdef double* z = take_doubles(sample.arena, 3 * width + groups * (1 + width))
    cdef double* skew = z + width
    cdef double* plain_z = skew + width
    cdef double* plain = plain_z + width  # unweighted [sum g, sum g z] for each group
    fill_zero(skew, 2 * width + groups * (1 + width))
    cdef double w, g = 1, size_g, size_h, root_n = sqrt(n)
    cdef double fourth_h = 0, third_g = 0, fourth_g = 0, once = 0, twice = 0
    for e in range(node.count):
        w = node.entries[e].weight
        standardise(<Several*>NULL, sample, spread, w, node.moments + e * sample.n_moments + 1, z)
        for k in range(width):
            z[k] *= root_n / w
        size_h = size_of(QUADRATIC, z, width)
        if column.levels:
            level = <Py_ssize_t>column.values[node.entries[e].row]
            size_g = n / max(sums[level * (1 + sample.q)], w) - 1
        else:
            g = (column.values[node.entries[e].row] - mean) * scale
            size_g = g * g
            third_g += w * size_g * g
            fourth_g += w * size_g * size_g
        fourth_h += w * size_h * size_h
        once += w * size_g * size_h
        twice += w * w * size_g * size_h
        plain[level * (1 + width)] += g
        for k in range(width):
            skew[k] += w * size_h * z[k]
            plain_z[k] += z[k]
            plain[level * (1 + width) + 1 + k] += g * z[k]

    found.inflation, found.doubt = twice / once if once > 0 else 1, 0
    cdef const double* own
    cdef const double* unweighted
    for level in range(groups):
        own, unweighted = sums + level * (1 + sample.q), plain + level * (1 + width)
        if column.levels and not is_present(own[0], n):
            continue
        standardise(<Several*>NULL, sample, spread, own[0], own + 1 + (not column.levels), z)
        for k in range(width):
            z[k] = z[k] * root_n * scale - n / node.count * (
                unweighted[1 + k] - unweighted[0] * plain_z[k] / node.count
            )
        found.doubt += size_of(QUADRATIC, z, width) / (own[0] if column.levels else n)

    if column.levels:
        found.predictor = shape_of_levels(sums, column.levels, 1 + sample.q, n)
    else:
        found.predictor = Shape(fourth_g / n - 3, (third_g / n) ** 2, (third_g / n) ** 2)
    found.outcome.kurtosis = fourth_h / n - spread.rank * (spread.rank + 2)
    found.outcome.skew_of_size = found.outcome.skewness = size_of(QUADRATIC, skew, width) / (n * n)
    for k in range(sample.influence.n_columns):
        found.outcome.skewness += skewness_of_levels(
            min(sample.influence.columns[k].levels, spread.rank + 1)
        )
    return give_back(sample.arena, z)


cdef double adjusted_p_value(
    const Test* test, const Adjustment* found, double rows
) noexcept nogil:
    cdef double df = test.df
    cdef double statistic = test.statistic / (found.inflation + DOUBT_SHARE * found.doubt / df)
    cdef double fourth = max(found.predictor.kurtosis * found.outcome.kurtosis, 0) / rows
    cdef double variance = 2 * df + fourth
    cdef double third = 8 * df + 12 * fourth + (
        6 * found.predictor.skew_of_size * found.outcome.skew_of_size
        + 4 * found.predictor.skewness * found.outcome.skewness
    ) / rows
    cdef double scale = third / (4 * variance), shape = variance / (2 * scale * scale)
    return max(
        chi_square_tail(statistic, <Py_ssize_t>df),
        f_tail(1 + (statistic - df) / (scale * shape), shape, INFINITY),
    )
