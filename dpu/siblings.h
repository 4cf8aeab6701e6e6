/*
 * Links to other lcores and daemons, for collectives. Each is a client that never says hello, and
 * is charged to the first user whose run needs it. Its messages are acted on at once, and never
 * wait, so one stuck endpoint holds up no other on the link.
 */
#ifndef WEIR_DPU_SIBLINGS_H
#define WEIR_DPU_SIBLINGS_H

#include "dpu/service.h"
#include "host/wire/schedules.h"

static inline bool sibling_is_self(const struct client *endpoint, const struct wire_pair *pair)
{
    return pair->daemon == endpoint->transport->contact.identity;
}

/* The link to the pair's daemon, or NULL. */
struct client *sibling_find(const struct service *service, const struct wire_pair *pair);

/* Finds or starts it. False if there can be none now. */
bool sibling_open(struct client *endpoint, const struct wire_pair *pair);

/* Whether the client is a link that no run has needed for some seconds. */
bool sibling_is_idle(const struct client *client);
/* It is no fault of the other side's, so nothing is said or logged. */
void sibling_close(struct client *sibling);

#endif
