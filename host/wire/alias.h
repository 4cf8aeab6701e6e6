/* What clients and weir-dpu say about alias keys, on a link over RDMA. */
#ifndef WEIR_WIRE_ALIAS_H
#define WEIR_WIRE_ALIAS_H

#include "host/wire/messages.h"

enum alias_type {
    /* From a daemon that has alias keys. */
    ALIAS_CARD = WIRE_FIRST_LINK + 24, /* it follows the hello. tag: the daemon's card; flags */
    ALIAS_FAILED,                      /* an export was of no use. flags; the reason, as text */
    ALIAS_LANE, /* answer this, so that it can read from you. id, tag: a struct lane_offer */

    /* From a client. An export comes before the commands that name its key, and its end before
     * those that name another region by the same key. */
    ALIAS_EXPORT, /* id: the region's key; tag: a generation; a struct alias_grant */
    ALIAS_REVOKE, /* id, tag: of an export that has ended */
    ALIAS_ANSWER, /* id, tag: as in the lane's offer; data: the queue pair, or zero to refuse */
};

enum alias_flags {
    ALIAS_COPIES = 1, /* of a card: it can copy between aliases, so senders should export too */
    ALIAS_FINAL = 1,  /* of a failure: export no more */
};

#endif
