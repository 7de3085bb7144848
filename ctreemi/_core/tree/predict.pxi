# Placing rows in leaves. A block of rows small enough for the cache goes down the tree together,
# so that each split is one loop without branches.

cdef enum:
    ROWS_PER_BLOCK = 4096


cdef struct Source:
    const char* data  # NULL for a predictor that the tree does not use
    Py_ssize_t stride
    Py_ssize_t levels
    const double* block  # the rows at hand, contiguous
    double* buffer


cdef struct Task:
    int32_t node
    int32_t start  # its rows, in the block's array of them
    int32_t stop


cdef struct Predictor:
    const Record* records
    const int32_t* routes
    Source* sources
    Task* tasks
    int32_t rows[ROWS_PER_BLOCK]
    int32_t others[ROWS_PER_BLOCK]


cdef inline Py_ssize_t bring_child_first(
    int32_t* rows, Py_ssize_t count, const double* values, Rule rule, int32_t child,
    bint takes_unplaced, int32_t* others,
) noexcept nogil:
    cdef Py_ssize_t i, taken = 0
    cdef int32_t row, found, also = -1 if takes_unplaced else child
    for i in range(count):
        row = rows[i]
        found = child_of(&rule, values[row])
        rows[taken] = others[i - taken] = row
        taken += (found == child) | (found == also)
    memcpy(rows + taken, others, (count - taken) * sizeof(int32_t))
    return taken


cdef void place_block(Predictor* predictor, Py_ssize_t count, int64_t* leaves) noexcept nogil:
    cdef Py_ssize_t pending = 1, i, stop, child, node
    cdef const Record* record
    cdef Task task
    for i in range(count):
        predictor.rows[i] = i
    predictor.tasks[0] = Task(0, 0, count)
    while pending:
        pending -= 1
        task = predictor.tasks[pending]
        record = predictor.records + task.node
        if not record.n_children:
            for i in range(task.start, task.stop):
                leaves[predictor.rows[i]] = task.node
        node = task.node + 1
        for child in range(record.n_children):
            stop = task.stop
            if child + 1 < record.n_children:
                stop = task.start + bring_child_first(
                    predictor.rows + task.start, task.stop - task.start,
                    predictor.sources[record.variable].block, rule_of(record, predictor.routes),
                    child, child == record.default_child, predictor.others,
                )
            if stop > task.start:
                predictor.tasks[pending] = Task(node, task.start, stop)
                pending += 1
            task.start, node = stop, predictor.records[node].end


cdef inline bint load_block(Source* source, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Return whether the values are usable: finite, and a level's code if nominal."""
    cdef Py_ssize_t i
    cdef int64_t bad = 0
    cdef double low = 0 if source.levels else -LARGEST_VALUE
    cdef double high = source.levels - 1 if source.levels else LARGEST_VALUE
    source.block = <const double*>(source.data + start * source.stride)
    if source.stride != sizeof(double):
        for i in range(count):
            source.buffer[i] = (<const double*>(source.data + (start + i) * source.stride))[0]
        source.block = source.buffer
    for i in range(count):
        bad += (source.block[i] < low) | (source.block[i] > high)
    return bad == 0


cdef int read_source(
    Workspace workspace, object variable, object values, Py_ssize_t n, Source* source
) except -1:
    cdef cnp.ndarray array = cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_ALIGNED)
    if array.ndim != 1 or array.shape[0] != n:
        raise ValueError(f"Column {variable.name!r} should have {n} values.")
    workspace.arrays.append(array)
    source.data, source.stride = cnp.PyArray_BYTES(array), array.strides[0]
    source.levels = variable.n_nominal_levels
    source.buffer = reserve_doubles(&workspace.arena, NULL, min(n, ROWS_PER_BLOCK))
    return 0


def find_leaves(nodes, routes, variables, dict values, Py_ssize_t n):
    """Return each row's leaf, counted from 0. `values` maps a predictor's number to its column."""
    cdef Workspace workspace = Workspace()
    cdef Predictor* predictor = <Predictor*>reserve(&workspace.arena, NULL, sizeof(Predictor))
    cdef Py_ssize_t p = len(variables), n_routes = len(routes), v, i
    predictor.records = borrow_nodes(workspace, nodes)
    predictor.routes = <const int32_t*>borrow_records(workspace, routes, INT32)
    predictor.tasks = <Task*>reserve(&workspace.arena, NULL, len(nodes) * sizeof(Task))
    predictor.sources = <Source*>allocate_zeroed(&workspace.arena, p * sizeof(Source))
    cdef const Record* record
    for i in range(len(nodes)):
        record = predictor.records + i
        v = record.variable
        if v < 0:
            continue
        if v < p and predictor.sources[v].data == NULL:
            read_source(workspace, variables[v], values[v], n, predictor.sources + v)
        if v >= p or record.route >= 0 and not (
            0 < predictor.sources[v].levels <= n_routes - record.route
        ):
            raise ValueError("The tree's splits are damaged.")

    cdef cnp.ndarray result = np.empty(n, np.int64)
    cdef int64_t* leaves = <int64_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t start = 0, count
    cdef Source* source
    with nogil:
        while start < n:
            count = min(n - start, ROWS_PER_BLOCK)
            for v in range(p):
                source = predictor.sources + v
                if source.data != NULL and not load_block(source, start, count):
                    with gil:
                        refuse_extremes(
                            take_census(source.block, count, source.levels), variables[v].name
                        )
            place_block(predictor, count, leaves + start)
            note_work(&workspace.arena, 20 * count)
            start += count
    return result
