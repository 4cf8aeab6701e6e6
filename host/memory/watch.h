/*
 * Learns from the kernel, by userfaultfd, when the pages behind an address change.
 *
 * A thread that unmaps watched memory blocks until the watcher has read the event, and it may hold
 * any lock, malloc's included. So the watcher takes none: it only appends to a fixed log.
 */
#ifndef WEIR_MEMORY_WATCH_H
#define WEIR_MEMORY_WATCH_H

#include <stdbool.h>
#include <stdint.h>

/* Starts the watcher, once. It calls `notify`, which must not block, after each change. */
void watch_start(void (*notify)(void));
/* Why it could not be started, or NULL. */
const char *watch_obstacle(void);
/* In a new child process, whose memory nobody watches. */
void watch_reset(void);

/* False if changes to the range could go unseen. */
bool watch_range(uintptr_t start, uintptr_t end, bool *writable);

/* True if every change that has taken effect so far is in the log. */
bool watch_settled(void);

struct change {
    uintptr_t start, end;
};

uint64_t watch_logged(void);
/* Reads the log at `position` and advances it. Changes that were overwritten cover everything. */
struct change watch_next(uint64_t *position);

#endif
