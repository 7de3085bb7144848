# The predictor with the best split, and no test. The table has no holes, and one imputation.
#
# Every predictor is searched in every node, so the numeric ones are sorted once for each tree. A
# node's rows are then a run in each one's order, which a split divides in two.

cdef struct Run:
    Py_ssize_t start, count


cdef struct Greedy:
    Selector selector
    double root_impurity
    const Sample* sample
    Py_ssize_t n_numeric, n_rows
    int32_t* orders  # n_numeric x n_rows
    Run* runs  # for each record


# A split must remove this share of the root's impurity, as in mice's `cart`.
cdef double LEAST_GAIN = 1e-4


cdef Selector* new_greedy(
    const Sample* sample, const Controls* controls, Fitted* fitted
) except NULL nogil:
    cdef Selector* selector = new_selector(sizeof(Greedy), sample, controls, fitted)
    cdef Greedy* own = <Greedy*>selector
    cdef Py_ssize_t v
    selector.begin, selector.choose = begin_greedily, choose_greedily
    selector.follow, selector.may_subtract = follow_greedily, True
    selector.splitter.subsets.most_enumerated = MOST_LEVELS_ENUMERATED_GREEDILY
    own.sample = sample
    for v in range(sample.table.p):
        own.n_numeric += not sample.table.predictors[v].levels
    return selector


cdef int take_greedy_orders(Selector* selector, Py_ssize_t most_rows) except -1 nogil:
    """Scratch for one tree, which must be taken before it grows. An imputer has a selector for each
    column, and they would need too much if each kept its own.
    """
    cdef Greedy* own = <Greedy*>selector
    own.orders = take_ints(own.sample.arena, own.n_numeric * most_rows)
    return 0


cdef int begin_greedily(Selector* selector, Node* root, uint64_t seed) except -1 nogil:
    cdef Greedy* own = <Greedy*>selector
    cdef const Sample* sample = root.sample
    cdef double* values = take_doubles(sample.arena, root.count)
    cdef int32_t* order = own.orders
    cdef Py_ssize_t k, v, i
    own.root_impurity = 0
    for k in range(sample.q):
        own.root_impurity += outcome_squares(sample, root.sums, k)
    own.runs = <Run*>reserve(sample.arena, own.runs, sizeof(Run))
    own.runs[0], own.n_rows = Run(0, root.count), root.count
    for v in range(sample.table.p):
        if sample.table.predictors[v].levels:
            continue
        copy_entry_cells(sample.table.predictors + v, root.entries, 0, root.count, values, NULL)
        sort_observed(sample.arena, values, root.count, order)
        for i in range(root.count):
            order[i] = root.entries[order[i]].row
        order += root.count
        note_work(sample.arena, 20 * root.count)
    return give_back(sample.arena, values)


cdef int choose_greedily(
    Selector* selector, Node* node, Record* record, Split* split
) except -1 nogil:
    if not describe_node(node, selector.controls.split_form, &selector.splitter.spread):
        return False
    split.score = LEAST_GAIN * (<Greedy*>selector).root_impurity / record.weight
    if node.sample.q == 1:
        return search_every_predictor(<One*>NULL, <Greedy*>selector, node, record, split)
    return search_every_predictor(<Several*>NULL, <Greedy*>selector, node, record, split)


cdef int search_every_predictor(
    Width* width, Greedy* own, Node* node, const Record* record, Split* split
) except -1 nogil:
    cdef const Sample* sample = node.sample
    cdef const Controls* controls = own.selector.controls
    cdef Splitter* splitter = &own.selector.splitter
    cdef CutSearch* search = &splitter.cuts
    cdef const Spread* spread = &splitter.spread
    cdef double least = least_child(controls, record.weight)
    cdef Criterion criterion = make_criterion(controls.split_form, spread.width, spread.n, least)
    cdef const int32_t* order = own.orders + own.runs[record - own.selector.fitted.records].start
    cdef const double* moments
    cdef double* item
    cdef bint found = False
    cdef Py_ssize_t v, e
    search.criterion = criterion
    reserve_items(search, sample.table.n)  # by row, so that they serve every predictor
    for e in range(node.count):
        moments = node.moments + e * n_moments(width, sample)
        item = search.items + node.entries[e].row * item_size(width, search)
        item[1] = moments[0]
        standardise(width, sample, spread, moments[0], moments + 1, item + 2)
    for v in range(sample.table.p):
        if sample.table.predictors[v].levels:
            found |= find_split(splitter, node, v, least, split)
            continue
        begin_cuts(search, criterion, split.score)
        scan_sorted(width, search, order, node.count, sample.table.predictors[v].values, 1)
        order += own.n_rows
        if accept_cut(splitter, False, split):
            complete_split(splitter, node, v, split)
            found = True
    note_work(sample.arena, 2 * node.count * own.n_numeric * spread.width)
    return found


cdef int follow_greedily(Selector* selector, Py_ssize_t number, Py_ssize_t first) except -1 nogil:
    cdef Greedy* own = <Greedy*>selector
    cdef Arena* arena = own.sample.arena
    cdef const Record* records = selector.fitted.records
    cdef Run run = own.runs[number]
    own.runs = <Run*>reserve(arena, own.runs, (first + 2) * sizeof(Run))
    own.runs[first] = own.runs[first + 1] = Run(0, 0)
    if not own.n_numeric or not (
        may_split(selector.controls, records + first)
        or may_split(selector.controls, records + first + 1)
    ):
        return 0
    cdef Rule rule = rule_of(records + number, selector.fitted)
    cdef const double* values = own.sample.table.predictors[records[number].variable].values
    cdef uint8_t* sides = <uint8_t*>take(arena, own.sample.table.n)
    cdef int32_t* spare = take_ints(arena, run.count)
    cdef int32_t* order = own.orders + run.start
    cdef Py_ssize_t n_left = 0, k
    for k in range(run.count):
        sides[order[k]] = child_of(&rule, values[order[k]])
    for k in range(own.n_numeric):
        n_left = divide_rows(order + k * own.n_rows, run.count, sides, spare)
    own.runs[first] = Run(run.start, n_left)
    own.runs[first + 1] = Run(run.start + n_left, run.count - n_left)
    return give_back(arena, sides)


cdef inline Py_ssize_t divide_rows(
    int32_t* rows, Py_ssize_t count, const uint8_t* sides, int32_t* spare
) noexcept nogil:
    """Put those of side 0 first, each side in its old order, and return their number."""
    cdef Py_ssize_t n_right = 0, i
    cdef int32_t row
    for i in range(count):
        row = rows[i]
        rows[i - n_right] = spare[n_right] = row
        n_right += sides[row]
    memcpy(rows + count - n_right, spare, n_right * sizeof(int32_t))
    return count - n_right
