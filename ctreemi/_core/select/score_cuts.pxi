# A cut searched on the rows' scores, where a step is sharp and no imputed value blurs it.
#
# A row enters with the weight |w| and the outcome w r / |w|, so that its weight may be negative.

cdef enum:
    MOST_COMPONENTS_CUT = 20


# What the best of many cuts explains by chance, in chi-square for each component.
cdef double CHANCE_GAIN_OF_VALUES = 3
cdef double CHANCE_GAIN_OF_LEVEL = 0.75


cdef struct ScoreCutter:
    Sample sample  # of the observed cells, under the scores
    Controls controls
    Column* columns  # the sample's
    double* scores  # n x q, by the table's rows
    Splitter splitter
    Node* node


cdef inline bint can_cut_on_scores(const Sample* sample, const Controls* controls) noexcept nogil:
    """Entropy needs classes, and a light level or a child for each is judged on the stack."""
    return sample.q <= MOST_COMPONENTS_CUT and not (
        controls.split_form == ENTROPY or controls.multiway or controls.mincatsize
    )


cdef Column observed_column(const Column* column) noexcept nogil:
    """With each imputed cell a hole again."""
    cdef Column observed = column[0]
    observed.slots, observed.m, observed.n_imputed = NULL, 1, 0
    return observed


cdef ScoreCutter* new_score_cutter(
    const Sample* stack, const Controls* controls, Py_ssize_t q
) except NULL nogil:
    cdef Arena* arena = stack.arena
    cdef Py_ssize_t n = stack.table.n, p = stack.table.p, c
    cdef ScoreCutter* own = <ScoreCutter*>allocate_zeroed(arena, sizeof(ScoreCutter))
    cdef Column* columns = <Column*>allocate_zeroed(arena, (p + q) * sizeof(Column))
    own.columns, own.scores = columns, reserve_doubles(arena, NULL, n * q)
    for c in range(p):
        columns[c] = observed_column(stack.table.predictors + c)
    for c in range(q):
        columns[p + c].values, columns[p + c].m = own.scores + c * n, 1
    cdef Table table = make_table(columns, n, 1, p)
    cdef Influence influence = fixed_influence(columns + p, q)
    init_sample(&own.sample, arena, &table, &influence)
    own.controls.split_form = controls.split_form
    init_splitter(&own.splitter, &own.sample, &own.controls)
    own.node = new_node(&own.sample)
    return own


cdef int enter_scores(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, double n_rows
) except -1 nogil:
    """The weights are scaled to the node's `n_rows`."""
    cdef const Sample* sample = &own.sample
    cdef Node* node = own.node
    cdef const int32_t* rows = locale.membership.rows
    cdef const double* weights = outlook.weights
    cdef Py_ssize_t n = locale.n, count = 0, i, k
    cdef double scale = n_rows / total_of(weights, n)
    cdef double* scores
    reserve_entries(sample, node, n)
    for i in range(n):
        node.entries[count] = Entry(1, weights[i] * scale, rows[i], 0)
        count += weights[i] > 0
    node.count = count
    for k in range(sample.q):
        scores = own.scores + k * sample.table.n
        for i in range(n):
            scores[rows[i]] = outlook.scores[k * n + i] / max(weights[i], 1e-300)
    centre_outcome(sample, node)
    centre_variable(sample, node, v)
    return 0


cdef int cut_on_scores(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, double n_rows,
    double least, Split* split,
) except -1 nogil:
    """Return whether there is a cut that gives each child `least` of the node's `n_rows`."""
    enter_scores(own, locale, v, outlook, n_rows)
    split.score = ANY_SCORE
    return find_split(&own.splitter, own.node, v, least, split)


cdef double share_explained(
    const ScoreCutter* own, const Locale* locale, const Outlook* outlook, double n_rows,
    const Split* split,
) noexcept nogil:
    """Of the variance, beyond chance, by a cut whose search had weights that add up to `n_rows`."""
    cdef Py_ssize_t n = locale.n, levels = own.sample.table.predictors[split.variable].levels
    cdef double by_chance = CHANCE_GAIN_OF_LEVEL * levels if levels else CHANCE_GAIN_OF_VALUES
    cdef double total = total_of(outlook.weights, n)
    cdef double n_effective = total * total / long_dot(outlook.weights, outlook.weights, n)
    return split.score * n_rows - by_chance * own.sample.q / n_effective


cdef int weigh_on_stack(const Node* node, Split* split) except -1 nogil:
    """Give a cut the weights of the node's own copies. The grower would also sum their outcomes."""
    cdef const Column* column = node.sample.table.predictors + split.variable
    cdef Arena* arena = node.sample.arena
    cdef Py_ssize_t count = node.count, n_aside = 0, e, i, j
    cdef int32_t* aside = take_ints(arena, count)
    cdef double* values = take_doubles(arena, count)
    cdef double* weights = take_doubles(arena, count)
    cdef Rule rule = split.rule
    cdef const Entry* entry
    cdef const double* fills
    cdef uint64_t on_left, placed
    cdef int32_t child
    for e in range(count):
        entry, aside[n_aside] = node.entries + e, e
        values[e], weights[e] = column.values[entry.row], entry.weight * count_bits(entry.mask)
        n_aside += values[e] != values[e]
    for e in range(count):
        child = child_of(&rule, values[e])
        values[e], weights[e] = weights[e] * (child == 0), weights[e] * (child >= 0)
    cdef double left = total_of(values, count), covered = total_of(weights, count)
    for i in range(n_aside):
        entry, on_left, placed = node.entries + aside[i], 0, 0
        if slot_of(column, entry.row) < 0:
            continue
        fills = fills_of(column, entry)
        for j in range(min(column.m - entry.first, 64)):
            child = child_of(&rule, fills[j])
            on_left |= <uint64_t>(child == 0) << j
            placed |= <uint64_t>(child >= 0) << j
        left += entry.weight * count_bits(entry.mask & on_left)
        covered += entry.weight * count_bits(entry.mask & placed)
    split.left, split.covered, split.weighed = left, covered, True
    return give_back(arena, aside)
