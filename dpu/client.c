#include "dpu/client.h"

#include <stdarg.h>
#include <stdio.h>

#include "dpu/arena.h"

void client_activate(struct client *client)
{
    if (client->active)
        return;
    client->active = true;
    STAILQ_INSERT_TAIL(&client->service->active, client, link);
}

/* Any error but a lack of room means that the connection's end is coming. */
static bool transmit(struct client *client, const union wire_header *header, const void *payload,
                     size_t length, unsigned flags)
{
    ASSERT(client->connection);
    client->blocked = client->transport->ops->send(client->connection, &header->raw, payload,
                                                   length, flags) == WEIR_EAGAIN;
    if (!client->blocked)
        client->blocked_seconds = 0;
    return !client->blocked;
}

bool client_flush(struct client *client)
{
    if (client->has_reply)
        client->has_reply =
            !transmit(client, &client->reply, client->reply_payload, client->reply_length, 0);
    return !client->has_reply || client->status;
}

bool client_send(struct client *client, const union wire_header *header, const void *payload,
                 size_t length, unsigned flags)
{
    return client->status ||
           (client_flush(client) && transmit(client, header, payload, length, flags));
}

void client_reply(struct client *client, const union wire_header *header, const void *payload,
                  size_t length)
{
    if (client->status)
        return;
    ASSERT(!client->has_reply || header->type == LINK_REFUSED);
    client->has_reply = true;
    client->reply = *header;
    client->reply_length = smaller(length, sizeof client->reply_payload);
    if (length)
        memcpy(client->reply_payload, payload, client->reply_length);
    client_activate(client);
}

void client_refuse(struct client *client, enum link_type type, uint32_t id, int status,
                   const char *reason)
{
    const union wire_header header = {.type = type, .id = id, .tag = (uint64_t)-status};
    client_reply(client, &header, reason, strlen(reason));
}

void client_drop(struct client *client, int status, const char *format, ...)
{
    char reason[REASON_SIZE];
    client->inbox.count = 0;
    if (client->status)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    log_line(WEIR_LOG_WARNING, "dropping a client on host %s: %s", client->host, reason);
    client_refuse(client, LINK_REFUSED, 0, status, reason);
    client->status = WEIR_EPEER;
    client->dropped = true;
    client->silent_seconds = 0;
    client->service->counts.dropped++;
}

int client_attach(struct client *client, const struct endpoint_config *config)
{
    struct attachment *attachment = arena_allocate(sizeof *attachment);
    if (!attachment)
        return FAIL(WEIR_ELIMIT, "it has no room for another engine; raise its --memory");
    const int status = endpoint_create(config, &attachment->endpoint);
    if (status) {
        arena_free(attachment);
        return status;
    }
    attachment->shard = shard_join();
    attachment->publishes = config->publishes;
    STAILQ_INIT(&attachment->unread);
    STAILQ_INIT(&attachment->free_relays);
    for (size_t i = 0; i < RELAYS_PER_ENDPOINT; i++)
        STAILQ_INSERT_TAIL(&attachment->free_relays, &attachment->relays[i], link);
    client->attachment = attachment;
    client->service->counts.endpoints++;
    return WEIR_OK;
}
