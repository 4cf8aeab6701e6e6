#include "engine/publisher.h"

#include "engine/assert.h"

/* A key that ignores at most this many bits is checked by looking up each tag that it accepts. */
enum { MOST_ENUMERATED_BITS = 3 };

void publisher_forget(struct publisher *publisher, const struct match_entry *key)
{
    hashed_cancel_key(publisher->unpublished, key);
}

static void insert(void *state, const struct match_entry *key)
{
    struct publisher *publisher = state;
    publisher->table.ops->insert(publisher->table.state, key);
    hashed_insert_key(publisher->unpublished, key);
}

static bool forget_if(bool removed, struct publisher *publisher, const struct match_entry *key)
{
    if (removed)
        publisher_forget(publisher, key);
    return removed;
}

static bool take(void *state, const struct match_entry *header, struct match_entry *found)
{
    struct publisher *publisher = state;
    return forget_if(publisher->table.ops->take(publisher->table.state, header, found), publisher,
                     found);
}

static bool peek(void *state, const struct match_entry *header, struct match_entry *found)
{
    struct publisher *publisher = state;
    return publisher->table.ops->peek(publisher->table.state, header, found);
}

static bool cancel(void *state, const struct match_entry *key)
{
    struct publisher *publisher = state;
    return forget_if(publisher->table.ops->cancel(publisher->table.state, key), publisher, key);
}

static bool evict(void *state, struct match_entry *found)
{
    struct publisher *publisher = state;
    return forget_if(publisher->table.ops->evict(publisher->table.state, found), publisher, found);
}

struct match_list publisher_wrap(struct publisher *publisher, struct match_list table,
                                 struct hashed *unpublished)
{
    static const struct match_list_ops ops = {insert, take, peek, cancel, evict};
    publisher->table = table;
    publisher->unpublished = unpublished;
    return (struct match_list){&ops, publisher, table.capacity};
}

static bool has_few_bits(uint64_t mask)
{
    for (int i = 0; i < MOST_ENUMERATED_BITS; i++)
        mask &= mask - 1;
    return mask == 0;
}

/* Whether a receive older than the newest could accept a message that the newest accepts. */
static bool newest_has_rival(struct hashed *table)
{
    const uint32_t newest = hashed_newest(table);
    const struct match_entry *key = &table->nodes[newest].entry;
    if (has_few_bits(key->ignore)) {
        uint64_t bits = 0;
        do {
            const struct match_entry header = {(key->tag & ~key->ignore) | bits, 0, key->source, 0};
            if (hashed_find_key(table, &header) != newest)
                return true;
            bits = (bits - key->ignore) & key->ignore;
        } while (bits);
        return false;
    }
    for (uint32_t slot = hashed_oldest(table); slot != newest; slot = table->nodes[slot].newer) {
        struct match_entry widened = table->nodes[slot].entry;
        widened.ignore |= key->ignore;
        if (match_accepts(&widened, key))
            return true;
    }
    return false;
}

bool publisher_may_publish(struct publisher *publisher, const struct match_entry *key)
{
    struct hashed *unpublished = publisher->unpublished;
    const uint32_t slot = hashed_newest(unpublished);
    return slot != HASHED_NONE && unpublished->nodes[slot].entry.cookie == key->cookie &&
           key->source != MATCH_ANY_SOURCE && !newest_has_rival(unpublished);
}

bool publisher_publish(struct publisher *publisher, struct subscriber *subscriber,
                       struct publication *publication)
{
    if (!publisher_may_publish(publisher, &publication->key))
        return false;
    hashed_remove_key(publisher->unpublished, hashed_newest(publisher->unpublished));
    publication->subscriber = subscriber;
    publication->number = ++subscriber->adverts;
    publication->listed = true;
    publication->older = subscriber->newest;
    publication->newer = NULL;
    *(subscriber->newest ? &subscriber->newest->newer : &subscriber->oldest) = publication;
    subscriber->newest = publication;
    if (!subscriber->oldest_listed)
        subscriber->oldest_listed = publication;
    return true;
}

static void unlist(struct publisher *publisher, struct publication *publication)
{
    if (publication->listed)
        publisher->table.ops->cancel(publisher->table.state, &publication->key);
    publication->listed = false;
}

void publisher_known(struct publisher *publisher, struct subscriber *subscriber, uint32_t known)
{
    struct publication *publication = subscriber->oldest_listed;
    for (; publication && (int32_t)(known - publication->number) >= 0;
         publication = publication->newer)
        unlist(publisher, publication);
    subscriber->oldest_listed = publication;
}

void publisher_matched(struct publication *publication)
{
    struct subscriber *subscriber = publication->subscriber;
    ASSERT(subscriber && subscriber->oldest);
    *(publication->older ? &publication->older->newer : &subscriber->oldest) = publication->newer;
    *(publication->newer ? &publication->newer->older : &subscriber->newest) = publication->older;
    if (subscriber->oldest_listed == publication)
        subscriber->oldest_listed = publication->newer;
    publication->subscriber = NULL;
    publication->listed = false;
}

void publisher_end(struct publisher *publisher, struct publication *publication)
{
    unlist(publisher, publication);
    publisher_matched(publication);
}

struct publication *publisher_find(const struct subscriber *subscriber, uint32_t name)
{
    struct publication *publication = subscriber->oldest;
    while (publication && publication->name != name)
        publication = publication->newer;
    return publication;
}
