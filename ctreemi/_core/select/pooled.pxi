# The pooled test, of one score g of a predictor against one score h of the outcomes.
#
# With T the sum of centred g h in each imputation, V its variance within them and B that between
# them, mean(T) / sqrt(V + (1 + 1/M) B) is referred to Rubin's t. It is one-sided.

cdef enum:
    KNOTS = 32  # an imputed value's rank is interpolated between this many quantiles


cdef struct Pairs:
    # Weighted sums over some copies of rows.
    double count, g, h, gh


cdef struct Guard:
    const Evidence* evidence
    const Column* outcomes  # the columns of h
    Py_ssize_t n_outcomes, n_blocks
    double* knots  # for each predictor, KNOTS values and then their ranks; NaN until needed
    # The test at hand.
    const Aim* aim
    const double* limits  # of each of the outcomes; set by its owner
    const Column* predictor
    const double* own_knots
    Pairs* by_imputation  # and then those of the rows that are alike in all of them
    Pairs* by_block
    double g_squares, h_squares


cdef int init_guard(Guard* guard, const Evidence* evidence, Py_ssize_t n_blocks) except -1 nogil:
    guard.evidence, guard.n_blocks = evidence, n_blocks
    guard.outcomes, guard.n_outcomes = evidence.outcomes, evidence.n_outcomes
    guard.knots = reserve_doubles(evidence.arena, NULL, 2 * KNOTS * evidence.p)
    fill_with(guard.knots, NAN, 2 * KNOTS * evidence.p)
    return 0


cdef const double* knots_of(Guard* guard, Py_ssize_t v) except NULL nogil:
    cdef const Evidence* evidence = guard.evidence
    cdef double* knots = guard.knots + 2 * KNOTS * v
    if knots[0] == knots[0]:
        return knots
    cdef const double* values = evidence.predictors[v].values
    cdef int32_t* order = take_ints(evidence.arena, evidence.n)
    cdef Py_ssize_t count = sort_observed(evidence.arena, values, evidence.n, order), k, row
    for k in range(KNOTS):
        row = order[k * (count - 1) // (KNOTS - 1)]
        knots[k], knots[KNOTS + k] = values[row], evidence.ranks[v * evidence.n + row]
    give_back(evidence.arena, order)
    return knots


cdef inline double interpolated_rank(const double* knots, double x) noexcept nogil:
    cdef Py_ssize_t at = 0, step = KNOTS // 2
    x = min(max(x, knots[0]), knots[KNOTS - 1])
    while step:
        at += step * (knots[at + step] < x)
        step //= 2
    return knots[KNOTS + at] + (knots[KNOTS + at + 1] - knots[KNOTS + at]) * (
        (x - knots[at]) / max(knots[at + 1] - knots[at], 1e-300)
    )


cdef inline double predictor_score(const Guard* guard, double rank_or_code) noexcept nogil:
    cdef const double* coefficients = guard.aim.of_predictor
    if guard.predictor.levels:
        return coefficients[<Py_ssize_t>rank_or_code]
    cdef double rank = min(max(rank_or_code, guard.aim.low), guard.aim.high)
    return rank * (coefficients[0] + coefficients[1] * rank)


cdef inline double outcome_score(const Guard* guard, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
    cdef const double* coefficients = guard.aim.of_outcomes
    cdef const double* limits
    cdef double total = 0, y
    cdef Py_ssize_t c
    for c in range(guard.n_outcomes):
        y, limits = value_at(guard.outcomes + c, row, j), guard.limits + 2 * c
        if guard.outcomes[c].levels > 2:
            total += coefficients[<Py_ssize_t>y]
        else:
            total += coefficients[0] * (min(max(y, limits[0]), limits[1]) - limits[0])
        coefficients += components_of(guard.outcomes + c)
    return total


cdef inline void add_pair(Pairs* sums, double weight, double g, double h) noexcept nogil:
    sums.count += weight
    sums.g += weight * g
    sums.h += weight * h
    sums.gh += weight * g * h


cdef inline void note_pair(
    Guard* guard, Py_ssize_t row, double weight, double g, double h
) noexcept nogil:
    guard.g_squares += weight * g * g
    guard.h_squares += weight * h * h
    if guard.by_block != NULL:
        add_pair(guard.by_block + guard.evidence.blocks[row], weight, g, h)


cdef bint sum_pairs(
    Guard* guard, const Node* node, const double* ranks, const Pairs* centres
) noexcept nogil:
    """About the means of each block's `centres`, unless those are NULL.

    Return whether some row differs between imputations.
    """
    cdef const Column* column = guard.predictor
    cdef Py_ssize_t m = node.sample.table.m, e, j, row
    cdef const Entry* entry
    cdef uint64_t mask
    cdef const Pairs* block
    cdef double g = 0, h = 0, g_mean = 0, h_mean = 0, x
    cdef bint g_varies, h_varies, differs = False
    guard.g_squares = guard.h_squares = 0
    for e in range(node.count):
        entry = node.entries + e
        row, mask = entry.row, observed_copies(column, entry)
        g_varies, h_varies = ranks[row] != ranks[row], outcome_varies(node.sample, row)
        if centres != NULL:
            block = centres + guard.evidence.blocks[row]
            g_mean, h_mean = block.g / max(block.count, 1e-300), block.h / max(block.count, 1e-300)
        if not g_varies:
            g = predictor_score(guard, ranks[row]) - g_mean
        if not h_varies:
            h = outcome_score(guard, row, 0) - h_mean
        if not (g_varies or h_varies):
            note_pair(guard, row, entry.weight * count_bits(mask), g, h)
            if count_bits(mask) == m:
                add_pair(guard.by_imputation + m, entry.weight, g, h)
                continue
        differs = True
        while mask:
            j = entry.first + lowest_bit(mask)
            mask &= mask - 1
            if g_varies:
                x = value_at(column, row, j)
                x = x if column.levels else interpolated_rank(guard.own_knots, x)
                g = predictor_score(guard, x) - g_mean
            if h_varies:
                h = outcome_score(guard, row, j) - h_mean
            if g_varies or h_varies:
                note_pair(guard, row, entry.weight, g, h)
            add_pair(guard.by_imputation + j, entry.weight, g, h)
    return differs


cdef int aim_guard(Guard* guard, Py_ssize_t v, const Aim* aim) except -1 nogil:
    guard.aim, guard.predictor = aim, guard.evidence.predictors + v
    if not (guard.predictor.levels or guard.predictor.complete):
        guard.own_knots = knots_of(guard, v)
    return 0


cdef int test_pooled(
    Guard* guard, const Node* node, Py_ssize_t v, const Aim* aim, double* p_value, double* fmi
) except -1 nogil:
    cdef const Evidence* evidence = guard.evidence
    cdef Py_ssize_t m = node.sample.table.m
    aim_guard(guard, v, aim)
    guard.by_imputation = <Pairs*>take_zeros(evidence.arena, 4 * (m + 1 + 2 * guard.n_blocks))
    cdef Pairs* centres = guard.by_imputation + m + 1 if evidence.blocks != NULL else NULL
    guard.by_block = centres
    sum_pairs(guard, node, evidence.ranks + v * evidence.n, NULL)
    if centres != NULL:
        # Again, or the blocks' own means would swell the variance between imputations.
        fill_zero(<double*>guard.by_imputation, 4 * (m + 1))
        guard.by_block = centres + guard.n_blocks
        sum_pairs(guard, node, evidence.ranks + v * evidence.n, centres)
    pool_pairs(guard, m, p_value, fmi)
    return give_back(evidence.arena, guard.by_imputation)


cdef void pool_pairs(const Guard* guard, Py_ssize_t m, double* p_value, double* fmi) noexcept nogil:
    cdef const Pairs* each = guard.by_imputation
    cdef Pairs whole = sum_imputations(each, m)
    cdef Py_ssize_t j
    cdef const Pairs* groups = &whole if guard.by_block == NULL else guard.by_block
    cdef double crossed = whole.gh, g_squares = guard.g_squares, h_squares = guard.h_squares
    cdef double free = whole.count / m
    for j in range(1 if guard.by_block == NULL else guard.n_blocks):
        if groups[j].count > 0:
            crossed -= groups[j].g * groups[j].h / groups[j].count
            g_squares -= groups[j].g * groups[j].g / groups[j].count
            h_squares -= groups[j].h * groups[j].h / groups[j].count
            free -= 1
    p_value[0] = 1
    if not (free > 0 and g_squares > DUST * guard.g_squares and h_squares > DUST * guard.h_squares):
        return
    refer_to_rubin(crossed / m, g_squares / m * h_squares / m / free, each, m, &whole, p_value, fmi)


cdef Pairs sum_imputations(const Pairs* each, Py_ssize_t m) noexcept nogil:
    cdef Pairs whole = Pairs(0, 0, 0, 0)
    cdef Py_ssize_t j
    for j in range(m + 1):
        add_scaled(<double*>&whole, 1 if j < m else m, <const double*>(each + j), 4)
    return whole


cdef void refer_to_rubin(
    double mean, double within, const Pairs* each, Py_ssize_t m, const Pairs* whole,
    double* p_value, double* fmi,
) noexcept nogil:
    cdef double riv = (1 + 1.0 / m) * variance_between(each, m, whole) / within
    cdef double df = (m - 1) * (1 + 1 / riv) ** 2 if riv > 0 else INFINITY
    cdef double tail = f_tail(mean * mean / (within * (1 + riv)), 1, df) / 2
    p_value[0], fmi[0] = tail if mean > 0 else 1 - tail, riv / (1 + riv)


cdef inline double sum_about(const Pairs* sums, double g, double h) noexcept nogil:
    return sums.gh - g * sums.h - h * sums.g + g * h * sums.count


cdef double variance_between(const Pairs* each, Py_ssize_t m, const Pairs* whole) noexcept nogil:
    cdef double g = whole.g / whole.count, h = whole.h / whole.count, mean = 0, squares = 0, gap
    cdef Py_ssize_t j
    for j in range(m):
        gap = sum_about(each + j, g, h) - mean
        mean += gap / (j + 1)
        squares += gap * gap * j / (j + 1)
    return squares / max(m - 1, 1)
