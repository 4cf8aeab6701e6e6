/* A memory checker cannot see which bytes of a window peers have written, so all count as such. */
#ifndef WEIR_RMA_CHECKED_H
#define WEIR_RMA_CHECKED_H

#include "host/base/checker.h"
#include "host/rma/window.h"

__attribute__((cold)) void window_define_memory(const struct weir_window *window);

/* For each call after which the application may read what peers wrote. Returns `status`. */
static inline int window_note_sync(const struct weir_window *window, int status)
{
    if (UNLIKELY(checker_is_present) && status >= 0)
        window_define_memory(window);
    return status;
}

#endif
