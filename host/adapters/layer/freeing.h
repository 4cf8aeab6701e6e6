/* The end of a communicator. */
#ifndef WEIR_LAYER_FREEING_H
#define WEIR_LAYER_FREEING_H

#include <stdbool.h>

/* Not inside the gate. */
bool freeing_start(void);

#endif
