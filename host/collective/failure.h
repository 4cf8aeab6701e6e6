/*
 * A rank that cannot finish a collective tells all the others, since they may be waiting for it and
 * know nothing of the cause. That collective and all later ones of the team then fail everywhere.
 * Earlier ones go on: a rank may just be slow to finish them.
 */
#ifndef WEIR_COLLECTIVE_FAILURE_H
#define WEIR_COLLECTIVE_FAILURE_H

#include "host/collective/state.h"

/* It lasts as long as the endpoint: the news may come before the team is made, or after its end. */
struct failure {
    struct failure *next;
    uint64_t tag; /* of the first call that fails; every persistent plan does */
    int status;
    char reason[ERROR_TEXT_SIZE];
};

/* Of the team to which this tag belongs, or NULL. */
struct failure *failure_of(const struct collectives *collectives, uint64_t tag);

static inline bool failure_covers(const struct failure *failure, uint64_t tag)
{
    return UNLIKELY(failure) &&
           (tag & TAG_PERSISTENT || ((tag - failure->tag) & TAG_CALLS) <= TAG_CALLS / 2);
}

/* For the run with this tag. An earlier cause stays. NULL if the endpoint is broken. */
const struct failure *failure_declare(struct weir_team *team, uint64_t tag, int status,
                                      const char *reason);

/* For a struct worker_client, whose context is the struct collectives. */
void failure_on_report(void *context, struct peer *peer, const union wire_header *header,
                       const void *payload, size_t length);

/* Drops the messages of calls that have failed, so that their senders' requests end. */
void failures_refuse(struct collectives *collectives);

#endif
