# A node's rows, and the moments of their outcome.

cdef enum:
    ENTRIES_IN_CACHE = 512


# A centred sum of squares below this share of its reach has lost too many digits to cancellation.
cdef double PRECISION_FLOOR = 1e-4


cdef inline Py_ssize_t reference_size(const Sample* sample) noexcept nogil:
    return 2 * (sample.q + sample.table.p)


cdef inline Py_ssize_t count_blocks(const Node* node) noexcept nogil:
    """Loops take turns on a block of entries, which is thus read from memory only once."""
    return (node.count + ENTRIES_IN_CACHE - 1) // ENTRIES_IN_CACHE


cdef Node* new_node(const Sample* sample) except NULL nogil:
    cdef Py_ssize_t size = reference_size(sample) + sample.sums_at[sample.table.p]
    cdef Node* node = <Node*>allocate_zeroed(sample.arena, sizeof(Node) + size * sizeof(double))
    node.sample, node.origin = sample, <double*>(node + 1)
    node.outcome_reach = node.origin + sample.q
    node.shift = node.outcome_reach + sample.q
    node.reach = node.shift + sample.table.p
    node.sums = node.reach + sample.table.p
    return node


cdef inline int reserve_entries(const Sample* sample, Node* node, Py_ssize_t count) except -1 nogil:
    """Make room for this many entries of the sample."""
    node.sample = sample
    node.entries = <Entry*>reserve(sample.arena, node.entries, count * sizeof(Entry))
    # Three more, since they are read four at a time.
    node.moments = reserve_doubles(sample.arena, node.moments, count * sample.n_moments + 3)
    return 0


cdef int fill_root(const Sample* sample, const double* weights, Node* node) except -1 nogil:
    """Enter each copy that has a weight, and an h."""
    cdef Py_ssize_t n = sample.table.n, m = sample.table.m, words = (m + 63) // 64
    cdef Py_ssize_t row, word, count = 0
    cdef double weight
    cdef uint64_t mask
    reserve_entries(sample, node, n * words)
    for row in range(n):
        weight = 1 if weights == NULL else weights[row]
        for word in range(words):
            mask = low_bits(min(64, m - 64 * word))
            set_entry(node.entries + count, mask, weight, row, 64 * word)
            count += weight > 0
    node.count = count
    return apply_influence(sample, node, node)


cdef int apply_influence(const Sample* sample, const Node* node, Node* part) except -1 nogil:
    """Set the sample's h for the node's copies, and put in `part` those that have one."""
    cdef const Influence* influence = &sample.influence
    cdef Py_ssize_t c
    if changes_between_nodes(influence):
        influence.fill(influence.state, node.entries, node.count)
    for c in range(influence.n_columns):
        if node != part or not influence.columns[c].complete:
            keep_observed(sample, node, influence.columns + c, part)
            node = part
    return 0


cdef inline void add_moments(
    Width* width, const Sample* sample, const double* origin, const Entry* entry, uint64_t mask,
    double* moments,
) noexcept nogil:
    """Add the moments of the entry's copies in `mask`."""
    cdef Py_ssize_t q = n_components(width, sample), k
    cdef double weight = entry.weight, single
    cdef double* h = &single if Width is One else sample.one_h
    moments[0] += weight * count_bits(mask)
    if not outcome_varies(sample, entry.row):
        weight *= count_bits(mask)
        mask = 1
    while mask:
        for k in range(q):
            h[k] = 0
        add_influence(width, sample, origin, entry.row, entry.first + lowest_bit(mask), 1, h)
        mask &= mask - 1
        add_scaled(moments + 1, weight, h, q)
        if Width is One:
            moments[2] += weight * h[0] * h[0]
        else:
            for k in range(sample.n_moments - 1 - q):
                moments[1 + q + k] += weight * h[sample.pairs[2 * k]] * h[sample.pairs[2 * k + 1]]


cdef inline void set_moments(
    Width* width, const Sample* sample, Node* node, Py_ssize_t e
) noexcept nogil:
    cdef double local[3]
    cdef Py_ssize_t size = n_moments(width, sample), k
    cdef double* moments = &local[0] if Width is One else node.moments + e * size
    fill_zero(moments, size)
    add_moments(width, sample, node.origin, node.entries + e, node.entries[e].mask, moments)
    if Width is One:
        for k in range(3):
            node.moments[3 * e + k] = local[k]


cdef void sum_moments(const Sample* sample, Node* node) noexcept nogil:
    cdef double quad[4]
    cdef Py_ssize_t size = sample.n_moments, e, k
    for k in range(0, size, 4):
        fill_zero(quad, 4)
        for e in range(node.count):
            add_scaled(quad, 1, node.moments + e * size + k, 4)
        copy_values(node.sums + k, quad, min(size - k, 4))
    for k in range(sample.q):
        node.outcome_reach[k] = node.sums[sample.product_at[k * sample.q + k]]


cdef inline bint set_plain_moments(
    Width* width, const Sample* sample, Node* node, Py_ssize_t e
) noexcept nogil:
    """For an h whose components are columns; their products lie in order, as lay_out_moments lists
    them. Return False if a value was imputed, so that set_moments is needed after all.
    """
    cdef const Column* columns = sample.influence.columns
    cdef Py_ssize_t q = n_components(width, sample), row = node.entries[e].row, a, b
    cdef double* moments = node.moments + e * n_moments(width, sample)
    cdef double* products = moments + 1 + q
    cdef double weight = node.entries[e].weight * count_bits(node.entries[e].mask), h
    cdef bint is_observed = True
    moments[0] = weight
    for a in range(q):
        h = columns[a].values[row] - node.origin[a]
        is_observed &= h == h
        moments[1 + a] = weight * h
        for b in range(a + 1):
            products[b] = h * moments[1 + b]
        products += a + 1
    return is_observed


cdef void set_moments_of(
    Width* width, const Sample* sample, Node* node, int32_t* chosen, Py_ssize_t count
) noexcept nogil:
    """Those with an observed outcome go first, with no branch. `chosen` is overwritten."""
    cdef Py_ssize_t n_left = 0, e
    if sample.q == sample.influence.n_columns:
        for e in chosen[:count]:
            chosen[n_left] = e
            n_left += not set_plain_moments(width, sample, node, e)
        count = n_left
    for e in chosen[:count]:
        set_moments(width, sample, node, e)


cdef void set_every_moment(Width* width, const Sample* sample, Node* node) noexcept nogil:
    cdef int32_t chosen[ENTRIES_IN_CACHE]
    cdef Py_ssize_t block, start, count, i
    for block in range(count_blocks(node)):
        start = block * ENTRIES_IN_CACHE
        count = min(node.count - start, ENTRIES_IN_CACHE)
        for i in range(count):
            chosen[i] = start + i
        set_moments_of(width, sample, node, chosen, count)


cdef inline void take_moments(const Sample* sample, Node* node) noexcept nogil:
    """Of each entry."""
    if sample.q == 1:
        set_every_moment(<One*>NULL, sample, node)
    else:
        set_every_moment(<Several*>NULL, sample, node)


cdef inline double centred_product(
    const Sample* sample, const double* moments, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    """sum w (h_a - mean_a) (h_b - mean_b)."""
    cdef Py_ssize_t at = sample.product_at[a * sample.q + b]
    return (0 if at < 0 else moments[at]) - moments[1 + a] * (moments[1 + b] / moments[0])


cdef bint outcome_is_precise(
    const Sample* sample, const Node* node, const double* moments
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(sample.q):
        if not is_indicator(sample, k) and (
            centred_product(sample, moments, k, k) < PRECISION_FLOOR * node.outcome_reach[k]
        ):
            return False
    return True


cdef void centre_outcome(const Sample* sample, Node* node) noexcept nogil:
    """Take the moments afresh: about one of the node's own values, so that a constant outcome
    gives exact zeros, and then about the mean if that value lay far out.
    """
    cdef Py_ssize_t k
    cdef const Entry* entry = node.entries
    fill_zero(node.origin, sample.q)
    fill_zero(sample.one_h, sample.q)
    add_influence(
        <Several*>NULL, sample, node.origin, entry.row, entry.first + lowest_bit(entry.mask), 1,
        sample.one_h,
    )
    for attempt in range(2):
        for k in range(sample.q):
            if not is_indicator(sample, k):
                node.origin[k] += node.sums[1 + k] / node.sums[0] if attempt else sample.one_h[k]
        take_moments(sample, node)
        sum_moments(sample, node)
        if outcome_is_precise(sample, node, node.sums):
            return


cdef void renew_moments(const Sample* sample, Node* node) noexcept nogil:
    """Sum those that its entries brought from their parent, unless they have become imprecise."""
    sum_moments(sample, node)
    if not outcome_is_precise(sample, node, node.sums):
        centre_outcome(sample, node)


cdef int keep_observed(
    const Sample* sample, const Node* node, const Column* column, Node* part
) except -1 nogil:
    """Put in `part` the node's copies in which the column has a value."""
    reserve_entries(sample, part, node.count)
    cdef Py_ssize_t e, count = 0
    for e in range(node.count):
        part.entries[count] = node.entries[e]
        part.entries[count].mask = observed_copies(column, part.entries + count)
        count += part.entries[count].mask != 0
    part.count = count
    return 0
