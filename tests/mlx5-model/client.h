/* The caller's end of a connection to the card. */
#ifndef MLX5_MODEL_CLIENT_H
#define MLX5_MODEL_CLIENT_H

#include "protocol.h"

#include <sys/types.h>

/* Connects to the card that the environment names, with the environment's settings.
 * Returns the socket, or -1 with errno set. */
int card_connect(void);

/* Makes a call with `length` bytes of body. Returns the length of the reply's body, or -1 with
 * errno set. `file` gets the descriptor that came with the reply, or -1. */
ssize_t card_call(int card, const struct call *call, size_t length, struct reply *reply, int *file);

/* Opens one of the device's sysfs attributes. Returns the file, or -1 with errno set. */
int card_attribute(const char *name);

#endif
