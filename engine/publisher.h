/*
 * The engine's part in TupleQ. A receive that names its source can be matched by that sender alone,
 * so the engine publishes it: the sender gets an advert, and then does the matching. The receive
 * stays listed, for a message that crosses the advert, until the sender is known to have read it.
 *
 * The caller carries the messages, and owns the memory of every structure here.
 */
#ifndef WEIR_ENGINE_PUBLISHER_H
#define WEIR_ENGINE_PUBLISHER_H

#include "engine/hashed.h"

struct publication {
    struct match_entry key;
    struct subscriber *subscriber; /* NULL unless it is published */
    struct publication *older, *newer;
    uint32_t number; /* of its advert, from one */
    uint32_t name;   /* the caller's name for it on the wire */
    bool listed;
};

/* One sender. All zero at first; the counts wrap. */
struct subscriber {
    uint32_t
        seen; /* its ordinary tagged messages that have reached the engine; the caller counts */
    uint32_t adverts;
    struct publication *oldest, *newest;
    struct publication *oldest_listed;
};

struct publisher {
    struct match_list table;
    struct hashed *unpublished; /* a copy of the listed receives that no advert names */
};

/*
 * Wraps the engine's posted list, to see what enters and leaves it. `unpublished` is an empty
 * posted table of the same capacity.
 */
struct match_list publisher_wrap(struct publisher *publisher, struct match_list table,
                                 struct hashed *unpublished);

/*
 * For the receive that was listed last; the caller has set `key` and `name`. It is published only
 * if it names its source, and every older listed receive that could accept the same message is
 * published too. The caller then sends the advert, with the subscriber's `seen`.
 */
bool publisher_publish(struct publisher *publisher, struct subscriber *subscriber,
                       struct publication *publication);

/* Whether publisher_publish() would agree. */
bool publisher_may_publish(struct publisher *publisher, const struct match_entry *key);

/* The sender has read this many adverts, so those receives are its alone: they leave the table. */
void publisher_known(struct publisher *publisher, struct subscriber *subscriber, uint32_t known);

/* The engine has matched it with a message that crossed the advert. */
void publisher_matched(struct publication *publication);

/* It has ended any other way. The caller then frees its place with engine_retire(). */
void publisher_end(struct publisher *publisher, struct publication *publication);

struct publication *publisher_find(const struct subscriber *subscriber, uint32_t name);

/* For a receive that has left the table behind the wrapper's back. */
void publisher_forget(struct publisher *publisher, const struct match_entry *key);

#endif
