# Weights that undo the association which the holes of one column create among the other rows.
#
# If a row's chance of being observed is P(x, y), then x and y are associated in the observed rows
# even where they are independent. Only the part of P that is not a product a(x) b(y) does that, so
# the weight is  P(x, 0) P(0, y) / (P(x, y) P(0, 0)),  with x and y centred. Unlike 1 / P, it is
# constant unless the holes depend on both, and then varies far less.
#
# P is a logistic regression on terms chosen by score tests: predictors, outcomes, auxiliary
# columns, their squares, and the products of an outcome with a predictor.

cdef enum:
    MOST_RESPONSE_TERMS = 10
    MOST_LEVELS_AS_FEATURES = 12


cdef double FEATURE_LIMIT = 3  # in standard deviations
cdef double HEAVIEST_WEIGHT = 20
# What a term's score statistic must exceed, before allowing for the number of such terms.
cdef double PLAIN_THRESHOLD = 4
cdef double PRODUCT_THRESHOLD = 6
cdef double PRIOR_PRECISION = 0.25  # of each slope, which keeps it finite


cdef enum Role:
    OF_PREDICTOR
    OF_OUTCOME
    OF_BOTH  # a product, or an auxiliary column


cdef struct Feature:
    const Column* column
    Py_ssize_t level  # -1 for the value itself
    Role role
    bint complete  # in the rows at hand
    bint usable  # for the holes at hand


cdef struct ResponseTerm:
    Py_ssize_t first, second  # features to multiply; the second may be -1
    double score


cdef struct HoleModel:
    Arena* arena
    Feature* features  # those of the outcomes come first
    Py_ssize_t n_features, n_outcome_features
    Py_ssize_t n  # rows at hand
    double* values  # n x n_features, standardised, with 0 for a hole
    double* seen  # 1 or 0 for each row
    double* residuals
    double* variances
    double* design  # n x n_terms, beginning with the intercept
    Py_ssize_t n_terms
    Role roles[MOST_RESPONSE_TERMS]
    double coefficients[MOST_RESPONSE_TERMS]
    double curvatures[MOST_RESPONSE_TERMS]
    double* scratch


cdef int add_features(
    HoleModel* response, const Column* columns, Py_ssize_t count, Role role
) except -1 nogil:
    cdef Py_ssize_t c, k, levels, size
    cdef Feature* feature
    for c in range(count):
        levels = columns[c].levels
        size = 1 if levels <= 2 else levels if levels <= MOST_LEVELS_AS_FEATURES else 0
        response.features = <Feature*>reserve(
            response.arena, response.features, (response.n_features + size) * sizeof(Feature)
        )
        for k in range(size):
            feature = response.features + response.n_features + k
            feature.column, feature.level, feature.role = columns + c, k if levels else -1, role
        response.n_features += size
    return 0


cdef int load_features(HoleModel* response, const Node* node) except -1 nogil:
    cdef Py_ssize_t n = node.count, f, i
    response.n = n
    response.values = reserve_doubles(
        response.arena, response.values,
        n * (response.n_features + 4 + MOST_RESPONSE_TERMS),
    )
    response.seen = response.values + n * response.n_features
    response.residuals = response.seen + n
    response.variances = response.residuals + n
    response.design = response.variances + n
    response.scratch = response.design + n * MOST_RESPONSE_TERMS
    cdef double* values
    cdef double* known = response.seen
    cdef double x, count, origin, scale, level, limit
    cdef const Column* column
    for f in range(response.n_features):
        values, column = response.values + f * n, response.features[f].column
        level = response.features[f].level
        origin = first_value(node, column) if level < 0 else 0
        for i in range(n):
            values[i] = column.values[node.entries[i].row]
        for i in range(n):
            x = values[i]
            known[i] = x == x
            values[i] = (x - origin if x == x else 0) if level < 0 else x == level
        count = max(dot(known, known, n), 1)
        response.features[f].complete = count == n
        add_scaled(values, -dot(values, known, n) / count, known, n)
        scale = dot(values, values, n) / count
        scale = 1 / sqrt(scale) if scale > 0 else 0
        limit = FEATURE_LIMIT if level < 0 else INFINITY
        for i in range(n):
            values[i] = min(max(values[i] * scale, -limit), limit)
    return note_work(response.arena, 4 * n * response.n_features)


cdef int response_gradient(void* problem, const double* beta, double* gradient) except -1 nogil:
    """Also leaves each row's residual and variance."""
    cdef HoleModel* response = <HoleModel*>problem
    cdef Py_ssize_t n = response.n, t, i
    cdef double* residuals = response.residuals
    cdef double* variances = response.variances
    cdef const double* seen = response.seen
    cdef double chance
    fill_zero(residuals, n)
    for t in range(response.n_terms):
        add_scaled(residuals, -beta[t], response.design + t * n, n)
    for i in range(n):
        chance = 1 / (1 + bounded_exp(residuals[i]))
        residuals[i], variances[i] = chance - seen[i], chance * (1 - chance)
    for t in range(response.n_terms):
        gradient[t] = dot(response.design + t * n, residuals, n)
        gradient[t] += PRIOR_PRECISION * beta[t] if t else 0
    return True


cdef void response_precondition(void* problem, double* vector) noexcept nogil:
    cdef HoleModel* response = <HoleModel*>problem
    cdef Py_ssize_t t
    for t in range(response.n_terms):
        vector[t] /= response.curvatures[t] + PRIOR_PRECISION


cdef inline void build_term(
    const HoleModel* response, ResponseTerm term, double* out
) noexcept nogil:
    cdef Py_ssize_t n = response.n, i
    cdef const double* first = response.values + term.first * n
    cdef const double* second = response.design
    if term.second >= 0:
        second = response.values + term.second * n
    for i in range(n):
        out[i] = first[i] * second[i]


cdef inline double centred_information(
    const HoleModel* response, const double* term, double total
) noexcept nogil:
    cdef Py_ssize_t n = response.n
    cdef double first = dot(term, response.variances, n)
    return weighted_squares(term, response.variances, n) - first * first / total + PRIOR_PRECISION


cdef inline Role role_of(const HoleModel* response, ResponseTerm term) noexcept nogil:
    if term.second < 0 or term.second == term.first:
        return response.features[term.first].role
    return OF_BOTH


cdef ResponseTerm best_term(
    HoleModel* response, bint with_outcome, bint* informative
) noexcept nogil:
    """The term whose score statistic most exceeds its threshold, which allows for the number of
    such terms. `informative` tells whether any that is not a predictor's own does so.
    """
    cdef Py_ssize_t n = response.n, n_own = response.n_outcome_features if with_outcome else 0, k
    cdef double total = dot(response.variances, response.design, n), score, threshold
    cdef double many = 2 * log(response.n_features)
    cdef double* built = response.scratch
    cdef const Feature* feature
    cdef ResponseTerm term, best = ResponseTerm(-1, -1, 0)
    informative[0] = False
    for term.first in range(response.n_outcome_features - n_own, response.n_features):
        feature = response.features + term.first
        if not feature.usable:
            continue
        for k in range(-2, n_own if feature.role == OF_PREDICTOR else 0):
            # The 0 that stands for a hole would make a square or a product mark the holes.
            if k == -1 and feature.level >= 0 or k >= -1 and not feature.complete:
                continue
            term.second = -1 if k == -2 else term.first if k == -1 else k
            build_term(response, term, built)
            score = dot(built, response.residuals, n)
            threshold = PLAIN_THRESHOLD if k == -2 else PRODUCT_THRESHOLD
            threshold += 0 if feature.role == OF_OUTCOME else many
            term.score = score * score / centred_information(response, built, total) - threshold
            informative[0] |= term.score > 0 and role_of(response, term) != OF_PREDICTOR
            if term.score > best.score:
                best = term
    return best


cdef void mark_usable(HoleModel* response, const Node* node, double share_seen) noexcept nogil:
    """A column that goes missing together with the target cannot explain the target's holes. It
    must be known at least half as often where the target is missing as where it is not.
    """
    cdef Py_ssize_t f, i
    cdef Feature* feature
    cdef double known, with_target, x
    for f in range(response.n_features):
        feature = response.features + f
        known = with_target = 0
        feature.usable = True
        if feature.complete:
            continue
        for i in range(response.n):
            x = feature.column.values[node.entries[i].row]
            known += x == x
            with_target += (x == x) * response.seen[i]
        feature.usable = 2 * (known - with_target) / (1 - share_seen) > with_target / share_seen


cdef int fit_response(
    HoleModel* response, const Node* node, const Column* target, bint with_outcome
) except -1 nogil:
    """Model which of the loaded rows have `target` observed. Return whether weights are needed."""
    cdef Py_ssize_t n = response.n, i, t
    cdef double x
    for i in range(n):
        x = target.values[node.entries[i].row]
        response.seen[i], response.design[i] = x == x, 1
    cdef double share = dot(response.seen, response.design, n) / n
    if not 0 < share < 1:
        return False
    mark_usable(response, node, share)
    response.n_terms, response.coefficients[0] = 1, log(share / (1 - share))
    response.curvatures[0] = n * share * (1 - share)
    for i in range(n):
        response.residuals[i], response.variances[i] = share - response.seen[i], share * (1 - share)
    cdef Objective objective
    objective.problem = response
    objective.gradient, objective.precondition = response_gradient, response_precondition
    cdef ResponseTerm term
    cdef bint informative, needed = False
    cdef double* added
    for t in range(1, MOST_RESPONSE_TERMS):
        term = best_term(response, with_outcome, &informative)
        if term.first < 0 or not (informative or needed):
            break
        added = response.design + t * n
        build_term(response, term, added)
        response.roles[t], response.coefficients[t] = role_of(response, term), 0
        response.curvatures[t] = weighted_squares(added, response.variances, n)
        needed = needed or response.roles[t] != OF_PREDICTOR
        objective.size = response.n_terms = t + 1
        minimise(response.arena, &objective, response.coefficients)
        note_work(response.arena, 4 * n * response.n_features)
    return needed


cdef void apply_response(const HoleModel* response, Node* node) noexcept nogil:
    """Multiply the weight of each loaded row by its factor."""
    cdef Py_ssize_t n = response.n, i, t
    cdef double parts[3]
    cdef double base = bounded_exp(-response.coefficients[0]), x, y, both
    for i in range(n):
        fill_zero(parts, 3)
        for t in range(1, response.n_terms):
            parts[<int>response.roles[t]] -= response.coefficients[t] * response.design[t * n + i]
        x, y = bounded_exp(parts[<int>OF_PREDICTOR]), bounded_exp(parts[<int>OF_OUTCOME])
        both = bounded_exp(parts[0] + parts[1] + parts[2])
        node.entries[i].weight *= min(
            max((1 + base * both) / (1 + base * x) * (1 + base) / (1 + base * y), 1e-4),
            HEAVIEST_WEIGHT,
        )
