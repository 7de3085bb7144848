# Normal draws by the ziggurat (Marsaglia and Tsang 2000). NumPy's cannot be inlined, and takes five
# times as long.
#
# The density is covered by a stack of layers of equal area. Layer i reaches out to EDGES[i], and
# lies wholly under the density up to EDGES[i + 1]. The lowest stands for the tail too.

cdef enum:
    LAYERS = 256


cdef double EDGES[LAYERS + 1]


cdef inline double bell(double x) noexcept nogil:
    return exp(-x * x / 2)


cdef void stack_layers() noexcept nogil:
    cdef double tail = 3.6541528853610088  # which makes the last layer end at the peak
    cdef double area = tail * bell(tail) + sqrt(M_PI / 2) * erfc(tail / sqrt(2))
    cdef Py_ssize_t i
    EDGES[0], EDGES[1], EDGES[LAYERS] = area / bell(tail), tail, 0
    for i in range(1, LAYERS - 1):
        EDGES[i + 1] = sqrt(-2 * log(bell(EDGES[i]) + area / EDGES[i]))


stack_layers()


cdef inline double normal_of(uint64_t bits) noexcept nogil:
    """The draw that 64 random bits stand for."""
    cdef Py_ssize_t layer = bits % LAYERS
    cdef double x = (<int64_t>bits >> 11) * (1.0 / 4503599627370496.0) * EDGES[layer]
    return x if fabs(x) < EDGES[layer + 1] else normal_at_edge(bits, layer, x)


cdef double normal_at_edge(uint64_t state, Py_ssize_t layer, double x) noexcept nogil:
    cdef double beyond, low = bell(EDGES[layer])
    if layer > 0:
        if low + next_fraction(&state) * (bell(EDGES[layer + 1]) - low) < bell(x):
            return x
        return normal_of(next_bits(&state))
    while True:
        beyond = -log1p(-next_fraction(&state)) / EDGES[1]
        if beyond * beyond < -2 * log1p(-next_fraction(&state)):
            return EDGES[1] + beyond if x > 0 else -EDGES[1] - beyond


cdef inline double draw_normal(Random* random) noexcept nogil:
    return normal_of(next_bits(&random.state))
