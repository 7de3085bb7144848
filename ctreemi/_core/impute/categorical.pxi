# What the logistic models share.
#
# Their parameters are drawn by the weighted likelihood bootstrap (Newton and Raftery 1994): the
# model is fitted with an exponential weight on each row. That needs no Hessian, whose size would
# rule out a factor with many levels.
#
# Against separation, each term adds two rows of weight 1/2 (White, Daniel and Royston 2010): at the
# mean of the other terms, and at its own mean plus and minus one standard deviation, or at 1 and 0.
# Their weight is shared among the levels as the observed rows are, so no rare level is inflated.

cdef struct Likelihood:
    Chain* chain
    Py_ssize_t n_observed, n_rows, n_terms, levels
    double* x  # n_rows x n_terms
    double* weights
    int32_t* labels
    double* shares  # of each level
    double* linear  # n_rows x the model's vectors of coefficients
    double* work


cdef int prepare_likelihood(
    Chain* chain, Model* model, Py_ssize_t copies, Py_ssize_t n_vectors, Py_ssize_t work,
    Likelihood* data,
) except -1 nogil:
    """Gather the rows, with `copies` of each added row. Return whether the terms have changed."""
    cdef bint changed = factor_predictors(chain, model)
    cdef const Field* target = model.target
    cdef Py_ssize_t n = target.n_observed, d = model.n_terms, levels = target.levels, i, t, k
    cdef Py_ssize_t n_rows = n + 2 * (d - 1) * copies
    data.chain, data.n_observed, data.n_rows = chain, n, n_rows
    data.n_terms, data.levels = d, levels
    chain.scratch = reserve_doubles(
        chain.arena, chain.scratch, n_rows * (d + 2 + n_vectors) + levels + work
    )
    data.x = chain.scratch
    data.weights = data.x + n_rows * d
    data.labels = <int32_t*>(data.weights + n_rows)
    data.linear = data.weights + 2 * n_rows
    data.shares = data.linear + n_rows * n_vectors
    data.work = data.shares + levels
    gather_terms(&chain.table, model.terms, d, target.rows, n, data.x, n_rows)
    fill_zero(data.shares, levels)
    for i in range(n):
        data.labels[i] = <int32_t>target.values[target.rows[i]]
        data.shares[data.labels[i]] += 1
        data.weights[i] = random_standard_exponential(&chain.random.generator)
    for k in range(levels):
        data.shares[k] = (data.shares[k] + 1e-9) / n
    for i in range(n_rows - n):
        data.labels[n + i] = i % copies
        data.weights[n + i] = 0.5 * (data.shares[i % copies] if copies > 1 else 1)
    cdef double* added
    cdef double mean
    for t in range(d):
        added, mean = data.x + t * n_rows + n, chain.crossed[chain.kept[t]] / n
        for i in range(n_rows - n):
            added[i] = mean
        for k in range(2 * copies if t else 0):
            if chain.plan.rows.fields[chain.plan.field_of_term[model.terms[t]]].indicators:
                added[2 * (t - 1) * copies + k] = k < copies
            else:
                added[2 * (t - 1) * copies + k] += 1 if k < copies else -1
    return changed


cdef inline void apply_inverse_gram(const Likelihood* data, double* vector) noexcept nogil:
    solve_lower(data.chain.lower, data.n_terms, vector)
    solve_transposed(data.chain.lower, data.n_terms, vector)
