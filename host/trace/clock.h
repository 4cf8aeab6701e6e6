/* Nanoseconds from the processor's own counter, for a third of the cost of clock_gettime(). */
#ifndef WEIR_TRACE_CLOCK_H
#define WEIR_TRACE_CLOCK_H

#include "host/base/base.h"

struct quick_clock {
    uint64_t origin; /* in ticks */
    uint64_t scale;  /* nanoseconds in 2^32 ticks */
};

static inline uint64_t quick_clock_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return now_ns();
#endif
}

/* Takes half a millisecond, and finds the rate to about one part in 10,000. */
void quick_clock_start(struct quick_clock *clock);

/* Since the start. It may step back, even below zero, when the thread moves to another core. */
static inline int64_t quick_clock_read(const struct quick_clock *clock)
{
    __extension__ typedef __int128 wide;
    return (int64_t)((wide)(int64_t)(quick_clock_ticks() - clock->origin) * (int64_t)clock->scale >>
                     32);
}

#endif
