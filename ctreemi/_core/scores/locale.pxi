# Gathering a node's rows.

cdef enum:
    FEWEST_PER_SOFT_BLOCK = 30


# The near rows count half in a node with this many sure ones. In a large node they are not
# needed, and the least error in their models would be found and taken for a split.
cdef double HALF_SOFT_ROWS = 1000
cdef double LEAST_SOFTNESS = 0.2


cdef inline double softness_for(const Membership* membership) noexcept nogil:
    cdef double softness = 1 / (1 + (membership.n_sure / HALF_SOFT_ROWS) ** 2)
    return softness if softness >= LEAST_SOFTNESS else 0


cdef int place_locale(
    Locale* locale, Evidence* evidence, const Membership* membership, double softness
) except -1 nogil:
    """Only its rows, with their blocks or clusters."""
    locale.evidence, locale.membership, locale.n_guesses = evidence, membership, 0
    locale.n, locale.softness = membership.count if softness else membership.n_sure, softness
    if evidence.blocks != NULL:
        number_blocks(locale)
        if membership.n_sure < FEWEST_PER_SOFT_BLOCK * locale.n_blocks:
            locale.n, locale.softness = membership.n_sure, 0
    if evidence.sampling.clusters != NULL:
        number_clusters(locale)
    return note_work(evidence.arena, locale.n * total_width(evidence))


cdef int gather_locale(
    Locale* locale, Evidence* evidence, const Membership* membership, double softness
) except -1 nogil:
    place_locale(locale, evidence, membership, softness)
    gather_outcomes(locale)
    if locale.n > membership.n_sure:
        make_guesses(locale)
    return 0


cdef Py_ssize_t renumber(
    const int32_t* labels, const int32_t* places, Py_ssize_t n, int32_t* local, int32_t* numbers
) noexcept nogil:
    """Number the labels at these places from 0, and count them. `local` is -1 for each label."""
    cdef Py_ssize_t count = 0, i
    cdef int32_t* number
    for i in range(n):
        number = local + labels[places[i]]
        if number[0] < 0:
            number[0], count = count, count + 1
        numbers[i] = number[0]
    for i in range(n):
        local[labels[places[i]]] = -1
    return count


cdef int number_blocks(Locale* locale) except -1 nogil:
    cdef const Evidence* evidence = locale.evidence
    locale.block = reserve_ints(evidence.arena, locale.block, locale.n)
    locale.n_blocks = renumber(
        evidence.blocks, locale.membership.rows, locale.n, evidence.local_number, locale.block
    )
    return 0


cdef int number_clusters(Locale* locale) except -1 nogil:
    cdef const Evidence* evidence = locale.evidence
    cdef const int32_t* rows = locale.membership.rows
    cdef Clusters* clusters = &locale.clusters
    cdef Py_ssize_t i
    clusters.of_row = reserve_ints(evidence.arena, clusters.of_row, locale.n)
    clusters.count = renumber(
        evidence.sampling.clusters, rows, locale.n, evidence.local_number, clusters.of_row
    )
    cdef int32_t* in_table = take_ints(evidence.arena, clusters.count)
    for i in range(locale.n):
        in_table[clusters.of_row[i]] = evidence.sampling.clusters[rows[i]]
    clusters.stratum = reserve_ints(evidence.arena, clusters.stratum, clusters.count)
    clusters.n_strata = renumber(
        evidence.sampling.strata, in_table, clusters.count, evidence.local_number, clusters.stratum
    )
    return give_back(evidence.arena, in_table)


cdef inline void gather_values(
    const Locale* locale, const double* source, double* out
) noexcept nogil:
    gather_rows(source, locale.membership.rows, locale.n, out)


cdef int gather_outcomes(Locale* locale) except -1 nogil:
    cdef const Evidence* evidence = locale.evidence
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = locale.n, count = evidence.n_outcomes, c, level, i
    cdef double* values = take_doubles(arena, n)
    cdef double* known
    cdef double* h
    locale.h = reserve_doubles(arena, locale.h, n * evidence.components_at[count])
    locale.known = reserve_doubles(arena, locale.known, n * count)
    locale.limits = reserve_doubles(arena, locale.limits, 2 * count)
    for c in range(count):
        known, h = locale.known + c * n, locale.h + evidence.components_at[c] * n
        gather_values(locale, evidence.outcomes[c].values, values)
        for i in range(n):
            known[i] = 1.0 if values[i] == values[i] else 0.0
        locale.limits[2 * c], locale.limits[2 * c + 1] = 0, 1  # of an indicator
        if evidence.outcomes[c].levels > 2:
            for level in range(evidence.outcomes[c].levels):
                for i in range(n):
                    h[level * n + i] = values[i] == level
        elif evidence.outcomes[c].levels:
            for i in range(n):
                h[i] = values[i] == 1
        else:
            winsorise(locale, values, known, h, locale.limits + 2 * c)
    return give_back(arena, values)


cdef void winsorise(
    const Locale* locale, const double* values, const double* known, double* h, double* limits
) noexcept nogil:
    """By the mean and the standard deviation of the sure rows. A constant gives exact zeros."""
    cdef Py_ssize_t n = locale.n, n_sure = locale.membership.n_sure, i = 0
    while i < n_sure and not known[i]:
        i += 1
    if i == n_sure:
        fill_zero(h, n)
        return
    cdef double origin = values[i], count = total_of(known, n_sure)
    for i in range(n):
        h[i] = replace_nan(values[i] - origin, 0)
    cdef double mean = total_of(h, n_sure) / count
    add_scaled(h, -mean, known, n)
    cdef double reach = locale.reach * sqrt(long_dot(h, h, n_sure) / count)
    for i in range(n):
        h[i] = min(max(h[i], -reach), reach)
    limits[0], limits[1] = origin + mean - reach, origin + mean + reach
