# What the logistic models share.
#
# Their parameters are drawn by the weighted likelihood bootstrap (Newton and Raftery 1994): the
# model is fitted with an exponential weight on each row. That needs no Hessian, whose size would
# rule out a factor with many levels.
#
# Against separation, each term adds two rows of weight 1/2 (White, Daniel and Royston 2010): at the
# mean of the other terms, and at its own mean plus and minus one standard deviation, or at 1 and 0.
# Their weight is shared among the levels as the observed rows are, so no rare level is inflated.
#
# The rows are held in single precision, and a tile at a time is taken through the whole gradient.
# A fit stops some hundredths of a standard error from its maximum, far above that rounding.

cdef enum:
    LINEAR_IN_CACHE = 16384
    MOST_NARROW_VECTORS = 8


cdef struct Likelihood:
    # Each model is a struct that begins with this, and holds its own state after it.
    Arena* arena
    Factor factor
    const Layout* layout
    Py_ssize_t n_observed, n_rows, n_terms, levels, n_vectors
    Py_ssize_t first_added  # rows of no weight pad the observed ones, and the added ones
    Py_ssize_t tile
    # Turns `linear`, for some rows that are all observed or all added, into the derivatives of
    # the negative log-likelihood.
    void (*differentiate)(Likelihood* data, Py_ssize_t start, Py_ssize_t count) noexcept nogil
    float* dense  # for each tile, tile x n_dense
    int32_t* places  # for each tile, tile x n_coded
    float* weights
    int32_t* labels
    float* linear  # tile x n_vectors
    float* placed  # the coefficients, in the layout
    float* tile_gradient
    double* placed_gradient
    double* shares  # of each level
    double* means  # of each term
    double* offsets  # for each term, how far its two added rows lie from its mean
    int32_t* offset_of  # each added row
    # In a two-level model; see centring.pxi.
    float* cluster_offsets  # n_observed x n_vectors, or NULL
    int32_t* clusters  # of the observed rows
    double* cluster_means  # for each cluster, those of the dense terms


cdef int take_likelihood_arrays(Likelihood* data) except -1 nogil:
    cdef const Layout* layout = data.layout
    cdef Arena* arena = data.arena
    data.tile = min(max(LINEAR_IN_CACHE // data.n_vectors // 16 * 16, 64), ROWS_PER_TILE)
    data.tile = min(data.tile, (data.n_observed + 15) // 16 * 16)
    cdef Py_ssize_t rows = (data.n_observed + data.tile - 1) // data.tile * data.tile
    cdef Py_ssize_t size = layout.size * data.n_vectors
    data.dense = take_singles(arena, rows * layout.n_dense)
    data.places = take_ints(arena, rows * layout.n_coded)
    data.weights = take_singles(arena, padded(data.n_rows))
    data.labels = take_ints(arena, padded(data.n_rows))
    memset(data.weights, 0, padded(data.n_rows) * sizeof(float))
    memset(data.labels, 0, padded(data.n_rows) * sizeof(int32_t))
    data.linear = take_singles(arena, data.tile * data.n_vectors)
    data.placed = take_singles(arena, size)
    data.tile_gradient = take_singles(arena, size)
    data.placed_gradient = take_doubles(arena, size)
    data.shares = take_zeros(arena, data.levels)
    data.means = take_doubles(arena, data.n_terms)
    data.offsets = take_doubles(arena, 2 * data.n_terms)
    data.offset_of = take_ints(arena, data.n_rows - data.first_added)
    return 0


cdef int take_likelihood(
    Chain* chain, Model* model, const Crossed* crossed, Py_ssize_t copies, Py_ssize_t n_vectors,
    Likelihood* data,
) except -1 nogil:
    """Gather the rows, with `copies` of each added row. Give back data.factor.lower."""
    take_factor(chain, model, crossed, &data.factor)
    cdef const Plan* plan = chain.plan
    cdef const Field* target = model.target
    cdef const Layout* layout = &model.layout
    cdef Py_ssize_t n = target.n_observed, d = model.n_terms, levels = target.levels, i, t, k
    data.arena, data.layout = chain.arena, layout
    data.n_observed, data.first_added = n, padded(n)
    data.n_rows = data.first_added + 2 * (d - 1) * copies
    data.n_terms, data.levels, data.n_vectors = d, levels, n_vectors
    data.cluster_offsets = NULL
    take_likelihood_arrays(data)
    i = 0
    while i < n:
        gather_terms(
            &chain.table, layout, target.rows + i, min(data.tile, n - i),
            data.dense + i * layout.n_dense, data.places + i * layout.n_coded, data.tile,
        )
        i += data.tile
    for i in range(n):
        data.labels[i] = <int32_t>target.values[target.rows[i]]
        data.shares[data.labels[i]] += 1
        data.weights[i] = <float>random_standard_exponential(&chain.random.generator)
    for k in range(levels):
        data.shares[k] = (data.shares[k] + 1e-9) / n
    for i in range(2 * (d - 1)):
        for k in range(copies):
            t = data.first_added + i * copies + k
            data.labels[t], data.offset_of[i * copies + k] = k, 2 + i
            data.weights[t] = <float>(0.5 * (data.shares[k] if copies > 1 else 1))
    for t in range(d):
        data.means[t] = data.factor.crossed.gram[data.factor.places[t]] / n
        data.offsets[2 * t], data.offsets[2 * t + 1] = 1, -1
        if t > 0 and plan.rows.fields[plan.field_of_term[model.terms[t]]].indicators:
            data.offsets[2 * t], data.offsets[2 * t + 1] = 1 - data.means[t], -data.means[t]
    return 0


cdef inline void predict_tile(Likelihood* data, const float* dense, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t tile = data.tile, size = data.layout.size, d = data.layout.n_dense
    if data.n_vectors <= MOST_NARROW_VECTORS:
        multiply_padded(dense, rows, tile, d, data.placed, size, data.n_vectors, data.linear)
        return
    memset(data.linear, 0, tile * data.n_vectors * sizeof(float))
    multiply_add[float](
        b"N", b"N", 1, dense, tile, data.placed, size, data.linear, tile, rows, data.n_vectors, d
    )


cdef inline void add_tile_gradient(
    Likelihood* data, const float* dense, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t tile = data.tile, size = data.layout.size, d = data.layout.n_dense, k, t
    cdef Py_ssize_t vectors = data.n_vectors
    cdef float* part = data.tile_gradient
    if vectors <= MOST_NARROW_VECTORS:
        add_padded_products[Singles](
            <Singles*>dense, <Singles*>data.linear, rows, tile, d, vectors, data.placed_gradient,
            size,
        )
        return
    memset(part, 0, d * vectors * sizeof(float))
    multiply_add[float](b"T", b"N", 1, dense, tile, data.linear, tile, part, d, d, vectors, rows)
    for k in range(vectors):
        for t in range(d):
            data.placed_gradient[k * size + t] += part[k * d + t]


cdef inline void add_observed_tile(Likelihood* data, Py_ssize_t start) noexcept nogil:
    cdef const Layout* layout = data.layout
    cdef Py_ssize_t tile = data.tile, count = min(tile, data.n_observed - start), size = layout.size
    cdef Py_ssize_t vectors = data.n_vectors, k, c, i
    cdef const float* dense = data.dense + start * layout.n_dense
    cdef const int32_t* places = data.places + start * layout.n_coded
    cdef double* gradient
    predict_tile(data, dense, padded(count))
    if layout.n_coded:
        for k in range(vectors):
            add_coded(
                data.linear + k * tile, count, places, tile, layout.n_coded, data.placed + k * size
            )
    if data.cluster_offsets != NULL:
        for k in range(vectors):
            for i in range(count):
                data.linear[k * tile + i] += data.cluster_offsets[k * data.n_observed + start + i]
    data.differentiate(data, start, padded(count))
    add_tile_gradient(data, dense, padded(count))
    for k in range(vectors):
        gradient = data.placed_gradient + k * size
        for c in range(layout.n_coded):
            for i in range(count):
                gradient[places[c * tile + i]] += data.linear[k * tile + i]


cdef inline int add_added_rows(
    Likelihood* data, const double* beta, double* gradient
) except -1 nogil:
    """Each differs from the mean row in one term, so none is ever stored."""
    cdef Py_ssize_t d = data.n_terms, start = data.first_added, count, i, k
    cdef const int32_t* own
    cdef float* linear
    cdef double part, total
    cdef double* at_mean = take_doubles(data.arena, data.n_vectors)
    for k in range(data.n_vectors):
        at_mean[k] = dot(data.means, beta + k * d, d)
    while start < data.n_rows:
        count, own = min(data.tile, data.n_rows - start), data.offset_of + start - data.first_added
        for k in range(data.n_vectors):
            linear = data.linear + k * data.tile
            for i in range(count):
                linear[i] = <float>(
                    at_mean[k] + data.offsets[own[i]] * beta[k * d + (own[i] >> 1)]
                )
            for i in range(count, padded(count)):
                linear[i] = 0
        data.differentiate(data, start, padded(count))
        for k in range(data.n_vectors):
            total = 0
            for i in range(count):
                part = data.linear[k * data.tile + i]
                gradient[k * d + (own[i] >> 1)] += data.offsets[own[i]] * part
                total += part
            add_scaled(gradient + k * d, total, data.means, d)
        start += count
    return give_back(data.arena, at_mean)


cdef int likelihood_gradient(
    Likelihood* data, const double* beta, double* gradient
) except -1 nogil:
    """For the coefficients of the terms, as n_terms x n_vectors."""
    cdef const Layout* layout = data.layout
    cdef Py_ssize_t d = data.n_terms, size = layout.size, start = 0, k, t
    for k in range(data.n_vectors):
        place_coefficients(layout, layout.places, beta + k * d, d, data.placed + k * size)
    fill_zero(data.placed_gradient, size * data.n_vectors)
    while start < data.n_observed:
        add_observed_tile(data, start)
        note_work(data.arena, data.tile * data.n_vectors * (1 + layout.n_dense // 16))
        start += data.tile
    for k in range(data.n_vectors):
        for t in range(d):
            gradient[k * d + t] = data.placed_gradient[k * size + layout.places[t]]
    add_added_rows(data, beta, gradient)
    return True


cdef inline void apply_inverse_gram(const Likelihood* data, double* vectors) noexcept nogil:
    solve_lower(data.factor.lower, data.n_terms, vectors, data.n_vectors)
    solve_transposed(data.factor.lower, data.n_terms, vectors, data.n_vectors)
