# The memory of one kernel call, and its chance to be interrupted.

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject


cdef struct Block:
    Block* previous
    Block* next
    size_t capacity
    size_t padding  # keeps what follows aligned as malloc does


cdef struct Arena:
    Block blocks  # the sentinel of a circular list
    int64_t work  # done since signals were last checked, in cells
    int64_t progress  # done since then, in the units of `report`
    PyObject* report  # None, or a function of the progress


cdef enum:
    WORK_BETWEEN_SIGNAL_CHECKS = 20000000


cdef class Workspace:
    """Owns all that a call allocates or points into, so that no error path can leak."""

    cdef Arena arena
    cdef list arrays

    def __cinit__(self, report=None):
        self.arena.blocks.previous = self.arena.blocks.next = &self.arena.blocks
        self.arrays = [report]
        self.arena.report = <PyObject*>report

    def __dealloc__(self):
        cdef Block* block = self.arena.blocks.next
        cdef Block* following
        while block != &self.arena.blocks:
            following = block.next
            free(block)
            block = following


cdef inline void* reserve(Arena* arena, void* memory, size_t size) except NULL nogil:
    """Return `memory` (NULL at first), moved if need be so that it holds `size` bytes."""
    if memory == NULL or (<Block*>memory - 1).capacity < size:
        memory = enlarge(arena, memory, size)
    allow_access(memory, size)
    return memory


cdef void* enlarge(Arena* arena, void* memory, size_t size) except NULL nogil:
    cdef Block* old = NULL
    if memory != NULL:
        old = <Block*>memory - 1
        size = max(size, 2 * old.capacity)
    cdef Block* block = <Block*>realloc(old, sizeof(Block) + size)
    if block == NULL:
        with gil:
            raise MemoryError(f"Could not allocate {size:,} bytes.")
    prefer_huge_pages(block, sizeof(Block) + size)
    if memory == NULL:
        block.previous = &arena.blocks
        block.next = arena.blocks.next
    block.previous.next = block.next.previous = block
    block.capacity = size
    forbid_access(block + 1, size)
    return block + 1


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


cdef inline int note_work(Arena* arena, int64_t cells) except -1 nogil:
    """Let Ctrl-C through, a few dozen times a second."""
    arena.work += cells
    if arena.work > WORK_BETWEEN_SIGNAL_CHECKS:
        check_in(arena)
    return 0


cdef int check_in(Arena* arena) except -1 with gil:
    PyErr_CheckSignals()
    if <object>arena.report is not None:
        (<object>arena.report)(arena.progress)
    arena.work = arena.progress = 0
    return 0
