# Each column's chance P of being observed, and what that depends on.
#
# P is a logistic regression on predictors, outcomes and auxiliary columns, their squares, and the
# products of an outcome with a predictor. With enough rows it is then recalibrated, so that holes
# need not follow a logistic curve.

cdef enum:
    MOST_OUTCOMES_IN_PRODUCTS = 3
    ROWS_PER_BIN = 200
    MOST_BINS = 16
    MOST_INCOMPLETE_CAUSES = 2
    FEWEST_FOR_OVERLAP = 4000


# What a term's score statistic must exceed, before allowing for the number of features.
cdef double PLAIN_THRESHOLD = 4
cdef double PRODUCT_THRESHOLD = 6
cdef double INCOMPLETE_THRESHOLD = 3  # more, for a column with holes of its own
cdef double BIN_PRECISION = 2  # of the prior of a bin's shift in log odds
cdef double HIGHEST_ODDS = 50


cdef int offer_for_holes(
    const Evidence* evidence, Offers* offers, const double* fitted, bint of_outcomes
) except -1 nogil:
    cdef const Features* features = &evidence.features
    cdef Py_ssize_t n_own = min(features.n_of_outcomes, MOST_OUTCOMES_IN_PRODUCTS), f, k
    cdef const Feature* about
    cdef double many
    cdef bint incomplete
    init_offers(evidence.arena, offers, features, fitted, features.count * (2 + n_own))
    allow_for_clusters(evidence.arena, offers, &evidence.sampling)
    for f in range(features.count):
        about = features.about + f
        many = 0 if about.role == OF_OUTCOME else 2 * log(features.count)
        incomplete = about.role != OF_OUTCOME and not about.column.complete
        many += INCOMPLETE_THRESHOLD * incomplete
        offer(evidence.arena, offers, f, -1, PLAIN_THRESHOLD + many)
        # The 0 that stands for a hole would make a square, or an outcome's product, mark the holes.
        if about.is_number and not incomplete and (about.column.complete or not of_outcomes):
            offer(evidence.arena, offers, f, f, PRODUCT_THRESHOLD + many)
        if about.role == OF_PREDICTOR:
            for k in range(n_own):
                if features.about[k].column.complete or not of_outcomes:
                    offer(evidence.arena, offers, f, k, PRODUCT_THRESHOLD + many)
    return 0


cdef Holes* modelled_holes(Evidence* evidence, Py_ssize_t c) except NULL nogil:
    """The model of predictor c, or of outcome c - p. A predictor's is of rows with an outcome."""
    cdef Holes* holes = evidence.holes + c
    cdef Offers* offers = &evidence.of_predictors if c < evidence.p else &evidence.of_outcomes
    cdef double* every_row
    if holes.odds != NULL:
        return holes
    if offers.features == NULL and c < evidence.p:
        offer_for_holes(evidence, offers, evidence.has_outcome, False)
    elif offers.features == NULL:
        every_row = reserve_doubles(evidence.arena, NULL, evidence.n)
        fill_with(every_row, 1, evidence.n)
        offer_for_holes(evidence, offers, every_row, True)
    model_holes(evidence, offers, column_at(evidence, c), holes)
    return holes


cdef inline const Column* column_at(const Evidence* evidence, Py_ssize_t c) noexcept nogil:
    return evidence.predictors + c if c < evidence.p else evidence.outcomes + c - evidence.p


cdef int model_holes(
    const Evidence* evidence, const Offers* offers, const Column* column, Holes* holes
) except -1 nogil:
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t n = offers.features.n, i
    cdef double* seen = take_doubles(arena, n)
    holes.odds, holes.model.n_terms = reserve_doubles(arena, NULL, n), 1
    for i in range(n):
        seen[i] = 1.0 if column.values[i] == column.values[i] else 0.0
    if not 0 < long_dot(seen, offers.fitted, n) < offers.n_fitted:
        fill_zero(holes.odds, n)
        return give_back(arena, seen)
    fit_terms(arena, offers, column, seen, NULL, holes)
    if evidence.n_groupings:
        allow_for_groups(evidence, offers, column, seen, holes)
    if not holes.in_two_stages:
        recalibrate(arena, offers, seen, holes)
    for i in range(n):
        holes.odds[i] = min(bounded_exp(-holes.odds[i]), HIGHEST_ODDS)
    return give_back(arena, seen)


cdef inline bint has_causes(const Holes* holes) noexcept nogil:
    return holes.model.n_terms > 1 or (
        holes.by_groups[<int>OF_PREDICTOR] or holes.by_groups[<int>OF_OUTCOME]
        or holes.by_groups[<int>OF_BOTH]
    )


cdef int fit_terms(
    Arena* arena, const Offers* offers, const Column* column, const double* seen,
    const double* offset, Holes* holes,
) except -1 nogil:
    """This leaves the log odds of being observed in `odds`."""
    cdef uint8_t* open_terms = <uint8_t*>take(arena, offers.count)
    cdef double n_seen = long_dot(seen, offers.fitted, offers.features.n)
    cdef Py_ssize_t i
    for i in range(offers.count):
        open_terms[i] = not involves(offers.features, offers.terms + i, column)
    fit_logistic(arena, offers, seen, offset, open_terms, &holes.model, holes.odds)
    # Checking every term would take longer than the fit, and is seldom needed.
    if any_goes_missing_with(offers, &holes.model, seen, n_seen):
        for i in range(offers.count):
            open_terms[i] = not (
                involves(offers.features, offers.terms + i, column)
                or goes_missing_with(offers, offers.terms + i, seen, n_seen)
            )
        fit_logistic(arena, offers, seen, offset, open_terms, &holes.model, holes.odds)
    return give_back(arena, open_terms)


cdef inline bint involves(
    const Features* features, const Term* term, const Column* column
) noexcept nogil:
    return features.about[term.first].column == column or (
        term.second >= 0 and features.about[term.second].column == column
    )


cdef bint any_goes_missing_with(
    const Offers* offers, const Logistic* model, const double* seen, double n_seen
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(1, model.n_terms):
        if goes_missing_with(offers, &model.terms[t], seen, n_seen):
            return True
    return False


cdef bint goes_missing_with(
    const Offers* offers, const Term* term, const double* seen, double n_seen
) noexcept nogil:
    cdef const Feature* about = offers.features.about
    return column_goes_missing_with(offers, about[term.first].column, seen, n_seen) or (
        term.second >= 0
        and column_goes_missing_with(offers, about[term.second].column, seen, n_seen)
    )


cdef bint column_goes_missing_with(
    const Offers* offers, const Column* column, const double* seen, double n_seen
) noexcept nogil:
    """A column that goes missing with the target cannot explain the target's holes. It must be
    known over half as often where the target is missing as where it is not.
    """
    cdef Py_ssize_t i
    cdef int64_t known = 0, with_target = 0, is_known
    if column.complete:
        return False
    for i in range(offers.features.n):
        is_known = (column.values[i] == column.values[i]) & (offers.fitted[i] > 0)
        known += is_known
        with_target += is_known & (seen[i] > 0)
    return 2 * (known - with_target) / (offers.n_fitted - n_seen) <= with_target / n_seen


cdef int recalibrate(
    Arena* arena, const Offers* offers, const double* seen, Holes* holes
) except -1 nogil:
    """Shift the log odds in each of some bins of them, to match the share that is observed."""
    if not has_causes(holes) or offers.n_fitted < 3 * ROWS_PER_BIN:
        return 0
    cdef double* linear = holes.odds
    cdef Py_ssize_t n = offers.features.n, i, b
    cdef Py_ssize_t count = min(<Py_ssize_t>offers.n_fitted // ROWS_PER_BIN, MOST_BINS)
    cdef double mean = long_dot(linear, offers.fitted, n) / offers.n_fitted
    cdef double sd = sqrt(max(
        weighted_squares(linear, offers.fitted, n) / offers.n_fitted - mean * mean, 1e-12
    ))
    cdef int32_t* bins = take_ints(arena, n)
    cdef double* residuals = take_doubles(arena, 2 * n)
    cdef double shifts[MOST_BINS]
    cdef double scores[MOST_BINS]
    cdef double information[MOST_BINS]
    for i in range(n):
        bins[i] = <int32_t>min(max(count * (0.5 + (linear[i] - mean) / (4 * sd)), 0), count - 1)
    fill_zero(shifts, count)
    for _ in range(2):
        take_residuals(linear, seen, offers.fitted, n, residuals, residuals + n)
        for b in range(count):
            scores[b], information[b] = -BIN_PRECISION * shifts[b], BIN_PRECISION
        for i in range(n):
            scores[bins[i]] += residuals[i]
            information[bins[i]] += residuals[n + i]
        for b in range(count):
            scores[b] = min(max(scores[b] / information[b], -LONGEST_STEP), LONGEST_STEP)
            shifts[b] += scores[b]
        for i in range(n):
            linear[i] += scores[bins[i]]
    return give_back(arena, bins)


cdef int take_logs(Evidence* evidence, Holes* holes) except -1 nogil:
    """Only the part of P that is no product a(x) b(y) links x with y, and the balance undoes just
    that part. Unlike 1 / P, it is constant unless the holes depend on both.
    """
    if holes.log_chance != NULL:
        return 0
    cdef Py_ssize_t n = evidence.n, t, i
    cdef const Logistic* model = &holes.model
    cdef double* values = take_doubles(evidence.arena, n)
    cdef double* parts = take_zeros(evidence.arena, 3 * n)  # of the log odds, by role
    cdef double base = bounded_exp(-model.coefficients[0])
    holes.log_chance = reserve_doubles(evidence.arena, NULL, 2 * n)
    holes.log_balance = holes.log_chance + n
    if holes.outcome_shifts != NULL:
        add_scaled(parts + <int>OF_OUTCOME * n, -1, holes.outcome_shifts, n)
    for t in range(1, model.n_terms):
        build_term(&evidence.features, &model.terms[t], values)
        add_scaled(parts + <int>model.terms[t].role * n, -model.coefficients[t], values, n)
    for i in range(n):
        holes.log_chance[i] = -log(1 + holes.odds[i])
        holes.log_balance[i] = -holes.log_chance[i] - log(
            (1 + base * bounded_exp(parts[<int>OF_PREDICTOR * n + i]))
            * (1 + base * bounded_exp(parts[<int>OF_OUTCOME * n + i])) / (1 + base)
        )
    return give_back(evidence.arena, values)


cdef inline Causes no_causes() noexcept nogil:
    cdef Causes causes
    memset(&causes, 0, sizeof(Causes))
    return causes


cdef void note_causes(const Evidence* evidence, const Holes* holes, Causes* causes) noexcept nogil:
    cdef Py_ssize_t t
    cdef const Term* term
    cdef Role role
    causes.on_groups |= holes.by_groups[<int>OF_PREDICTOR]
    causes.on_outcome |= holes.by_groups[<int>OF_OUTCOME]
    causes.on_auxiliary |= holes.by_groups[<int>OF_BOTH]
    for t in range(1, holes.model.n_terms):
        term = &holes.model.terms[t]
        role = evidence.features.about[term.first].role
        causes.on_outcome |= role == OF_OUTCOME or term.role != role
        causes.on_auxiliary |= role == OF_BOTH
        if role == OF_PREDICTOR:
            add_cause(evidence, term.first, causes)


cdef void add_cause(const Evidence* evidence, Py_ssize_t feature, Causes* causes) noexcept nogil:
    cdef const Feature* about = evidence.features.about
    cdef Py_ssize_t k, n_incomplete = not about[feature].column.complete
    for k in range(causes.count):
        if causes.features[k] == feature:
            return
        n_incomplete += not about[causes.features[k]].column.complete
    if causes.count < MOST_CAUSES and (
        about[feature].column.complete or n_incomplete <= MOST_INCOMPLETE_CAUSES
    ):
        causes.features[causes.count] = feature
        causes.count += 1


cdef double measure_overlap(
    Evidence* evidence, const int32_t* columns, Py_ssize_t count, Py_ssize_t n_rows
) except -1 nogil:
    """The power of the product of some columns' P that gives the chance of observing them all.

    It is 1 if their holes are independent, and 1 / count if they are the same. It is matched to
    the count of such rows among about `n_rows` of the table's.
    """
    if count < 2:
        return 1
    cdef Py_ssize_t stride = max(evidence.n // max(n_rows, FEWEST_FOR_OVERLAP), 1), size = 0, i, k
    cdef double* logs = take_doubles(evidence.arena, evidence.n // stride + 1)
    cdef double n_whole = 0, power = 1, expected, slope, chance, x
    cdef bint whole
    for k in range(0, evidence.n // stride):
        i = k * stride
        logs[size], whole = 0, True
        for c in range(count):
            logs[size] += evidence.holes[columns[c]].log_chance[i]
            x = column_at(evidence, columns[c]).values[i]
            whole &= x == x
        if evidence.has_outcome[i]:
            size, n_whole = size + 1, n_whole + whole
    for _ in range(3):
        expected = slope = 0
        for i in range(size):
            chance = bounded_exp(power * logs[i])
            expected += chance
            slope += chance * logs[i]
        if slope < 0 < n_whole:
            power = min(max(power + log(n_whole / expected) * expected / slope, 1.0 / count), 2)
    give_back(evidence.arena, logs)
    return power
