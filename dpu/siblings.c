#include "dpu/siblings.h"

#include <string.h>

#include "dpu/client.h"

enum { IDLE_SECONDS = 10 };

struct client *sibling_find(const struct service *service, const struct wire_pair *pair)
{
    struct client *client = index_find(&service->identities, pair->daemon, 0);
    return client && client->is_sibling ? client : NULL;
}

bool sibling_is_idle(const struct client *client)
{
    const uint64_t most = client->service->options->silence;
    return client->is_sibling &&
           client->silent_seconds > (most ? smaller(most, IDLE_SECONDS) : IDLE_SECONDS);
}

void sibling_close(struct client *sibling)
{
    if (!sibling->status)
        sibling->status = WEIR_ECLOSED;
    client_activate(sibling);
}

static struct client *connect_to(struct client *endpoint, const struct wire_pair *pair)
{
    struct transport *transport = endpoint->transport;
    struct transport_contact contact = {.identity = pair->daemon};
    struct connection *connection;
    memcpy(contact.route, pair->route, sizeof contact.route);
    if (!transport->ops->connect(transport, &contact, &connection))
        return client_accept(endpoint->service, connection);
    log_line(WEIR_LOG_INFO, "hosts must carry part of a collective: %s", weir_last_error());
    return NULL;
}

bool sibling_open(struct client *endpoint, const struct wire_pair *pair)
{
    struct service *service = endpoint->service;
    struct client *client = index_find(&service->identities, pair->daemon, 0);
    const bool is_new = !client;
    if (is_new)
        client = connect_to(endpoint, pair);
    if (!client || client->status || client->greeted || client->inbox.count)
        return false;
    client->is_sibling = true;
    client->silent_seconds = 0;
    if (!client->user && !quotas_adopt(service->quotas, endpoint->user))
        client->user = endpoint->user;
    if (!client->user && is_new)
        sibling_close(client);
    return client->user;
}
