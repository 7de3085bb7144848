# `cart`: a donor from the recipient's leaf of a greedy tree, grown on a bootstrap sample.

cdef struct Cart:
    Grower grower
    Column outcome
    double* counts  # of each row in the bootstrap sample
    double* cumulative  # the weight of the members up to and including each


cdef inline Column column_of(const Completed* table, Py_ssize_t c) noexcept nogil:
    cdef Column column
    column.values, column.slots, column.m = table.values + c * table.rows.n, NULL, 1
    column.fills, column.n_imputed = NULL, 0
    column.levels = table.rows.fields[c].levels if table.rows.fields[c].nominal else 0
    column.complete = column.fills_complete = True
    return column


cdef int init_cart(Chain* chain, const Model* model, Cart* cart) except -1 nogil:
    cdef const Step* step = model.step
    cdef Sample* sample = &cart.grower.sample
    cdef Py_ssize_t v
    sample.arena, sample.n, sample.m = chain.arena, chain.plan.rows.n, 1
    sample.p, sample.n_outcomes, sample.outcomes = step.n_predictors, 1, &cart.outcome
    sample.predictors = <Column*>reserve(chain.arena, NULL, sample.p * sizeof(Column))
    cart.outcome = column_of(&chain.table, step.target)
    for v in range(sample.p):
        sample.predictors[v] = column_of(&chain.table, step.predictors[v])
    cdef Controls* controls = &cart.grower.controls
    controls.selection, controls.split_form = GREEDY, GINI
    controls.minbucket, controls.minsplit = step.donors, 3 * step.donors
    controls.maxdepth = 30
    cart.counts = reserve_doubles(chain.arena, NULL, sample.n)
    cart.cumulative = reserve_doubles(chain.arena, NULL, sample.n)
    lay_out_moments(sample)
    return init_grower(&cart.grower)


cdef int fit_cart(Chain* chain, Model* model) except -1 nogil:
    cdef Cart* cart = <Cart*>model.state
    cdef Grower* grower = &cart.grower
    cdef const Field* target = model.target
    cdef Py_ssize_t i
    cdef double total = 0
    if cart.counts == NULL:
        init_cart(chain, model, cart)
    fill_zero(cart.counts, chain.plan.rows.n)
    for i in range(target.n_observed):
        cart.counts[target.rows[draw_below(&chain.random, target.n_observed)]] += 1
    grow_tree(grower, cart.counts)
    for i in range(grower.n_members):
        total += grower.members[i].weight
        cart.cumulative[i] = total
    return 0


cdef int draw_cart(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Cart* cart = <Cart*>model.state
    cdef const Record* records = cart.grower.arranged
    cdef const Record* record
    cdef const Completed* table = recipients.table
    cdef Py_ssize_t i, c, low, high, middle
    cdef int32_t child
    cdef Rule rule
    cdef uint64_t seed
    cdef double drawn
    for i in range(recipients.count):
        record, seed = records, recipients.seeds[i]
        while record.n_children:
            rule = rule_of(record, cart.grower.rules.routes)
            c = model.step.predictors[record.variable]
            child = child_of(&rule, table.values[c * table.rows.n + recipients.rows[i]])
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
        values[i] = model.target.values[cart.grower.members[low].row]
    return 0
