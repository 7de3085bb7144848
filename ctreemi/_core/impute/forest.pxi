# `forest`: a donor from the recipient's leaf of one of several conditional inference trees.
#
# They all take their rows from one bootstrap sample, which carries the model's uncertainty from
# one imputation to the next. A node tests every predictor: with fewer, associations shrink.

cdef double SHARE_IN_DONOR_TREE = 0.632


cdef int init_forest(Chain* chain, const Model* model, DonorTrees* own) except -1 nogil:
    cdef Controls* controls = &own.controls
    init_donor_sample(chain, model, own)
    controls.test_form = controls.split_form = QUADRATIC
    controls.alpha, controls.splittry, controls.maxdepth = INFINITY, 2, DEEPEST_DONOR_TREE
    controls.minbucket = (model.step.donors + 1) // 2
    controls.minsplit = 2 * controls.minbucket
    return init_grower(&own.grower, &own.sample, new_sampled(&own.sample, controls, &own.fitted))


cdef int fit_forest(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef DonorTrees* own = <DonorTrees*>model.state
    cdef Py_ssize_t n = model.target.n_observed, i, other
    cdef Py_ssize_t wanted = <Py_ssize_t>ceil(SHARE_IN_DONOR_TREE * n)
    if own.grower.selector == NULL:
        init_forest(chain, model, own)
    cdef int32_t* rows = take_bootstrap_rows(chain, model, crossed)
    for _ in range(MOST_DONOR_TREES):
        for i in range(wanted):
            other = i + draw_below(&chain.random, n - i)
            rows[i], rows[other] = rows[other], rows[i]
        add_donor_tree(chain, model, rows, wanted, next_bits(&chain.random.state))
    return give_back(chain.arena, rows)
