/*
 * Injected sends that Weir's queue has no room for. An MPI library would retry one for ever, and so
 * would its peer in a mutual flood. So it is copied and sent as WEIR_BUFFERED, which completes even
 * if the receiver never takes it. Each peer has one at most: that keeps the back-pressure.
 */
#ifndef WEIR_OFI_COPIED_SEND_H
#define WEIR_OFI_COPIED_SEND_H

#include "endpoint_state.h"

/* Like weir_send() with WEIR_INJECT. Gives WEIR_EAGAIN while the peer's last copy is under way. */
int copied_send_post(struct endpoint *endpoint, weir_peer peer, const void *buffer, size_t length,
                     uint64_t tag, uint64_t data, uint32_t flags);

/* Takes the completion of one, which has STATE_COPIED. The caller has had its own. */
void copied_send_finish(struct endpoint *endpoint, const struct weir_completion *completion);

/* For an endpoint that closes: waits until Weir has taken charge of them all. */
void copied_send_flush(struct endpoint *endpoint);

/* After weir_close(). */
void copied_send_free(struct endpoint *endpoint);

#endif
