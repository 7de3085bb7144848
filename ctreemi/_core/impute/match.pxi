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
    cdef int32_t* rows = take_ints(arena, count)
    cdef double lowest = INFINITY, highest = -INFINITY
    for i in range(field.n_observed):
        lowest, highest = min(lowest, values[field.rows[i]]), max(highest, values[field.rows[i]])
    for i in range(count):
        rows[i] = field.rows[i * field.n_observed // count]
    merge_sort(rows, count, values, 1, take_ints(arena, count))
    cdef Py_ssize_t top = 0
    rungs[0] = lowest
    for i in range(count):
        rungs[top + 1] = values[rows[i]]
        top += rungs[top + 1] > rungs[top]
    rungs[top + 1] = highest
    top += highest > rungs[top]
    ladder.rungs, ladder.count = rungs, top + 1
    return give_back(arena, rows)


cdef inline double move_on_ladder(const Ladder* ladder, double value, double gap) noexcept nogil:
    """The observed value nearest to value + gap. The extremes stay, since a floor or a ceiling,
    such as a cost of 0, would lose its share.
    """
    cdef const double* rung = ladder.rungs
    cdef Py_ssize_t count = ladder.count, half
    if value == rung[0] or value == rung[count - 1]:
        return value
    cdef double aim = value + gap
    while count > 2:
        half = (count - 1) // 2
        rung += half * (rung[half] < aim)
        count -= half
    cdef double nearest = rung[aim - rung[0] > rung[1] - aim]
    # A long column's ladder may lack the value itself.
    return nearest if fabs(nearest - aim) < fabs(gap) else value


cdef Py_ssize_t draw_half(Random* random, const Field* field, int32_t* rows) noexcept nogil:
    """Keep each observed row on the toss of a coin, and at least one. Return how many."""
    cdef Py_ssize_t count = 0, i
    cdef uint64_t coins = 0
    while count == 0:
        for i in range(field.n_observed):
            if i & 63 == 0:
                coins = next_bits(&random.state)
            rows[count] = field.rows[i]
            count += coins & 1
            coins >>= 1
    return count


cdef int fit_match(Chain* chain, Model* model, const Crossed* crossed) except -1 nogil:
    cdef Match* state = <Match*>model.state
    if state.ladder.count == 0:
        build_ladder(chain.arena, model.target, &state.ladder)
    cdef double* predictions = take_doubles(chain.arena, chain.plan.rows.n)
    state.sigma = score_rows(chain, model, crossed, predictions)
    cdef int32_t* rows = take_ints(chain.arena, model.target.n_observed)
    cdef Py_ssize_t count = draw_half(&chain.random, model.target, rows)
    cdef Py_ssize_t pool = model.step.donors - model.step.donors // 2
    sort_donors(chain.arena, model, predictions, rows, count, pool, &state.donors)
    return give_back(chain.arena, predictions)


cdef inline Py_ssize_t choose_match_donor(
    const Donors* donors, double key, Py_ssize_t below, uint64_t seed, bint clustered, double* gap
) noexcept nogil:
    cdef Random random
    random.state = seed
    cdef Py_ssize_t chosen = draw_near_donor(donors, key, below, &random), first
    gap[0] = key - donors.keys[chosen]
    if not is_tied(donors, chosen):
        return chosen
    # Many tied donors are as a rule the recipient's own group. The gap is then the error of their
    # mean, which the halving has drawn already. With clusters, they may be another cluster.
    cdef Py_ssize_t run = find_ties(donors, chosen, &first)
    if run > donors.pool and not clustered:
        gap[0] = 0
    return first + draw_below(&random, run)


cdef int draw_match(
    Chain* chain, Model* model, const Recipients* recipients, double* values
) except -1 nogil:
    cdef Match state = (<Match*>model.state)[0]
    cdef const Field* target = model.target
    cdef const double* keys = take_predictions(chain, model, recipients, 0, recipients.count, 1)
    cdef double unit = 1 if target.indicators else target.scale
    cdef double gaps[LOOK_UPS_AT_ONCE]
    cdef Py_ssize_t start = 0, stop, i
    while start < recipients.count:
        stop = min(start + LOOK_UPS_AT_ONCE, recipients.count)
        look_up_keys(&state.donors, keys + start, stop - start, values + start)
        for i in range(start, stop):
            values[i] = choose_match_donor(
                &state.donors, keys[i], <Py_ssize_t>values[i], recipients.seeds[i],
                model.effects != NULL, &gaps[i - start],
            )
        for i in range(start, stop):
            values[i] = target.values[state.donors.rows[<Py_ssize_t>values[i]]]
        for i in range(start, stop):
            if fabs(gaps[i - start]) > WIDEST_GAP_IGNORED * state.sigma:
                values[i] = move_on_ladder(&state.ladder, values[i], unit * gaps[i - start])
        start = stop
    return give_back(chain.arena, keys)
