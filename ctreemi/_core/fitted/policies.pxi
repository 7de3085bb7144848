# Where a copy goes that its split cannot place: by the first surrogate that applies, and then by
# the policy. To add a policy, name it in tests/types.pxi, and give it a case in `default_child` (if
# it picks one child for all) or in `place_copy`.

cdef enum:
    EVERY_CHILD = -1


cdef inline bint has_one_default(const Record* split) noexcept nogil:
    return not split.n_surrogates and split.policy != RANDOM and split.policy != DISTRIBUTE


cdef bint places_by_row(const Controls* controls, Py_ssize_t p) noexcept nogil:
    """Whether a copy's place may depend on its row's own position in the table."""
    cdef Py_ssize_t v
    for v in range(p):
        if policy_of(controls, v) == RANDOM:
            return True
    return False


cdef int32_t place_copy(
    const Record* split, const Fitted* fitted, const Column* predictors, const double* shares,
    Py_ssize_t row, Py_ssize_t imputation,
) noexcept nogil:
    """The child, or EVERY_CHILD. `shares` are the children's parts of the observed weight."""
    cdef Rule rule = rule_of(split, fitted)
    cdef int32_t child = child_of(&rule, value_at(predictors + split.variable, row, imputation))
    cdef const Surrogate* surrogate
    cdef Py_ssize_t i
    if child >= 0:
        return child
    for i in range(split.surrogates, split.surrogates + split.n_surrogates):
        surrogate = fitted.surrogates + i
        rule = make_rule(surrogate.threshold, surrogate.route, fitted.routes)
        child = child_of(&rule, value_at(predictors + surrogate.variable, row, imputation))
        if child >= 0:
            return (child != 0) != (surrogate.reversed != 0)
    if split.policy != RANDOM:
        return EVERY_CHILD if split.policy == DISTRIBUTE else split.default_child
    # The draw depends on the seed, the split and the row's position, so it can be repeated.
    cdef uint64_t state = fitted.seed + <uint64_t>split.tests
    state = next_bits(&state) + row * 0x9E3779B97F4A7C15ULL
    cdef double drawn = next_fraction(&state)
    for child in range(split.n_children - 1):
        drawn -= shares[child]
        if drawn < 0:
            return child
    return split.n_children - 1


cdef double residual_of_holes(
    const Sample* sample, const Controls* controls, const double* origin, const double* child,
    const double* holes,
) noexcept nogil:
    """The holes' sum of squares about a child's prediction, less a constant. Both are [w, w h]."""
    cdef const double* factors = controls.prior_factors
    cdef double total = 0, mean, scale = child[0]
    cdef Py_ssize_t k
    if factors != NULL and sample.q > 1:
        scale = dot(factors, child + 1, sample.q)
    for k in range(sample.q):
        mean = child[1 + k] / child[0]
        if factors != NULL and sample.q > 1:
            mean = factors[k] * child[1 + k] / scale
        elif factors != NULL:
            mean += origin[0]
            mean = factors[1] * mean / (factors[1] * mean + factors[0] * (1 - mean)) - origin[0]
        total += mean * (holes[0] * mean - 2 * holes[1 + k])
    return total


cdef int32_t default_child(
    const Sample* sample, const Controls* controls, const Record* split, const double* origin,
    const double* totals,
) noexcept nogil:
    """`totals` holds [w, w h] for the unplaced copies, and then for each child."""
    cdef Py_ssize_t stride = 1 + sample.q, child
    cdef bint by_residual = split.policy == SMALLRESIDUAL and totals[0] > 0
    cdef double loss, least = INFINITY
    cdef int32_t best = 0
    for child in range(split.n_children):
        loss = -totals[(child + 1) * stride]
        if by_residual:
            loss = residual_of_holes(
                sample, controls, origin, totals + (child + 1) * stride, totals
            )
        if loss < least - TIE * fabs(loss):
            least, best = loss, child
    return best


cdef double admit_unplaced(
    const Node* unplaced, const Fitted* fitted, Py_ssize_t first, int32_t which, Node* child
) except -1 nogil:
    """Append to child number `which` its part of the unplaced copies, and return that weight.
    If `child` is NULL, only weigh them. `first` is the record of the split's first child.
    """
    cdef const Sample* sample = unplaced.sample
    cdef const Record* split = fitted.records + fitted.records[first].parent
    cdef double* shares = take_doubles(sample.arena, split.n_children)
    cdef Py_ssize_t e, part
    cdef uint64_t rest
    cdef int32_t goes
    cdef Entry parts[2]  # the copies that go whole, and those that are shared out
    cdef double weight = 0
    for e in range(split.n_children):
        shares[e] = fitted.records[first + e].share
    if child != NULL:
        reserve_entries(sample, child, child.count + 2 * unplaced.count)
    for e in range(unplaced.count):
        parts[0] = parts[1] = unplaced.entries[e]
        rest, parts[0].mask, parts[1].mask = parts[0].mask, 0, 0
        parts[1].weight *= shares[which]
        while rest:
            goes = place_copy(
                split, fitted, sample.table.predictors, shares, parts[0].row,
                parts[0].first + lowest_bit(rest),
            )
            if goes == which or goes == EVERY_CHILD:
                parts[goes == EVERY_CHILD].mask |= <uint64_t>1 << lowest_bit(rest)
            rest &= rest - 1
        for part in range(2):
            weight += parts[part].weight * count_bits(parts[part].mask)
            if child != NULL and parts[part].mask and parts[part].weight > 0:
                child.entries[child.count] = parts[part]
                set_moments(<Several*>NULL, sample, child, child.count)
                child.count += 1
    give_back(sample.arena, shares)
    return weight
