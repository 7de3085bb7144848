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
    cdef Py_ssize_t n = locale.n, i, k, row
    cdef double total = total_of(outlook.weights, n)
    reserve_entries(sample, node, n)
    node.count = 0
    for i in range(n):
        if outlook.weights[i] > 0:
            row = locale.membership.rows[i]
            node.entries[node.count] = Entry(1, outlook.weights[i] * (n_rows / total), row, 0)
            node.count += 1
            for k in range(sample.q):
                own.scores[k * sample.table.n + row] = (
                    outlook.scores[k * n + i] / outlook.weights[i]
                )
    centre_outcome(sample, node)
    centre_variable(sample, node, v)
    return 0


cdef int cut_on_scores(
    ScoreCutter* own, const Locale* locale, Py_ssize_t v, const Outlook* outlook, double n_rows,
    double least, Split* split, double* share,
) except -1 nogil:
    """Return whether there is a cut, and set the share of variance that it explains beyond chance.

    Each child needs `least` of the node's `n_rows`.
    """
    cdef Py_ssize_t n = locale.n, levels = own.sample.table.predictors[v].levels
    enter_scores(own, locale, v, outlook, n_rows)
    split.score = ANY_SCORE
    if not find_split(&own.splitter, own.node, v, least, split):
        return False
    cdef double by_chance = CHANCE_GAIN_OF_LEVEL * levels if levels else CHANCE_GAIN_OF_VALUES
    cdef double total = total_of(outlook.weights, n)
    cdef double n_effective = total * total / long_dot(outlook.weights, outlook.weights, n)
    share[0] = split.score * n_rows - by_chance * own.sample.q / n_effective
    return True
