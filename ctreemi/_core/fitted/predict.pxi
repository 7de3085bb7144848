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
    Rules rules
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
                    predictor.sources[record.variable].block,
                    rule_of(record, predictor.rules.routes), child,
                    child == record.default_child, predictor.others,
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


cdef int read_predictor(
    Workspace workspace, Py_ssize_t v, Py_ssize_t route, variables, dict values, Py_ssize_t n,
    Predictor* predictor,
) except -1:
    cdef bint known = 0 <= v < len(variables)
    if known and predictor.sources[v].data == NULL:
        read_source(workspace, variables[v], values[v], n, predictor.sources + v)
    if not known or route >= 0 and not (
        0 < predictor.sources[v].levels <= predictor.rules.n_routes - route
    ):
        raise ValueError("The tree's splits are damaged.")
    return 0


cdef int read_tree(
    Workspace workspace, structure, dict values, Py_ssize_t n, Predictor* predictor
) except -1:
    """Return whether every split sends what it cannot place to one child."""
    nodes, variables = structure.nodes, structure.predictors
    cdef Py_ssize_t count = len(nodes), i, k
    cdef Rules* rules = &predictor.rules
    cdef const Record* record
    cdef bint plain = True
    predictor.records = borrow_nodes(workspace, nodes)
    rules.routes = <int32_t*>borrow_records(workspace, structure.routes, INT32)
    rules.surrogates = <Surrogate*>borrow_records(workspace, structure.surrogates, SURROGATE)
    rules.n_routes, rules.n_surrogates = len(structure.routes), len(structure.surrogates)
    rules.seed = structure.seed
    predictor.tasks = <Task*>reserve(&workspace.arena, NULL, count * sizeof(Task))
    predictor.sources = <Source*>allocate_zeroed(&workspace.arena, len(variables) * sizeof(Source))
    for i in range(count):
        record = predictor.records + i
        if record.n_children == 0:
            continue
        plain = plain and has_one_default(record)
        read_predictor(workspace, record.variable, record.route, variables, values, n, predictor)
        if record.n_surrogates and not (
            0 <= record.surrogates <= rules.n_surrogates - record.n_surrogates
        ):
            raise ValueError("The tree's surrogates are damaged.")
        for k in range(record.surrogates, record.surrogates + record.n_surrogates):
            read_predictor(
                workspace, rules.surrogates[k].variable, rules.surrogates[k].route, variables,
                values, n, predictor,
            )
    return plain


cdef struct Placed:
    int64_t row
    int64_t node
    double weight


PLACED = np.dtype([("row", "i8"), ("node", "i8"), ("weight", "f8")])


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
        record, first = predictor.records + at.node, walk.first_child[at.node]
        if not record.n_children:
            walk.found = <Placed*>reserve(walk.arena, walk.found, (walk.count + 1) * sizeof(Placed))
            walk.found[walk.count] = at
            walk.count += 1
            continue
        child = place_copy(record, &predictor.rules, walk.columns, walk.shares + first, row, 0)
        if child != EVERY_CHILD:
            child = min(child, record.n_children - 1)
            walk.pending[pending] = Placed(row, walk.children[first + child], at.weight)
            pending += 1
            continue
        for k in range(first + record.n_children - 1, first - 1, -1):
            walk.pending[pending] = Placed(row, walk.children[k], at.weight * walk.shares[k])
            pending += 1
    return 0


def find_leaves(structure, dict values, Py_ssize_t n):
    """Return each row's leaf, counted from 0; or, if some split has surrogates or no one default
    child, a PLACED record for each leaf that a row reaches. `values` maps a predictor's number to
    its column.
    """
    cdef Workspace workspace = Workspace()
    cdef Predictor* predictor = <Predictor*>reserve(&workspace.arena, NULL, sizeof(Predictor))
    cdef bint plain = read_tree(workspace, structure, values, n, predictor)
    cdef Py_ssize_t p = len(structure.predictors), start = 0, count, v, row
    cdef cnp.ndarray result = np.empty(n if plain else 0, np.int64)
    cdef int64_t* leaves = <int64_t*>cnp.PyArray_DATA(result)
    cdef Source* source
    cdef Walk walk
    with nogil:
        init_walk(&walk, &workspace.arena, predictor.records, p)
        while start < n:
            count = min(n - start, ROWS_PER_BLOCK)
            for v in range(p):
                source = predictor.sources + v
                if source.data == NULL:
                    continue
                if not load_block(source, start, count):
                    with gil:
                        refuse_extremes(
                            take_census(source.block, count, source.levels),
                            structure.predictors[v].name,
                        )
                walk.columns[v].values = source.block - start
            if plain:
                place_block(predictor, count, leaves + start)
            for row in range(start, start if plain else start + count):
                walk_row(&walk, predictor, row)
            note_work(&workspace.arena, 20 * count)
            start += count
    return result if plain else export(walk.found, walk.count, PLACED)
