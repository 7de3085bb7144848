/* The few primitives that C compilers spell differently. */
#ifndef CTREEMI_PORTABLE_H
#define CTREEMI_PORTABLE_H

#include <stdint.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>

static inline int lowest_bit(uint64_t mask) {
    unsigned long index;
    _BitScanForward64(&index, mask);
    return (int)index;
}

static inline int highest_bit(uint64_t mask) {
    unsigned long index;
    _BitScanReverse64(&index, mask);
    return (int)index;
}

static inline int count_bits(uint64_t mask) {
    mask -= (mask >> 1) & 0x5555555555555555ULL;
    mask = (mask & 0x3333333333333333ULL) + ((mask >> 2) & 0x3333333333333333ULL);
    return (int)((((mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL) >> 56);
}

#define prefetch(address) ((void)(address))
#define AS_VECTOR
#else
#define lowest_bit __builtin_ctzll
#define highest_bit(mask) (63 - __builtin_clzll(mask))
#define count_bits __builtin_popcountll
#define prefetch __builtin_prefetch
#define AS_VECTOR __attribute__((vector_size(32), aligned(4), may_alias))
#endif

/* Numbers side by side, for sums that compilers do not keep in registers unless told. */
typedef double Doubles AS_VECTOR;
typedef float Singles AS_VECTOR;

/* With the address sanitizer, the spare room of a workspace's block is out of bounds too. */
#ifdef CTREEMI_CHECK_BOUNDS
#include <sanitizer/asan_interface.h>
#define forbid_access ASAN_POISON_MEMORY_REGION
#define allow_access ASAN_UNPOISON_MEMORY_REGION
#else
#define forbid_access(address, size) ((void)0)
#define allow_access(address, size) ((void)0)
#endif

/* Holes fall at random, so a branch here would be mispredicted; compilers emit one for `?:`. */
static inline double replace_nan(double x, double replacement) {
    uint64_t kept, other, is_number = -(uint64_t)(x == x);
    memcpy(&kept, &x, sizeof x);
    memcpy(&other, &replacement, sizeof x);
    kept = (kept & is_number) | (other & ~is_number);
    memcpy(&x, &kept, sizeof x);
    return x;
}

/* e^x for |x| < 700, to a relative 1e-11. Unlike the C library's, compilers can vectorise it. */
static inline double quick_exp(double x) {
    const double rounder = 6755399441055744.0; /* adding 1.5 * 2^52 rounds to a whole number */
    double shifted = x * 1.4426950408889634 + rounder;
    double r = x - (shifted - rounder) * 0.6931471805599453, r2 = r * r, r4 = r2 * r2;
    double series = ((1 + r) + r2 * (1 / 2. + r * (1 / 6.)))
        + r4 * (((1 / 24. + r * (1 / 120.)) + r2 * (1 / 720. + r * (1 / 5040.)))
                + r4 * (1 / 40320. + r * (1 / 362880.)));
    uint64_t power, bits;
    memcpy(&power, &shifted, sizeof power);
    memcpy(&bits, &series, sizeof bits);
    bits += power << 52;
    memcpy(&series, &bits, sizeof bits);
    return series;
}

/* The same in single precision, for |x| < 85, to a relative 1e-5. */
static inline float single_exp(float x) {
    const float rounder = 12582912.0f;
    float shifted = x * 1.44269504f + rounder;
    float r = x - (shifted - rounder) * 0.693147181f, r2 = r * r;
    float series = (1 + r) + r2 * ((1 / 2.f + r * (1 / 6.f)) + r2 * (1 / 24.f + r * (1 / 120.f)));
    uint32_t power, bits;
    memcpy(&power, &shifted, sizeof power);
    memcpy(&bits, &series, sizeof bits);
    bits += power << 23;
    memcpy(&series, &bits, sizeof bits);
    return series;
}

/* Large blocks are read at random, and small pages would miss the address cache too. */
static inline void prefer_huge_pages(void *address, size_t size) {
#ifdef MADV_HUGEPAGE
    size_t offset = (uintptr_t)address % 4096;
    if (size >= 4 << 20) madvise((char *)address - offset, size + offset, MADV_HUGEPAGE);
#endif
}

static inline int cpu_runs_x86_64_v3(void) {
#if defined(__x86_64__) && defined(__GNUC__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
        && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
#else
    return 0;
#endif
}

#endif
