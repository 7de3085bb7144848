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
    Fitted fitted
    Source* sources
    Task* tasks
    bint met_hole  # some split could not place some row
    int32_t rows[ROWS_PER_BLOCK]
    int32_t others[ROWS_PER_BLOCK]


cdef inline Py_ssize_t bring_child_first(
    int32_t* rows, Py_ssize_t count, const double* values, Rule rule, int32_t child,
    bint takes_unplaced, int32_t* others, bint* met_hole,
) noexcept nogil:
    cdef Py_ssize_t i, taken = 0
    cdef int32_t row, found, signs = 0, also = -1 if takes_unplaced else child
    for i in range(count):
        row = rows[i]
        found = child_of(&rule, values[row])
        rows[taken] = others[i - taken] = row
        taken += (found == child) | (found == also)
        signs |= found
    met_hole[0] |= signs < 0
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
        record = predictor.fitted.records + task.node
        if not record.n_children:
            for i in range(task.start, task.stop):
                leaves[predictor.rows[i]] = task.node
        node = task.node + 1
        for child in range(record.n_children):
            stop = task.stop
            if child + 1 < record.n_children:
                stop = task.start + bring_child_first(
                    predictor.rows + task.start, task.stop - task.start,
                    predictor.sources[record.variable].block,
                    rule_of(record, &predictor.fitted), child,
                    child == record.default_child, predictor.others, &predictor.met_hole,
                )
            if stop > task.start:
                predictor.tasks[pending] = Task(node, task.start, stop)
                pending += 1
            task.start, node = stop, predictor.fitted.records[node].end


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


cdef struct Walk:
    # Rows go down one by one where surrogates, chance or fractions may place them.
    Arena* arena
    Column* columns  # the block at hand, indexed by the row's own position
    Py_ssize_t* first_child  # of each node, in `children` and `shares`
    int32_t* children
    double* shares
    Placed* pending
    Placed* found
    Py_ssize_t count


cdef int init_walk(Walk* walk, Arena* arena, const Record* records, Py_ssize_t p) except -1 nogil:
    cdef Py_ssize_t count = records[0].end, i, child, filled = 0
    walk.arena, walk.found, walk.count = arena, NULL, 0
    walk.columns = <Column*>allocate_zeroed(arena, p * sizeof(Column))
    walk.first_child = <Py_ssize_t*>reserve(arena, NULL, count * sizeof(Py_ssize_t))
    walk.children = reserve_ints(arena, NULL, count)
    walk.shares = reserve_doubles(arena, NULL, count)
    walk.pending = <Placed*>reserve(arena, NULL, count * sizeof(Placed))
    for i in range(count):
        walk.first_child[i], child = filled, i + 1
        while child < records[i].end:
            walk.children[filled], walk.shares[filled] = child, records[child].share
            filled, child = filled + 1, records[child].end
    return 0


cdef int walk_row(Walk* walk, const Predictor* predictor, Py_ssize_t row) except -1 nogil:
    cdef Py_ssize_t pending = 1, first, child, k
    cdef const Record* record
    cdef Placed at
    walk.pending[0] = Placed(row, 0, 1)
    while pending:
        pending -= 1
        at = walk.pending[pending]
        record, first = predictor.fitted.records + at.node, walk.first_child[at.node]
        if not record.n_children:
            walk.found = <Placed*>reserve(walk.arena, walk.found, (walk.count + 1) * sizeof(Placed))
            walk.found[walk.count] = at
            walk.count += 1
            continue
        child = place_copy(record, &predictor.fitted, walk.columns, walk.shares + first, row, 0)
        if child != EVERY_CHILD:
            child = min(child, record.n_children - 1)
            walk.pending[pending] = Placed(row, walk.children[first + child], at.weight)
            pending += 1
            continue
        for k in range(first + record.n_children - 1, first - 1, -1):
            walk.pending[pending] = Placed(row, walk.children[k], at.weight * walk.shares[k])
            pending += 1
    return 0
