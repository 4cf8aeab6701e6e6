/* One client: what is sent to it, and to its engine. */
#ifndef WEIR_DPU_CLIENT_H
#define WEIR_DPU_CLIENT_H

#include "dpu/service.h"

void client_activate(struct client *client);
/* False if it must be tried again. What is sent to a client that has ended counts as sent. */
bool client_send(struct client *client, const union wire_header *header, const void *payload,
                 size_t length, unsigned flags);
/* Whether a reply may be given now. */
bool client_flush(struct client *client);
void client_reply(struct client *client, const union wire_header *header, const void *payload,
                  size_t length);
/* Replies with LINK_REFUSED or LINK_CLOSED. */
void client_refuse(struct client *client, enum link_type type, uint32_t id, int status,
                   const char *reason);
/* Safe in a handler. */
__attribute__((cold, format(printf, 3, 4))) void client_drop(struct client *client, int status,
                                                             const char *format, ...);
int client_attach(struct client *client, const struct endpoint_config *config);

static inline bool attachment_has_room(const struct attachment *attachment)
{
    return endpoint_has_room(attachment->endpoint) && shard_has_room(attachment->shard);
}

static inline void client_submit(struct client *client, struct work *work)
{
    ASSERT(shard_has_room(client->attachment->shard));
    work->endpoint = client->attachment->endpoint;
    shard_submit(client->attachment->shard, work);
    client_activate(client);
}

#endif
