# Holes that come more often in some groups of rows: clusters, strata, or the levels of a column
# that has too many for features. Each group gets a random intercept in the log odds.

cdef enum:
    MOST_GROUPINGS = 3  # in the model of one column's holes
    SHIFT_STEPS = 4


cdef double GROUP_THRESHOLD = 6  # of the score statistic, before allowing for their number
cdef double USUAL_PRECISION = 4  # of the intercepts: the test is best for this one
cdef double LEAST_PRECISION = 0.25


cdef int32_t* new_grouping(
    Evidence* evidence, Py_ssize_t count, const Column* column, Role role
) except NULL nogil:
    """Return the place for each row's group."""
    cdef int32_t* of_row = reserve_ints(evidence.arena, NULL, evidence.n)
    evidence.groupings = <Grouping*>reserve(
        evidence.arena, evidence.groupings, (evidence.n_groupings + 1) * sizeof(Grouping)
    )
    evidence.groupings[evidence.n_groupings] = Grouping(of_row, count, column, role)
    evidence.n_groupings += 1
    return of_row


cdef int add_groups_of_column(Evidence* evidence, const Column* column, Role role) except -1 nogil:
    cdef int32_t* of_row = new_grouping(evidence, column.levels, column, role)
    cdef Py_ssize_t i
    for i in range(evidence.n):
        of_row[i] = <int32_t>replace_nan(column.values[i], column.levels)
    return 0


cdef int add_groups_of_design(Evidence* evidence) except -1 nogil:
    cdef const Sampling* sampling = &evidence.sampling
    cdef Py_ssize_t i
    if sampling.clusters == NULL:
        return 0
    cdef int32_t* clusters = new_grouping(evidence, sampling.n_clusters, NULL, OF_BOTH)
    cdef int32_t* strata = new_grouping(evidence, sampling.n_clusters, NULL, OF_BOTH)
    for i in range(evidence.n):
        clusters[i], strata[i] = sampling.clusters[i], sampling.strata[sampling.clusters[i]]
    return 0


cdef bint holes_fill_groups(
    Arena* arena, const Grouping* grouping, const Offers* offers, const double* seen
) except -1 nogil:
    """Whether most holes lie in groups that have no value. No row of theirs can stand for them."""
    cdef Py_ssize_t n = offers.features.n, size = grouping.count + 1, g
    cdef double* n_rows = take_doubles(arena, 2 * size)
    cdef double* n_seen = n_rows + size
    cdef double in_empty = 0, in_others = 0
    sum_by_group(grouping.of_row, offers.fitted, NULL, n, n_rows, size)
    sum_by_group(grouping.of_row, offers.fitted, seen, n, n_seen, size)
    for g in range(grouping.count):
        if n_seen[g]:
            in_others += n_rows[g] - n_seen[g]
        elif n_rows[g] > 1:
            in_empty += n_rows[g]
    give_back(arena, n_rows)
    return in_empty > in_others


cdef int measure_groups(
    Arena* arena, const Grouping* grouping, const Offers* offers, const double* seen,
    const double* linear, double* statistic, double* precision,
) except -1 nogil:
    """From the products of two residuals in one group. The statistic is 0 unless they agree."""
    cdef Py_ssize_t n = offers.features.n, size = grouping.count + 1, g
    cdef double* residuals = take_doubles(arena, 2 * n + 4 * size)
    cdef double* variances = residuals + n
    cdef double* sums = variances + n
    cdef double agreement = 0, expected = 0, variance = 0, weight, pairs
    take_residuals(linear, seen, offers.fitted, n, residuals, variances)
    sum_by_group(grouping.of_row, residuals, NULL, n, sums, size)
    sum_by_group(grouping.of_row, residuals, residuals, n, sums + size, size)
    sum_by_group(grouping.of_row, variances, NULL, n, sums + 2 * size, size)
    sum_by_group(grouping.of_row, variances, variances, n, sums + 3 * size, size)
    for g in range(grouping.count):
        weight = 1 / (sums[2 * size + g] + USUAL_PRECISION) ** 2
        pairs = sums[2 * size + g] ** 2 - sums[3 * size + g]
        agreement += weight * (sums[g] ** 2 - sums[size + g])
        expected += weight * pairs
        variance += 2 * weight * weight * pairs
    statistic[0] = precision[0] = 0
    if agreement > 0 and variance > 0:
        statistic[0] = agreement * agreement / variance
        precision[0] = max(expected / agreement, LEAST_PRECISION)
    return give_back(arena, residuals)


cdef int fit_intercepts(
    Arena* arena, const Grouping* grouping, const Offers* offers, const double* seen,
    double* linear, double* shifts,
) except -1 nogil:
    """Renew each row's shift, which is a part of its log odds.

    It comes from the group's other rows, or in small groups the shifts would mark the holes.
    """
    cdef Py_ssize_t n = offers.features.n, size = grouping.count + 1, g, i
    cdef const int32_t* of_row = grouping.of_row
    cdef double statistic, precision
    add_scaled(linear, -1, shifts, n)
    fill_zero(shifts, n)
    measure_groups(arena, grouping, offers, seen, linear, &statistic, &precision)
    if not statistic:
        return 0
    cdef double* residuals = take_zeros(arena, 2 * n + 3 * size)
    cdef double* variances = residuals + n
    cdef double* intercepts = variances + n
    cdef double* steps = intercepts + size
    cdef double* information = steps + size
    for _ in range(SHIFT_STEPS):
        for i in range(n):
            shifts[i] = linear[i] + intercepts[of_row[i]]
        take_residuals(shifts, seen, offers.fitted, n, residuals, variances)
        sum_by_group(of_row, residuals, NULL, n, steps, size)
        sum_by_group(of_row, variances, NULL, n, information, size)
        for g in range(grouping.count):
            steps[g] = (steps[g] - precision * intercepts[g]) / (information[g] + precision)
            intercepts[g] += min(max(steps[g], -LONGEST_STEP), LONGEST_STEP)
    for i in range(n):
        g = of_row[i]
        shifts[i] = intercepts[g] - residuals[i] / (information[g] - variances[i] + precision)
        shifts[i] *= g < grouping.count
    add_scaled(linear, 1, shifts, n)
    give_back(arena, residuals)
    return note_work(arena, 20 * SHIFT_STEPS * n)
