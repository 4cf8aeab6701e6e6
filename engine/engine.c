#include "engine/engine.h"

#include "engine/assert.h"
#include "engine/hashed.h"

static inline bool take_receive(const struct match_list *posted, const struct match_entry *header,
                                struct match_entry *receive)
{
    return is_hashed(posted) ? hashed_take_key(posted->state, header, receive)
                             : posted->ops->take(posted->state, header, receive);
}

static inline uint32_t list_receive(const struct match_list *posted, const struct match_entry *key)
{
    if (is_hashed(posted))
        return hashed_insert_key(posted->state, key);
    posted->ops->insert(posted->state, key);
    return HASHED_NONE;
}

void engine_init(struct engine *engine, struct match_list posted, struct match_list unexpected,
                 void (*forward)(void *context, const struct match_entry *header), void *context)
{
    engine->posted = posted;
    engine->unexpected = unexpected;
    engine->posted_count = engine->unexpected_count = 0;
    engine->forward = forward;
    engine->context = context;
}

bool engine_match(struct engine *engine, const struct match_entry *header,
                  struct match_entry *receive)
{
    if (!engine->posted_count || !take_receive(&engine->posted, header, receive))
        return false;
    engine->posted_count--;
    return true;
}

static void forward_oldest(struct engine *engine)
{
    struct match_entry header;
    engine->unexpected.ops->evict(engine->unexpected.state, &header);
    engine->unexpected_count--;
    engine->forward(engine->context, &header);
}

__attribute__((noinline)) void engine_flush(struct engine *engine)
{
    while (engine->unexpected_count)
        forward_oldest(engine);
}

void engine_keep(struct engine *engine, const struct match_entry *header)
{
    ASSERT(engine->unexpected_count <= engine->unexpected.capacity);
    ASSERT(!engine->unexpected_count || !engine_is_full(engine));
    /* A full engine lists no header, since the host may be holding the receive for it. */
    if (engine_is_full(engine) || engine->unexpected.capacity == 0) {
        engine->forward(engine->context, header);
        return;
    }
    if (engine->unexpected_count == engine->unexpected.capacity)
        forward_oldest(engine);
    engine->unexpected.ops->insert(engine->unexpected.state, header);
    engine->unexpected_count++;
}

bool engine_probe(struct engine *engine, const struct match_entry *key, struct match_entry *header)
{
    return engine->unexpected_count &&
           engine->unexpected.ops->peek(engine->unexpected.state, key, header);
}

bool engine_claim(struct engine *engine, const struct match_entry *key, struct match_entry *header)
{
    if (!engine->unexpected_count ||
        !engine->unexpected.ops->take(engine->unexpected.state, key, header))
        return false;
    engine->unexpected_count--;
    return true;
}

uint32_t engine_list(struct engine *engine, const struct match_entry *key)
{
    ASSERT(!engine_is_full(engine));
    const uint32_t slot = list_receive(&engine->posted, key);
    engine->posted_count++;
    if (engine->unexpected_count && engine_is_full(engine))
        engine_flush(engine);
    return slot;
}

bool engine_post(struct engine *engine, const struct match_entry *key, struct match_entry *header)
{
    if (engine_claim(engine, key, header))
        return true;
    engine_list(engine, key);
    return false;
}

bool engine_cancel(struct engine *engine, const struct match_entry *key)
{
    if (!engine->posted_count || !engine->posted.ops->cancel(engine->posted.state, key))
        return false;
    engine->posted_count--;
    return true;
}

void engine_retire(struct engine *engine)
{
    ASSERT(engine->posted_count);
    engine->posted_count--;
}
