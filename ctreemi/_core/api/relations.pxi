# What the imputer's plan needs to know of several columns: totals, near copies and mixing.

cdef const double** borrow_each(Workspace workspace, object arrays, Py_ssize_t n) except NULL:
    cdef Py_ssize_t count = len(arrays), j
    cdef const double** found = <const double**>reserve(
        &workspace.arena, NULL, count * sizeof(double*)
    )
    for j in range(count):
        found[j] = borrow_doubles(workspace, arrays[j], n)
    return found


def complete_rows(arrays, Py_ssize_t stride, Py_ssize_t most):
    """Columns x rows: among every `stride`th row, the first `most` that have no hole."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t p = len(arrays), n = len(arrays[0]), count = 0, row = 0, i, j
    cdef const double** columns = borrow_each(workspace, arrays, n)
    cdef Py_ssize_t* rows = <Py_ssize_t*>reserve(
        &workspace.arena, NULL, max(min(n, most), 0) * sizeof(Py_ssize_t)
    )
    while row < n and count < most:
        j = 0
        while j < p and columns[j][row] == columns[j][row]:
            j += 1
        rows[count] = row
        count += j == p
        row += min(max(stride, 1), n)
    cdef cnp.ndarray result = np.empty((p, count))
    cdef double* cells = <double*>cnp.PyArray_DATA(result)
    for j in range(p):
        for i in range(count):
            cells[j * count + i] = columns[j][rows[i]]
    return result


def ridged_correlations(table, double ridge):
    """Of columns x rows, with `ridge` added to the diagonal. A constant is related to nothing."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t p, n, i, j
    p, n = table.shape
    if not (0 < p < 1 << 30 and 0 < n < 1 << 30):
        raise ValueError("Correlations need from 1 to 2**30 rows and columns.")
    cdef const double* values = borrow_doubles(workspace, table, p * n)
    cdef double* centred = reserve_doubles(&workspace.arena, NULL, p * n + p)
    cdef double* scales = centred + p * n
    cdef cnp.ndarray result = np.zeros((p, p))
    cdef double* products = <double*>cnp.PyArray_DATA(result)
    cdef double mean
    for j in range(p):
        # About its first value first, so that a constant becomes exactly 0.
        for i in range(j * n, (j + 1) * n):
            centred[i] = values[i] - values[j * n]
        mean = total_of(centred + j * n, n) / n
        for i in range(j * n, (j + 1) * n):
            centred[i] -= mean
    multiply_add(b"T", b"N", 1, centred, n, centred, n, products, p, p, p, n)
    for j in range(p):
        scales[j] = sqrt(products[j * p + j]) + SMALLEST_SCALE
    for j in range(p):
        products[j * p + j] = 1 + ridge
        for i in range(j + 1, p):
            products[j * p + i] /= scales[i] * scales[j]
            products[i * p + j] = products[j * p + i]
    return result


def largest_inflation(correlations):
    """The largest diagonal cell of their inverse: inf if there is none, and NaN if one is NaN."""
    cdef Workspace workspace = Workspace()
    cdef Arena* arena = &workspace.arena
    cdef Py_ssize_t p = len(correlations), j, k
    cdef const double* given = borrow_doubles(workspace, correlations, p * p)
    cdef double* lower = reserve_doubles(arena, NULL, p * p)
    cdef double* x = <double*>allocate_zeroed(arena, p * sizeof(double))
    cdef double largest = 0
    if count_numbers(given, p * p) < p * p:
        return NAN
    copy_values(lower, given, p * p)
    if factor_independent(arena, lower, p, x, reserve_ints(arena, NULL, p)) < p:
        return INFINITY
    for j in range(p):
        # Column j of the factor's inverse, which is 0 above the diagonal.
        fill_zero(x, p)
        x[j] = 1
        for k in range(j, p):
            x[k] /= lower[k * p + k]
            add_scaled(x + k + 1, -x[k], lower + k * p + k + 1, p - k - 1)
        largest = max(largest, dot(x, x, p))
        note_work(arena, p * p)
    return largest


cdef struct Gappy:
    double* values  # less their mean, with 0 for a hole
    double* seen  # 1 or 0
    double squares


cdef void centre_gappy(
    Gappy* column, const double* values, Py_ssize_t n, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        column.seen[i] = values[i * stride] == values[i * stride]
        column.values[i] = replace_nan(values[i * stride], 0)
    cdef double mean = total_of(column.values, n) / max(total_of(column.seen, n), 1)
    add_scaled(column.values, -mean, column.seen, n)
    column.squares = long_dot(column.values, column.values, n)


cdef bint is_near_copy(
    const Gappy* a, const Gappy* b, Py_ssize_t n, double least, double fewest
) noexcept nogil:
    """More rows only add to what a line leaves unexplained, so a few rule out most pairs."""
    cdef double count = 0, x = 0, y = 0, xx = 0, yy = 0, xy = 0
    cdef double spread_x = 0, spread_y = 0, explained = 0, shared
    cdef Py_ssize_t start = 0, size
    while start < n:
        size = min(max(start, 32), n - start)
        count += dot(a.seen + start, b.seen + start, size)
        x += dot(a.values + start, b.seen + start, size)
        y += dot(b.values + start, a.seen + start, size)
        xx += weighted_squares(a.values + start, b.seen + start, size)
        yy += weighted_squares(b.values + start, a.seen + start, size)
        xy += dot(a.values + start, b.values + start, size)
        start += size
        if count == 0:
            continue
        spread_x, spread_y, shared = xx - x * x / count, yy - y * y / count, xy - x * y / count
        explained = shared * (shared / spread_x) if spread_x > 0 else 0
        if spread_y - explained > (1 - least * least) * b.squares:
            return False
    # What is left of a spread below this is rounding.
    if count < fewest or not (spread_x > 1e-9 * xx and spread_y > 1e-9 * yy):
        return False
    return explained > least * least * spread_y


def near_copies(arrays, Py_ssize_t stride, double least, Py_ssize_t fewest):
    """Pairs (i, j), with i < j, whose |r| exceeds `least` in the `fewest` rows or more that have
    both. Only every `stride`th row is read.
    """
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t p = len(arrays), n_rows = len(arrays[0]), i, j
    cdef const double** given = borrow_each(workspace, arrays, n_rows)
    stride = max(min(stride, n_rows), 1)
    cdef Py_ssize_t n = (n_rows + stride - 1) // stride
    cdef Gappy* columns = <Gappy*>reserve(&workspace.arena, NULL, p * sizeof(Gappy))
    cdef double* cells = reserve_doubles(&workspace.arena, NULL, 2 * p * n)
    for j in range(p):
        columns[j].values, columns[j].seen = cells + 2 * j * n, cells + (2 * j + 1) * n
        centre_gappy(columns + j, given[j], n, stride)
    pairs = []
    for i in range(p):
        for j in range(i + 1, p):
            if is_near_copy(columns + i, columns + j, n, least, fewest):
                pairs.append((i, j))
        note_work(&workspace.arena, p * n)
    return pairs


def chain_distances(fills, earlier):
    """For holes x chains, and the first chains a sweep earlier: the sums of squares by which those
    chains moved, and by which each lies from the next.
    """
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t n, m = fills.shape[1], watched, i, j
    n, watched = earlier.shape
    if not 0 < watched <= m:
        raise ValueError("The earlier fills must be those of some of the chains.")
    cdef const double* now = borrow_doubles(workspace, fills, n * m)
    cdef const double* before = borrow_doubles(workspace, earlier, n * watched)
    cdef double moved = 0, apart = 0, row_moved, row_apart
    for i in range(n):
        row_moved, row_apart = (now[0] - before[0]) ** 2, 0
        for j in range(1, watched):
            row_moved += (now[j] - before[j]) ** 2
            row_apart += (now[j] - now[j - 1]) ** 2
        moved += row_moved
        apart += row_apart
        now += m
        before += watched
    return moved, apart
