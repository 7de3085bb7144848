# What the kernels take from C; their memory, random numbers and minimiser.

from libc.math cimport (
    INFINITY, M_PI, NAN, acos, ceil, erfc, exp, expm1, fabs, floor, lgamma, log, log1p, log10,
    nextafter, nextafterf, pow, rint, sin, sqrt,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memmove, memset
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_chisquare, random_standard_exponential


cdef extern from "portable.h" nogil:
    ctypedef double Doubles
    ctypedef float Singles
    int lowest_bit(uint64_t mask)
    int highest_bit(uint64_t mask)
    int count_bits(uint64_t mask)
    void prefetch(const void* address)
    void forbid_access(const void* address, size_t size)
    void allow_access(const void* address, size_t size)
    double replace_nan(double x, double replacement)
    double quick_exp(double x)
    float single_exp(float x)
    void prefer_huge_pages(void* address, size_t size)


# Two values this close, relatively, are tied, and a stated order decides between them.
cdef double TIE = 1e-10


cdef struct Block:
    Block* previous
    Block* next
    size_t capacity
    size_t offset  # from the start of its allocation, so that what follows starts a cache line


cdef struct Scratch:
    # A stack of buffers that size themselves. A function takes what it needs, and gives it back
    # before it returns. Taking one never moves another, and nothing in one outlives its return.
    void** buffers
    Py_ssize_t n_taken, n_buffers


cdef struct Arena:
    # All the memory of one call, in one thread. It is freed at once, so no error path can leak.
    Block blocks  # the sentinel of a circular list
    Scratch scratch
    int64_t work  # done since the last check-in, in cells
    int64_t progress  # done since then, in the caller's own units
    int (*check_in)(Arena* arena) except -1 nogil  # lets Ctrl-C through, and reports progress
    void* report


cdef struct Random:
    bitgen_t generator  # points at `state`, so a seeded Random must not be moved
    uint64_t state


cdef struct Objective:
    void* problem
    Py_ssize_t size
    # Returns 0 if x is outside the domain.
    int (*gradient)(void* problem, const double* x, double* gradient) except -1 nogil
    # Multiplies by an approximate inverse Hessian.
    void (*precondition)(void* problem, double* vector) noexcept nogil
