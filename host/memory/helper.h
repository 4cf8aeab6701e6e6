/* The one thread that pins and unpins for all domains, at the times written in their entries. */
#ifndef WEIR_MEMORY_HELPER_H
#define WEIR_MEMORY_HELPER_H

#include <stdint.h>

/* One thread at a time calls these three. The first hold starts the helper; the last drop ends it.
 */
int helper_hold(int64_t core);
void helper_drop(void);
/* In a new child process. */
void helper_reset(void);

/* Makes sure that the helper looks at the entries no later than `deadline`. Never blocks. */
void helper_remind(uint64_t deadline);
void helper_wake(void);

/*
 * Does the unpinning that is due, on the caller's thread, and returns when more will be. Needs the
 * pool's lock, and may let go of it for a while.
 */
uint64_t helper_unpin_overdue(void);

#endif
