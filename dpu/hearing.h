/*
 * What other daemons say about runs. None of it is trusted: only who knows an endpoint's identity
 * reaches its runs, and each pair hears only the daemon that the endpoint has named for it.
 */
#ifndef WEIR_DPU_HEARING_H
#define WEIR_DPU_HEARING_H

#include "dpu/service.h"
#include "host/wire/schedules.h"

/* For every message of a client that has not said hello. False if that client is no daemon. */
bool hearing_on_message(struct client *client, const union wire_header *header, const void *payload,
                        size_t length);
/* `daemon` is the sender's identity, which may be this lcore's own. */
void hearing_take(struct service *service, uint64_t daemon, const union wire_header *header,
                  const struct wire_note *note);
/* Before the client is released. */
void hearing_lose_sibling(const struct client *sibling);

#endif
