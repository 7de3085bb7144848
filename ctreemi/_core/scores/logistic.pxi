# A small logistic regression, whose terms enter one by one by their score tests.

cdef enum:
    MOST_NEWTON_STEPS = 8


cdef double SLOPE_PRECISION = 0.25  # of each slope's prior, which keeps it finite
cdef double LONGEST_STEP = 2  # of any coefficient
cdef double CLOSE_ENOUGH = 4  # a Newton step that gains less than this chi-square is the last


cdef int init_offers(
    Arena* arena, Offers* offers, const Features* features, const double* fitted, Py_ssize_t most
) except -1 nogil:
    offers.features, offers.fitted, offers.count = features, fitted, 0
    offers.n_fitted, offers.n_pairs = total_of(fitted, features.n), 0
    offers.terms = <Term*>reserve(arena, offers.terms, most * sizeof(Term))
    return 0


cdef int allow_for_clusters(Arena* arena, Offers* offers, const Sampling* sampling) except -1 nogil:
    """Before any offer. Else a whole cluster's holes would make every term seem their cause."""
    if sampling.clusters != NULL:
        offers.clusters, offers.n_clusters = sampling.clusters, sampling.n_clusters
        offers.n_pairs = sum_over_pairs(arena, offers, offers.fitted, 0)
    return 0


cdef double sum_over_pairs(
    Arena* arena, const Offers* offers, const double* values, double mean
) except? -1 nogil:
    """Of the centred products of two fitted rows in one cluster."""
    cdef Py_ssize_t n = offers.features.n, count = offers.n_clusters, i
    cdef double* gaps = take_doubles(arena, n + count)
    cdef double* totals = gaps + n
    for i in range(n):
        gaps[i] = (values[i] - mean) * offers.fitted[i]
    sum_by_group(offers.clusters, gaps, NULL, n, totals, count)
    cdef double products = long_dot(totals, totals, count) - long_dot(gaps, gaps, n)
    give_back(arena, gaps)
    return products


cdef inline double* feature_values(const Features* features, Py_ssize_t f) noexcept nogil:
    return features.values + f * features.stride


cdef inline void build_term(const Features* features, const Term* term, double* out) noexcept nogil:
    cdef const double* first = feature_values(features, term.first)
    if term.second < 0:
        copy_values(out, first, features.n)
    else:
        multiply(out, first, feature_values(features, term.second), features.n)


cdef int offer(
    Arena* arena, Offers* offers, Py_ssize_t first, Py_ssize_t second, double threshold
) except -1 nogil:
    cdef const Features* features = offers.features
    cdef Term* term = offers.terms + offers.count
    cdef double* product = take_doubles(arena, features.n)
    cdef const double* values = feature_values(features, first) if second < 0 else product
    cdef double total, squares
    term.first, term.second, term.threshold = first, second, threshold
    term.role = features.about[first].role if second < 0 or second == first else OF_BOTH
    if second >= 0:
        build_term(features, term, product)
    sum_two_powers(values, offers.fitted, features.n, &total, &squares)
    term.mean = total / offers.n_fitted
    term.spread = squares / offers.n_fitted - term.mean * term.mean
    term.clumping = sum_over_pairs(arena, offers, values, term.mean) if offers.n_pairs else 0
    offers.count += term.spread > 1e-9
    return give_back(arena, product)


cdef double* take_offers_scores(
    Arena* arena, const Offers* offers, const uint8_t* open_terms, const double* residuals
) except NULL nogil:
    """Each open term's product with the residuals, as scratch."""
    cdef const Features* features = offers.features
    cdef double* scores = take_zeros(arena, 2 * offers.count)
    cdef double* plain_scores = scores + offers.count
    cdef int32_t* plain = take_ints(arena, 2 * offers.count)
    cdef int32_t* places = plain + offers.count
    cdef Py_ssize_t count = 0, t
    cdef const Term* term
    for t in range(offers.count):
        term = offers.terms + t
        if open_terms[t] and term.second < 0:
            plain[count], places[count], count = term.first, t, count + 1
        elif open_terms[t]:
            scores[t] = weighted_dot(
                feature_values(features, term.first), feature_values(features, term.second),
                residuals, features.n,
            )
    add_column_dots(
        residuals, features.values, features.n, features.stride, plain, count, plain_scores
    )
    for t in range(count):
        scores[places[t]] = plain_scores[t]
    give_back(arena, plain)
    return scores


cdef int fit_logistic(
    Arena* arena, const Offers* offers, const double* target, const double* offset,
    uint8_t* open_terms, Logistic* model, double* linear,
) except -1 nogil:
    """Fill in the model, and every row's log odds. `target` is 1 or 0, and both occur.

    It takes the terms that `open_terms` marks, and clears the marks of those taken. `offset` may
    be NULL.
    """
    cdef const Features* features = offers.features
    cdef Py_ssize_t n = features.n, stride = padded(n), i, best
    cdef double share = long_dot(target, offers.fitted, n) / offers.n_fitted, covariance = 0
    cdef double* design = take_doubles(arena, stride * (MOST_TERMS + 2))
    cdef double* residuals = design + stride * MOST_TERMS
    cdef double* variances = residuals + stride
    model.n_terms, model.coefficients[0] = 1, log(share / (1 - share))
    fill_with(design, 1, n)
    fill_with(linear, model.coefficients[0], n)
    for i in range(n):
        residuals[i] = offers.fitted[i] * (target[i] - share)
        variances[i] = offers.fitted[i] * share * (1 - share)
    if offset != NULL:
        add_scaled(linear, 1, offset, n)
        take_residuals(linear, target, offers.fitted, n, residuals, variances)
        refit_terms(arena, offers, target, model, design, residuals, variances, linear)
    while model.n_terms < MOST_TERMS:
        if offers.n_pairs:
            covariance = max(sum_over_pairs(arena, offers, residuals, 0), 0) / offers.n_pairs
        best = best_offer(arena, offers, open_terms, residuals, total_of(variances, n), covariance)
        if best < 0:
            break
        open_terms[best] = False
        model.terms[model.n_terms], model.coefficients[model.n_terms] = offers.terms[best], 0
        build_term(features, offers.terms + best, design + model.n_terms * stride)
        model.n_terms += 1
        refit_terms(arena, offers, target, model, design, residuals, variances, linear)
        note_work(arena, n * (offers.count + 40))
    return give_back(arena, design)


cdef int refit_terms(
    Arena* arena, const Offers* offers, const double* target, Logistic* model,
    const double* design, double* residuals, double* variances, double* linear,
) except -1 nogil:
    cdef Py_ssize_t n = offers.features.n
    for _ in range(MOST_NEWTON_STEPS):
        gain = newton_step(arena, model, design, n, residuals, variances, linear)
        take_residuals(linear, target, offers.fitted, n, residuals, variances)
        if gain < CLOSE_ENOUGH:
            break
    return 0


cdef Py_ssize_t best_offer(
    Arena* arena, const Offers* offers, const uint8_t* open_terms, const double* residuals,
    double information, double covariance,
) except -2 nogil:
    """The term whose score statistic most exceeds its threshold, or -1.

    `covariance` is that of two residuals in one cluster.
    """
    cdef Py_ssize_t t, best = -1
    cdef double left = total_of(residuals, offers.features.n), most = 0, score, variance, excess
    cdef double* scores = take_offers_scores(arena, offers, open_terms, residuals)
    cdef const Term* term
    for t in range(offers.count):
        if open_terms[t]:
            term = offers.terms + t
            score = scores[t] - term.mean * left
            variance = information * term.spread + covariance * max(term.clumping, 0)
            excess = score * score / (variance + SLOPE_PRECISION) - term.threshold
            if excess > most * (1 + 1e-7):
                most, best = excess, t
    give_back(arena, scores)
    return best


cdef void take_residuals(
    const double* linear, const double* target, const double* fitted, Py_ssize_t n,
    double* residuals, double* variances,
) noexcept nogil:
    take_logistic_residuals(linear, target, fitted, n, residuals, variances)
    multiply(residuals, residuals, fitted, n)


cdef double newton_step(
    Arena* arena, Logistic* model, const double* design, Py_ssize_t n, const double* residuals,
    const double* variances, double* linear,
) except -1 nogil:
    """Move the coefficients and the log odds, and return the chi-square that a full step gains."""
    cdef Py_ssize_t size = model.n_terms, stride = padded(n), a
    cdef double hessian[MOST_TERMS * MOST_TERMS]
    cdef double step[MOST_TERMS]
    cdef double floors[MOST_TERMS]
    cdef int32_t columns[MOST_TERMS]
    cdef double gain, longest = LONGEST_STEP
    fill_zero(hessian, size * size)
    fill_zero(floors, size)
    step[0] = 0
    for a in range(1, size):
        hessian[a * size + a], step[a] = SLOPE_PRECISION, -SLOPE_PRECISION * model.coefficients[a]
    count_up(columns, size)
    add_weighted_gram(design, n, stride, columns, size, variances, 1, hessian)
    add_column_dots(residuals, design, n, stride, columns, size, step)
    if factor_independent(arena, hessian, size, floors, columns) < size:
        return 0
    solve_lower(hessian, size, step)
    gain = long_dot(step, step, size)
    solve_transposed(hessian, size, step)
    for a in range(size):
        longest = max(longest, fabs(step[a]))
    for a in range(size):
        step[a] *= LONGEST_STEP / longest
        model.coefficients[a] += step[a]
    add_columns(linear, n, design, stride, columns, step, size)
    return gain
