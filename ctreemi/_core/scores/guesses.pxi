# Guessing whether the rows with a hole on a node's path belong to it.
#
# A condition's model is fitted to the sure rows and to those that fail only that condition. Their
# features lie side by side, so that the node's other near rows cost it nothing.

cdef double GUESS_THRESHOLD = 2
# A column that guesses must be known this often in the rows that lack a condition, beside others.
cdef double LEAST_KNOWN = 0.75


cdef int make_guesses(Locale* locale) except -1 nogil:
    cdef Evidence* evidence = locale.evidence
    cdef const Membership* membership = locale.membership
    cdef Py_ssize_t n = locale.n, most_outside = 0, k
    cdef Features features = evidence.features
    cdef const Condition* condition
    cdef Guess* guess
    for k in range(membership.n_conditions):
        condition = membership.conditions + k
        most_outside = max(most_outside, condition.holes - condition.outside)
    features.n, features.stride = 0, padded(membership.n_sure + most_outside)
    features.values = take_doubles(evidence.arena, features.stride * features.count)
    # For the largest node at once: growing would copy, and so touch, what no node uses.
    locale.room = reserve_doubles(
        evidence.arena, locale.room, 2 * evidence.n * min(evidence.p, MOST_SOFT)
    )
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
            guess_condition(locale, &features, k, guess)
    return give_back(evidence.arena, features.values)


cdef int guess_condition(
    Locale* locale, Features* features, Py_ssize_t k, Guess* guess
) except -1 nogil:
    cdef const Membership* membership = locale.membership
    cdef const Column* column = locale.evidence.predictors + membership.conditions[k].variable
    cdef Py_ssize_t n_sure = membership.n_sure, n_outside = guess.holes - guess.outside
    cdef Logistic own
    cdef Logistic* model = &own
    if not n_outside:
        fill_with(guess.chance, 1, locale.n)
        guess.explained = 1
        return 0
    own.n_terms = 0
    if k == membership.n_conditions - 1 and membership.of_siblings != NULL:
        model = membership.of_siblings
    if not model.n_terms:
        fit_guess(locale, features, column, guess, model)
    predict_guess(locale, model, 0, n_sure, guess)
    predict_guess(locale, model, guess.outside, guess.stop, guess)
    guess.explained = among_observed(locale, guess, guess.chance, guess.chance, NULL) / (
        total_of(guess.chance, n_sure) + total_of(guess.chance + guess.outside, n_outside)
    )
    return 0


cdef inline double among_observed(
    const Locale* locale, const Guess* guess, const double* a, const double* b, const double* c
) noexcept nogil:
    """The sum of a b, or of a b c, over the rows in which a condition's predictor is observed."""
    cdef Py_ssize_t n_sure = locale.membership.n_sure, at = guess.outside, count = guess.holes - at
    if c == NULL:
        return long_dot(a, b, n_sure) + long_dot(a + at, b + at, count)
    return weighted_dot(a, b, c, n_sure) + weighted_dot(a + at, b + at, c + at, count)


cdef void append_features(
    const Locale* locale, Py_ssize_t start, Py_ssize_t stop, Features* features
) noexcept nogil:
    """Of these rows of the locale."""
    cdef Py_ssize_t f
    for f in range(features.count):
        gather_rows(
            feature_values(&locale.evidence.features, f), locale.membership.rows + start,
            stop - start, feature_values(features, f) + features.n,
        )
    features.n += stop - start


cdef bint is_lacking_too(
    const Locale* locale, const Guess* guess, const Column* column
) noexcept nogil:
    """Such a column would guess well only where no guess is needed, and so hide the error."""
    if column.complete:
        return False
    cdef double known = count_known(locale, column, guess.holes, guess.stop)
    if known >= LEAST_KNOWN * (guess.stop - guess.holes):
        return False
    cdef Py_ssize_t n_sure = locale.membership.n_sure, n_outside = guess.holes - guess.outside
    cdef double usual = (
        count_known(locale, column, 0, n_sure)
        + count_known(locale, column, guess.outside, guess.holes)
    ) / (n_sure + n_outside)
    return known < LEAST_KNOWN * (usual * (guess.stop - guess.holes))


cdef double count_known(
    const Locale* locale, const Column* column, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef const int32_t* rows = locale.membership.rows
    cdef Py_ssize_t count = 0, i
    for i in range(start, stop):
        count += column.values[rows[i]] == column.values[rows[i]]
    return count


cdef int offer_for_guess(
    Arena* arena, Offers* offers, const Features* features, const Column* column
) except -1 nogil:
    cdef double many = log(features.count)
    cdef Py_ssize_t f
    for f in range(features.count):
        if f < features.n_of_outcomes:
            offer(arena, offers, f, -1, GUESS_THRESHOLD)
            if features.about[f].is_number:
                offer(arena, offers, f, f, GUESS_THRESHOLD + many)
        elif features.about[f].column != column:
            offer(arena, offers, f, -1, GUESS_THRESHOLD + many)
    return 0


cdef int fit_guess(
    Locale* locale, Features* features, const Column* column, const Guess* guess, Logistic* model
) except -1 nogil:
    """Among the rows that meet the other conditions, predict this one from the other columns.

    The features have no rows yet, or begin with the sure ones.
    """
    cdef Arena* arena = locale.evidence.arena
    cdef Py_ssize_t n_sure = locale.membership.n_sure, t, i
    if not features.n:
        append_features(locale, 0, n_sure, features)
    features.n = n_sure
    append_features(locale, guess.outside, guess.holes, features)
    cdef double* fitted = take_doubles(arena, features.n)
    cdef double* inside = take_zeros(arena, features.n)
    cdef double* linear = take_doubles(arena, features.n)
    cdef uint8_t* open_terms = <uint8_t*>take(arena, 2 * features.count)
    fill_with(inside, 1, n_sure)
    fill_with(fitted, 1, features.n)
    init_offers(arena, &locale.offers, features, fitted, 2 * features.count)
    offer_for_guess(arena, &locale.offers, features, column)
    memset(open_terms, True, locale.offers.count)
    fit_logistic(arena, &locale.offers, inside, NULL, open_terms, model, linear)
    # Checking every term would take longer than the fit, and is seldom needed.
    for t in range(1, model.n_terms):
        if is_lacking_too(locale, guess, features.about[model.terms[t].first].column):
            for i in range(locale.offers.count):
                open_terms[i] = not is_lacking_too(
                    locale, guess, features.about[locale.offers.terms[i].first].column
                )
            fit_logistic(arena, &locale.offers, inside, NULL, open_terms, model, linear)
            break
    for t in range(model.n_terms):
        model.coefficients[t] *= locale.membership.sign
    return give_back(arena, fitted)


cdef int predict_guess(
    const Locale* locale, const Logistic* model, Py_ssize_t start, Py_ssize_t stop, Guess* guess
) except -1 nogil:
    """For these rows of the locale. Each term of the model is a feature, or its square."""
    cdef const Evidence* evidence = locale.evidence
    cdef Py_ssize_t n = stop - start, t, i
    cdef double* values = take_doubles(evidence.arena, n)
    cdef double* chance = guess.chance + start
    cdef double sign = locale.membership.sign
    fill_with(chance, model.coefficients[0], n)
    for t in range(1, model.n_terms):
        gather_rows(
            feature_values(&evidence.features, model.terms[t].first),
            locale.membership.rows + start, n, values,
        )
        if model.terms[t].second >= 0:
            multiply(values, values, values, n)
        add_scaled(chance, model.coefficients[t], values, n)
    for i in range(n):
        chance[i] = bounded_exp(-sign * chance[i])
    for i in range(n):
        chance[i] = 1 / (1 + chance[i])
    return give_back(evidence.arena, values)
