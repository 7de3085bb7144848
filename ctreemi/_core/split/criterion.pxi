# What a split maximises: the two-sample statistic, with g the indicator of the left child.

cdef inline Criterion make_criterion(
    Form form, Py_ssize_t width, double n, double least
) noexcept nogil:
    """Fractional weights may add up to a hair less than they should."""
    cdef Criterion criterion
    criterion.form, criterion.width, criterion.n = form, width, n
    criterion.least, criterion.mean, criterion.origin = least - 1e-14 * n, NULL, 0
    return criterion


cdef inline double divergence(double count, double expected) noexcept nogil:
    return count * log(count / expected) if count > 1e-9 * expected > 0 else 0


cdef double entropy_gain(const Criterion* criterion, const double* left) noexcept nogil:
    cdef double right = criterion.n - left[0], gain = 0, share, excess
    cdef Py_ssize_t k
    for k in range(max(criterion.width, 2)):
        if k < criterion.width:
            share, excess = criterion.mean[k] + criterion.origin, left[1 + k]
        else:  # the first of two classes has no component of its own
            share, excess = 1 - criterion.mean[0] - criterion.origin, -left[1]
        gain += divergence(left[0] * share + excess, left[0] * share)
        gain += divergence(right * share - excess, right * share)
    return gain / criterion.n


cdef inline bint is_admissible(const Criterion* criterion, double left) noexcept nogil:
    return (left >= criterion.least) & (criterion.n - left >= criterion.least)


cdef inline Py_ssize_t score_width(Width* width, const Criterion* criterion) noexcept nogil:
    return 1 if Width is One else criterion.width


cdef inline double score_split(
    Width* width, const Criterion* criterion, const double* left
) noexcept nogil:
    """The statistic (squared, for the maximum form) over n (n - 1), from [sum w, sum z]."""
    if criterion.form == ENTROPY:
        return entropy_gain(criterion, left)
    return size_of(criterion.form, left + 1, score_width(width, criterion)) / (
        left[0] * (criterion.n - left[0])
    )


cdef inline double bar_of(const CutSearch* search) noexcept nogil:
    """A cut is of no interest if its squares are below this times its divisor. Entropy has no such
    bound.
    """
    return 0 if search.criterion.form == ENTROPY else search.floor * (1 - 10 * TIE)


cdef inline double full_score(
    Form form, const double* linear, const double* covariance, Py_ssize_t size, double* map
) noexcept nogil:
    """The score of a cut whose covariance is known in full. It fills `map` on the way."""
    return full_size_of(form, map, full_map(form, covariance, size, map), linear, size)


cdef inline double least_child(const Controls* controls, double weight) noexcept nogil:
    return max(controls.minbucket, ceil(controls.minprob * weight), 1)
