/*
 * The common case as a straight line with no call: the first of a peer's protocols, the local
 * matching and the shm transport, inlined. Each function does all of its job or none of it. What it
 * leaves, the general path does or refuses, so nothing here names an error.
 */
#ifndef WEIR_MESSAGE_FAST_H
#define WEIR_MESSAGE_FAST_H

#include "host/message/messenger.h"

/* With `in_one_cell`, only what needs no copy by a call. */
bool fast_send(struct messenger *messenger, weir_peer index, const void *buffer, size_t length,
               uint64_t tag, uint64_t data, uint32_t flags, bool in_one_cell);

bool fast_receive(struct messenger *messenger, weir_peer index, void *buffer, size_t length,
                  uint64_t tag, uint64_t ignore, uint32_t flags, void *context);

enum { FAST_DECLINED = -1 };

/*
 * Counts as a round of progress. Returns 1 and a connection that has a message, 0 if there is
 * nothing to do, or FAST_DECLINED. It may linger for an answer that is due.
 */
int fast_look(struct messenger *messenger, bool may_linger, struct connection **connection);

/* Matches that connection's messages, and writes their completions with no queue between. */
int fast_take(struct messenger *messenger, struct connection *connection,
              struct weir_completion *completions, int count);
/* The same, for messages that a daemon has matched. */
int fast_take_delivered(struct messenger *messenger, struct connection *connection,
                        struct weir_completion *completions, int count);

/*
 * As message_probe(), with its round of progress, or FAST_DECLINED. It reports a message that is
 * next to arrive where it lies, which saves the record and the copy of an unexpected one.
 */
int fast_probe(struct messenger *messenger, weir_peer index, uint64_t tag, uint64_t ignore,
               uint32_t flags, struct weir_completion *found);

#endif
