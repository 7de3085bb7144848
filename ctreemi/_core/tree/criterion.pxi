# What a split maximises: the two-sample statistic, with g the indicator of the left child.

# Two values this close, relatively, are tied, and a stated order decides between them.
cdef double TIE = 1e-10


cdef struct Criterion:
    Form form
    Py_ssize_t width  # of a standardised sum
    double n  # the weight to be divided
    double least  # what each child needs of it


cdef inline bint is_admissible(const Criterion* criterion, double left) noexcept nogil:
    return (left >= criterion.least) & (criterion.n - left >= criterion.least)


cdef inline Py_ssize_t score_width(Width* width, const Criterion* criterion) noexcept nogil:
    return 1 if Width is One else criterion.width


cdef inline double score_split(
    Width* width, const Criterion* criterion, const double* left
) noexcept nogil:
    """The statistic (squared, for the maximum form) over n (n - 1), from [sum w, sum z]."""
    return size_of(criterion.form, left + 1, score_width(width, criterion)) / (
        left[0] * (criterion.n - left[0])
    )
