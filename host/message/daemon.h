/*
 * Matching in weir-dpu: the spill protocol, put on the link. An eager message that is expected
 * comes with its match. Every other header is passed on as it arrives, so payloads wait here, and
 * events name them by number.
 */
#ifndef WEIR_MESSAGE_DAEMON_H
#define WEIR_MESSAGE_DAEMON_H

#include "host/message/matching.h"

/*
 * Asks the daemon to take this endpoint, and makes its link the worker's `engine`, which tells how
 * that ends. A capacity may be LINK_DEFAULT_CAPACITY. Destroy a result even after an error.
 */
int daemon_matching_open(struct worker *worker, struct path *path,
                         const struct transport_contact *contact, uint64_t ticket, uint64_t posted,
                         uint64_t unexpected, struct matching **result);

/* The sender whose header, or piece of an eager payload, the daemon has passed on; or NULL. */
struct peer *daemon_source(struct matching *matching, const union wire_header *header);

/* For all its other messages. False if no correct daemon sends this. */
bool daemon_on_message(struct matching *matching, const union wire_header *header,
                       const void *payload, size_t length);

#endif
