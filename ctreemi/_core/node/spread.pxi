# Describing h over some rows, and standardising linear statistics by that.

# Fractional weights leave dust where a count should be 0.
cdef double COUNT_TOLERANCE = 1e-11


cdef inline bint is_present(double weight, double n) noexcept nogil:
    return weight > COUNT_TOLERANCE * n


cdef int init_spread(const Sample* sample, Spread* spread) except -1 nogil:
    cdef Py_ssize_t q = sample.q, square = q if sample.classes_only else q * q
    spread.mean = reserve_doubles(sample.arena, NULL, q + sample.n_moments + 2 * square)
    spread.moments = spread.mean + q
    spread.map = spread.moments + sample.n_moments
    spread.covariance = spread.map + square
    return 0


cdef inline double outcome_squares(
    const Sample* sample, const double* moments, Py_ssize_t k
) noexcept nogil:
    cdef double squares = centred_product(sample, moments, k, k)
    if is_indicator(sample, k) and squares < COUNT_TOLERANCE * moments[0]:
        return 0
    return squares


cdef void describe_outcome(const Sample* sample, Form form, Spread* spread) noexcept nogil:
    """Complete a spread from its moments."""
    cdef Py_ssize_t q = sample.q, a, b
    cdef const double* moments = spread.moments
    cdef double squares
    spread.n = moments[0]
    spread.rank = 0
    spread.width = q
    spread.diagonal = q == 1 or sample.classes_only or form != QUADRATIC
    if not spread.n > 1:
        return
    for a in range(q):
        spread.mean[a] = moments[1 + a] / spread.n
        squares = outcome_squares(sample, moments, a)
        if not spread.diagonal:
            spread.covariance[a * q + a] = squares
            for b in range(a):
                spread.covariance[a * q + b] = spread.covariance[b * q + a] = (
                    centred_product(sample, moments, a, b)
                )
        elif squares > 0:
            # For indicators, diag(1 / count) is a generalised inverse of the covariance.
            spread.map[a] = 1 if form == GINI or form == ENTROPY else 1 / sqrt(
                moments[1 + a] if sample.classes_only and form == QUADRATIC else squares
            )
            spread.rank += 1
        else:
            spread.map[a] = 0
    if not spread.diagonal:
        spread.rank = spread.width = whiten(spread.covariance, q, spread.map)
    elif sample.classes_only and spread.rank:
        spread.rank -= 1


cdef inline bint describe_node(const Node* node, Form form, Spread* spread) noexcept nogil:
    """Describe h over the whole node, and tell whether it varies."""
    copy_values(spread.moments, node.sums, node.sample.n_moments)
    describe_outcome(node.sample, form, spread)
    return spread.rank > 0


cdef inline void standardise(
    Width* width, const Sample* sample, const Spread* spread, double weight, const double* total,
    double* z,
) noexcept nogil:
    """z = map (total - weight mean), where total = sum w g h and weight = sum w g."""
    cdef Py_ssize_t q = n_components(width, sample), k, i
    cdef double value
    if Width is One or spread.diagonal:
        for k in range(q):
            z[k] = spread.map[k] * (total[k] - weight * spread.mean[k])
    else:
        for i in range(spread.width):
            value = 0
            for k in range(q):
                value += spread.map[i * q + k] * (total[k] - weight * spread.mean[k])
            z[i] = value


cdef inline double size_of(Form form, const double* z, Py_ssize_t width) noexcept nogil:
    cdef double size = z[0] * z[0]
    cdef Py_ssize_t k
    for k in range(1, width):
        size = max(size, z[k] * z[k]) if form == MAXIMUM else size + z[k] * z[k]
    return size


cdef Node* describe_observed(
    Node* node, Py_ssize_t v, Form form, Spread* spread, Node* spare
) except NULL nogil:
    """Describe h where predictor v has a value. Return the node whose sums go with that spread:
    this one, or `spare` if taking the holes away left the moments imprecise.
    """
    cdef const Sample* sample = node.sample
    cdef const double* holes = hole_moments(sample, node, v)
    copy_values(spread.moments, node.sums, sample.n_moments)
    if holes[0] > 0:
        add_scaled(spread.moments, -1, holes, sample.n_moments)
        if spread.moments[0] > 1 and not outcome_is_precise(sample, node, spread.moments):
            keep_observed(sample, node, sample.table.predictors + v, spare)
            node = spare
            centre_outcome(sample, node)
            centre_variable(sample, node, v)
            copy_values(spread.moments, node.sums, sample.n_moments)
    describe_outcome(sample, form, spread)
    return node
