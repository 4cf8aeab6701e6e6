/* What a workload is like, whatever the capacity: who matches whom never depends on it. */
#ifndef WEIR_CLI_SIZE_PROFILE_H
#define WEIR_CLI_SIZE_PROFILE_H

#include "host/cli/size/replay.h"

enum queue { QUEUE_POSTED, QUEUE_UNEXPECTED, QUEUES };
enum { CULPRITS = 5, MOMENTS = 256, CARD_ENTRIES = 127 };

extern const char *const queue_names[QUEUES];

struct culprit {
    uint64_t value; /* a member's index, a source or a tag */
    bool any;       /* a wildcard */
    uint32_t count;
};

/* The largest first. */
struct culprits {
    struct culprit rows[CULPRITS];
    size_t count;
    size_t distinct; /* those too that have no row */
};

struct queue_profile {
    uint32_t median, p99, peak;    /* over all members, after each post and arrival */
    struct culprits members;       /* by their peaks */
    struct culprits sources, tags; /* in the first member's queue, at its peak */
    uint32_t timeline[MOMENTS];    /* the deepest of any member */
};

/* Where a card with CARD_ENTRIES, no unexpected list and no source wildcard leaves a message. */
enum fate { FATE_CARD, FATE_EARLY, FATE_WILDCARD, FATE_SMALL, FATE_FULL, FATE_BEHIND, FATES };
enum card { CARD_EVERY_SIZE, CARD_FROM_1KIB, CARDS };

struct profile {
    uint64_t events, counts[TRACE_CANCEL + 1], matches;
    uint64_t any_source, any_tag; /* receives */
    uint64_t duration;
    uint64_t moment_ns; /* the width of a step of the timeline */
    uint32_t peers;     /* the most senders that one member heard from */
    struct queue_profile queues[QUEUES];
    uint64_t fates[CARDS][FATES];
};

void profile_make(struct profile *profile, struct workload *workload);

/* The steps of the timeline that are in use. */
static inline size_t profile_moments(const struct profile *profile)
{
    return profile->duration / profile->moment_ns + 1;
}

/* culprits.c */
void culprits_add(struct culprits *culprits, struct culprit culprit);
struct member source_of(const struct workload *workload, const struct culprit *source);
void culprits_of_list(struct queue_profile *queue, const struct hashed *list);

#endif
