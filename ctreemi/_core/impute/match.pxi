# `match`: `pmm`, mended for where donors are few, as in a long tail.
#
# There `pmm` copies the same donors in every imputation, which hides their sampling error. So each
# fit keeps a random half of them, each standing for two: that varies as a bootstrap sample does,
# and is quicker to sort. Those donors also lie to one side of their recipients. So a distant
# donor's value moves by the gap between the two predictions, and then to the nearest observed one.

cdef enum:
    MOST_RUNGS = 1024


# In residual standard deviations. Moving nearer donors too would cost time, and gain little.
cdef double WIDEST_GAP_IGNORED = 0.1


cdef struct Ladder:
    # A column's distinct observed values, in order. A long column gives its extremes, and the
    # values of evenly spaced rows.
    double* rungs
    Py_ssize_t count


cdef struct Match:
    Donors donors
    Ladder ladder
    double sigma


cdef int build_ladder(Arena* arena, const Field* field, Ladder* ladder) except -1 nogil:
    cdef const double* values = field.values
    cdef Py_ssize_t count = min(field.n_observed, MOST_RUNGS), i
    cdef double* rungs = reserve_doubles(arena, NULL, count + 2)
    cdef double* some = take_doubles(arena, count)
    cdef int32_t* order = take_ints(arena, count)
    cdef double lowest = INFINITY, highest = -INFINITY
    for i in range(field.n_observed):
        lowest, highest = min(lowest, values[field.rows[i]]), max(highest, values[field.rows[i]])
    for i in range(count):
        some[i] = values[field.rows[i * field.n_observed // count]]
    sort_observed(arena, some, count, order)
    cdef Py_ssize_t top = 0
    rungs[0] = lowest
    for i in range(count):
        rungs[top + 1] = some[order[i]]
        top += rungs[top + 1] > rungs[top]
    rungs[top + 1] = highest
    top += highest > rungs[top]
    ladder.rungs, ladder.count = rungs, top + 1
    return give_back(arena, some)


cdef inline void move_on_ladder(
    const Ladder* ladder, const int32_t* moved, const double* gaps, Py_ssize_t n_moved,
    double* values,
) noexcept nogil:
    """Take some values to the observed one nearest to value + gap. The extremes stay, since a
    floor or a ceiling, such as a cost of 0, would lose its share.
    """
    cdef const double* rungs = ladder.rungs
    cdef Py_ssize_t count = ladder.count, half, i
    cdef Py_ssize_t below[LOOK_UPS_AT_ONCE]
    cdef double aims[LOOK_UPS_AT_ONCE]
    cdef double value, nearest
    if count < 2:
        return
    for i in range(n_moved):
        aims[i], below[i] = values[moved[i]] + gaps[i], 0
    # The searches take turns, so that their steps overlap.
    while count > 2:
        half = (count - 1) // 2
        for i in range(n_moved):
            below[i] += half * (rungs[below[i] + half] < aims[i])
        count -= half
    for i in range(n_moved):
        value = values[moved[i]]
        nearest = rungs[below[i] + (aims[i] - rungs[below[i]] > rungs[below[i] + 1] - aims[i])]
        # A long column's ladder may lack the value itself.
        if rungs[0] < value < rungs[ladder.count - 1] and fabs(nearest - aims[i]) < fabs(gaps[i]):
            values[moved[i]] = nearest


cdef Py_ssize_t draw_half(Random* random, const Field* field, int32_t* rows) noexcept nogil:
    """Keep each observed row on the toss of a coin, and at least one. Return how many."""
    cdef Py_ssize_t count = 0, start
    cdef uint64_t coins
    while count == 0:
        for start in range(0, field.n_observed, 64):
            coins = next_bits(&random.state) & (~0ULL >> max(start + 64 - field.n_observed, 0))
            while coins:
                rows[count] = field.rows[start + lowest_bit(coins)]
                count += 1
                coins &= coins - 1
    return count


cdef int fit_match(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Match* state = <Match*>model.state
    if state.ladder.count == 0:
        build_ladder(chain.arena, model.target, &state.ladder)
    cdef float* predictions = take_singles(chain.arena, chain.plan.rows.n)
    state.sigma = score_rows(chain, model, crossed, predictions)
    cdef int32_t* rows = take_ints(chain.arena, model.target.n_observed)
    cdef Py_ssize_t count = draw_half(&chain.random, model.target, rows)
    cdef Py_ssize_t pool = model.step.donors - model.step.donors // 2
    sort_donors(chain.arena, model, predictions, rows, count, pool, &state.donors)
    return give_back(chain.arena, predictions)


cdef Py_ssize_t break_match_tie(
    const Donors* donors, Py_ssize_t chosen, uint64_t seed, bint clustered, double* gap
) noexcept nogil:
    """Many tied donors are as a rule the recipient's own group. The gap is then the error of their
    mean, which the halving has drawn already. With clusters, they may be another cluster.
    """
    cdef Random random
    random.state = seed
    draw_uniform(&random)  # the first chose within the pool
    cdef Py_ssize_t first, run = find_ties(donors, chosen, &first)
    if run > donors.pool and not clustered:
        gap[0] = 0
    return first + draw_below(&random, run)


cdef int draw_match(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Match state = (<Match*>model.state)[0]
    cdef const Field* target = model.target
    cdef const double* keys = take_predictions(chain, model, recipients, 0, recipients.count, 1)
    cdef double unit = 1 if target.indicators else target.scale, gap
    cdef double gaps[LOOK_UPS_AT_ONCE]
    cdef int32_t chosen[LOOK_UPS_AT_ONCE]
    cdef Py_ssize_t start = 0, count, n_distant, i
    while start < recipients.count:
        count = min(recipients.count - start, LOOK_UPS_AT_ONCE)
        choose_donors(&state.donors, keys + start, recipients.seeds + start, count, chosen)
        for i in range(count):
            gaps[i] = keys[start + i] - state.donors.keys[chosen[i]]
            if state.donors.any_tied and is_tied(&state.donors, chosen[i]):
                chosen[i] = break_match_tie(
                    &state.donors, chosen[i], recipients.seeds[start + i], model.effects != NULL,
                    gaps + i,
                )
        copy_donors(&state.donors, target, chosen, count, values + start)
        n_distant = 0
        for i in range(count):
            gap = gaps[i]
            chosen[n_distant], gaps[n_distant] = i, unit * gap
            n_distant += fabs(gap) > WIDEST_GAP_IGNORED * state.sigma
        move_on_ladder(&state.ladder, chosen, gaps, n_distant, values + start)
        start += count
    return give_back(chain.arena, keys)
