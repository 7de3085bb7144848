# Drawing a column that a gate reads, given whether the questions behind that gate were answered.
#
# An answer says that the gate is open. With none, the odds that it is open are the model's, times
# 1 - r, where r is the chance of an answer in an open row whose condition is missing. Draws are
# rejected to fit that. A cell whose draws all fail stays, which keeps the same distribution.

cdef enum:
    MOST_PROPOSALS = 25
    MOST_STARTING_DONORS = 500


cdef Py_ssize_t misfit(
    Chain* chain, Completed* table, Py_ssize_t c, Py_ssize_t row, double* chance
) noexcept nogil:
    """How far the row is from what its answers demand; and the chance of keeping it, if it fits."""
    cdef const Plan* plan = chain.plan
    cdef const Field* field = table.rows.fields + c
    cdef Py_ssize_t total = 0, i, g
    cdef double if_open, if_closed
    cdef uint8_t state
    if field.read_through_formula:
        compute_row(chain, table, row)
    chance[0] = 1
    for i in range(field.n_readers):
        g = field.readers[i]
        state = table.rows.evidence[g].states[row]
        if state == RowState.ANSWERED:
            total += shortfall(plan, table, g, row)
        elif state == RowState.FILLED_IN:
            total += is_open(plan, table, g, row)
        elif state == RowState.UNANSWERED:
            if_open, if_closed = 1 - chain.answer_rates[g], 1 - plan.gates[g].filler_rate
            if if_open != if_closed:
                chance[0] *= if_open if is_open(plan, table, g, row) else if_closed
                chance[0] /= max(if_open, if_closed)
    return total


cdef void estimate_answer_rate(Chain* chain, Py_ssize_t g) noexcept nogil:
    """r is the answers, over the open rows, among those whose condition is missing.

    That ratio is noisy, so the rate where the condition is observed is taken if it fits too.
    """
    cdef const uint8_t* states = chain.plan.rows.evidence[g].states
    cdef double undecided = 0, answered = 0, opened = 0, usual = chain.plan.gates[g].answer_rate
    cdef Py_ssize_t row
    for row in range(chain.plan.rows.n):
        if states[row] > RowState.OPEN:
            undecided += 1
            answered += states[row] == RowState.ANSWERED
            opened += is_open(chain.plan, &chain.table, g, row)
    if answered == 0:
        chain.answer_rates[g] = 0
        return
    cdef double variance = 1 + opened * usual * (1 - usual + 2 * usual * (1 - opened / undecided))
    if (answered - usual * opened) ** 2 < 9 * variance:
        chain.answer_rates[g] = usual
    else:
        chain.answer_rates[g] = answered / max(opened, answered)


cdef void start_within_gates(
    Chain* chain, Completed* table, Py_ssize_t c, uint64_t stream
) noexcept nogil:
    """Try other observed values in the holes whose start goes against an answer."""
    cdef const Field* field = table.rows.fields + c
    cdef const Field* source = chain.plan.rows.fields + c
    cdef Py_ssize_t i, row, least, found
    cdef double chance, kept
    cdef Random random
    for i in range(field.n_holes):
        row = holes_of(field)[i]
        random.state = seed_of_row(table, stream, row)
        least = misfit(chain, table, c, row, &chance)
        for _ in range(MOST_STARTING_DONORS):
            if least == 0:
                break
            kept = drawn_value(table, c, row)
            put_value(table, c, row, random_observed(source, &random))
            found = misfit(chain, table, c, row, &chance)
            if found < least or (found == least and field.read_through_formula):
                least = found
            else:
                put_value(table, c, row, kept)


cdef int draw_within_gates(
    Chain* chain, Model* model, Completed* table, const Recipients* every, double* drawn
) except -1 nogil:
    """`drawn` has a first proposal for every hole, and is used up."""
    cdef Py_ssize_t c = model.step.target, count = 0, left, i, row, found, attempt
    cdef const Field* field = table.rows.fields + c
    cdef int32_t* rows = take_ints(chain.arena, every.count)
    cdef uint64_t* seeds = <uint64_t*>take(chain.arena, every.count * sizeof(uint64_t))
    cdef int32_t* least = take_ints(chain.arena, every.count)
    cdef double* kept = take_doubles(chain.arena, every.count)
    cdef double chance
    for i in range(every.count):
        row = every.rows[i]
        if step_fills(model.step, table.rows, row):
            rows[count], seeds[count], drawn[count] = row, every.seeds[i], drawn[i]
            least[count] = misfit(chain, table, c, row, &chance)
            kept[count] = drawn_value(table, c, row)
            put_value(table, c, row, drawn[count])
            if field.read_through_formula:
                compute_row(chain, table, row)
            count += 1
    if table == &chain.table:
        for i in range(field.n_readers):
            estimate_answer_rate(chain, field.readers[i])
    cdef Recipients pending = Recipients(
        table=table, rows=rows, seeds=seeds, count=count, gathered=NULL
    )
    for attempt in range(MOST_PROPOSALS):
        if pending.count == 0:
            break
        if attempt:
            draw_values(chain, model, &pending, drawn)
        left = 0
        for i in range(pending.count):
            put_value(table, c, rows[i], drawn[i])
            found = misfit(chain, table, c, rows[i], &chance)
            seeds[i] = next_bits(&seeds[i]) ^ 0x5851F42D4C957F2DULL
            if found < least[i] or (found == least[i] and next_fraction(&seeds[i]) < chance):
                kept[i], least[i] = drawn[i], found
                if found == 0:
                    continue
            put_value(table, c, rows[i], kept[i])
            rows[left], seeds[left], least[left], kept[left] = rows[i], seeds[i], least[i], kept[i]
            left += 1
        pending.count = left
    if field.read_through_formula:
        for i in range(pending.count):
            compute_row(chain, table, rows[i])
    return give_back(chain.arena, rows)
