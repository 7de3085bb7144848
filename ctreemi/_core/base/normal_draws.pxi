# Normal draws by the ziggurat (Marsaglia and Tsang 2000). NumPy's cannot be inlined, and takes five
# times as long. The bits are spent as it spends them, so that a saved file's draws stay the same.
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


cdef inline double draw_normal(Random* random) noexcept nogil:
    cdef uint64_t bits = next_bits(&random.state)
    cdef Py_ssize_t layer = -bits % LAYERS
    cdef int64_t size = bits << 3 >> 12, sign = -<int64_t>(bits >> 8 & 1)
    cdef double x = ((size ^ sign) - sign) * (1.0 / 4503599627370496.0) * EDGES[layer]
    if fabs(x) < EDGES[layer + 1]:
        return x
    return draw_from_wedge(random, layer, x) if layer else draw_from_tail(random, size >> 8 & 1)


cdef double draw_from_wedge(Random* random, Py_ssize_t layer, double x) noexcept nogil:
    cdef double low = bell(EDGES[layer])
    if low + draw_uniform(random) * (bell(EDGES[layer + 1]) - low) < bell(x):
        return x
    return draw_normal(random)


cdef double draw_from_tail(Random* random, bint negative) noexcept nogil:
    cdef double beyond
    while True:
        beyond = -log1p(-draw_uniform(random)) / EDGES[1]
        if beyond * beyond < -2 * log1p(-draw_uniform(random)):
            return -EDGES[1] - beyond if negative else EDGES[1] + beyond
