# Sharing rows among the leaves: a row that a split cannot place takes every child, by the chances
# of the split's side model (see _tree/prediction/side_models.py). A block of rows goes down the
# tree together, so that each step is a loop without branches.

cdef enum:
    SHARED_ROWS_PER_BLOCK = 1024
    MOST_SIDE_TERMS = 10  # so at most 1,024 patterns of holes

cdef double SIDE_TERM_REACH = 3  # in standard deviations. A number further out counts as this far
cdef double LEAST_ROW_SHARE = 1e-4  # that is followed further down


cdef struct SideModel:
    Py_ssize_t n_terms
    const Py_ssize_t* variables
    const Py_ssize_t* levels  # -1 for a number
    const double* centres
    const double* scales
    const double* means  # terms x children; NULL if the split has no model
    const double* covariance
    int32_t* starts  # by pattern of known terms, its place in `slopes`; 0 until it is met


cdef struct RowPart:
    double share
    int32_t row
    int32_t place  # in its block


cdef struct Arrival:
    Py_ssize_t node
    Py_ssize_t count
    RowPart* parts


cdef struct Sharing:
    Arena* arena
    Fitted fitted
    SideModel* models  # of each node
    const double* sizes  # of each node
    const double** columns  # NULL for a predictor that the rows lack
    Py_ssize_t n
    uint8_t* reads  # predictors x rows, to mark the cells that are read; or NULL
    # For each pattern that was met, and each child but the first: the slopes of its log odds
    # against the first, and then the intercept.
    double* slopes
    Py_ssize_t n_slopes
    Arrival* pending  # a stack. Its places keep their buffers
    Py_ssize_t* leaf_numbers  # of each node
    # What has reached the leaves.
    Py_ssize_t* found_rows
    Py_ssize_t* found_leaves
    double* found_shares
    Py_ssize_t n_found


cdef inline void standardise_term(
    double* values, Py_ssize_t count, Py_ssize_t level, double centre, double scale
) noexcept nogil:
    """A hole stays NaN."""
    cdef double x, inverse = 1 / scale, reach = SIDE_TERM_REACH, code = level
    cdef double inside = (1 - centre) * inverse, outside = -centre * inverse
    cdef Py_ssize_t i
    if level < 0:
        for i in range(count):
            x = (values[i] - centre) * inverse
            x = reach if x > reach else x
            values[i] = -reach if x < -reach else x
    else:
        for i in range(count):
            x = inside if values[i] == code else outside
            values[i] = x if values[i] == values[i] else NAN


cdef int add_pattern(Sharing* sharing, Py_ssize_t node, int64_t pattern) except -1 nogil:
    """The linear discriminant of the terms that the pattern has."""
    cdef const Record* records = sharing.fitted.records
    cdef SideModel* model = sharing.models + node
    cdef Py_ssize_t k = model.n_terms, n_children = records[node].n_children, child = node + 1
    cdef Py_ssize_t start = sharing.n_slopes, size = 0, a, b, c
    cdef int32_t known[MOST_SIDE_TERMS]
    cdef int32_t kept[MOST_SIDE_TERMS]
    cdef double floors[MOST_SIDE_TERMS]
    cdef double gaps[MOST_SIDE_TERMS]
    cdef double lower[MOST_SIDE_TERMS * MOST_SIDE_TERMS]
    cdef const double* means
    cdef double* slopes
    for a in range(k):
        known[size], floors[size] = a, 0
        size += pattern >> a & 1
    for a in range(size):
        for b in range(size):
            lower[a * size + b] = model.covariance[known[a] * k + known[b]]
    size = factor_independent(sharing.arena, lower, size, floors, kept)
    sharing.n_slopes += (n_children - 1) * (k + 1)
    if sharing.n_slopes >= 1LL << 31:
        with gil:
            raise MemoryError("The rows have too many patterns of holes. Predict fewer at once.")
    sharing.slopes = reserve_doubles(sharing.arena, sharing.slopes, sharing.n_slopes)
    for c in range(1, n_children):
        child, slopes = records[child].end, sharing.slopes + start + (c - 1) * (k + 1)
        for a in range(size):
            means = model.means + known[kept[a]] * n_children
            gaps[a] = means[c] - means[0]
        solve_lower(lower, size, gaps, 1)
        solve_transposed(lower, size, gaps, 1)
        fill_zero(slopes, k)
        slopes[k] = log(max(sharing.sizes[child], 1e-300) / max(sharing.sizes[node + 1], 1e-300))
        for a in range(size):
            means = model.means + known[kept[a]] * n_children
            slopes[known[kept[a]]] = gaps[a]
            slopes[k] -= gaps[a] * (means[c] + means[0]) / 2
    model.starts[pattern] = start
    return 0


cdef inline void gather_part_cells(
    Sharing* sharing, Py_ssize_t v, const RowPart* parts, Py_ssize_t count, double* cells
) noexcept nogil:
    cdef const double* column = sharing.columns[v]
    cdef Py_ssize_t i
    if column == NULL:
        fill_with(cells, NAN, count)
        return
    for i in range(count):
        cells[i] = column[parts[i].row]
    if sharing.reads != NULL:
        for i in range(count):
            sharing.reads[v * sharing.n + parts[i].row] = 1


cdef int find_log_odds(
    Sharing* sharing, Py_ssize_t node, const RowPart* parts, Py_ssize_t count, double* log_odds
) except -1 nogil:
    """Children x parts, against the first child."""
    cdef SideModel* model = sharing.models + node
    cdef Py_ssize_t k = model.n_terms, i, t, c
    cdef double* scores = take_doubles(sharing.arena, k * count)
    cdef int64_t* patterns = <int64_t*>take_zeros(sharing.arena, count)
    cdef int32_t* starts = take_ints(sharing.arena, count)
    cdef const double* slopes
    cdef double* own
    cdef double* odds
    cdef double total
    if model.starts == NULL:
        model.starts = <int32_t*>allocate_zeroed(sharing.arena, sizeof(int32_t) << k)
    for t in range(k):
        own = scores + t * count
        gather_part_cells(sharing, model.variables[t], parts, count, own)
        standardise_term(own, count, model.levels[t], model.centres[t], model.scales[t])
        for i in range(count):
            patterns[i] |= (1LL << t) if own[i] == own[i] else 0
            own[i] = replace_nan(own[i], 0)
    for i in range(count):
        if not model.starts[patterns[i]]:
            add_pattern(sharing, node, patterns[i])
        starts[i] = model.starts[patterns[i]]
    fill_zero(log_odds, count)
    for c in range(1, sharing.fitted.records[node].n_children):
        slopes, odds = sharing.slopes + (c - 1) * (k + 1), log_odds + c * count
        for i in range(count):
            total = slopes[starts[i] + k]
            for t in range(k):
                total += scores[t * count + i] * slopes[starts[i] + t]
            odds[i] = total
    return give_back(sharing.arena, scores)


cdef int divide_shares(
    Arena* arena, const RowPart* parts, Py_ssize_t count, Py_ssize_t n_children, double* shares
) except -1 nogil:
    """Turn log odds, children x parts, into shares. Those too small to follow become 0, but never
    the likeliest child's, so that no row is lost.
    """
    cdef double* tops = take_zeros(arena, 2 * count)
    cdef double* totals = tops + count
    cdef double* own
    cdef double share, least = LEAST_ROW_SHARE
    cdef Py_ssize_t i, c
    for c in range(1, n_children):
        own = shares + c * count
        for i in range(count):
            tops[i] = max(tops[i], own[i])
    for c in range(n_children):
        own = shares + c * count
        for i in range(count):
            own[i] = bounded_exp(own[i] - tops[i])
            totals[i] += own[i]
    for i in range(count):
        tops[i] = parts[i].share / totals[i]
    for c in range(n_children):
        own = shares + c * count
        for i in range(count):
            share = own[i] * tops[i]
            own[i] = share if share >= min(tops[i], least) else 0
    return give_back(arena, tops)


cdef Py_ssize_t pass_down(Sharing* sharing, Arrival at, Arrival* children) except -1 nogil:
    """Fill in an arrival for each child that some row reaches, and return their number."""
    cdef Arena* arena = sharing.arena
    cdef const Record* split = sharing.fitted.records + at.node
    cdef Rule rule = rule_of(split, &sharing.fitted)
    cdef double* cells = take_doubles(arena, at.count)
    cdef int32_t* sides = take_ints(arena, at.count)
    cdef RowPart* holes = <RowPart*>take(arena, at.count * sizeof(RowPart))
    cdef Py_ssize_t n_holes = 0, n_reached = 0, node = at.node + 1, count, i, c
    cdef RowPart* parts
    gather_part_cells(sharing, split.variable, at.parts, at.count, cells)
    for i in range(at.count):
        sides[i] = child_of(&rule, cells[i])
    if sharing.models[at.node].means == NULL:
        for i in range(at.count):
            sides[i] = split.default_child if sides[i] < 0 else sides[i]
    else:
        for i in range(at.count):
            holes[n_holes] = at.parts[i]
            n_holes += sides[i] < 0
    cdef double* shares = take_doubles(arena, split.n_children * n_holes)
    if n_holes:
        find_log_odds(sharing, at.node, holes, n_holes, shares)
        divide_shares(arena, holes, n_holes, split.n_children, shares)
    for c in range(split.n_children):
        parts = <RowPart*>reserve(arena, children[n_reached].parts, at.count * sizeof(RowPart))
        count = 0
        for i in range(at.count):
            parts[count] = at.parts[i]
            count += sides[i] == c
        for i in range(n_holes):
            parts[count] = holes[i]
            parts[count].share = shares[c * n_holes + i]
            count += shares[c * n_holes + i] > 0
        children[n_reached] = Arrival(node, count, parts)
        n_reached += count > 0
        node = sharing.fitted.records[node].end
    give_back(arena, cells)
    note_work(arena, (at.count + MOST_SIDE_TERMS * n_holes) * split.n_children)
    return n_reached


cdef int settle_in_leaf(
    Sharing* sharing, Arrival at, Py_ssize_t first, double* totals
) except -1 nogil:
    cdef Arena* arena = sharing.arena
    cdef Py_ssize_t start = sharing.n_found, leaf = sharing.leaf_numbers[at.node], i
    sharing.n_found += at.count
    cdef size_t size = sharing.n_found * sizeof(Py_ssize_t)
    sharing.found_rows = <Py_ssize_t*>reserve(arena, sharing.found_rows, size)
    sharing.found_leaves = <Py_ssize_t*>reserve(arena, sharing.found_leaves, size)
    sharing.found_shares = reserve_doubles(arena, sharing.found_shares, sharing.n_found)
    cdef Py_ssize_t* rows = sharing.found_rows + start
    cdef Py_ssize_t* leaves = sharing.found_leaves + start
    cdef double* shares = sharing.found_shares + start
    for i in range(at.count):
        rows[i], leaves[i], shares[i] = first + at.parts[i].place, leaf, at.parts[i].share
        totals[at.parts[i].place] += at.parts[i].share
    return 0


cdef int share_block(
    Sharing* sharing, const Py_ssize_t* rows, Py_ssize_t first, Py_ssize_t count
) except -1 nogil:
    """Add the parts of `count` rows from rows[first] on, numbered by their places in `rows`."""
    cdef Arena* arena = sharing.arena
    cdef Arrival* pending = sharing.pending
    cdef double* totals = take_zeros(arena, count)
    cdef RowPart* parts = <RowPart*>take(arena, count * sizeof(RowPart))
    cdef Py_ssize_t start = sharing.n_found, n_pending = 0, i
    cdef Arrival at = Arrival(0, count, parts)
    for i in range(count):
        parts[i] = RowPart(1, rows[first + i], i)
    while True:
        if sharing.fitted.records[at.node].n_children:
            if at.parts != parts:  # its first child will take its buffer
                at.parts = <RowPart*>memcpy(parts, at.parts, at.count * sizeof(RowPart))
            n_pending += pass_down(sharing, at, pending + n_pending)
        else:
            settle_in_leaf(sharing, at, first, totals)
        if not n_pending:
            break
        n_pending -= 1
        at = pending[n_pending]
    # What was too small to follow goes back to the row's other parts.
    for i in range(start, sharing.n_found):
        sharing.found_shares[i] /= totals[sharing.found_rows[i] - first]
    return give_back(arena, totals)
