/* Buffered sends, and the buffers that the program attaches for them. */
#ifndef WEIR_LAYER_BUFFERED_H
#define WEIR_LAYER_BUFFERED_H

#include "host/adapters/layer/transfer.h"

/* Nobody waits for it. It may leave the gate for a while. */
int buffered_send(struct transfer transfer);

#endif
