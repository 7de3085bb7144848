# After each sweep: make missing parts add up to observed totals, and compute what follows.

cdef struct PartsModel:
    # The normal regression of a group's parts on other columns.
    Py_ssize_t n_terms, n_kept
    int32_t* kept  # the terms that are independent
    double* slopes  # n_kept for each part, in its standard deviations
    double* covariance  # of the parts, and then the totals


cdef void gather_group(
    const Completed* table, const Group* group, const int32_t* rows, Py_ssize_t count,
    const double* factors, double* block,
) noexcept nogil:
    """An intercept, the predictors' terms and the standardised parts, times each row's factor."""
    cdef Py_ssize_t j, t, i
    cdef Field field
    cdef const double* values
    copy_values(block, factors, count)
    for j in range(group.n_predictors):
        field = table.rows.fields[group.predictors[j]]
        values = table.values + group.predictors[j] * table.rows.n
        for t in range(field.n_terms):
            block += count
            for i in range(count):
                block[i] = factors[i] * term_value(&field, t, values[rows[i]])
    for j in range(group.sums.n_parts):
        field = table.rows.fields[group.parts[j]]
        values = table.values + group.parts[j] * table.rows.n
        block += count
        for i in range(count):
            block[i] = factors[i] * (values[rows[i]] - field.centre) * (1 / field.scale)


cdef double* take_bootstrap_moments(
    Chain* chain, const Group* group, Py_ssize_t size, uint64_t seed, Py_ssize_t* n_used
) except NULL nogil:
    """The lower triangle of the weighted means of products, in rows where all the parts apply."""
    cdef const Plan* plan = chain.plan
    cdef double* moments = take_zeros(chain.arena, size * size)
    cdef double* block = take_doubles(chain.arena, ROWS_PER_TILE * size)
    cdef double factors[ROWS_PER_TILE]
    cdef Py_ssize_t start = 0, count, i, j
    cdef Random random
    seed_random(&random, next_bits(&seed))
    n_used[0] = 0
    while start < plan.rows.n:
        count = min(plan.rows.n - start, ROWS_PER_TILE)
        for i in range(count):
            factors[i] = sqrt(random_standard_exponential(&random.generator))
            if plan.n_gates:
                for j in range(group.sums.n_parts):
                    factors[i] *= applies(plan, &chain.table, group.parts[j], start + i)
            n_used[0] += factors[i] > 0
        gather_group(&chain.table, group, plan.counting + start, count, factors, block)
        multiply_add[double](
            b"T", b"N", 1, block, count, block, count, moments, size, size, size, count
        )
        note_work(chain.arena, count * size * (1 + size // 16))
        start += count
    cdef double total = moments[0] + 1e-100
    for i in range(size * size):
        moments[i] /= total
    give_back(chain.arena, block)
    return moments


cdef int take_parts_model(
    Chain* chain, const Group* group, uint64_t seed, PartsModel* model
) except -1 nogil:
    """By the Bayesian bootstrap of the chain's own table. Give back model.kept."""
    cdef const Field* fields = chain.plan.rows.fields
    cdef Py_ssize_t k = group.sums.n_parts, size = group.sums.size, q = 1, n_used, i, j
    for j in range(group.n_predictors):
        q += fields[group.predictors[j]].n_terms
    model.n_terms, model.kept = q, take_ints(chain.arena, q)
    model.slopes = take_doubles(chain.arena, q * k)
    model.covariance = take_zeros(chain.arena, size * size)
    cdef double* moments = take_bootstrap_moments(chain, group, q + k, seed, &n_used)
    cdef double* lower = take_doubles(chain.arena, q * q)
    cdef double* floors = take_doubles(chain.arena, q)
    for j in range(q):
        copy_values(lower + j * q, moments + j * (q + k), q)
        floors[j] = COLLINEARITY_TOLERANCE * lower[j * q + j] + 1e-11
    cdef Py_ssize_t d = factor_independent(chain.arena, lower, q, floors, model.kept)
    model.n_kept = d
    for j in range(k):
        for i in range(d):
            model.slopes[j * d + i] = moments[model.kept[i] * (q + k) + q + j]
        solve_lower(lower, d, model.slopes + j * d)
    cdef double shrinkage = max(1 - d / max(<double>n_used, 1), 0.1)  # of residuals, by fitting
    cdef double* covariance = model.covariance
    for j in range(k):
        for i in range(j, k):
            covariance[j * size + i] = covariance[i * size + j] = (
                moments[(q + j) * (q + k) + q + i]
                - dot(model.slopes + i * d, model.slopes + j * d, d)
            ) * fields[group.parts[i]].scale * fields[group.parts[j]].scale / shrinkage
    for j in range(k):
        solve_transposed(lower, d, model.slopes + j * d)
    for j in range(k, size):
        for i in range(j + 1):
            covariance[j * size + i] = covariance[i * size + j] = dot(
                group.sums.weights + (j - k) * k, covariance + i * size, k
            )
        covariance[j * size + j] += group.sums.tolerances[j - k] ** 2 / 3
    return give_back(chain.arena, moments)


cdef bint read_row_of_group(
    const Plan* plan, const Completed* table, const Group* group, Py_ssize_t row, double* cells
) noexcept nogil:
    """Its parts and totals, with NaN for those to draw or unknown. Return whether to draw any."""
    cdef Py_ssize_t k = group.sums.n_parts, n_totals = group.sums.size - k, t, j, c
    cdef bint any_known = False, any_blank = False
    for t in range(n_totals):
        c = group.targets[t]
        cells[k + t] = (0 if c < 0 else table.rows.fields[c].values[row]) - group.constants[t]
        any_known |= cells[k + t] == cells[k + t]
    if not any_known:
        return False
    for j in range(k):
        c = group.parts[j]
        if not applies(plan, table, c, row):
            cells[j] = 0
            continue
        cells[j] = drawn_value(table, c, row)
        if is_unobserved(table.rows.fields + c, row) and not is_skipped(table.rows.fields + c, row):
            for t in range(n_totals):
                if group.sums.weights[t * k + j] != 0 and cells[k + t] == cells[k + t]:
                    cells[j], any_blank = NAN, True
    return any_blank


cdef inline double as_its_column(const Field* field, double unit, double value) noexcept nogil:
    if field.levels:
        return min(max(rint(value), 0), field.levels - 1)
    cdef double rounded = rint(value * unit) / unit  # so that 3 * 0.1 is 0.3
    return rounded if fabs(rounded - value) < 1e-9 else value


cdef int draw_group(
    Chain* chain, Completed* table, const Group* group, uint64_t model_seed, uint64_t stream
) except -1 nogil:
    cdef Sums sums = group.sums
    cdef Py_ssize_t k = sums.n_parts, size = sums.size, i, j, c, against
    cdef const Field* fields = table.rows.fields
    cdef double* given = take_doubles(chain.arena, (2 * size + 5) * size)
    cdef double* cells = given + size
    cdef double* means = cells + size
    cdef double* terms = NULL
    cdef double one = 1, chance
    cdef int32_t row
    cdef uint64_t seed
    cdef PartsModel model
    for row in range(table.rows.n):
        if not read_row_of_group(chain.plan, table, group, row, given):
            continue
        if terms == NULL:
            take_parts_model(chain, group, model_seed, &model)
            sums.covariance, terms = model.covariance, take_doubles(chain.arena, model.n_terms + k)
        gather_group(table, group, &row, 1, &one, terms)
        for i in range(model.n_kept):
            terms[i] = terms[model.kept[i]]
        seed = seed_of_row(table, stream, row)
        for _ in range(MOST_PROPOSALS):
            for j in range(k):
                means[j] = fields[group.parts[j]].centre + fields[group.parts[j]].scale * dot(
                    model.slopes + j * model.n_kept, terms, model.n_kept
                )
            for j in range(k, size):
                means[j] = dot(sums.weights + (j - k) * k, means, k)
            copy_values(cells, given, size)
            draw_row_parts(&sums, cells, means, means + size, next_bits(&seed))
            for j in range(k):
                if given[j] != given[j]:
                    c = group.parts[j]
                    put_value(table, c, row, as_its_column(fields + c, group.units[j], cells[j]))
            against = 0
            for j in range(k):
                if given[j] != given[j] and fields[group.parts[j]].n_readers:
                    against += misfit(chain, table, group.parts[j], row, &chance)
            if against == 0:
                break
        note_work(chain.arena, size * size * size)
    return give_back(chain.arena, given)


cdef inline bint has_rules(const Plan* plan) noexcept nogil:
    return plan.n_groups or plan.n_computations


cdef int settle(
    Chain* chain, Completed* table, uint64_t model_seed, uint64_t stream
) except -1 nogil:
    cdef const Plan* plan = chain.plan
    cdef Py_ssize_t k, c
    for k in range(plan.n_groups):
        draw_group(chain, table, plan.groups + k, next_bits(&model_seed), next_bits(&stream))
    for c in range(plan.p):
        copy_from_speakers(table, c)
    compute_columns(chain, table)
    for c in range(plan.p):
        copy_from_speakers(table, c)
    for c in range(plan.p):
        show_holes(plan, table, c)
    return 0
