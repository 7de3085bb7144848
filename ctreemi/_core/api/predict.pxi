# Placing new rows, from Python.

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
        0 < predictor.sources[v].levels <= predictor.fitted.n_routes - route
    ):
        raise ValueError("The tree's splits are damaged.")
    return 0


cdef int read_tree(
    Workspace workspace, structure, dict values, Py_ssize_t n, Predictor* predictor
) except -1:
    """Return whether every split sends what it cannot place to one child."""
    nodes, variables = structure.nodes, structure.predictors
    cdef Py_ssize_t count = len(nodes), i, k
    cdef Fitted* fitted = &predictor.fitted
    cdef const Record* record
    cdef bint plain = True
    fitted.records = <Record*>borrow_nodes(workspace, nodes)
    fitted.routes = <int32_t*>borrow_records(workspace, structure.routes, INT32)
    fitted.surrogates = <Surrogate*>borrow_records(workspace, structure.surrogates, SURROGATE)
    fitted.n_routes, fitted.n_surrogates = len(structure.routes), len(structure.surrogates)
    fitted.seed = structure.seed
    predictor.tasks = <Task*>reserve(&workspace.arena, NULL, count * sizeof(Task))
    predictor.sources = <Source*>allocate_zeroed(&workspace.arena, len(variables) * sizeof(Source))
    for i in range(count):
        record = fitted.records + i
        if record.n_children == 0:
            continue
        plain = plain and has_one_default(record)
        read_predictor(workspace, record.variable, record.route, variables, values, n, predictor)
        if record.n_surrogates and not (
            0 <= record.surrogates <= fitted.n_surrogates - record.n_surrogates
        ):
            raise ValueError("The tree's surrogates are damaged.")
        for k in range(record.surrogates, record.surrogates + record.n_surrogates):
            read_predictor(
                workspace, fitted.surrogates[k].variable, fitted.surrogates[k].route, variables,
                values, n, predictor,
            )
    return plain


cdef int check_new_values(
    const double* values, Py_ssize_t n, Py_ssize_t levels, object variable
) except -1:
    """Unlike a training column, a few new rows may well be tiny throughout."""
    cdef Census census = take_census(values, n, levels)
    census.nonzero = 0
    return refuse_extremes(census, variable.name)


def find_leaves(structure, dict values, Py_ssize_t n, bint use_defaults=True):
    """Return each row's leaf, counted from 0; or, if some split has surrogates or no one default
    child, a PLACED record for each leaf that a row reaches. `values` maps a predictor's number to
    its column. Without `use_defaults`, the first kind of result is None if it took a default child.
    """
    cdef Workspace workspace = Workspace()
    cdef Predictor* predictor = <Predictor*>reserve(&workspace.arena, NULL, sizeof(Predictor))
    cdef bint plain = read_tree(workspace, structure, values, n, predictor)
    cdef Py_ssize_t p = len(structure.predictors), start = 0, count, v, row
    cdef cnp.ndarray result = np.empty(n if plain else 0, np.int64)
    cdef int64_t* leaves = <int64_t*>cnp.PyArray_DATA(result)
    cdef Source* source
    cdef Walk walk
    predictor.met_hole = False
    with nogil:
        init_walk(&walk, &workspace.arena, predictor.fitted.records, p)
        while start < n:
            count = min(n - start, ROWS_PER_BLOCK)
            for v in range(p):
                source = predictor.sources + v
                if source.data == NULL:
                    continue
                if not load_block(source, start, count):
                    with gil:
                        check_new_values(
                            source.block, count, source.levels, structure.predictors[v]
                        )
                walk.columns[v].values = source.block - start
            if plain:
                place_block(predictor, count, leaves + start)
            else:
                for row in range(start, start + count):
                    walk_row(&walk, predictor, row)
            note_work(&workspace.arena, 20 * count)
            start += count
    if predictor.met_hole and not use_defaults:
        return None
    return result if plain else export(walk.found, walk.count, PLACED)
