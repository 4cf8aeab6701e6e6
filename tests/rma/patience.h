#ifndef WEIR_TESTS_RMA_PATIENCE_H
#define WEIR_TESTS_RMA_PATIENCE_H

#include <weir_rma.h>

/* Sets how long the next wait of the window's endpoint stays silent. */
void set_patience(weir_window *window, uint64_t nanoseconds);

#endif
