/*
 * One endpoint's engine. It takes what has been checked for form, and sends what follows from that
 * to its host, and to the senders of published receives.
 */
#ifndef WEIR_DPU_ENDPOINT_H
#define WEIR_DPU_ENDPOINT_H

#include "dpu/service.h"

struct endpoint_config {
    uint32_t posted, unexpected;
    bool rtl, publishes;
};

/* Gives the client its attachment. WEIR_ELIMIT if the daemon, or the user's share, is used up. */
int endpoint_attach(struct client *client, const struct endpoint_config *config);
/* No route leads to it any more. */
void endpoint_detach(struct client *client);

/* From its host. False if no correct host posts this. */
bool endpoint_post(struct endpoint *endpoint, const union wire_header *header,
                   const struct wire_post *post);
void endpoint_synchronise(struct endpoint *endpoint, uint64_t id);
void endpoint_retire(struct endpoint *endpoint, uint64_t id);

/* From the sender on a route: a tagged header; and TUPLE_KNOWN or TUPLE_RETURNED. */
void endpoint_arrive(struct route *route, const union wire_header *header, const void *payload,
                     size_t length);
void endpoint_hear(struct route *route, const union wire_header *header);
/* Afterwards the engine holds nothing of that route. */
void endpoint_lose_sender(struct route *route);

/* Adds what it holds. */
void endpoint_add_depths(const struct endpoint *endpoint, uint64_t *posted, uint64_t *unexpected);

#endif
