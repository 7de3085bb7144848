# A table's observed cells, as ranks and as features.

cdef enum:
    MOST_LEVELS_AS_FEATURES = 12


cdef double FEATURE_LIMIT = 3  # in standard deviations


cdef int init_evidence(
    Evidence* evidence, const Sample* sample, const Controls* controls, const Background* background
) except -1 nogil:
    """Complete zeroed evidence."""
    evidence.outcomes, evidence.n_outcomes = sample.influence.columns, sample.influence.n_columns
    evidence.width = sample.q
    evidence.distrusts_variance = background.sampling.weights != NULL
    return gather_evidence(evidence, sample, controls, background)


cdef int init_model_evidence(
    Evidence* evidence, const Sample* sample, const Controls* controls,
    const Background* background, const Specification* model,
) except -1 nogil:
    """Complete zeroed evidence. The model's columns stand together, from y to its marker."""
    cdef Py_ssize_t i
    if background.sampling.clusters == NULL:
        with gil:
            raise ValueError("A model tree needs clusters, if only one for each row.")
    evidence.outcomes, evidence.n_outcomes = model.y, model.marker + 1 - model.y
    evidence.width, evidence.distrusts_variance = model.n_tested, True
    gather_evidence(evidence, sample, controls, background)
    for i in range(evidence.n):
        evidence.has_outcome[i] *= model.marker.values[i] == model.marker.values[i]
    return 0


cdef int gather_evidence(
    Evidence* evidence, const Sample* sample, const Controls* controls, const Background* background
) except -1 nogil:
    cdef Arena* arena = sample.arena
    cdef const Sampling* sampling = &background.sampling
    cdef const Column* auxiliaries = background.auxiliaries
    cdef Py_ssize_t n = sample.table.n, p = sample.table.p, count = evidence.n_outcomes, c
    cdef Py_ssize_t n_auxiliaries = background.n_auxiliaries
    evidence.arena, evidence.n, evidence.p = arena, n, p
    evidence.predictors = sample.table.predictors
    evidence.has_auxiliaries = n_auxiliaries > 0 or sampling.clusters != NULL
    evidence.holes = <Holes*>allocate_zeroed(arena, (p + count) * sizeof(Holes))
    evidence.blocks, evidence.sampling = controls.blocks, sampling[0]
    cdef Py_ssize_t n_groups = max(controls.n_blocks, sampling.n_clusters)
    evidence.local_number = reserve_ints(arena, NULL, n_groups)
    memset(evidence.local_number, 0xFF, n_groups * sizeof(int32_t))
    order_outcomes(evidence)
    evidence.ranks = reserve_doubles(arena, NULL, n * p)
    evidence.knot_rows = reserve_ints(arena, NULL, KNOTS * p)
    for c in range(p):
        if evidence.predictors[c].levels:
            copy_values(evidence.ranks + c * n, evidence.predictors[c].values, n)
        else:
            rank_predictor(evidence, c)

    cdef Features* features = &evidence.features
    cdef Py_ssize_t most = (
        count_features(evidence.outcomes, count) + count_features(evidence.predictors, p)
        + count_features(auxiliaries, n_auxiliaries)
    )
    features.n = features.stride = n
    features.values = reserve_doubles(arena, NULL, n * most)
    features.about = <Feature*>reserve(arena, NULL, most * sizeof(Feature))
    for c in range(count):
        add_features(evidence, evidence.outcomes + c, evidence.outcomes[c].values, OF_OUTCOME)
    features.n_of_outcomes = features.count
    for c in range(p):
        add_features(evidence, evidence.predictors + c, evidence.ranks + c * n, OF_PREDICTOR)
    for c in range(n_auxiliaries):
        add_features(evidence, auxiliaries + c, auxiliaries[c].values, OF_BOTH)
    add_groups_of_design(evidence)
    return note_work(arena, 20 * n * most)


cdef inline Py_ssize_t total_width(const Evidence* evidence) noexcept nogil:
    """The number of components of h."""
    return evidence.width


cdef int order_outcomes(Evidence* evidence) except -1 nogil:
    cdef Arena* arena = evidence.arena
    cdef Py_ssize_t count = evidence.n_outcomes, c, i
    cdef double* n_holes = take_zeros(arena, count)
    cdef const double* values
    evidence.has_outcome = <double*>allocate_zeroed(arena, evidence.n * sizeof(double))
    evidence.outcome_order = reserve_ints(arena, NULL, count)
    evidence.components_at = <Py_ssize_t*>allocate_zeroed(arena, (count + 1) * sizeof(Py_ssize_t))
    for c in range(count):
        evidence.outcome_order[c], values = c, evidence.outcomes[c].values
        evidence.components_at[c + 1] = (
            evidence.components_at[c] + components_of(evidence.outcomes + c)
        )
        for i in range(evidence.n):
            evidence.has_outcome[i] = 1 if values[i] == values[i] else evidence.has_outcome[i]
        n_holes[c] = evidence.n - count_numbers(values, evidence.n)
    if evidence.sampling.weights != NULL:
        for i in range(evidence.n):
            evidence.has_outcome[i] *= evidence.sampling.weights[i] > 0
    sort_by_keys(arena, evidence.outcome_order, count, n_holes, 1)
    return give_back(arena, n_holes)


cdef int rank_predictor(Evidence* evidence, Py_ssize_t v) except -1 nogil:
    cdef Py_ssize_t n = evidence.n, start = 0, stop, i
    cdef const double* values = evidence.predictors[v].values
    cdef double* ranks = evidence.ranks + v * n
    cdef int32_t* order = take_ints(evidence.arena, n)
    cdef Py_ssize_t count = sort_observed(evidence.arena, values, n, order)
    cdef double rank
    fill_with(ranks, NAN, n)
    while start < count:
        stop = start + 1
        while stop < count and values[order[stop]] == values[order[start]]:
            stop += 1
        rank = <double>(start + stop - count) / count
        for i in range(start, stop):
            ranks[order[i]] = rank
        start = stop
    if count:
        for i in range(KNOTS):
            evidence.knot_rows[v * KNOTS + i] = order[i * (count - 1) // (KNOTS - 1)]
    return give_back(evidence.arena, order)


cdef inline double stretched(double rank) noexcept nogil:
    """Nearly the normal quantile of a rank, so that a line in it fits a bell-shaped column."""
    return 1.2 * rank * (1 + rank * rank * rank * rank)


cdef inline Py_ssize_t n_features_of(const Column* column) noexcept nogil:
    if column.levels <= 2:
        return 1
    return column.levels if column.levels <= MOST_LEVELS_AS_FEATURES else 0


cdef Py_ssize_t count_features(const Column* columns, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t c, total = 0
    for c in range(count):
        total += n_features_of(columns + c)
    return total


cdef int add_features(
    Evidence* evidence, const Column* column, const double* source, Role role
) except -1 nogil:
    cdef Features* features = &evidence.features
    cdef Py_ssize_t n = features.n, level, i
    if not n_features_of(column):
        return add_groups_of_column(evidence, column, role)
    cdef double* raw = take_doubles(evidence.arena, n)
    cdef double code
    for level in range(n_features_of(column)):
        if column.levels:
            code = level
            for i in range(n):
                raw[i] = (1.0 if source[i] == code else 0.0) + 0 * source[i]  # which keeps a hole
        elif role == OF_PREDICTOR:
            for i in range(n):
                raw[i] = stretched(source[i])
        else:
            copy_values(raw, source, n)
        standardise_feature(
            raw, n, INFINITY if column.levels else FEATURE_LIMIT,
            features.values + features.count * n,
        )
        features.about[features.count].column, features.about[features.count].role = column, role
        features.about[features.count].is_number = column.levels == 0
        features.count += 1
    return give_back(evidence.arena, raw)


cdef void standardise_feature(
    const double* source, Py_ssize_t n, double limit, double* values
) noexcept nogil:
    """About one of its own values first, so that a constant gives exact zeros."""
    cdef Py_ssize_t i = 0, count = count_numbers(source, n)
    cdef double origin, mean, scale
    while i < n and source[i] != source[i]:
        i += 1
    origin = source[i] if i < n else 0
    for i in range(n):
        values[i] = replace_nan(source[i] - origin, 0)
    mean = total_of(values, n) / max(count, 1)
    for i in range(n):
        values[i] = replace_nan(source[i] - origin - mean, 0)
    scale = long_dot(values, values, n)
    scale = sqrt(count / scale) if scale > 0 else 0
    for i in range(n):
        values[i] = min(max(values[i] * scale, -limit), limit)
