/* The host's half of the spill protocol, for an engine at the far end of a link with delay. */
#ifndef WEIR_MATCH_SPILL_H
#define WEIR_MATCH_SPILL_H

#include "engine/protocol.h"
#include "host/match/overflow.h"
#include "host/report/counters.h"

/* Receives are named by the cookies of their keys. None of these may call the spill code. */
struct spill_handlers {
    void (*command)(void *context, const struct command *command, uint64_t receive);
    void (*matched)(void *context, uint64_t receive, const struct match_entry *header,
                    bool in_engine);
    void (*cancelled)(void *context, uint64_t receive);
};

struct spill {
    struct hashed *pending;   /* every receive, sent or held; a node's age is its id */
    struct hashed *forwarded; /* the oldest headers */
    uint32_t first_held;      /* this slot and all newer ones are held */
    uint32_t held, capacity;
    /* Finds a sent receive's slot from its id. Few are ever sought, so it lacks those after
     * `known`. */
    struct hashed *sent;
    uint64_t known;
    uint32_t epoch;
    uint64_t stamp;
    uint64_t syncs_sent, syncs_done;
    const struct spill_handlers *handlers;
    void *context;
    struct counters *counters;
};

/* `capacity` is that of the engine's posted list. */
int spill_init(struct spill *spill, uint32_t capacity, const struct spill_handlers *handlers,
               void *context, struct counters *counters);
void spill_destroy(struct spill *spill);
/* Gives back the memory of a burst that is over. */
void spill_trim(struct spill *spill, hint_setter *set_hint);

/* As matcher_receive(). A receive that is left pending ends through a handler. */
int spill_receive(struct spill *spill, const struct match_entry *key, struct match_entry *header,
                  uint32_t *hint);

/* For a pending receive. It ends as cancelled or as matched, now or later. */
void spill_cancel(struct spill *spill, uint32_t hint);

/* Ends a sent receive that was matched past the engine, or whose sender is gone. No handler ends
 * it. */
void spill_retire(struct spill *spill, uint32_t hint);

/* As spill_cancel(), for a receive that may be published to a sender who can return it no more. */
void spill_abandon(struct spill *spill, uint32_t slot);

/*
 * A short cut. For so many receives in a row, spill_receive() would only send a POST, with ids from
 * spill_next_id() up. The caller may send those itself. Before any call that concerns receives, but
 * for spill_take(), it notes each in their order, or skips one that has been matched since.
 */
uint32_t spill_room(const struct spill *spill);
uint32_t spill_note_sent(struct spill *spill, const struct match_entry *key);

static inline uint64_t spill_next_id(const struct spill *spill)
{
    return spill->pending->inserted + 1;
}

static inline void spill_skip(struct spill *spill, uint32_t count)
{
    spill->pending->inserted += count;
}

/* Whether the engine may be holding the receive with this hint and cookie. */
static inline bool spill_has_sent(const struct spill *spill, uint32_t hint, uint64_t receive)
{
    const struct hashed_node *nodes = spill->pending->nodes;
    return hint < spill->pending->untouched && nodes[hint].entry.cookie == receive &&
           nodes[hint].age - 1 < nodes[spill->first_held].age - 1;
}

/* As EVENT_MATCH for such a receive, but the caller ends it, and then calls spill_refill(). */
void spill_take(struct spill *spill, uint32_t hint);
/* Sends as many held receives as the engine has room for. */
void spill_refill(struct spill *spill);

bool spill_is_published(const struct spill *spill, uint32_t hint);
bool spill_is_sent(const struct spill *spill, uint32_t hint);

/* Searches the host's list alone. After a miss: spill_sync(), wait, and search again. */
bool spill_probe(struct spill *spill, const struct match_entry *key, bool claim,
                 struct match_entry *header);

/* Asks for every header that the engine has. They are here once `syncs_done` is the result. */
uint64_t spill_sync(struct spill *spill);

/* After an error, the endpoint has lost a message and cannot go on. */
int spill_event(struct spill *spill, const struct event *event);

#endif
