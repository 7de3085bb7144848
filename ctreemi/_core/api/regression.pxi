# A model tree's regressions, from Python.

cdef class TreeModel:
    """A model on these columns: y; the time, for Cox; an offset, if any; the terms; and the marker.

    The marker is imputed wherever another column is, and has a hole wherever one has. `tested`
    marks the intercept and each term.
    """

    cdef Workspace workspace
    cdef Columns columns
    cdef Specification model

    def __cinit__(self, Family family, Columns columns not None, bint has_offset, tested):
        cdef Py_ssize_t first = 1 + (family == COX) + has_offset, c
        cdef Specification* model = &self.model
        cdef const Column* column
        self.workspace, self.columns = Workspace(), columns
        model.family, model.n_terms = family, columns.count - first - 1
        model.n_tested = np.count_nonzero(tested)
        if not GAUSSIAN <= family <= COX or model.n_terms < 0 or not model.n_tested:
            raise ValueError("A model needs a family, an outcome, and something to test.")
        model.tested = <const uint8_t*>borrow(
            self.workspace, tested, cnp.NPY_BOOL, 1 + model.n_terms
        )
        model.y, model.terms = columns.columns, columns.columns + first
        model.time = columns.columns + 1 if family == COX else NULL
        model.offset = columns.columns + first - 1 if has_offset else NULL
        model.marker = model.terms + model.n_terms
        for c in range(columns.count):
            column = columns.columns + c
            if column.levels or not is_marked(column, model.marker, columns.n):
                raise ValueError("A model's columns must be numbers, with every hole marked.")


cdef bint is_marked(const Column* column, const Column* marker, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t row, j
    if column.complete:
        return True
    for row in range(n):
        if column.values[row] == column.values[row]:
            continue
        if marker.values[row] == marker.values[row]:
            return False
        if slot_of(marker, row) >= 0 and (slot_of(column, row) < 0 or not column.fills_complete):
            for j in range(column.m):
                if value_at(marker, row, j) == value_at(marker, row, j) and (
                    value_at(column, row, j) != value_at(column, row, j)
                ):
                    return False
    return True


def fit_regression(
    Family family, terms, y, offset, weights, times=None, double precision=0, bint scores=False
):
    """Fit to complete cases. `terms` is columns x cases, centred, and without the intercept.

    Return a Regression, in which that is column 0. A column with no coefficient has NaN, as Cox's
    intercept does. The covariance is the inverse of the information, without a linear model's
    residual variance. `precision` is that of a normal prior on each slope.
    """
    cdef Workspace workspace = Workspace()
    cdef Arena* arena = &workspace.arena
    cdef Py_ssize_t n = len(y), size = 1 + len(terms)
    cdef Cases cases
    cdef Estimate estimate
    memset(&cases, 0, sizeof(Cases))
    memset(&estimate, 0, sizeof(Estimate))
    reserve_cases(arena, &cases, n, size)
    cases.family, estimate.precision = family, precision
    copy_values(cases.y, borrow_doubles(workspace, y, n), n)
    copy_values(cases.offset, borrow_doubles(workspace, offset, n), n)
    copy_values(cases.weights, borrow_doubles(workspace, weights, n), n)
    copy_values(cases.times, borrow_doubles(workspace, times if family == COX else y, n), n)
    copy_values(cases.x + n, borrow_doubles(workspace, terms, n * (size - 1)), n * (size - 1))
    cdef Census census = take_census(cases.y, n * (4 + size), 0)
    if census.holes or census.huge or not (total_of(cases.weights, n) > 0 and precision >= 0):
        raise ValueError("A regression needs finite values, and a case with a weight.")
    with nogil:
        if family == COX:
            order_cases(arena, &cases)
        fit_cases(arena, &cases, &estimate)
    return export_regression(arena, &cases, &estimate, scores)


cdef object export_regression(
    Arena* arena, const Cases* cases, const Estimate* estimate, bint with_scores
):
    cdef Py_ssize_t n = cases.n, size = cases.size, a
    cdef Py_ssize_t count = 0 if estimate.separated else estimate.n_used
    cdef double* inverse = take_zeros(arena, count * (count + n))
    cdef double* own_scores = inverse + count * count
    for a in range(count):
        inverse[a * count + a] = 1
        solve_lower(estimate.lower, count, inverse + a * count)
        solve_transposed(estimate.lower, count, inverse + a * count)
    used = export(estimate.used, count, INT32)
    coefficients, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    coefficients[used] = export(estimate.coefficients, size, FLOAT64)[used]
    covariance[used[:, None], used] = export(inverse, count * count, FLOAT64).reshape(count, count)
    scores = np.zeros((size, n)) if with_scores else None
    if with_scores and count:
        take_score_residuals(arena, cases, estimate, own_scores)
        scores[used] = export(own_scores, count * n, FLOAT64).reshape(count, n)
    residuals = export(estimate.residuals, n, FLOAT64)
    return Regression(coefficients, covariance, residuals, scores, estimate.separated)
