/* Small things that every part of the host library uses. */
#ifndef WEIR_BASE_BASE_H
#define WEIR_BASE_BASE_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "engine/assert.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* A hot path is one function, FLAT, with everything that it calls inlined but what is ASIDE. */
#define FLAT __attribute__((flatten))
#define ASIDE __attribute__((noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum { CACHE_LINE = 64 };

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* A wait this long is worth one line in the log. */
#define LONG_WAIT_NS (10 * SECOND)

/* Where a counter of 32 bits starts. With assertions, it wraps within every test. */
#ifdef WEIR_ASSERTIONS
#define FIRST_COUNT (UINT32_MAX - 2)
#else
#define FIRST_COUNT UINT32_C(0)
#endif

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

/* Takes a line from other caches ahead of a store, which would otherwise stall those behind it. */
static inline void prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* In a loop that watches one line: loads that run ahead would all be undone when it changes. */
static inline void cpu_await_loads(void)
{
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#endif
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
