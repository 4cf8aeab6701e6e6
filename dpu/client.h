/* One client: what is sent to it. */
#ifndef WEIR_DPU_CLIENT_H
#define WEIR_DPU_CLIENT_H

#include "dpu/service.h"

/* The owner of a connection for which there was no memory is the next such one, with this bit. */
enum { CLIENT_STRAY = 1 };

/* NULL for a stray. */
static inline struct client *client_of(const struct connection *connection)
{
    return (uintptr_t)connection->owner & CLIENT_STRAY ? NULL : connection->owner;
}

/* For a connection that either side has begun. The result is as client_of(). */
struct client *client_accept(struct service *service, struct connection *connection);

void client_activate(struct client *client);

/* Past the outbox. Any error but a lack of room means that the connection's end is coming. */
static inline bool client_transmit(struct client *client, const union wire_header *header,
                                   const void *payload, size_t length, unsigned flags)
{
    ASSERT(client->connection);
    return client->transport->ops->send(client->connection, &header->raw, payload, length, flags) !=
           WEIR_EAGAIN;
}

/* After its queues have changed: charges a user for them. It may drop the client. */
void client_settle(struct client *client);

/* Appends to the outbox. */
void client_queue(struct client *client, const union wire_header *header, const void *payload,
                  size_t length, unsigned flags);

/* Now, or later and in order. A client that has ended is sent nothing. */
static inline void client_send(struct client *client, const union wire_header *header,
                               const void *payload, size_t length, unsigned flags)
{
    if (UNLIKELY(client->status || client->outbox.count ||
                 !client_transmit(client, header, payload, length, flags)))
        client_queue(client, header, payload, length, flags);
}

/* A client that has run out has used well over a quarter. */
static inline bool client_is_owed_credit(const struct client *client)
{
    return client->earned >= LINK_MOST_CREDITS / 4;
}

/* Sends LINK_REFUSED or LINK_CLOSED. */
void client_refuse(struct client *client, enum link_type type, uint32_t id, int status,
                   const char *reason);
/* Safe anywhere: it frees nothing. */
__attribute__((cold, format(printf, 3, 4))) void client_drop(struct client *client, int status,
                                                             const char *format, ...);
/* Tries to tell a client why it has been dropped. False if that must be tried again. */
bool client_give_last_word(struct client *client);
void client_forget_last_word(struct client *client);

/* Takes it from among the waiters of a receiver, if it is there. */
void client_stop_waiting(struct client *client);

#endif
