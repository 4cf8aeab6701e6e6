#include "dpu/client.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void client_activate(struct client *client)
{
    if (client->active)
        return;
    client->active = true;
    TAILQ_INSERT_TAIL(&client->service->active, client, among_active);
}

/* A stranger that waits for an endpoint has that one's address, so it is part of the same job. */
void client_settle(struct client *client)
{
    struct quotas *quotas = client->service->quotas;
    const uint32_t bytes = client->inbox.bytes + client->outbox.bytes;
    if (!client->paid)
        client->payer = client->user || !client->awaited ? client->user : client->awaited->user;
    if (bytes < client->paid) {
        quotas_release(quotas, client->payer, client->paid - bytes);
    } else if (bytes > client->paid && quotas_hold(quotas, client->payer, bytes - client->paid)) {
        client_drop(client, WEIR_ELIMIT, "%s", weir_last_error());
        return;
    }
    client->paid = bytes;
}

ASIDE void client_queue(struct client *client, const union wire_header *header, const void *payload,
                        size_t length, unsigned flags)
{
    if (client->status)
        return;
    struct record *record = queue_append(&client->outbox, header, payload, length);
    if (record)
        record->flags = flags;
    else
        client_drop(client, WEIR_ENOMEM, "it has no memory for what this client has yet to read");
    client_settle(client);
    client_activate(client);
}

static union wire_header refusal(enum link_type type, uint32_t id, int status)
{
    return (union wire_header){.type = type, .id = id, .tag = (uint64_t)-status};
}

void client_refuse(struct client *client, enum link_type type, uint32_t id, int status,
                   const char *reason)
{
    const union wire_header header = refusal(type, id, status);
    client_send(client, &header, reason, smaller(strlen(reason), REASON_SIZE), 0);
}

void client_drop(struct client *client, int status, const char *format, ...)
{
    char reason[REASON_SIZE];
    client->ignored = true;
    client_activate(client);
    if (client->status)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    log_line(WEIR_LOG_WARNING, "dropping a client on host %s: %s", client->host, reason);
    client->verdict = status;
    client->last_word = strdup(reason);
    client->status = WEIR_EPEER;
    client->dropped = true;
    client->silent_seconds = 0;
    client->service->counts.dropped++;
}

void client_forget_last_word(struct client *client)
{
    free(client->last_word);
    client->last_word = NULL;
}

bool client_give_last_word(struct client *client)
{
    const union wire_header header = refusal(LINK_REFUSED, 0, client->verdict);
    const char *reason = client->last_word;
    if (reason && !client_transmit(client, &header, reason, strlen(reason), 0))
        return false;
    client_forget_last_word(client);
    return true;
}

void client_stop_waiting(struct client *client)
{
    if (client->awaited)
        TAILQ_REMOVE(&client->awaited->attachment->waiters, client, among_waiters);
    client->awaited = NULL;
}

static void admit(struct service *service, struct client *client)
{
    if (index_find(&service->identities, client->identity, 0)) {
        client_drop(client, WEIR_EPEER, "another client has this identity");
    } else if (quotas_admit(service->quotas)) {
        client_drop(client, WEIR_ELIMIT, "%s", weir_last_error());
    } else if (!index_add(&service->identities, client->identity, 0, client)) {
        quotas_dismiss(service->quotas, NULL);
        client_drop(client, WEIR_ELIMIT, "it has no memory for another client");
    } else {
        client->admitted = true;
        service->counts.clients++;
    }
}

struct client *client_accept(struct service *service, struct connection *connection)
{
    if (connection->owner)
        return client_of(connection);
    struct client *client = connection->owner = malloc(sizeof *client);
    if (!client) {
        connection->owner = (void *)((uintptr_t)service->strays | CLIENT_STRAY);
        service->strays = connection;
        return NULL;
    }
    *client = (struct client){
        .service = service,
        .transport = connection->transport,
        .connection = connection,
        .identity = connection->identity,
        .host = "?",
    };
    TAILQ_INSERT_TAIL(&service->present, client, sibling);
    admit(service, client);
    return client;
}
