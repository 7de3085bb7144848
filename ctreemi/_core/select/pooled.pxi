# The pooled test, of one score g of a predictor against one score h of the outcomes.
#
# With T the sum of centred g h in each imputation, V its variance within them and B that between
# them, mean(T) / sqrt(V + (1 + 1/M) B) is referred to Rubin's t. It is one-sided.

cdef struct Pairs:
    # Weighted sums over some copies of rows.
    double count, g, h, gh


cdef struct Guard:
    const Evidence* evidence
    const Column* outcomes  # the columns of h
    Py_ssize_t n_outcomes, n_blocks
    # The test at hand.
    const Aim* aim
    const double* limits  # of each of the outcomes; set by its owner
    const Column* predictor
    const double* ranks  # or codes
    Knots knots
    Py_ssize_t m
    Pairs* by_imputation  # and then those of the rows that are alike in all of them
    Pairs* by_block
    const Pairs* centres  # for each block: sums about whose means the others are taken; or NULL
    double g_squares, h_squares


cdef struct ScoredEntries:
    # All but the entries is scratch, beginning with g. A score is NaN where the cell is a hole.
    const Entry* entries
    double* g
    double* h
    int32_t* aside  # room for the number of each


cdef void init_guard(Guard* guard, const Evidence* evidence, Py_ssize_t n_blocks) noexcept nogil:
    guard.evidence, guard.n_blocks = evidence, n_blocks
    guard.outcomes, guard.n_outcomes = evidence.outcomes, evidence.n_outcomes


cdef void aim_guard(Guard* guard, Py_ssize_t v, const Aim* aim, Py_ssize_t m) noexcept nogil:
    cdef const Evidence* evidence = guard.evidence
    guard.aim, guard.predictor, guard.m = aim, evidence.predictors + v, m
    guard.ranks, guard.by_block, guard.centres = evidence.ranks + v * evidence.n, NULL, NULL
    if not (guard.predictor.levels or guard.predictor.complete):
        place_knots(evidence, v, &guard.knots)


cdef inline double score_of_level(const double* scores, double code) noexcept nogil:
    return scores[<Py_ssize_t>replace_nan(code, 0)] + 0 * code


cdef inline double clipped(double x, double low, double high) noexcept nogil:
    """NaN stays."""
    x = low if x < low else x
    return high if x > high else x


cdef inline double score_of_rank(const Aim* aim, double rank) noexcept nogil:
    rank = clipped(rank, aim.low, aim.high)
    return rank * (aim.of_predictor[0] + aim.of_predictor[1] * rank)


cdef inline void add_outcome_scores(
    const Guard* guard, Py_ssize_t c, const double* coefficients, const double* y,
    Py_ssize_t count, double* h,
) noexcept nogil:
    """Of outcome c, which has these coefficients. The first outcome's replace what h held."""
    cdef double low = guard.limits[2 * c], high = guard.limits[2 * c + 1], slope = coefficients[0]
    cdef Py_ssize_t i
    if guard.outcomes[c].levels > 2:
        for i in range(count):
            h[i] = (h[i] if c else 0) + score_of_level(coefficients, y[i])
    else:
        for i in range(count):
            h[i] = (h[i] if c else 0) + slope * (clipped(y[i], low, high) - low)


cdef int take_scored_entries(
    const Guard* guard, const Entry* entries, Py_ssize_t count, ScoredEntries* scored
) except -1 nogil:
    cdef Arena* arena = guard.evidence.arena
    cdef const double* coefficients = guard.aim.of_outcomes
    cdef Py_ssize_t e, c
    scored.entries, scored.g = entries, take_doubles(arena, count)
    scored.h, scored.aside = take_doubles(arena, count), take_ints(arena, count)
    cdef int32_t* rows = scored.aside
    for e in range(count):
        rows[e] = entries[e].row
    for c in range(guard.n_outcomes):
        gather_rows(guard.outcomes[c].values, rows, count, scored.g)
        add_outcome_scores(guard, c, coefficients, scored.g, count, scored.h)
        coefficients += components_of(guard.outcomes + c)
    gather_rows(guard.ranks, rows, count, scored.g)
    if guard.predictor.levels:
        for e in range(count):
            scored.g[e] = score_of_level(guard.aim.of_predictor, scored.g[e])
    else:
        for e in range(count):
            scored.g[e] = score_of_rank(guard.aim, scored.g[e])
    return 0


cdef inline void score_imputed_predictor(
    const Guard* guard, const Entry* entry, Py_ssize_t count, double* g
) noexcept nogil:
    cdef const double* fills = fills_of(guard.predictor, entry)
    cdef Py_ssize_t j
    if guard.predictor.levels:
        for j in range(count):
            g[j] = score_of_level(guard.aim.of_predictor, fills[j])
    else:
        for j in range(count):
            g[j] = score_of_rank(guard.aim, interpolated_rank(&guard.knots, fills[j]))


cdef inline void score_imputed_outcomes(
    const Guard* guard, const Entry* entry, Py_ssize_t count, double* h
) noexcept nogil:
    cdef const double* coefficients = guard.aim.of_outcomes
    cdef const Column* column
    cdef const double* y
    cdef double alike[64]
    cdef Py_ssize_t c
    for c in range(guard.n_outcomes):
        column, y = guard.outcomes + c, alike
        if slot_of(column, entry.row) < 0:
            fill_with(alike, column.values[entry.row], count)
        else:
            y = fills_of(column, entry)
        add_outcome_scores(guard, c, coefficients, y, count, h)
        coefficients += components_of(column)


cdef inline void add_pair(Pairs* sums, double weight, double g, double h) noexcept nogil:
    sums.count += weight
    sums.g += weight * g
    sums.h += weight * h
    sums.gh += weight * g * h


cdef inline Pairs* block_sums(
    const Guard* guard, Py_ssize_t row, double* g_mean, double* h_mean
) noexcept nogil:
    """NULL without blocks. The means, about which its sums are taken, are 0 without centres."""
    cdef const Pairs* centre
    g_mean[0] = h_mean[0] = 0
    if guard.by_block == NULL:
        return NULL
    if guard.centres != NULL:
        centre = guard.centres + guard.evidence.blocks[row]
        g_mean[0] = centre.g / max(centre.count, 1e-300)
        h_mean[0] = centre.h / max(centre.count, 1e-300)
    return guard.by_block + guard.evidence.blocks[row]


cdef void add_each_copy(Guard* guard, const Entry* entry, double g, double h) noexcept nogil:
    """g and h are the entry's own scores."""
    cdef uint64_t mask = entry.mask if g == g else observed_copies(guard.predictor, entry)
    if not mask:
        return
    cdef Py_ssize_t count = min(guard.m - entry.first, 64), j
    cdef double imputed_g[64]
    cdef double imputed_h[64]
    cdef const double* each_g = &g
    cdef const double* each_h = &h
    cdef Py_ssize_t g_step = g != g, h_step = h != h
    if g_step:
        score_imputed_predictor(guard, entry, count, imputed_g)
        each_g = imputed_g
    if h_step:
        score_imputed_outcomes(guard, entry, count, imputed_h)
        each_h = imputed_h
    cdef double weight = entry.weight, g_squares = 0, h_squares = 0, g_mean, h_mean, own_g, own_h
    cdef Pairs* of_block = block_sums(guard, entry.row, &g_mean, &h_mean)
    cdef Pairs* by_imputation = guard.by_imputation + entry.first
    while mask:
        j = lowest_bit(mask)
        mask &= mask - 1
        own_g, own_h = each_g[j * g_step] - g_mean, each_h[j * h_step] - h_mean
        add_pair(by_imputation + j, weight, own_g, own_h)
        if of_block != NULL:
            add_pair(of_block, weight, own_g, own_h)
        g_squares += own_g * own_g
        h_squares += own_h * own_h
    guard.g_squares += weight * g_squares
    guard.h_squares += weight * h_squares


cdef bint sum_pairs(
    Guard* guard, const ScoredEntries* scored, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return whether some of these entries differ between imputations.

    Those fall at random, so they are set aside with no branch, and here have the weight 0.
    """
    cdef Py_ssize_t m = guard.m, n_aside = 0, e, i
    cdef const Entry* entry
    cdef Pairs alike = Pairs(0, 0, 0, 0)
    cdef Pairs* of_block
    cdef double g_squares = 0, h_squares = 0, g, h, g_mean, h_mean, weight
    cdef int is_alike
    for e in range(start, stop):
        entry, g, h = scored.entries + e, scored.g[e], scored.h[e]
        is_alike = (g + h == g + h) & (count_bits(entry.mask) == m)
        scored.aside[n_aside] = e
        n_aside += 1 - is_alike
        of_block = block_sums(guard, entry.row, &g_mean, &h_mean)
        weight = entry.weight * is_alike
        g, h = replace_nan(g, 0) - g_mean, replace_nan(h, 0) - h_mean
        add_pair(&alike, weight, g, h)
        if of_block != NULL:
            add_pair(of_block, m * weight, g, h)
        g_squares += weight * g * g
        h_squares += weight * h * h
    guard.by_imputation[m] = alike
    guard.g_squares, guard.h_squares = m * g_squares, m * h_squares
    for i in range(n_aside):
        e = scored.aside[i]
        add_each_copy(guard, scored.entries + e, scored.g[e], scored.h[e])
    return n_aside > 0


cdef int test_pooled(
    Guard* guard, const Node* node, Py_ssize_t v, const Aim* aim, double* p_value, double* fmi
) except -1 nogil:
    cdef const Evidence* evidence = guard.evidence
    cdef Py_ssize_t m = node.sample.table.m
    cdef ScoredEntries scored
    aim_guard(guard, v, aim, m)
    guard.by_imputation = <Pairs*>take_zeros(evidence.arena, 4 * (m + 1 + 2 * guard.n_blocks))
    if evidence.blocks != NULL:
        guard.by_block = guard.by_imputation + m + 1
    take_scored_entries(guard, node.entries, node.count, &scored)
    sum_pairs(guard, &scored, 0, node.count)
    if evidence.blocks != NULL:
        # Again, or the blocks' own means would swell the variance between imputations.
        fill_zero(<double*>guard.by_imputation, 4 * m)
        guard.centres, guard.by_block = guard.by_block, guard.by_block + guard.n_blocks
        sum_pairs(guard, &scored, 0, node.count)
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
