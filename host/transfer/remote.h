/*
 * This endpoint's engine, when it runs in weir-dpu: the spill protocol, put on the link. The daemon
 * passes every head on as it arrives, so payloads wait here, and its events name them by number.
 */
#ifndef WEIR_TRANSFER_REMOTE_H
#define WEIR_TRANSFER_REMOTE_H

#include "host/base/error.h"
#include "host/match/spill.h"
#include "host/transfer/link.h"

struct remote {
    struct link *link;
    struct path *path;
    struct spill spill;
    bool attached;
    int refusal;
    char reason[ERROR_TEXT_SIZE];
    bool relaying;          /* of the match that is being handled */
    uint64_t heads;         /* the number of the last tagged one */
    struct hashed *listed;  /* the numbers of the heads that the engine holds, to their messages */
    struct hashed *sources; /* the daemon's numbers for senders, to the indices of peers */
};

/*
 * Waits a bounded time for the daemon to take this endpoint. A capacity may be
 * LINK_DEFAULT_CAPACITY. After an error the endpoint is as it was.
 */
int remote_attach(struct transfer *transfer, struct path *path,
                  const struct transport_contact *daemon, uint64_t posted, uint64_t unexpected);
void remote_destroy(struct transfer *transfer);

/* As matcher_probe(), or an error. It may take a round trip to the daemon. */
int remote_probe(struct transfer *transfer, const struct match_entry *key, bool claim,
                 struct match_entry *header);

/* False if no correct daemon sends this. */
bool remote_on_message(struct transfer *transfer, const union wire_header *header,
                       const void *payload, size_t length);

#endif
