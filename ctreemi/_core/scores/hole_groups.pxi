# Holes that come more often in some groups of rows: clusters, strata, or the levels of a column
# that has too many for features. Each group gets a random intercept in the log odds.

cdef enum:
    MOST_GROUPINGS = 3  # in the model of one column's holes
    SHIFT_STEPS = 4
    TURNS_WITH_GROUPS = 5


cdef double GROUP_THRESHOLD = 6  # of the score statistic, before allowing for their number
cdef double USUAL_PRECISION = 4  # of the intercepts: the test is best for this one
cdef double LEAST_PRECISION = 0.25
cdef double SURPRISE_OF_EMPTY = 12  # minus the log of its chance, at the other groups' rate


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
    """A cluster's or stratum's effect is a part of the outcome, and so it has that role."""
    cdef const Sampling* sampling = &evidence.sampling
    cdef Py_ssize_t n = evidence.n, n_strata = 0, i
    cdef int32_t* of_row
    if sampling.clusters == NULL:
        return 0
    if sampling.n_clusters < n:
        of_row = new_grouping(evidence, sampling.n_clusters, NULL, OF_OUTCOME)
        memcpy(of_row, sampling.clusters, n * sizeof(int32_t))
    for i in range(sampling.n_clusters):
        n_strata = max(n_strata, sampling.strata[i] + 1)
    if n_strata > 1:
        of_row = new_grouping(evidence, n_strata, NULL, OF_OUTCOME)
        for i in range(n):
            of_row[i] = sampling.strata[sampling.clusters[i]]
    return 0


cdef int drop_empty_groups(
    Arena* arena, const Grouping* grouping, const Offers* offers, const double* seen, double* kept
) except -1 nogil:
    """Those that have no value, and not by chance, such as sites that measured nothing.

    Small ones show that only together, by holding most of the holes.
    """
    cdef Py_ssize_t n = offers.features.n, size = grouping.count + 1, g, i
    cdef double* n_rows = take_doubles(arena, 2 * size)
    cdef double* n_seen = n_rows + size
    cdef double in_empty = 0, in_others = 0, n_values = 0, smallest = 0
    sum_by_group(grouping.of_row, offers.fitted, NULL, n, n_rows, size)
    sum_by_group(grouping.of_row, offers.fitted, seen, n, n_seen, size)
    for g in range(grouping.count):
        n_values += n_seen[g]
        if n_seen[g]:
            in_others += n_rows[g] - n_seen[g]
        elif n_rows[g] > 1:
            in_empty += n_rows[g]
    if in_empty:
        if in_empty <= in_others:
            smallest = SURPRISE_OF_EMPTY / log(1 + n_values / in_others)
        for i in range(n):
            g = grouping.of_row[i]
            kept[i] *= g == grouping.count or n_seen[g] > 0 or n_rows[g] < smallest
    return give_back(arena, n_rows)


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


cdef int allow_for_groups(
    const Evidence* evidence, const Offers* offers, const Column* column, const double* seen,
    Holes* holes,
) except -1 nogil:
    """No row of an empty group can stand for it, so only the others may get intercepts."""
    cdef Py_ssize_t n = evidence.n, g
    cdef double* reached = take_doubles(evidence.arena, n)
    copy_values(reached, offers.fitted, n)
    for g in range(evidence.n_groupings):
        drop_empty_groups(evidence.arena, evidence.groupings + g, offers, seen, reached)
    if total_of(reached, n) == offers.n_fitted:
        fit_groups(evidence, offers, column, seen, holes)
    else:
        fit_in_two_stages(evidence, offers, column, seen, reached, holes)
    return give_back(evidence.arena, reached)


cdef int fit_in_two_stages(
    const Evidence* evidence, const Offers* offers, const Column* column, const double* seen,
    const double* reached, Holes* holes,
) except -1 nogil:
    """P is the chance of being `reached`, times that of being observed then.

    Nothing changes unless the groups that were reached differ. The second stage is recalibrated.
    """
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = evidence.n, i
    cdef double first, second
    cdef Offers among_reached
    cdef Holes within
    if long_dot(reached, seen, n) == total_of(reached, n):
        return 0
    memset(&among_reached, 0, sizeof(Offers))
    memset(&within, 0, sizeof(Holes))
    offer_for_holes(evidence, &among_reached, reached, offers == &evidence.of_outcomes)
    cdef double* linear = take_doubles(arena, n)
    within.odds = linear
    fit_terms(arena, &among_reached, column, seen, NULL, &within)
    if fit_groups(evidence, &among_reached, column, seen, &within):
        recalibrate(arena, &among_reached, seen, &within)
        fit_terms(arena, offers, column, reached, NULL, holes)
        for i in range(n):
            first, second = bounded_exp(-holes.odds[i]), bounded_exp(-linear[i])
            holes.odds[i] = -log(first + second + first * second)
        within.odds, within.in_two_stages = holes.odds, True
        holes[0] = within
    return give_back(arena, linear)


cdef Py_ssize_t fit_groups(
    const Evidence* evidence, const Offers* offers, const Column* column, const double* seen,
    Holes* holes,
) except -1 nogil:
    """Return the number of groupings that got intercepts.

    Those and the terms are fitted in turn, since a term may only have stood in for groups.
    """
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = evidence.n, count = 0, g, k
    cdef double n_seen = long_dot(seen, offers.fitted, n)
    cdef double* offset = take_zeros(arena, n * (1 + MOST_GROUPINGS))
    cdef double* shifts = offset + n
    cdef uint8_t* is_open = <uint8_t*>take(arena, evidence.n_groupings)
    cdef const Grouping* chosen[MOST_GROUPINGS]
    cdef const Grouping* grouping
    for g in range(evidence.n_groupings):
        grouping = evidence.groupings + g
        is_open[g] = grouping.column == NULL or not column_goes_missing_with(
            offers, grouping.column, seen, n_seen
        )
    while count < MOST_GROUPINGS:
        g = best_grouping(evidence, offers, is_open, seen, holes.odds)
        if g < 0:
            break
        chosen[count], count, is_open[g] = evidence.groupings + g, count + 1, False
        holes.by_groups[<int>evidence.groupings[g].role] = True
        for _ in range(TURNS_WITH_GROUPS):
            fill_zero(offset, n)
            for k in range(count):
                fit_intercepts(arena, chosen[k], offers, seen, holes.odds, shifts + k * n)
                add_scaled(offset, 1, shifts + k * n, n)
            fit_terms(arena, offers, column, seen, offset, holes)
    if holes.by_groups[<int>OF_OUTCOME]:
        holes.outcome_shifts = <double*>allocate_zeroed(arena, n * sizeof(double))
        for k in range(count):
            add_scaled(holes.outcome_shifts, chosen[k].role == OF_OUTCOME, shifts + k * n, n)
    give_back(arena, offset)
    return count


cdef Py_ssize_t best_grouping(
    const Evidence* evidence, const Offers* offers, const uint8_t* is_open, const double* seen,
    const double* linear,
) except -2 nogil:
    """The open one whose groups differ most clearly beyond these log odds, or -1."""
    cdef double most = GROUP_THRESHOLD + 2 * log(evidence.n_groupings), statistic, precision
    cdef Py_ssize_t best = -1, g
    for g in range(evidence.n_groupings):
        if is_open[g]:
            measure_groups(
                evidence.arena, evidence.groupings + g, offers, seen, linear, &statistic, &precision
            )
            if statistic > most * (1 + 1e-7):
                most, best = statistic, g
    return best
