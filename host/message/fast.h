/*
 * The common case as a straight line with no call: the first of a peer's protocols, the local
 * matching and the shm transport, inlined. Each function does all of its job or none of it. What it
 * leaves, the general path does or refuses, so nothing here names an error.
 */
#ifndef WEIR_MESSAGE_FAST_H
#define WEIR_MESSAGE_FAST_H

#include "host/message/messenger.h"

bool fast_send(struct messenger *messenger, weir_peer index, const void *buffer, size_t length,
               uint64_t tag, uint64_t data, uint32_t flags);

bool fast_receive(struct messenger *messenger, weir_peer index, void *buffer, size_t length,
                  uint64_t tag, uint64_t ignore, uint32_t flags, void *context);

/* Whether the probe finds nothing, and its round of progress has nothing to do. */
bool fast_probe_misses(struct messenger *messenger, weir_peer index, uint32_t flags);

/*
 * Matches what has arrived, and writes the completions with no queue between. Returns their number,
 * or FAST_DECLINED if there are none and messenger_progress() may have something to do. It may
 * linger for an answer that is due.
 */
enum { FAST_DECLINED = -1 };
int fast_poll(struct messenger *messenger, struct weir_completion *completions, int count,
              bool may_linger);

#endif
