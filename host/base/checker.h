/*
 * Tells Valgrind's memcheck and AddressSanitizer what they cannot see: that a peer, a card or code
 * of Weir's that is not instrumented has written to the application's memory.
 */
#ifndef WEIR_BASE_CHECKER_H
#define WEIR_BASE_CHECKER_H

#include <stdbool.h>
#include <stddef.h>

#include "host/base/base.h"

/* Set before main(). Valgrind's other tools, such as callgrind, do not count. */
extern __attribute__((visibility("hidden"))) bool checker_is_present;

/* The next three are only for when it is. This one reports a write that overruns its block. */
__attribute__((cold)) void checker_check_write(const void *address, size_t length);

/* The bytes count as initialised. Those that are not addressable stay so. */
__attribute__((cold)) void checker_define(const void *address, size_t length);

/* The same, quickly at any length, for memory that is known to be addressable. */
__attribute__((cold)) void checker_define_all(const void *address, size_t length);

__attribute__((cold)) void checker_set_muted(bool muted);

/* Around a system call that sends a payload, whose padding need not be initialised. */
static inline void checker_mute(bool muted)
{
    if (UNLIKELY(checker_is_present))
        checker_set_muted(muted);
}

#endif
