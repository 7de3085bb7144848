# Random numbers: NumPy's distributions on a SplitMix64 stream, which costs nothing to seed.

cdef inline uint64_t next_bits(void* state) noexcept nogil:
    (<uint64_t*>state)[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (<uint64_t*>state)[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t hash_of(uint64_t number) noexcept nogil:
    return next_bits(&number)


cdef inline uint32_t next_half_bits(void* state) noexcept nogil:
    return next_bits(state) >> 32


cdef inline double next_fraction(void* state) noexcept nogil:
    return <int64_t>(next_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline void seed_random(Random* random, uint64_t seed) noexcept nogil:
    random.state = seed
    random.generator.state = &random.state
    random.generator.next_uint64 = random.generator.next_raw = next_bits
    random.generator.next_uint32 = next_half_bits
    random.generator.next_double = next_fraction


cdef inline double draw_uniform(Random* random) noexcept nogil:
    return next_fraction(&random.state)


cdef inline Py_ssize_t draw_below(Random* random, Py_ssize_t count) noexcept nogil:
    return <Py_ssize_t>(draw_uniform(random) * count)


cdef inline int32_t first_below(uint64_t seed, uint32_t count) noexcept nogil:
    """A stream's first `draw_below`, in whole numbers, which compilers can vectorise."""
    cdef uint64_t bits = hash_of(seed)
    return ((bits >> 32) * count + ((bits & 0xFFFFFFFFULL) * count >> 32)) >> 32
