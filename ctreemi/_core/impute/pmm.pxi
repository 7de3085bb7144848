# `pmm`: predictive mean matching, of type 1. Donors are scored by the estimated coefficients and
# recipients by drawn ones, and each recipient copies one of the donors nearest to it.

cdef struct Donors:
    Py_ssize_t count, n_buckets, margin
    double* storage
    double* keys  # the sorted predictions, with `margin` infinities at each end
    int32_t* rows
    int32_t* starts  # of each bucket in `keys`
    int32_t* spare
    double* unsorted
    double low, scale
    uint64_t resample


cdef struct Matching:
    Donors own
    Donors* donors
    double* loadings


cdef enum:
    BUCKETS_PER_DONOR = 2
    SCORING_ROUNDS = 4


cdef inline int32_t bucket_of(const Donors* donors, double key) noexcept nogil:
    return <int32_t>min(max((key - donors.low) * donors.scale, 0.0), donors.n_buckets - 1.0)


cdef int sort_donors(
    Arena* arena, Donors* donors, const double* predictions, const int32_t* rows, Py_ssize_t count,
    Py_ssize_t margin,
) except -1 nogil:
    """Deal the donors into buckets, which leaves them nearly sorted and indexes them too."""
    cdef Py_ssize_t n_buckets = BUCKETS_PER_DONOR * count, i, j, b
    donors.count, donors.n_buckets, donors.margin = count, n_buckets, margin
    donors.storage = reserve_doubles(arena, donors.storage, 2 * (count + margin))
    donors.rows = reserve_ints(arena, donors.rows, 2 * count + n_buckets + 2)
    cdef double* keys = donors.storage + margin
    cdef double* unsorted = keys + count + margin
    cdef int32_t* sorted_rows = donors.rows
    cdef int32_t* buckets = sorted_rows + count
    cdef int32_t* starts = buckets + count
    donors.keys, donors.starts = keys, starts
    for i in range(margin):
        keys[-1 - i], keys[count + i] = -INFINITY, INFINITY

    cdef double low = INFINITY, high = -INFINITY, key
    for i in range(count):
        unsorted[i] = predictions[rows[i]]
        low, high = min(low, unsorted[i]), max(high, unsorted[i])
    donors.low, donors.scale = low, n_buckets / max(high - low, 1e-200)
    cdef Donors fixed = donors[0]
    for i in range(count):
        buckets[i] = bucket_of(&fixed, unsorted[i])
    memset(starts, 0, (n_buckets + 2) * sizeof(int32_t))
    for i in range(count):
        starts[buckets[i] + 2] += 1
    cdef int32_t total = 0, fullest = 0, row
    for b in range(n_buckets + 2):
        fullest = max(fullest, starts[b])
        total += starts[b]
        starts[b] = total
    for i in range(count):
        j = starts[buckets[i] + 1]
        starts[buckets[i] + 1] = j + 1
        keys[j], sorted_rows[j] = unsorted[i], rows[i]

    for b in range(n_buckets if fullest > 2 * INSERTION_SORT_LIMIT else 0):
        if starts[b + 1] - starts[b] > 2 * INSERTION_SORT_LIMIT:
            merge_sort(sorted_rows + starts[b], starts[b + 1] - starts[b], predictions, 1, buckets)
            for i in range(starts[b], starts[b + 1]):
                keys[i] = predictions[sorted_rows[i]]
    for i in range(1, count):
        key, row, j = keys[i], sorted_rows[i], i
        while keys[j - 1] > key:
            keys[j], sorted_rows[j] = keys[j - 1], sorted_rows[j - 1]
            j -= 1
        keys[j], sorted_rows[j] = key, row
    return 0


cdef inline Py_ssize_t count_below(const Donors* donors, double key, bint or_equal) noexcept nogil:
    cdef Py_ssize_t bucket = bucket_of(donors, key), middle
    cdef Py_ssize_t low = donors.starts[bucket], high = donors.starts[bucket + 1]
    while low < high:
        middle = (low + high) // 2
        if donors.keys[middle] < key or or_equal and donors.keys[middle] == key:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Py_ssize_t match_donor(const Donors* donors, double key, uint64_t seed) noexcept nogil:
    """Return the place of one of the `margin` nearest donors."""
    cdef Random random
    cdef const double* keys = donors.keys
    cdef Py_ssize_t size = donors.margin, above = count_below(donors, key, False), i
    cdef Py_ssize_t chosen = above - size, run
    random.state = seed
    for i in range(size):
        chosen += key - keys[above - size + i] > keys[above + i] - key
    chosen = min(max(chosen, 0), donors.count - size) + draw_below(&random, size)
    if (keys[chosen - 1] != keys[chosen]) & (keys[chosen + 1] != keys[chosen]):
        return chosen
    # Among many tied donors the drawn coefficients carry no uncertainty, so a bootstrap must.
    above = count_below(donors, keys[chosen], False)
    run = count_below(donors, keys[chosen], True) - above
    if run > size:
        return above + bootstrap_draw(donors.resample + above * <uint64_t>1000003, &random, run)
    return above + draw_below(&random, run)


cdef void score_levels(Chain* chain, const Field* target, double* loadings) noexcept nogil:
    """Score each level by its mean prediction. Repeated, this nears the scores that the
    predictors explain best.
    """
    cdef double* counts = loadings + target.levels
    cdef Py_ssize_t i, level
    fill_zero(loadings, 2 * target.levels)
    for i in range(target.n_observed):
        level = <Py_ssize_t>target.values[target.rows[i]]
        loadings[level] += chain.predictions[target.rows[i]]
        counts[level] += 1
    cdef double base = loadings[0] / max(counts[0], 1), largest = 0
    for level in range(1, target.levels):
        loadings[level - 1] = loadings[level] / max(counts[level], 1) - base
        largest = max(largest, fabs(loadings[level - 1]))
    for i in range(target.n_terms):
        loadings[i] = loadings[i] / largest if largest > 1e-12 else i + 1


cdef int fit_pmm(Chain* chain, Model* model) except -1 nogil:
    cdef Matching* matching = <Matching*>model.state
    cdef const Field* target = model.target
    cdef Py_ssize_t n = chain.plan.rows.n, t, round
    cdef double residual = 0
    factor_predictors(chain, model)
    matching.loadings = reserve_doubles(chain.arena, matching.loadings, 2 * target.levels + 1)
    chain.predictions = reserve_doubles(chain.arena, chain.predictions, n)
    for t in range(target.n_terms):
        matching.loadings[t] = t + 1
    for round in range(SCORING_ROUNDS if target.nominal and target.n_terms > 1 else 1):
        if round:
            score_levels(chain, target, matching.loadings)
        residual = least_squares(chain, model, matching.loadings, chain.scratch)
        fill_zero(chain.predictions, n)
        add_columns(
            chain.predictions, n, chain.table.terms, n, model.terms, chain.scratch, model.n_terms
        )
    draw_coefficients(chain, model, chain.scratch, residual)
    if chain.refits and chain.shared == NULL:
        chain.shared = &matching.own
    matching.donors = <Donors*>chain.shared if chain.refits else &matching.own
    matching.donors.resample = next_bits(&chain.random.state)
    sort_donors(
        chain.arena, matching.donors, chain.predictions, target.rows, target.n_observed,
        min(model.step.donors, target.n_observed),
    )
    return note_work(chain.arena, n * (10 + model.n_terms))


cdef int draw_pmm(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Donors donors = (<Matching*>model.state).donors[0]
    cdef const double* keys = predict_recipients(chain, model, recipients, 1)
    cdef Py_ssize_t i, donor
    for i in range(recipients.count):
        donor = match_donor(&donors, keys[i], recipients.seeds[i])
        values[i] = model.target.values[donors.rows[donor]]
    return 0
