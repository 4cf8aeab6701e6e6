/* FI_MULTI_RECV: buffers that many untagged messages share. Each is claimed, then given its place.
 */
#ifndef WEIR_OFI_MULTI_RECEIVE_H
#define WEIR_OFI_MULTI_RECEIVE_H

#include "endpoint_state.h"

/* Without STATE_MULTI in `flags`, the buffer only queues here, and takes one message. */
int multi_receive_post(struct endpoint *endpoint, weir_peer peer, void *memory, size_t size,
                       uint32_t flags, void *context);

/* Starts receiving the untagged messages that have arrived. Returns their number, or an error. */
int multi_receive_fill(struct endpoint *endpoint);

/*
 * Puts the caller's context back into a completion marked STATE_MULTI. Returns true if it is the
 * last use of a shared buffer.
 */
bool multi_receive_finish(struct endpoint *endpoint, struct weir_completion *completion);

/* Returns false if no buffer with this context is open. The caller delivers the completion. */
bool multi_receive_cancel(struct endpoint *endpoint, void *context,
                          struct weir_completion *completion);

void multi_receive_free(struct endpoint *endpoint);

#endif
