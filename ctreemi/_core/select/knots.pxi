# An imputed value's rank, interpolated between quantiles of the observed values.

cdef enum:
    KNOT_CELLS = 1024


cdef struct Knots:
    double values[KNOTS]
    double ranks[KNOTS]
    double slopes[KNOTS]
    # Their range is cut into cells of equal width, and a search starts from its value's cell.
    double cells_per_unit
    uint8_t first_tried[KNOT_CELLS + 1]


cdef inline Py_ssize_t cell_among(const Knots* knots, double x) noexcept nogil:
    return <Py_ssize_t>((x - knots.values[0]) * knots.cells_per_unit)


cdef void place_knots(const Evidence* evidence, Py_ssize_t v, Knots* knots) noexcept nogil:
    """Some row has predictor v."""
    cdef const int32_t* rows = evidence.knot_rows + v * KNOTS
    cdef Py_ssize_t k, start = 0, stop
    gather_rows(evidence.predictors[v].values, rows, KNOTS, knots.values)
    gather_rows(evidence.ranks + v * evidence.n, rows, KNOTS, knots.ranks)
    knots.cells_per_unit = KNOT_CELLS / max(knots.values[KNOTS - 1] - knots.values[0], 1e-300)
    for k in range(KNOTS - 1):
        knots.slopes[k] = (knots.ranks[k + 1] - knots.ranks[k]) / max(
            knots.values[k + 1] - knots.values[k], 1e-300
        )
        stop = cell_among(knots, knots.values[k + 1]) + 1
        memset(&knots.first_tried[0] + start, k, stop - start)
        start = stop


cdef inline double interpolated_rank(const Knots* knots, double x) noexcept nogil:
    """A hole is given the lowest."""
    x = min(x if x > knots.values[0] else knots.values[0], knots.values[KNOTS - 1])
    cdef Py_ssize_t at = knots.first_tried[cell_among(knots, x)]
    at += knots.values[at + 1] < x  # as a rule the only step, and so with no branch
    while knots.values[at + 1] < x:
        at += 1
    return knots.ranks[at] + knots.slopes[at] * (x - knots.values[at])
