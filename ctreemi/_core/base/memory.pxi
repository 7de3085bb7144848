# Memory that lasts for a call, scratch that lasts for a function, and the chance to be interrupted.

cdef enum:
    WORK_BETWEEN_SIGNAL_CHECKS = 20000000
    CACHE_LINE = 64
    FIRST_BUFFERS = 24
    MOST_BUFFERS = 1000  # the widest outcome keeps five for each of its columns


cdef void free_arena(Arena* arena) noexcept nogil:
    cdef Block* block = arena.blocks.next
    cdef Block* following
    while block != &arena.blocks:
        following = block.next
        free(<char*>block - block.offset)
        block = following


cdef inline void* reserve(Arena* arena, void* memory, size_t size) except NULL nogil:
    """Return `memory` (NULL at first), moved if need be so that it holds `size` bytes."""
    if memory == NULL or (<Block*>memory - 1).capacity < size:
        memory = enlarge(arena, memory, size)
    allow_access(memory, size)
    return memory


cdef void* enlarge(Arena* arena, void* memory, size_t size) except NULL nogil:
    cdef char* start = NULL
    cdef size_t old_offset = 0, kept = 0
    if memory != NULL:
        old_offset, kept = (<Block*>memory - 1).offset, (<Block*>memory - 1).capacity
        start, size = <char*>memory - sizeof(Block) - old_offset, max(size, 2 * kept)
        allow_access(memory, kept)
    start = <char*>realloc(start, CACHE_LINE + sizeof(Block) + size)
    if start == NULL:
        with gil:
            raise MemoryError(f"Could not allocate {size:,} bytes.")
    prefer_huge_pages(start, size)
    cdef size_t offset = -(<size_t>start + sizeof(Block)) % CACHE_LINE
    cdef Block* block = <Block*>(start + offset)
    if memory != NULL and offset != old_offset:
        memmove(block, start + old_offset, sizeof(Block) + kept)
    block.offset = offset
    if memory == NULL:
        block.previous = &arena.blocks
        block.next = arena.blocks.next
    block.previous.next = block.next.previous = block
    block.capacity = size
    forbid_access(block + 1, size + CACHE_LINE - offset)
    return block + 1


cdef inline size_t capacity_of(const void* memory) noexcept nogil:
    return (<Block*>memory - 1).capacity


cdef void hand_over(void* memory, Arena* heir) noexcept nogil:
    """Move some memory to another arena."""
    cdef Block* block = <Block*>memory - 1
    block.previous.next, block.next.previous = block.next, block.previous
    block.previous, block.next = &heir.blocks, heir.blocks.next
    block.previous.next = block.next.previous = block


cdef inline double* reserve_doubles(
    Arena* arena, double* memory, Py_ssize_t count
) except NULL nogil:
    return <double*>reserve(arena, memory, count * sizeof(double))


cdef inline int32_t* reserve_ints(
    Arena* arena, int32_t* memory, Py_ssize_t count
) except NULL nogil:
    return <int32_t*>reserve(arena, memory, count * sizeof(int32_t))


cdef inline void* allocate_zeroed(Arena* arena, size_t size) except NULL nogil:
    return memset(reserve(arena, NULL, size), 0, size)


cdef int add_buffers(Arena* arena) except -1 nogil:
    cdef Scratch* scratch = &arena.scratch
    cdef Py_ssize_t count = 2 * scratch.n_buffers + FIRST_BUFFERS
    if scratch.n_buffers > MOST_BUFFERS:
        with gil:
            raise SystemError("A kernel did not give its scratch back.")
    scratch.buffers = <void**>reserve(arena, scratch.buffers, count * sizeof(void*))
    memset(scratch.buffers + scratch.n_buffers, 0, (count - scratch.n_buffers) * sizeof(void*))
    scratch.n_buffers = count
    return 0


cdef inline void* take(Arena* arena, size_t size) except NULL nogil:
    cdef Scratch* scratch = &arena.scratch
    if scratch.n_taken == scratch.n_buffers:
        add_buffers(arena)
    scratch.buffers[scratch.n_taken] = reserve(arena, scratch.buffers[scratch.n_taken], size)
    scratch.n_taken += 1
    return scratch.buffers[scratch.n_taken - 1]


cdef inline double* take_doubles(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <double*>take(arena, count * sizeof(double))


cdef inline double* take_zeros(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <double*>memset(take_doubles(arena, count), 0, count * sizeof(double))


cdef inline float* take_singles(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <float*>take(arena, count * sizeof(float))


cdef inline int32_t* take_ints(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <int32_t*>take(arena, count * sizeof(int32_t))


cdef inline int give_back(Arena* arena, const void* first) noexcept nogil:
    """Return a buffer, and all that were taken after it."""
    cdef Scratch* scratch = &arena.scratch
    cdef void* buffer = NULL
    while buffer != first:
        scratch.n_taken -= 1
        buffer = scratch.buffers[scratch.n_taken]
        forbid_access(buffer, (<Block*>buffer - 1).capacity)
    return 0


cdef inline int note_work(Arena* arena, int64_t cells) except -1 nogil:
    """Let Ctrl-C through, a few dozen times a second."""
    arena.work += cells
    if arena.work > WORK_BETWEEN_SIGNAL_CHECKS:
        arena.check_in(arena)
        arena.work = arena.progress = 0
    return 0
