# Draws for a row's holes, from a normal model of the coded predictors given its known ones.
#
# With P the precision, and L L' its block of the unknown columns, those have the mean
# -(L L')^-1 P z. The scores come last in that block, so a corner of L gives their own spread.

cdef struct HoleModel:
    const double* precision  # q x q
    const double* means  # of the coded columns, like the scales and the offsets
    const double* scales
    const double* offsets
    const Py_ssize_t* starts  # of each predictor's columns; then q
    const uint8_t* by_level
    const int32_t* skipped  # each predictor's level that means a skip, or one past its last
    const double* normals  # the quantiles of n_draws x STEPS_PER_DRAW equal parts
    Py_ssize_t p, q, n_draws


cdef struct HolePattern:
    # What rows with the same holes share.
    int32_t* predictors  # the categories; then the scores, from the last to the first
    int32_t* places  # of each of those among the row's holes
    int32_t* columns
    Py_ssize_t n_categories, n_scores, size
    double* lower
    double* level_precisions  # each category's in turn, given only the known columns


cdef enum:
    STEPS_PER_DRAW = 4096
    MOST_DRAWS = 64


cdef int factor_definite(Arena* arena, double* matrix, Py_ssize_t size) except -1 nogil:
    cdef double* floors = take_zeros(arena, size)
    if factor_independent(arena, matrix, size, floors, take_ints(arena, size)) < size:
        with gil:
            raise ValueError("The forest's model for holes is damaged.")
    return give_back(arena, floors)


cdef int block_of_inverse(
    Arena* arena, const double* lower, Py_ssize_t size, Py_ssize_t first, Py_ssize_t width,
    double* block,
) except -1 nogil:
    """The diagonal block of (L L')^-1 that begins at `first`."""
    cdef Py_ssize_t rest = size - first, i, j
    cdef double* solved = take_zeros(arena, width * rest)
    cdef const double* column
    cdef double* own
    for i in range(width):
        own = solved + i * rest
        own[i] = 1
        for j in range(i, rest):
            column = lower + (first + j) * (size + 1)
            own[j] /= column[0]
            add_scaled(own + j + 1, -own[j], column + 1, rest - j - 1)
        for j in range(i + 1):
            block[i * width + j] = dot(own + i, solved + j * rest + i, rest - i)
            block[j * width + i] = block[i * width + j]
    return give_back(arena, solved)


cdef void list_holes(const HoleModel* model, const uint8_t* holes, HolePattern* own) noexcept nogil:
    cdef Py_ssize_t place = 0, k, v, j
    own.n_categories = own.n_scores = own.size = 0
    for v in range(model.p):
        if holes[v] and model.by_level[v]:
            own.predictors[own.n_categories], own.places[own.n_categories] = v, place
            own.n_categories += 1
        place += holes[v] != 0
    for v in range(model.p - 1, -1, -1):
        place -= holes[v] != 0
        if holes[v] and not model.by_level[v]:
            k = own.n_categories + own.n_scores
            own.predictors[k], own.places[k] = v, place
            own.n_scores += 1
    for k in range(own.n_categories + own.n_scores):
        for j in range(model.starts[own.predictors[k]], model.starts[own.predictors[k] + 1]):
            own.columns[own.size] = j
            own.size += 1


cdef int settle_pattern(
    Arena* arena, const HoleModel* model, const uint8_t* holes, HolePattern* own
) except -1 nogil:
    list_holes(model, holes, own)
    cdef Py_ssize_t size = own.size, first = 0, at = 0, width, k
    cdef double* spread
    own.lower = reserve_doubles(arena, own.lower, size * size)
    for k in range(size):
        gather_rows(
            model.precision + own.columns[k] * model.q, own.columns, size, own.lower + k * size
        )
    factor_definite(arena, own.lower, size)
    for k in range(own.n_categories):
        width = model.starts[own.predictors[k] + 1] - model.starts[own.predictors[k]]
        own.level_precisions = reserve_doubles(arena, own.level_precisions, at + width * width)
        spread = take_doubles(arena, width * width)
        block_of_inverse(arena, own.lower, size, first, width, spread)
        factor_definite(arena, spread, width)
        block_of_inverse(arena, spread, width, 0, width, own.level_precisions + at)
        give_back(arena, spread)
        first, at = first + width, at + width * width
    return note_work(arena, size * size * size // 4)


cdef inline void draw_steps(
    uint64_t key, uint64_t v, Py_ssize_t n_draws, int32_t* steps
) noexcept nogil:
    """A step in each of n_draws equal parts, in an order that the row's key and v settle."""
    cdef uint64_t start = hash_of(key + hash_of(v))
    cdef uint64_t bits[MOST_DRAWS]
    cdef Py_ssize_t rank, i, j
    for i in range(n_draws):
        bits[i] = hash_of(start + i)
    for i in range(n_draws):
        rank = 0
        for j in range(n_draws):
            rank += bits[j] < bits[i]
        steps[rank] = i * STEPS_PER_DRAW + bits[rank] % STEPS_PER_DRAW


cdef int draw_levels(
    Arena* arena, const HoleModel* model, Py_ssize_t v, const double* centres,
    const double* precision, uint64_t key, bint was_asked, double* draws,
) except -1 nogil:
    """By the normal's density at each level, where its indicator is 1 and the others are 0."""
    cdef Py_ssize_t first = model.starts[v], width = model.starts[v + 1] - first, level, k, d
    cdef const double* scales = model.scales + first
    cdef double* shifted = take_doubles(arena, 2 * width)
    cdef double* ends = shifted + width
    cdef double highest = -INFINITY, total = 0, drawn
    cdef int32_t steps[MOST_DRAWS]
    for k in range(width):
        shifted[k] = model.means[first + k] / scales[k] + centres[k]
    for k in range(width):
        ends[k] = model.offsets[first + k] + (
            dot(precision + k * width, shifted, width) - precision[k * width + k] / scales[k] / 2
        ) / scales[k]
        if was_asked and k == model.skipped[v]:
            ends[k] = -1e300
        highest = max(highest, ends[k])
    for k in range(width):
        total += exp(ends[k] - highest)
        ends[k] = total
    draw_steps(key, v, model.n_draws, steps)
    for d in range(model.n_draws):
        drawn, level = (steps[d] + 0.5) * (total / (model.n_draws * STEPS_PER_DRAW)), 0
        for k in range(width - 1):
            level += drawn > ends[k]
        draws[d] = level
    return give_back(arena, shifted)


cdef int draw_holes_of_row(
    Arena* arena, const HoleModel* model, const HolePattern* pattern, const double* known,
    const uint8_t* asked, uint64_t key, double* draws,
) except -1 nogil:
    """`known` is 0 in the unknown columns. `draws` is the row's holes x n_draws."""
    cdef Py_ssize_t size = pattern.size, n_draws = model.n_draws, first = 0, width, v, k, j, d
    cdef double* centres = take_doubles(arena, size)
    cdef const double* precision = pattern.level_precisions
    cdef const double* column
    cdef double* own
    cdef int32_t steps[MOST_DRAWS]
    for k in range(size):
        centres[k] = -long_dot(model.precision + pattern.columns[k] * model.q, known, model.q)
    solve_lower(pattern.lower, size, centres)
    cdef Py_ssize_t count = pattern.n_categories + pattern.n_scores, shift = size - count
    for k in range(count - 1, pattern.n_categories - 1, -1):
        own = draws + pattern.places[k] * n_draws
        column = pattern.lower + (k + shift) * size + shift
        draw_steps(key, pattern.predictors[k], n_draws, steps)
        for d in range(n_draws):
            own[d] = centres[k + shift] + model.normals[steps[d]]
        for j in range(k + 1, count):
            add_scaled(own, -column[j], draws + pattern.places[j] * n_draws, n_draws)
        for d in range(n_draws):
            own[d] /= column[k]
    solve_transposed(pattern.lower, size, centres)
    for k in range(pattern.n_categories):
        v = pattern.predictors[k]
        own, width = draws + pattern.places[k] * n_draws, model.starts[v + 1] - model.starts[v]
        draw_levels(arena, model, v, centres + first, precision, key, asked[v], own)
        first, precision = first + width, precision + width * width
    give_back(arena, centres)
    return note_work(arena, size * (model.q + n_draws * (size + n_draws)))
