# A cut in a clustered or weighted sample. Each child needs its number of rows, whatever their
# weights, and two clusters, since one shows nothing of how they vary.

cdef int cut_in_clusters(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, const Node* stack,
    double weight, double least, Split* split,
) except -1 nogil:
    """Return whether there is one that gives each child `least` of the stack's `weight` of copies.

    The stack's own sums are not up to date.
    """
    if own.columns[v].levels:
        return cut_levels_in_clusters(own, locale, v, outlook, stack, least, split)
    # As a rule the best of all cuts will do, and no value need be sorted.
    if not cut_on_scores(own, locale, v, outlook, locale.n, DUST, split):
        return False
    if divides_sure_rows(locale, split, least / weight) and (
        divides_clusters(locale, split) and is_admissible_in(stack, split, least)
    ):
        return True
    return cut_between_limits(own, locale, v, outlook, stack, weight, least, split)


cdef bint divides_sure_rows(const Locale* locale, const Split* split, double share) noexcept nogil:
    """Whether each child has this share of those that have the variable."""
    cdef const double* values = locale.evidence.predictors[split.variable].values
    cdef Py_ssize_t left = 0, right = 0, i
    for i in range(locale.membership.n_sure):
        left += values[locale.membership.rows[i]] <= split.rule.threshold
        right += values[locale.membership.rows[i]] > split.rule.threshold
    return min(left, right) >= share * (left + right)


cdef int cut_between_limits(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, const Node* stack,
    double weight, double least, Split* split,
) except -1 nogil:
    """The limits draw in until the children will do."""
    cdef Arena* arena = own.sample.arena
    cdef const double* values = own.columns[v].values
    cdef Py_ssize_t n_sure = locale.membership.n_sure, i, row
    cdef double* sure = take_doubles(arena, n_sure + own.sample.table.n)
    cdef double* clamped = sure + n_sure
    cdef int32_t* order = take_ints(arena, n_sure)
    for i in range(n_sure):
        sure[i] = values[locale.membership.rows[i]]
    cdef Py_ssize_t count = sort_observed(arena, sure, n_sure, order)
    cdef Py_ssize_t first = past_one_cluster(locale, order, count, 1)
    cdef Py_ssize_t last = count - 1 - past_one_cluster(locale, order + count - 1, count, -1)
    # Imputed rows will make up the rest, as a rule.
    cdef Py_ssize_t needed = max(<Py_ssize_t>(min(least, weight) * count / weight), 1)
    cdef double low, high
    cdef bint found = False
    own.columns[v].values = clamped
    while not found and max(first, needed - 1) < min(last, count - needed):
        # With the ends drawn in to these values, no cut can lie beyond them.
        low, high = sure[order[max(first, needed - 1)]], sure[order[min(last, count - needed)]]
        for i in range(locale.n):
            row = locale.membership.rows[i]
            clamped[row] = low if values[row] < low else high if values[row] > high else values[row]
        if not cut_on_scores(own, locale, v, outlook, locale.n, DUST, split):
            break
        found = is_admissible_in(stack, split, least)
        needed = <Py_ssize_t>(LIMIT_GROWTH * needed) + 1
    own.columns[v].values = values
    give_back(arena, sure)
    return found


cdef Py_ssize_t past_one_cluster(
    const Locale* locale, const int32_t* order, Py_ssize_t count, Py_ssize_t step
) noexcept nogil:
    """How many of these rows come before a second cluster's."""
    cdef const int32_t* cluster = locale.clusters.of_row
    cdef Py_ssize_t i = 0
    while i < count and cluster[order[i * step]] == cluster[order[0]]:
        i += 1
    return i


cdef int cut_levels_in_clusters(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, const Node* stack,
    double least, Split* split,
) except -1 nogil:
    """The search knows only weights, so its limit rises until the children will do."""
    cdef double limit = DUST
    enter_scores(own, locale, v, outlook, locale.n)
    while True:
        split.score = ANY_SCORE
        if not find_split(&own.splitter, own.node, v, limit, split):
            return False
        if is_admissible_in(stack, split, least) and divides_clusters(locale, split):
            return True
        limit = LIMIT_GROWTH * max(limit, min(split.left, split.covered - split.left))


cdef bint divides_clusters(const Locale* locale, const Split* split) noexcept nogil:
    """Whether both children have sure rows of two clusters."""
    cdef const double* values = locale.evidence.predictors[split.variable].values
    cdef int32_t first[2]
    cdef bint has_two[2]
    cdef int32_t child
    cdef Py_ssize_t i
    first[0] = first[1] = -1
    has_two[0] = has_two[1] = False
    for i in range(locale.membership.n_sure):
        child = child_of(&split.rule, values[locale.membership.rows[i]])
        if child < 0:
            continue
        if first[child] < 0:
            first[child] = locale.clusters.of_row[i]
        has_two[child] |= first[child] != locale.clusters.of_row[i]
        if has_two[0] and has_two[1]:
            return True
    return False
