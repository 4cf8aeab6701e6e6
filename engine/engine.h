/*
 * The matching engine: a bounded posted list that holds the oldest receives, and a bounded
 * unexpected list that holds the newest headers. What does not fit lives on the host.
 * It has no memory of its own and calls nothing but its table and `forward`.
 */
#ifndef WEIR_ENGINE_H
#define WEIR_ENGINE_H

#include "engine/table.h"

struct engine {
    struct match_list posted, unexpected;
    uint32_t posted_count; /* includes receives that have left the table and not yet ended */
    uint32_t unexpected_count;
    /* Takes the oldest unexpected header to the host. It must not call the engine. */
    void (*forward)(void *context, const struct match_entry *header);
    void *context;
};

void engine_init(struct engine *engine, struct match_list posted, struct match_list unexpected,
                 void (*forward)(void *context, const struct match_entry *header), void *context);

static inline bool engine_is_full(const struct engine *engine)
{
    return engine->posted_count >= engine->posted.capacity;
}

/* An arrival: takes the oldest receive that accepts it. After a miss, call engine_keep(). */
bool engine_match(struct engine *engine, const struct match_entry *header,
                  struct match_entry *receive);

/* Lists a header as unexpected, and forwards what may not stay. */
void engine_keep(struct engine *engine, const struct match_entry *header);

/* Takes the oldest header that the key accepts, or else lists the key. The engine is not full. */
bool engine_post(struct engine *engine, const struct match_entry *key, struct match_entry *header);

/* Its second half, for a caller which knows that the key accepts none of the engine's headers.
 * Returns its slot if the table is a hashed one, and otherwise zero. */
uint32_t engine_list(struct engine *engine, const struct match_entry *key);

bool engine_probe(struct engine *engine, const struct match_entry *key, struct match_entry *header);
bool engine_claim(struct engine *engine, const struct match_entry *key, struct match_entry *header);

/* False if the receive is not in the table. */
bool engine_cancel(struct engine *engine, const struct match_entry *key);

/* Frees the place of a receive that a sender has taken out of the table. */
void engine_retire(struct engine *engine);

/* Forwards every unexpected header. */
void engine_flush(struct engine *engine);

#endif
