/* The same random order in every run. */
#ifndef WEIR_BENCH_ENGINE_SHUFFLE_H
#define WEIR_BENCH_ENGINE_SHUFFLE_H

#include <stdint.h>
#include <stdlib.h>

/* Fills `order` with the numbers below `count`. */
static inline void shuffle(uint32_t *order, uint32_t count)
{
    static unsigned short state[3] = {1, 2, 3};
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t other = (uint32_t)nrand48(state) % (i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

#endif
