# `cart`: a donor from the recipient's leaf of a greedy tree, grown on a bootstrap sample.

cdef struct Cart:
    Grower grower
    Sample sample
    Controls controls
    Fitted fitted
    Column outcome
    double* cumulative  # the weight of the members up to and including each
    double* offsets  # of each row's cluster, as a last predictor


cdef inline Column column_of(const Completed* table, Py_ssize_t c) noexcept nogil:
    cdef Column column
    column.values, column.slots, column.m = table.values + c * table.rows.n, NULL, 1
    column.fills, column.n_imputed = NULL, 0
    column.levels = table.rows.fields[c].levels if table.rows.fields[c].nominal else 0
    column.complete = column.fills_complete = True
    return column


cdef int init_cart(Chain* chain, const Model* model, Cart* cart) except -1 nogil:
    cdef const Step* step = model.step
    cdef Py_ssize_t n = chain.plan.rows.n, v
    cdef Py_ssize_t count = step.n_predictors + (model.effects != NULL)
    cdef Column* columns = <Column*>reserve(chain.arena, NULL, count * sizeof(Column))
    for v in range(step.n_predictors):
        columns[v] = column_of(&chain.table, step.predictors[v])
    cart.outcome = column_of(&chain.table, step.target)
    if model.effects != NULL:
        cart.offsets = <double*>allocate_zeroed(chain.arena, n * sizeof(double))
        columns[count - 1] = cart.outcome
        columns[count - 1].values, columns[count - 1].levels = cart.offsets, 0
    cdef Table table = make_table(columns, n, 1, count)
    cdef Influence influence = fixed_influence(&cart.outcome, 1)
    init_sample(&cart.sample, chain.arena, &table, &influence)
    cart.controls.split_form, cart.controls.maxdepth = GINI, 30
    cart.controls.minbucket, cart.controls.minsplit = step.donors, 3 * step.donors
    cart.cumulative = reserve_doubles(chain.arena, NULL, n)
    return init_grower(
        &cart.grower, &cart.sample, new_greedy(&cart.sample, &cart.controls, &cart.fitted)
    )


cdef int fit_cart(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Cart* cart = <Cart*>model.state
    cdef const Field* target = model.target
    cdef Py_ssize_t i
    cdef double total = 0
    if cart.cumulative == NULL:
        init_cart(chain, model, cart)
    if model.effects != NULL:
        draw_offsets_alone(chain, model, crossed)
        for i in range(chain.plan.rows.n):
            cart.offsets[i] = offset_of(model, &chain.table, i, 0)
    cdef double* counts = take_zeros(chain.arena, chain.plan.rows.n)
    for i in range(target.n_observed):
        counts[target.rows[draw_below(&chain.random, target.n_observed)]] += 1
    grow_tree(&cart.grower, counts, 0)
    give_back(chain.arena, counts)
    for i in range(cart.fitted.n_members):
        total += cart.fitted.members[i].weight
        cart.cumulative[i] = total
    return 0


cdef int draw_cart(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Cart* cart = <Cart*>model.state
    cdef const Record* records = cart.fitted.records
    cdef const Record* record
    cdef const Completed* table = recipients.table
    cdef Py_ssize_t i, c, low, high, middle
    cdef int32_t child
    cdef Rule rule
    cdef uint64_t seed
    cdef double drawn, value
    for i in range(recipients.count):
        record, seed = records, recipients.seeds[i]
        while record.n_children:
            rule = rule_of(record, &cart.fitted)
            if record.variable == model.step.n_predictors:
                value = offset_of(model, table, recipients.rows[i], 0)
            else:
                c = model.step.predictors[record.variable]
                value = table.values[c * table.rows.n + recipients.rows[i]]
            child = child_of(&rule, value)
            if child < 0:
                child = record.default_child
            record = records + record[1].end if child else record + 1
        low, high = record.members_start, record.members_stop - 1
        drawn = cart.cumulative[high] - record.weight * (1 - next_fraction(&seed))
        while low < high:
            middle = (low + high) // 2
            if cart.cumulative[middle] > drawn:
                high = middle
            else:
                low = middle + 1
        values[i] = model.target.values[cart.fitted.members[low].row]
    return 0
