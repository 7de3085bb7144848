# Gathering a node's rows, and guessing whether those with a hole on its path belong to it.

cdef enum:
    FEWEST_PER_SOFT_BLOCK = 30


# The near rows count half in a node with this many sure ones. In a large node they are not
# needed, and the least error in their models would be found and taken for a split.
cdef double HALF_SOFT_ROWS = 1000
cdef double LEAST_SOFTNESS = 0.2
cdef double GUESS_THRESHOLD = 2
# A column that guesses must be known this often in the rows that lack a condition, beside others.
cdef double LEAST_KNOWN = 0.75


cdef inline double softness_for(const Membership* membership) noexcept nogil:
    cdef double softness = 1 / (1 + (membership.n_sure / HALF_SOFT_ROWS) ** 2)
    return softness if softness >= LEAST_SOFTNESS else 0


cdef int gather_locale(
    Locale* locale, Evidence* evidence, const Membership* membership, double softness
) except -1 nogil:
    locale.evidence, locale.membership, locale.n_guesses = evidence, membership, 0
    locale.n, locale.softness = membership.count if softness else membership.n_sure, softness
    if evidence.blocks != NULL:
        number_blocks(locale)
        if membership.n_sure < FEWEST_PER_SOFT_BLOCK * locale.n_blocks:
            locale.n, locale.softness = membership.n_sure, 0
    if evidence.sampling.clusters != NULL:
        number_clusters(locale)
    gather_outcomes(locale)
    if locale.n > membership.n_sure:
        make_guesses(locale)
    return note_work(evidence.arena, locale.n * total_width(evidence))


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
    cdef const int32_t* rows = locale.membership.rows
    cdef Py_ssize_t i
    for i in range(locale.n):
        out[i] = source[rows[i]]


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
            known[i] = values[i] == values[i]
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


cdef int make_guesses(Locale* locale) except -1 nogil:
    cdef Evidence* evidence = locale.evidence
    cdef const Membership* membership = locale.membership
    cdef Py_ssize_t n = locale.n, k
    cdef Features features = evidence.features
    cdef const Condition* condition
    cdef Guess* guess
    locale.room = reserve_doubles(evidence.arena, locale.room, 2 * n * MOST_SOFT)
    features.n, features.values = n, take_doubles(evidence.arena, n * features.count)
    for k in range(features.count):
        gather_values(locale, evidence.features.values + k * evidence.n, features.values + k * n)
    for k in range(membership.n_conditions):
        condition = membership.conditions + k
        if condition.soft:
            guess = &locale.guesses[locale.n_guesses]
            guess.outside, guess.holes = condition.outside, condition.holes
            guess.stop = condition.stop
            guess.chance = locale.room + 2 * n * locale.n_guesses
            guess.odds = guess.chance + n
            locale.n_guesses += 1
            gather_values(locale, modelled_holes(evidence, condition.variable).odds, guess.odds)
            guess_condition(locale, &features, evidence.predictors + condition.variable, guess)
    return give_back(evidence.arena, features.values)


cdef bint is_lacking_too(
    const Locale* locale, const Guess* guess, const Column* column
) noexcept nogil:
    """Such a column would guess well only where no guess is needed, and so hide the error."""
    if column.complete:
        return False
    cdef Py_ssize_t n_sure = locale.membership.n_sure, n_outside = guess.holes - guess.outside
    cdef double usual = (
        count_known(locale, column, 0, n_sure)
        + count_known(locale, column, guess.outside, guess.holes)
    ) / (n_sure + n_outside)
    cdef double expected = usual * (guess.stop - guess.holes)
    return count_known(locale, column, guess.holes, guess.stop) < LEAST_KNOWN * expected


cdef double count_known(
    const Locale* locale, const Column* column, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const int32_t* rows = locale.membership.rows
    cdef Py_ssize_t count = 0, i
    for i in range(start, stop):
        count += column.values[rows[i]] == column.values[rows[i]]
    return count


cdef int guess_condition(
    Locale* locale, const Features* features, const Column* column, Guess* guess
) except -1 nogil:
    """Among the rows that meet the other conditions, predict this one from the other columns."""
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n = locale.n, n_sure = locale.membership.n_sure, f, i
    if guess.holes == guess.outside:
        fill_with(guess.chance, 1, n)
        guess.explained = 1
        return 0
    cdef double* fitted = take_zeros(arena, 2 * n)
    cdef double* inside = fitted + n
    cdef uint8_t* open_terms = <uint8_t*>take(arena, 2 * features.count)
    cdef double many = log(features.count)
    cdef Logistic model
    fill_with(inside, 1, n_sure)
    fill_with(fitted, 1, n_sure)
    fill_with(fitted + guess.outside, 1, guess.holes - guess.outside)
    init_offers(arena, &locale.offers, features, fitted, 2 * features.count)
    for f in range(features.count):
        if f < features.n_of_outcomes:
            offer(arena, &locale.offers, f, -1, GUESS_THRESHOLD)
            if features.about[f].is_number:
                offer(arena, &locale.offers, f, f, GUESS_THRESHOLD + many)
        elif features.about[f].column != column:
            offer(arena, &locale.offers, f, -1, GUESS_THRESHOLD + many)
    memset(open_terms, True, locale.offers.count)
    fit_logistic(arena, &locale.offers, inside, open_terms, &model, guess.chance)
    # Checking every term would take longer than the fit, and is seldom needed.
    for f in range(1, model.n_terms):
        if is_lacking_too(locale, guess, features.about[model.terms[f].first].column):
            for i in range(locale.offers.count):
                open_terms[i] = not is_lacking_too(
                    locale, guess, features.about[locale.offers.terms[i].first].column
                )
            fit_logistic(arena, &locale.offers, inside, open_terms, &model, guess.chance)
            break
    for i in range(n):
        guess.chance[i] = 1 / (1 + bounded_exp(-guess.chance[i]))
    guess.explained = weighted_squares(guess.chance, fitted, n) / long_dot(guess.chance, fitted, n)
    return give_back(arena, fitted)
