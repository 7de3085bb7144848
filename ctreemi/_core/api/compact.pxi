# From M whole copies of a column, or from scattered cells, to its compact form.

def compact(copies, Py_ssize_t n, known_holes=None):
    """Return (values, rows, fills): the cells that differ, or are known holes, go to the fills."""
    cdef Workspace workspace = Workspace()
    cdef Py_ssize_t m = len(copies), j, i, count = 0
    if m == 0:
        raise ValueError("There is no imputation.")
    cdef const double** columns = <const double**>reserve(&workspace.arena, NULL, m * sizeof(void*))
    for j in range(m):
        columns[j] = borrow_doubles(workspace, copies[j], n)
    cdef int64_t* differs = <int64_t*>allocate_zeroed(&workspace.arena, n * sizeof(int64_t))
    cdef const uint8_t* holes
    if known_holes is not None:
        holes = <const uint8_t*>borrow(workspace, known_holes, cnp.NPY_BOOL, n)
        for i in range(n):
            differs[i] = holes[i] and columns[0][i] == columns[0][i]
    cdef Py_ssize_t* rows = <Py_ssize_t*>reserve(&workspace.arena, NULL, n * sizeof(Py_ssize_t))
    cdef const double* first = columns[0]
    cdef const double* other
    with nogil:
        for j in range(1, m):
            other = columns[j]
            for i in range(n):
                differs[i] |= (first[i] != other[i]) & (
                    (first[i] == first[i]) | (other[i] == other[i])
                )
        for i in range(n):
            rows[count] = i
            count += differs[i]
    cdef cnp.ndarray values = export(first, n, FLOAT64)
    cdef cnp.ndarray fills = np.empty((count, m))
    cdef double* kept = <double*>cnp.PyArray_DATA(values)
    cdef double* filled = <double*>cnp.PyArray_DATA(fills)
    with nogil:
        for i in range(count):
            kept[rows[i]] = NAN
            for j in range(m):
                filled[i * m + j] = columns[j][rows[i]]
    return values, export(rows, count, np.dtype(np.intp)), fills


def unstrided(list arrays):
    """Columns of floats, with a copy in place of each one whose cells are not side by side.

    Those of a table that is held by rows share their cache lines, so they are copied in tiles.
    """
    cdef list result = list(arrays), pairs = []
    cdef cnp.ndarray source, copy
    cdef Py_ssize_t longest = 0, tile = 1024, start = 0, stride, i
    for i, source in enumerate(arrays):
        if source.ndim != 1 or source.dtype != FLOAT64:
            raise ValueError("Expected columns of floats.")
        if not cnp.PyArray_IS_C_CONTIGUOUS(source):
            result[i] = np.empty(source.shape[0])
            pairs.append((source, result[i]))
            longest = max(longest, source.shape[0])
    cdef const char* cells
    cdef double* values
    while start < longest:
        for source, copy in pairs:
            cells, stride = cnp.PyArray_BYTES(source), source.strides[0]
            values = <double*>cnp.PyArray_DATA(copy)
            for i in range(start, min(start + tile, source.shape[0])):
                memcpy(values + i, cells + i * stride, sizeof(double))
        start += tile
    return result
