/* Tagged messages for one endpoint: a worker, and the matching of its three streams. */
#ifndef WEIR_MESSAGE_MESSENGER_H
#define WEIR_MESSAGE_MESSENGER_H

#include "host/message/shared.h"
#include "host/worker/group.h"

struct messenger {
    struct worker worker;
    struct shared_matching embedded;   /* unused if a daemon runs the engine */
    struct matching *tagged;           /* that, or the daemon's; NULL at first */
    struct local_matching untagged;    /* its engine has no room, so the host matches */
    struct counters untagged_counters; /* kept apart: the engine could not have matched these */
    struct groups groups;
    uint32_t claims;
    uint64_t next_trim;
    uint64_t
        orphaned_at; /* since when a patient receive may have waited for a peer that has left */
    bool previewed;  /* a probe may have reported a message that has yet to be read */
    bool wound_up;
    bool refusing;                   /* the messages that no receive accepts */
    struct local_matching for_teams; /* as `untagged`, with whose counters it counts */
};

static inline struct messenger *messenger_of(struct worker *worker)
{
    return CONTAINER_OF(worker, struct messenger, worker);
}

/* `flags` are those of a request. */
static inline struct matching *matching_for(struct messenger *messenger, uint32_t flags)
{
    if (LIKELY(!(flags & WEIR_UNTAGGED)))
        return messenger->tagged;
    return flags & REQUEST_FOR_TEAM ? &messenger->for_teams.base : &messenger->untagged.base;
}

/* Before control returns to the application. */
static inline void messenger_leave(struct messenger *messenger)
{
    shared_leave(&messenger->embedded, &messenger->worker);
}

/* lifecycle.c */

/* It starts as zeros. The caller then fills in the paths and the address, and opens `tagged`. */
int messenger_init(struct messenger *messenger);
/* Waits a bounded time for the daemon to take this endpoint. After an error it is as it was. */
int messenger_attach(struct messenger *messenger, struct path *path,
                     const struct transport_contact *daemon, uint64_t ticket, uint64_t posted,
                     uint64_t unexpected);
/* Ends every peer and every operation first. */
void messenger_destroy(struct messenger *messenger);

/* dispatch.c. Their context is the messenger. */
extern const struct transport_handlers messenger_handlers;

/* progress.c */

/* Returns zero if there was nothing to do. */
int messenger_progress(struct messenger *messenger);
void messenger_tick(struct messenger *messenger, uint64_t now);

/* One turn of waiting for the daemon. */
void messenger_await(struct messenger *messenger);
/* Whether a send that has completed is still in our hands. */
bool messenger_owes(const struct messenger *messenger);
/* Says in the log whom the sends under way are waiting for. */
void messenger_explain_wait(const struct messenger *messenger);

/* ending.c */

/* Ends a posted receive with this status, unless it turns out to be matched. */
void receive_withdraw(struct messenger *messenger, struct request *receive, int status,
                      const char *reason);
/* For a receive that is posted, or not, because of a peer that has been settled. */
bool receive_outlasts(struct peer *peer, uint32_t flags);
int peer_settle(struct task *ending);
/* A broken endpoint drops its connections, so that its peers learn of it, and polls no more. */
void messenger_wind_up(struct messenger *messenger);
void messenger_mention_orphans(struct messenger *messenger, uint64_t now);

/* send.c */
int message_send(struct messenger *messenger, struct peer *peer, const void *buffer, size_t length,
                 uint64_t tag, uint64_t data, uint32_t flags, void *context);
/* The same, with no attempt to do without a request. */
int send_by_request(struct messenger *messenger, struct peer *peer, const void *buffer,
                    size_t length, uint64_t tag, uint64_t data, uint32_t flags, void *context);

/* receive.c. A NULL peer stands for any of the group `source`. */
int message_receive(struct messenger *messenger, struct peer *peer, weir_peer source, void *buffer,
                    size_t length, uint64_t tag, uint64_t ignore, uint32_t flags, void *context);
int message_probe(struct messenger *messenger, struct peer *peer, uint64_t tag, uint64_t ignore,
                  uint32_t flags, struct weir_completion *found);
int message_receive_claimed(struct messenger *messenger, weir_message message, void *buffer,
                            size_t length, uint32_t flags, void *context);
/* Drops every message that waits for a receive, and tells the senders that wait. Not in a handler.
 */
void messenger_refuse(struct messenger *messenger);
/* The same for the oldest message of a collective with this source and tag. False if there is none.
 */
bool messenger_refuse_for_team(struct messenger *messenger, struct peer *peer, uint64_t tag);

#endif
