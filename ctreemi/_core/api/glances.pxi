# Quick looks at one column. For a small table, each of NumPy's calls takes longer than all of this.

def codes_as_floats(codes):
    """A category's codes, with NaN for the -1 that marks a hole."""
    cdef cnp.ndarray result = cnp.PyArray_FROM_OTF(
        codes, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY
    )
    cdef double* values = <double*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(result)):
        values[i] = NAN if values[i] < 0 else values[i]
    return result


def count_nan(array):
    cdef cnp.ndarray held = contiguous(array, cnp.NPY_FLOAT64)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(held)
    return n - count_numbers(<const double*>cnp.PyArray_DATA(held), n)


def glance_at(array, Py_ssize_t n_levels):
    """Return the rows of its holes; its first value, or NaN; whether any other differs from that;
    whether any is infinite; and a list with the size of each level.
    """
    cdef cnp.ndarray held = contiguous(array, cnp.NPY_FLOAT64)
    cdef const double* values = <const double*>cnp.PyArray_DATA(held)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(held), n_holes = 0, n_equal = 0, n_infinite = 0, i = 0
    cdef double first = NAN
    while i < n and first != first:
        first = values[i]
        i += 1
    for i in range(n):
        n_holes += values[i] != values[i]
        n_equal += values[i] == first
        n_infinite += fabs(values[i]) == INFINITY
    sizes = sizes_of_levels(values, n, n_levels) if n_levels > 0 else []
    return rows_with_nan(values, n_holes), first, n_holes + n_equal < n, n_infinite > 0, sizes


cdef cnp.ndarray rows_with_nan(const double* values, cnp.npy_intp count):
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, False)
    cdef Py_ssize_t* rows = <Py_ssize_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t found = 0, i = 0
    while found < count:
        rows[found] = i
        found += values[i] != values[i]
        i += 1
    return result


cdef list sizes_of_levels(const double* values, Py_ssize_t n, Py_ssize_t n_levels):
    cdef Workspace workspace = Workspace()
    cdef int64_t* sizes = <int64_t*>allocate_zeroed(
        &workspace.arena, (n_levels + 1) * sizeof(int64_t)
    )
    cdef Py_ssize_t i
    if take_census(values, n, n_levels).bad_codes:
        raise ValueError("A categorical column holds a code that is not one of its levels.")
    for i in range(n):
        sizes[<Py_ssize_t>replace_nan(values[i], n_levels)] += 1
    return [sizes[i] for i in range(n_levels)]


def is_measured(array):
    """Whether it holds floats, and has a fraction in its first cell or else in its last."""
    if not cnp.PyArray_Check(array):
        return False
    cdef cnp.ndarray cells = array
    if cells.ndim != 1 or not cells.shape[0] or cells.dtype != FLOAT64:
        return False
    cdef double first, last
    memcpy(&first, cnp.PyArray_GETPTR1(cells, 0), sizeof(double))
    memcpy(&last, cnp.PyArray_GETPTR1(cells, cells.shape[0] - 1), sizeof(double))
    return first > floor(first) or last > floor(last)


def count_matches(cnp.ndarray cells not None, cnp.ndarray rows not None):
    """For rows as 2 x pairings x pairs: in how many pairs of each pairing the two cells agree.

    They are compared by their bytes, so that a hole matches a hole.
    """
    if (
        cells.ndim != 1 or cnp.PyArray_ITEMSIZE(cells) > 8 or rows.ndim != 3 or rows.shape[0] != 2
        or cnp.PyArray_TYPE(rows) != cnp.NPY_INTP or not cnp.PyArray_ISCARRAY_RO(rows)
    ):
        raise ValueError("Expected one column, and positions as 2 x pairings x pairs.")
    cdef const Py_ssize_t* first = <const Py_ssize_t*>cnp.PyArray_DATA(rows)
    cdef const Py_ssize_t* second = first + rows.shape[1] * rows.shape[2]
    cdef const char* data = cnp.PyArray_BYTES(cells)
    cdef Py_ssize_t stride = cells.strides[0], size = cnp.PyArray_ITEMSIZE(cells), count, k, i
    counts = []
    for k in range(rows.shape[1]):
        count = 0
        for i in range(k * rows.shape[2], (k + 1) * rows.shape[2]):
            if not (0 <= first[i] < cells.shape[0] and 0 <= second[i] < cells.shape[0]):
                raise ValueError("A position lies outside the column.")
            count += same_bytes(data + first[i] * stride, data + second[i] * stride, size)
        counts.append(count)
    return counts


cdef inline bint same_bytes(const char* a, const char* b, Py_ssize_t size) noexcept nogil:
    cdef uint64_t first = 0, second = 0
    if size == 8:  # a size that the compiler knows needs no call
        memcpy(&first, a, 8)
        memcpy(&second, b, 8)
    else:
        memcpy(&first, a, size)
        memcpy(&second, b, size)
    return first == second
