/*
 * Learns when buffers are used, and writes the times for the helper into their entries.
 *
 * Uses of a buffer that are too close together to be worth unpinning between form a burst. The
 * history lists the beginnings of bursts. Only a domain's owner calls these, and they take no lock.
 */
#ifndef WEIR_MEMORY_FORECAST_H
#define WEIR_MEMORY_FORECAST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HISTORY_SIZE = 1024, MOST_PLANNED = 64 };

struct entry;

struct usage {
    uint64_t burst_began;
    uint64_t expected_at;
    uint64_t patience; /* a longer wait before unpinning, earned by surprises */
    uint32_t bursts;
    uint32_t uses, last_uses; /* in this burst, and in the one before */
    uint32_t usual_uses;      /* the most in the two bursts before this one */
};

struct history {
    uint64_t length; /* ever; the arrays are rings */
    uint64_t slack;  /* added to the lead of each pin, because the helper has been late */
    struct entry *entries[HISTORY_SIZE];
    uint64_t times[HISTORY_SIZE];
    struct entry *planned[MOST_PLANNED]; /* when the newest burst began */
    size_t planned_count;
};

/* A loan has begun; `missed` if the entry was not pinned in time. */
void forecast_acquired(struct history *history, struct entry *entry, bool missed, uint64_t now);
/* The last loan is about to end. Returns the time to unpin. */
uint64_t forecast_unpin_time(const struct history *history, const struct entry *entry,
                             uint64_t now);
/* Has the helper pin the entry in time for a use `delay` from now. */
void forecast_expect(const struct history *history, struct entry *entry, uint64_t delay,
                     uint64_t now);
/* `replacement` takes the place of an entry that is going away. It may be NULL. */
void forecast_replace(struct history *history, const struct entry *entry,
                      struct entry *replacement);

#endif
