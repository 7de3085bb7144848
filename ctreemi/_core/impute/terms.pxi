# The terms of some rows, as a matrix that is never formed in full.

cdef enum:
    ROWS_PER_TILE = 256  # few enough to stay in the cache


cdef int take_block(
    Arena* arena, const Layout* layout, Py_ssize_t count, Gathered* block
) except -1 nogil:
    """Space for `count` rows. Give back block.dense."""
    block.layout, block.count, block.stride = layout, count, padded(count)
    block.dense = take_doubles(arena, block.stride * layout.n_dense)
    block.places = take_ints(arena, block.stride * layout.n_coded)
    return 0


cdef void gather_terms(
    const Completed* table, const Layout* layout, const int32_t* rows, Py_ssize_t count,
    floating* dense, int32_t* places, Py_ssize_t stride,
) noexcept nogil:
    """The dense ones are `padded` with zeros."""
    cdef Py_ssize_t whole = count - count % LANES, start = 0, t, i
    cdef Py_ssize_t own[LANES]
    cdef float cells[LANES]
    cdef const float* column
    cdef const double* source
    cdef int32_t first
    # Several rows at once make one vector, and their numbers stay in registers.
    while start < whole:
        for i in range(LANES):
            own[i] = rows[start + i]
        for t in range(layout.n_dense):
            column = table.terms[layout.dense[t]]
            for i in range(LANES):
                cells[i] = column[own[i]]
            for i in range(LANES):
                dense[t * stride + start + i] = cells[i]
        start += LANES
    if whole < count:
        for t in range(layout.n_dense):
            column = table.terms[layout.dense[t]]
            memset(dense + t * stride + whole, 0, LANES * sizeof(floating))
            for i in range(whole, count):
                dense[t * stride + i] = column[rows[i]]
    for t in range(layout.n_coded):
        source, first = table.values + layout.coded[t] * table.rows.n, layout.starts[t]
        for i in range(count):
            places[t * stride + i] = first + <int32_t>source[rows[i]]


cdef void regather_column(
    const Completed* table, Py_ssize_t c, const int32_t* rows, Gathered* block
) noexcept nogil:
    """The block has the plan's own layout, in which a term's place is its number."""
    cdef const Field* field = table.rows.fields + c
    cdef Layout own = block.layout[0]
    cdef double* dense = block.dense
    cdef Py_ssize_t t = 0
    if field.coded:
        while own.coded[t] != c:
            t += 1
        own.n_dense, own.n_coded, own.coded, own.starts = 0, 1, own.coded + t, own.starts + t
    else:
        own.n_dense, own.n_coded, own.dense = field.n_terms, 0, own.dense + field.first_term
        dense += field.first_term * block.stride
    gather_terms(
        table, &own, rows, block.count, dense, block.places + t * block.stride, block.stride
    )


cdef void add_products(
    const Gathered* block, Py_ssize_t start, Py_ssize_t count, Py_ssize_t first, Py_ssize_t stop,
    double* gram,
) noexcept nogil:
    """Add `count` rows' part of the Gram matrix, in its columns from `first` to `stop`.
    If those are all, only the lower triangle is sure to be filled.
    """
    cdef const Layout* layout = block.layout
    cdef Py_ssize_t size = layout.size, stride = block.stride, n_dense = layout.n_dense, c, t, i
    cdef const double* dense = block.dense + start
    cdef const int32_t* own
    cdef const int32_t* other
    cdef Py_ssize_t first_other
    cdef bint whole = stop - first == size
    if whole:
        add_cross_product(dense, stride, padded(count), n_dense, gram, size)
    elif first < n_dense:
        add_padded_products[Doubles](
            <Doubles*>dense, <Doubles*>(dense + first * stride), padded(count), stride, n_dense,
            stop - first, gram + first * size, size,
        )
    for c in range(layout.n_coded):
        own = block.places + c * stride + start
        for t in range(first, min(stop, n_dense)):
            for i in range(count):
                gram[t * size + own[i]] += dense[t * stride + i]
        if not first <= layout.starts[c] < stop:
            continue
        if whole:
            first_other = c
        else:
            first_other = 0
            for t in range(n_dense):
                for i in range(count):
                    gram[own[i] * size + t] += dense[t * stride + i]
        for t in range(first_other, layout.n_coded):
            other = block.places + t * stride + start
            for i in range(count):
                gram[own[i] * size + other[i]] += 1


cdef int gather_and_cross(
    Arena* arena, const Completed* table, const int32_t* rows, Py_ssize_t count, Gathered* block,
    double* gram,
) except -1 nogil:
    """The Gram matrix of some rows, which pass through the block a tile at a time. The block holds
    either one tile, or all of the rows, which then stay in it.
    """
    cdef const Layout* layout = block.layout
    cdef Py_ssize_t size = layout.size, start = 0, at = 0, tile, i, j
    fill_zero(gram, size * size)
    while start < count:
        tile = min(count - start, ROWS_PER_TILE)
        if block.count == count:
            at = start
        gather_terms(
            table, layout, rows + start, tile, block.dense + at, block.places + at, block.stride
        )
        add_products(block, at, tile, 0, size, gram)
        note_work(arena, tile * (layout.n_dense + layout.n_coded) * (1 + layout.n_dense // 16))
        start += tile
    for j in range(size):
        for i in range(j):
            gram[j * size + i] = gram[i * size + j]
    return 0


cdef int cross_rows(
    Arena* arena, const Completed* table, const Layout* layout, const int32_t* rows,
    Py_ssize_t count, double* gram,
) except -1 nogil:
    cdef Gathered tile
    take_block(arena, layout, min(count, ROWS_PER_TILE), &tile)
    gather_and_cross(arena, table, rows, count, &tile, gram)
    return give_back(arena, tile.dense)


cdef inline void place_coefficients(
    const Layout* layout, const int32_t* places, const double* coefficients, Py_ssize_t n_terms,
    floating* placed,
) noexcept nogil:
    cdef Py_ssize_t t
    memset(placed, 0, layout.size * sizeof(floating))
    for t in range(n_terms):
        placed[places[t]] = <floating>coefficients[t]


cdef inline void add_coded(
    floating* total, Py_ssize_t count, const int32_t* places, Py_ssize_t stride, Py_ssize_t n_coded,
    const floating* placed,
) noexcept nogil:
    cdef Py_ssize_t c, i
    for c in range(n_coded):
        for i in range(count):
            total[i] += placed[places[c * stride + i]]
