/* Moves bytes between clients: in one step if it can, and else through the daemon's buffers. */
#ifndef WEIR_DPU_RELAY_H
#define WEIR_DPU_RELAY_H

#include "dpu/direct.h"

/* The caller zeroes it, fills in the first four fields, and keeps it until done() has run. */
struct relay {
    /*
     * Runs once, and never inside relay_submit(). After WEIR_OK the bytes are in the target's
     * memory. After an error one of the two clients has ended, or is about to.
     */
    void (*done)(struct relay *relay, int status);
    struct client_bytes from, to; /* on one transport of one lcore; `to.client` has attached */
    uint64_t length;              /* not zero */
    bool direct;                  /* in done(): it went in one step */

    /* relay.c's. */
    bool failed;
    bool notifies;           /* the last chunk carries immediates */
    uint32_t sent, received; /* those */
    uint32_t chunks;
    uint64_t unread;
    struct direct_move step;
    STAILQ_ENTRY(relay) link;
};
STAILQ_HEAD(relays, relay);

/* Takes any number, in no order. Neither client is released before done(). */
void relay_submit(struct relay *relay);

#endif
