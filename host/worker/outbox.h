/* What waits, in order, for room on a connection. */
#ifndef WEIR_WORKER_OUTBOX_H
#define WEIR_WORKER_OUTBOX_H

#include "host/base/task.h"
#include "host/wire/messages.h"

struct outgoing;
struct outbox;

enum {
    OUTGOING_UNFINISHED = 1, /* some of it has left, and it stays first */
    OUTGOING_GIVES_WAY,      /* to the others, until the next round */
};

struct outgoing_kind {
    /* Sends what fits. After WEIR_OK the item is no longer the outbox's; after an error it stays.
     */
    int (*send)(struct outgoing *item, struct outbox *outbox);
    void (*drop)(struct outgoing *item, int status);
};

struct outgoing {
    struct outgoing *next;
    const struct outgoing_kind *kind;
};

struct outbox {
    struct connection *connection;
    struct outgoing *first, *last;
    uint32_t count;
    struct task flush, **tasks;
};

static inline int connection_send(struct connection *connection, const union wire_header *header,
                                  const void *payload, size_t length, unsigned flags)
{
    return connection->transport->ops->send(connection, &header->raw, payload, length, flags);
}

void outbox_init(struct outbox *outbox, struct task **tasks);
void outbox_append(struct outbox *outbox, struct outgoing *item);
/* Takes time with the item's distance from the front. */
void outbox_remove(struct outbox *outbox, struct outgoing *item);

/* Sends a message now, or a copy later. A broken connection is no error here: its end is coming. */
int outbox_post(struct outbox *outbox, const union wire_header *header, const void *payload,
                size_t length, unsigned flags);

/* Returns zero if nothing has left. */
int outbox_flush(struct outbox *outbox);

void outbox_drop_all(struct outbox *outbox, int status);

#endif
