# A model tree's h: each copy's score in a model that is fitted to its node.

cdef struct NodeModel:
    Influence influence
    Arena* arena
    const Specification* model
    Py_ssize_t n  # of the table's rows
    Column* columns  # with the marker's slots and holes
    # For each of the table's rows, or NULL. Set by its owner.
    const double* weights
    const double* further_term  # which is not tested
    Cases cases
    Estimate estimate


cdef NodeModel* new_node_model(
    Arena* arena, const Specification* model, Py_ssize_t n
) except NULL nogil:
    cdef NodeModel* own = <NodeModel*>allocate_zeroed(arena, sizeof(NodeModel))
    cdef const Column* marker = model.marker
    cdef Py_ssize_t n_fills = marker.n_imputed * marker.m, k
    cdef double* cells = reserve_doubles(arena, NULL, (n + n_fills) * model.n_tested)
    own.arena, own.model, own.n = arena, model, n
    own.columns = <Column*>reserve(arena, NULL, model.n_tested * sizeof(Column))
    for k in range(model.n_tested):
        own.columns[k] = marker[0]
        own.columns[k].values, own.columns[k].fills = cells, cells + n
        copy_values(cells, marker.values, n)
        if n_fills:
            copy_values(cells + n, marker.fills, n_fills)
        cells += n + n_fills
    own.influence = fixed_influence(own.columns, model.n_tested)
    own.influence.fill, own.influence.admits = fill_model_scores, admits_model
    own.influence.state = own
    return own


cdef const Influence* new_marker_influence(
    Arena* arena, const Specification* model
) except NULL nogil:
    """For a selector that takes the scores itself: only which copies have any."""
    cdef NodeModel* own = <NodeModel*>allocate_zeroed(arena, sizeof(NodeModel))
    own.arena, own.model, own.influence = arena, model, fixed_influence(model.marker, 1)
    own.influence.admits, own.influence.state = admits_model, own
    return &own.influence


cdef int fill_model_scores(void* state, const Entry* entries, Py_ssize_t count) except -1 nogil:
    """An entry is one case, unless the model's columns are imputed in its row."""
    cdef NodeModel* own = <NodeModel*>state
    cdef const Column* marker = own.model.marker
    cdef Py_ssize_t most = count, n = 0, e, row, slot, k, i
    cdef uint64_t mask
    if marker.slots != NULL:
        for e in range(count):
            most += count_bits(entries[e].mask) if marker.slots[entries[e].row] >= 0 else 0
    cdef int32_t* rows = take_ints(own.arena, 2 * most)
    cdef int32_t* imputations = rows + most
    cdef int64_t* places = <int64_t*>take(own.arena, most * sizeof(int64_t))  # in h's cells
    cdef double* weights = take_doubles(own.arena, most * own.model.n_tested)
    for e in range(count):
        row, mask = entries[e].row, observed_copies(marker, entries + e)
        slot = slot_of(marker, row)
        if slot < 0:
            rows[n], imputations[n], places[n] = row, 0, row
            weights[n] = entries[e].weight * count_bits(mask)
            n += mask != 0
            continue
        while mask:
            rows[n], imputations[n] = row, entries[e].first + lowest_bit(mask)
            places[n], weights[n] = own.n + slot * marker.m + imputations[n], entries[e].weight
            n, mask = n + 1, mask & (mask - 1)
    if n:
        fit_node_model(own, rows, imputations, weights, n)
        take_efficient_scores(own.arena, own.model, &own.cases, &own.estimate, weights)
    for k in range(own.model.n_tested):
        for i in range(n):
            (<double*>own.columns[k].values)[places[i]] = weights[k * n + i]
    return give_back(own.arena, rows)


cdef int fit_node_model(
    NodeModel* own, const int32_t* rows, const int32_t* imputations, const double* weights,
    Py_ssize_t n,
) except -1 nogil:
    cdef Cases* cases = &own.cases
    cdef Py_ssize_t i
    gather_cases(own.arena, own.model, rows, imputations, n, own.further_term != NULL, cases)
    copy_values(cases.weights, weights, n)
    if own.weights != NULL:
        for i in range(n):
            cases.weights[i] *= own.weights[rows[i]]
    if own.further_term != NULL:
        for i in range(n):
            column_of_cases(cases, cases.size)[i] = own.further_term[rows[i]]
        cases.size += 1
    return fit_cases(own.arena, cases, &own.estimate)


cdef int admits_model(
    void* state, const Entry* entries, Py_ssize_t count, const Column* divided, const Rule* rule,
    Py_ssize_t n_children,
) except -1 nogil:
    """Each child needs an outcome that varies, or an event; and a tested term that varies.

    As a rule the first few entries show that.
    """
    cdef const NodeModel* own = <const NodeModel*>state
    cdef const Specification* model = own.model
    cdef Py_ssize_t width = 1 + model.n_terms, e = 0, j, child, k
    cdef Py_ssize_t n_wanting = (2 if model.n_terms else 1) * n_children
    cdef double* firsts = take_doubles(own.arena, n_children * width)
    cdef uint8_t* shown = <uint8_t*>memset(take(own.arena, 2 * n_children), 0, 2 * n_children)
    cdef bint needs_event = model.family == POISSON or model.family == COX, differs
    cdef uint64_t mask
    cdef double value
    fill_with(firsts, NAN, n_children * width)
    while n_wanting and e < count:
        mask = observed_copies(model.marker, entries + e)
        while mask:
            j, mask = entries[e].first + lowest_bit(mask), mask & (mask - 1)
            child = child_of(rule, value_at(divided, entries[e].row, j))
            if child < 0:
                continue
            for k in range(width):
                value = value_at(model.terms + k - 1 if k else model.y, entries[e].row, j)
                firsts[child * width + k] = replace_nan(firsts[child * width + k], value)
                differs = value != firsts[child * width + k]
                if k:
                    differs = differs and model.tested[k]
                elif model.family != BINOMIAL:
                    differs = value > 0 or not needs_event
                if differs:
                    n_wanting -= not shown[2 * child + (k > 0)]
                    shown[2 * child + (k > 0)] = True
        e += 1
    give_back(own.arena, firsts)
    return n_wanting == 0
