# For `cart` and `forest`: trees on one bootstrap sample, and a donor from a recipient's leaf.

cdef enum:
    MOST_DONOR_TREES = 10
    DEEPEST_DONOR_TREE = 30


cdef struct DonorTree:
    # Where each of its arrays begins in the model's room, in bytes.
    size_t twigs, sides
    size_t donors  # their rows, leaf by leaf, each as often as it was drawn
    size_t starts  # of each leaf among those, and then their end
    Py_ssize_t n_sides


cdef struct DonorTrees:
    Grower grower
    Sample sample
    Controls controls
    Fitted fitted
    Column outcome
    int32_t* levels  # of each predictor; 0 unless nominal
    double* offsets  # of each row's cluster, as a last predictor
    DonorTree trees[MOST_DONOR_TREES]
    Py_ssize_t count
    size_t room_used


cdef inline Column column_of(const Completed* table, Py_ssize_t c) noexcept nogil:
    cdef Column column
    column.values, column.slots, column.m = table.values + c * table.rows.n, NULL, 1
    column.fills, column.n_imputed = NULL, 0
    column.levels = table.rows.fields[c].levels if table.rows.fields[c].nominal else 0
    column.complete = column.fills_complete = True
    return column


cdef int init_donor_sample(Chain* chain, const Model* model, DonorTrees* own) except -1 nogil:
    """The method then sets the controls, and gives the grower its selector."""
    cdef const Step* step = model.step
    cdef Py_ssize_t n = chain.plan.rows.n, v
    cdef Py_ssize_t count = step.n_predictors + (model.effects != NULL)
    cdef Column* columns = <Column*>reserve(chain.arena, NULL, count * sizeof(Column))
    own.levels = <int32_t*>allocate_zeroed(chain.arena, count * sizeof(int32_t))
    for v in range(step.n_predictors):
        columns[v] = column_of(&chain.table, step.predictors[v])
        own.levels[v] = columns[v].levels
    own.outcome = column_of(&chain.table, step.target)
    if model.effects != NULL:
        own.offsets = <double*>allocate_zeroed(chain.arena, n * sizeof(double))
        columns[count - 1] = own.outcome
        columns[count - 1].values, columns[count - 1].levels = own.offsets, 0
    cdef Table table = make_table(columns, n, 1, count)
    cdef Influence influence = fixed_influence(&own.outcome, 1)
    init_sample(&own.sample, chain.arena, &table, &influence)
    return 0


cdef int32_t* take_bootstrap_rows(
    Chain* chain, Model* model, const Crossed* crossed
) except NULL nogil:
    """Begin a fit, with no trees. Return as many rows as are observed."""
    cdef DonorTrees* own = <DonorTrees*>model.state
    cdef const Field* target = model.target
    cdef Py_ssize_t i
    own.count = own.room_used = 0
    if model.effects != NULL:
        draw_offsets_alone(chain, model, crossed)
        for i in range(chain.plan.rows.n):
            own.offsets[i] = offset_of(model, &chain.table, i, 0)
    cdef int32_t* rows = take_ints(chain.arena, target.n_observed)
    for i in range(target.n_observed):
        rows[i] = target.rows[draw_below(&chain.random, target.n_observed)]
    return rows


cdef size_t keep_in_room(
    Arena* arena, Model* model, const void* source, size_t size
) except? 0 nogil:
    """Return where the copy begins."""
    cdef DonorTrees* own = <DonorTrees*>model.state
    cdef size_t start = own.room_used
    own.room_used += (size + sizeof(double) - 1) // sizeof(double) * sizeof(double)
    memcpy(<char*>reserve_room(arena, model, own.room_used) + start, source, size)
    return start


cdef int add_donor_tree(
    Chain* chain, Model* model, const int32_t* rows, Py_ssize_t count, uint64_t seed
) except -1 nogil:
    """Grow a tree on these rows, which may repeat."""
    cdef DonorTrees* own = <DonorTrees*>model.state
    cdef DonorTree* tree = own.trees + own.count
    cdef Arena* arena = chain.arena
    cdef Sapling sapling
    cdef Py_ssize_t i
    cdef double* counts = take_zeros(arena, chain.plan.rows.n)
    for i in range(count):
        counts[rows[i]] += 1
    grow_tree(&own.grower, counts, seed)
    take_sapling(arena, &own.fitted, own.sample.table.predictors, counts, 0, &sapling)
    cdef int32_t* donors = take_ints(arena, count)
    cdef int32_t* starts = take_ints(arena, sapling.n_leaves + 1)
    list_donors(&own.fitted, donors, starts)
    tree.twigs = keep_in_room(arena, model, sapling.twigs, sapling.n_twigs * sizeof(Twig))
    tree.sides = keep_in_room(arena, model, sapling.sides, sapling.n_sides)
    tree.n_sides = sapling.n_sides
    tree.donors = keep_in_room(arena, model, donors, count * sizeof(int32_t))
    tree.starts = keep_in_room(arena, model, starts, (sapling.n_leaves + 1) * sizeof(int32_t))
    own.count += 1
    return give_back(arena, counts)


cdef void list_donors(const Fitted* fitted, int32_t* donors, int32_t* starts) noexcept nogil:
    cdef Py_ssize_t n_leaves = 0, count = 0, i, e
    cdef const Record* record
    for i in range(fitted.n_records):
        record = fitted.records + i
        if record.n_children:
            continue
        starts[n_leaves] = count
        n_leaves += 1
        for e in range(record.members_start, record.members_stop):
            for _ in range(<Py_ssize_t>fitted.members[e].weight):
                donors[count] = fitted.members[e].row
                count += 1
    starts[n_leaves] = count


cdef inline Py_ssize_t leaf_of_recipient(
    const Model* model, const DonorTree* tree, const Completed* table, Py_ssize_t row
) noexcept nogil:
    cdef Sapling sapling
    cdef Plot plot
    cdef double value
    sapling.twigs = <const Twig*>(<char*>model.room[0] + tree.twigs)
    sapling.sides, sapling.n_sides = <const uint8_t*>model.room[0] + tree.sides, tree.n_sides
    plot.levels = (<DonorTrees*>model.state).levels
    cdef const Twig* twig = sapling.twigs
    while twig.variable >= 0:
        if twig.variable == model.step.n_predictors:
            value = offset_of(model, table, row, 0)
        else:
            value = table.values[model.step.predictors[twig.variable] * table.rows.n + row]
        twig = sapling.twigs + next_twig(&sapling, &plot, twig, value)
    return -1 - twig.variable


cdef int draw_from_leaves(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    """One number chooses both: its whole part the tree, and the rest the donor."""
    cdef const DonorTrees* own = <DonorTrees*>model.state
    cdef const DonorTree* tree
    cdef const int32_t* donors
    cdef const int32_t* span
    cdef Py_ssize_t i, t
    cdef uint64_t seed
    cdef double drawn
    for i in range(recipients.count):
        seed = recipients.seeds[i]
        drawn = own.count * next_fraction(&seed)
        t = <Py_ssize_t>drawn
        tree = own.trees + t
        span = <const int32_t*>(<char*>model.room[0] + tree.starts)
        span += leaf_of_recipient(model, tree, recipients.table, recipients.rows[i])
        donors = <const int32_t*>(<char*>model.room[0] + tree.donors) + span[0]
        values[i] = model.target.values[donors[<Py_ssize_t>((drawn - t) * (span[1] - span[0]))]]
    return 0
