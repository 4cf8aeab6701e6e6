/*
 * Matching with an engine in the same process. Nothing crosses, so the spill protocol reduces to
 * two invariants: the host holds receives only while the engine is full, and a full engine lists
 * no header.
 */
#ifndef WEIR_MATCH_MATCHER_H
#define WEIR_MATCH_MATCHER_H

#include "engine/engine.h"
#include "host/match/overflow.h"
#include "host/report/counters.h"

struct matcher {
    struct engine engine;
    struct hashed *held;      /* the newest receives */
    struct hashed *forwarded; /* the oldest headers */
    struct counters *counters;
    hint_setter *set_hint; /* may be NULL: a stale hint only makes a cancel slower */
    void *context;
};

/* The matcher must not move afterwards. Lists of capacity zero need no operations. */
int matcher_init(struct matcher *matcher, struct match_list posted, struct match_list unexpected,
                 struct counters *counters);
void matcher_destroy(struct matcher *matcher);
/* Gives back the memory of a burst that is over. It needs `set_hint`. */
void matcher_trim(struct matcher *matcher);

/*
 * Returns 1 and the oldest waiting header that the key accepts, or 0 and a hint for
 * matcher_cancel() once the receive is pending. After an error, nothing has changed.
 */
int matcher_receive(struct matcher *matcher, const struct match_entry *key,
                    struct match_entry *header, uint32_t *hint);

/* Whether that would only list the receive: no header waits, and no list has to grow. */
static inline bool matcher_would_list(const struct matcher *matcher)
{
    return !matcher->forwarded->count && !matcher->engine.unexpected_count &&
           (!engine_is_full(&matcher->engine) || matcher->held->count < matcher->held->capacity);
}

/* The rest of matcher_receive() in that case. */
void matcher_list(struct matcher *matcher, const struct match_entry *key, uint32_t *hint);

/* Takes the oldest receive that accepts the header. After a miss, call matcher_keep(). */
bool matcher_arrive(struct matcher *matcher, const struct match_entry *header,
                    struct match_entry *receive);
int matcher_keep(struct matcher *matcher, const struct match_entry *header);

/*
 * Guesses the entries that these headers will be compared with, and starts to fetch them. Returns
 * their number, at most two for each. Every cookie in them is zero, or one that a receive has had.
 */
unsigned matcher_guess(struct matcher *matcher, const struct match_entry *headers, unsigned count,
                       const struct hashed_node **guesses);

/* Frees the place of a receive that has left the engine's table for its sender. Counts nothing. */
void matcher_retire(struct matcher *matcher);

bool matcher_probe(struct matcher *matcher, const struct match_entry *key, bool claim,
                   struct match_entry *header);

/* False if a sender has already taken the receive. */
bool matcher_cancel(struct matcher *matcher, const struct match_entry *key, uint32_t hint);

#endif
