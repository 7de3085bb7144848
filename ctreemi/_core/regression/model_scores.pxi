# Each case's score at the estimate.

# Below this share of all the information, a coefficient's own has been lost to separation.
cdef double LEAST_INFORMATION = 1e-6


cdef int take_efficient_scores(
    Arena* arena, const Specification* model, const Cases* cases, const Estimate* estimate,
    double* scores,
) except -1 nogil:
    """Fill n x n_tested: x r for each tested column x, less its regression on the untested ones.

    The raw score would also move with a variable that only shifts the outcome. Any column beyond
    the model's own is untested.
    """
    cdef Py_ssize_t n = cases.n, size = cases.size, count = 0, k, a
    cdef int32_t* others = take_ints(arena, 2 * size)
    cdef int32_t* kept = others + size
    cdef double* lower = take_zeros(arena, size * (size + 1))
    cdef double* slopes = lower + size * size
    cdef double least = LEAST_INFORMATION * total_of(estimate.variances, n)
    for k in range(size):
        others[count] = k
        count += k > model.n_terms or not model.tested[k]
    add_weighted_gram(cases.x, n, n, others, count, estimate.variances, 1, lower)
    for a in range(count):
        slopes[a] = ALIASED * lower[a * count + a]
    count = factor_independent(arena, lower, count, slopes, kept)
    for k in range(1 + model.n_terms):
        if not model.tested[k]:
            continue
        copy_values(scores, column_of_cases(cases, k), n)
        for a in range(count):
            slopes[a] = weighted_dot(
                scores, column_of_cases(cases, others[kept[a]]), estimate.variances, n
            )
        solve_lower(lower, count, slopes)
        solve_transposed(lower, count, slopes)
        for a in range(count):
            add_scaled(scores, -slopes[a], column_of_cases(cases, others[kept[a]]), n)
        if weighted_squares(scores, estimate.variances, n) > (
            least if estimate.separated else ALIASED * weighted_squares(
                column_of_cases(cases, k), estimate.variances, n
            )
        ):
            multiply(scores, scores, estimate.residuals, n)
        else:
            fill_zero(scores, n)
        scores += n
    return give_back(arena, others)


cdef int take_score_residuals(
    Arena* arena, const Cases* cases, const Estimate* estimate, double* scores
) except -1 nogil:
    """Fill n x n_used: each case's part in the score, as a sandwich needs (Lin and Wei 1989)."""
    cdef Py_ssize_t n = cases.n, a, i
    cdef double* steps = take_doubles(arena, 2 * n)
    cdef const double* means
    for a in range(estimate.n_used):
        multiply(scores + a * n, column_of_cases(cases, estimate.used[a]), estimate.residuals, n)
        if cases.family == COX:
            means = estimate.means + estimate.used[a] * n
            take_hazard_steps(cases, estimate, steps)
            multiply(steps, steps, means, n)
            sum_so_far(cases, steps, steps + n, steps)
            for i in range(n):
                scores[a * n + i] += estimate.risks[i] * steps[i] - cases.y[i] * means[i]
    return give_back(arena, steps)
