# `cart`: a donor from the recipient's leaf of a greedy tree, grown on a bootstrap sample.

cdef int init_cart(Chain* chain, const Model* model, DonorTrees* own) except -1 nogil:
    init_donor_sample(chain, model, own)
    sum_only_nominal(&own.sample)
    own.controls.split_form, own.controls.maxdepth = GINI, DEEPEST_DONOR_TREE
    own.controls.minbucket, own.controls.minsplit = model.step.donors, 3 * model.step.donors
    return init_grower(
        &own.grower, &own.sample, new_greedy(&own.sample, &own.controls, &own.fitted)
    )


cdef int fit_cart(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef DonorTrees* own = <DonorTrees*>model.state
    if own.grower.selector == NULL:
        init_cart(chain, model, own)
    cdef int32_t* rows = take_bootstrap_rows(chain, model, crossed)
    take_greedy_orders(own.grower.selector, model.target.n_observed)
    add_donor_tree(chain, model, rows, model.target.n_observed, 0)
    return give_back(chain.arena, rows)
