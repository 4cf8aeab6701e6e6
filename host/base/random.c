#include "host/base/random.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "host/base/base.h"

uint64_t random_word(void)
{
    uint64_t word = 0;
    while (getrandom(&word, sizeof word, 0) < 0 && errno == EINTR) {
    }
    if (word)
        return word;
    /* A sandbox forbids the call: stir the bytes that the kernel gave the process at its start. */
    uint64_t seed[2];
    memcpy(seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
    word = (seed[0] ^ now_ns()) * 0x9e3779b97f4a7c15;
    word = (word ^ word >> 32 ^ seed[1] ^ (uint64_t)getpid()) * 0xbf58476d1ce4e5b9;
    return (word ^ word >> 29) | 1;
}
