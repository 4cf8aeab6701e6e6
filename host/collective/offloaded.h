/* What the host hears of the runs that weir-dpu has, and does for them. */
#ifndef WEIR_COLLECTIVE_OFFLOADED_H
#define WEIR_COLLECTIVE_OFFLOADED_H

#include "host/collective/state.h"

/* For a struct worker_client. A NULL peer stands for the daemon. */
void offloaded_on_message(void *context, struct peer *peer, const union wire_header *header,
                          const void *payload, size_t length);
void offloaded_on_peer_ended(void *context, struct peer *peer);

/* The task of a struct offload. */
int offloaded_attend(struct task *task);

#endif
