/* What waits, in order, for room on a connection. */
#ifndef WEIR_TRANSFER_OUTBOX_H
#define WEIR_TRANSFER_OUTBOX_H

#include "host/transfer/wire.h"

struct letter;
struct outbox;

struct letter_kind {
    /* Sends what fits. After WEIR_OK the letter is no longer the outbox's. */
    int (*send)(struct letter *letter, struct outbox *outbox);
    void (*drop)(struct letter *letter, int status);
};

struct letter {
    struct letter *next;
    const struct letter_kind *kind;
};

struct outbox {
    struct connection *connection;
    struct letter *first, *last;
    uint32_t count;
    bool listed;
    struct outbox *next_listed;
    struct outbox **list; /* of the outboxes that hold letters */
};

static inline int connection_send(struct connection *connection, const union wire_header *header,
                                  const void *payload, size_t length, unsigned flags)
{
    return connection->transport->ops->send(connection, &header->raw, payload, length, flags);
}

void outbox_append(struct outbox *outbox, struct letter *letter);

/* Sends a message now, or a copy later. A broken connection is no error here: its end is coming. */
int outbox_post(struct outbox *outbox, const union wire_header *header, const void *payload,
                size_t length, unsigned flags);

/* Both return the number of letters that have left. */
int outbox_flush(struct outbox *outbox);
int outbox_flush_all(struct outbox **outboxes);

void outbox_drop_all(struct outbox *outbox, int status);

#endif
