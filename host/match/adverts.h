/*
 * The sender's part in TupleQ, for one receiver: the receives that it has been handed, and the
 * ordinary messages that may still cross an advert.
 */
#ifndef WEIR_MATCH_ADVERTS_H
#define WEIR_MATCH_ADVERTS_H

#include <stdbool.h>
#include <stdint.h>

struct advert {
    struct advert *next;
    uint64_t tag, ignore;
    uint32_t name; /* the receiver's */
    uint32_t slot, key;
    uint64_t address, length;
};

/* All zero at first; the counts wrap. */
struct adverts {
    uint32_t sent;  /* ordinary tagged messages */
    uint32_t known; /* adverts read */
    uint32_t seen;  /* messages from this number on are in the log */
    uint32_t log_size;
    struct logged {
        uint64_t tag;
        bool taken;
    } * log;
    struct advert *oldest, *newest;
};

/* Call this before an ordinary message leaves, and adverts_log() once it has. */
int adverts_reserve(struct adverts *adverts);
void adverts_log(struct adverts *adverts, uint64_t tag);

/* The engine has seen this many messages. False if that is impossible. */
bool adverts_seen(struct adverts *adverts, uint32_t seen);

/*
 * Keeps a copy of an advert, unless one of the messages that the engine had not seen has matched
 * it there. Call adverts_seen() with the advert's count first.
 */
int adverts_read(struct adverts *adverts, const struct advert *advert);

/* The oldest kept advert that accepts the tag, or NULL. The message must use it. */
struct advert *adverts_match(const struct adverts *adverts, uint64_t tag);

/* NULL if the receive is matched already. */
struct advert *adverts_named(const struct adverts *adverts, uint32_t name);

void adverts_drop(struct adverts *adverts, struct advert *advert);
void adverts_destroy(struct adverts *adverts);

#endif
