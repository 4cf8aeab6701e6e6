/* From an address to a connection: which transport reaches a peer, and where its engine is. */
#ifndef WEIR_WORKER_CONNECT_H
#define WEIR_WORKER_CONNECT_H

#include "host/worker/worker.h"

int peer_add(struct worker *worker, const void *bytes, struct peer **result);

/* Opens the connections, unless they are open. Returns the peer's status if it has ended. */
int peer_connect(struct peer *peer);

/* For a connection that the peer began, and for its first message. */
void peer_on_accepted(struct worker *worker, struct connection *connection);
void peer_on_address(struct peer *peer, const void *bytes, size_t length);

/* Makes the dormant path, if there is one, an ordinary one. */
int worker_listen(struct worker *worker);

#endif
