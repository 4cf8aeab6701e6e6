/* The windows that Weir serves: those on its own communicators. */
#ifndef WEIR_LAYER_WINDOW_H
#define WEIR_LAYER_WINDOW_H

#include "host/adapters/layer/comm.h"

struct window {
    MPI_Win handle; /* see carriers.h */
    struct window *next;
    weir_window *weir;
    struct comm *comm;
    MPI_Group group;
    void *base;
    MPI_Aint size;
    int unit, flavor, model;
    bool is_apart;  /* a shared one whose parts need not lie end to end */
    bool is_as_new; /* its carrier */
};

extern __attribute__((visibility("hidden"))) struct window *window_buckets[1 << HANDLE_BITS];

static inline struct window *window_known(MPI_Win handle)
{
    struct window *window = window_buckets[handle_bucket(handle)];
    while (window && UNLIKELY(window->handle != handle))
        window = window->next;
    return window;
}

void window_show(struct window *window);
void window_hide(struct window *window);

/* The rest is for outside the gate, where Weir's calls on windows are made. NULL: the library's. */
static inline struct window *window_find(MPI_Win handle)
{
    layer_enter();
    struct window *window = window_known(handle);
    layer_leave();
    return window;
}

/* Calls the error handler, and returns the code. */
__attribute__((cold)) int window_raise(const struct window *window, int code);
__attribute__((cold)) int window_raise_status(const struct window *window, int status);

static inline int window_result(const struct window *window, int status)
{
    return LIKELY(status >= 0) ? MPI_SUCCESS : window_raise_status(window, status);
}

/* Open MPI asks for no epoch on memory that it has allocated, and programs lean on that. */
static inline bool window_forgives(const struct window *window, int status)
{
    return OF_THIS_ABI(false, true, false) && UNLIKELY(status == WEIR_ESYNC) &&
           (window->flavor == MPI_WIN_FLAVOR_ALLOCATE || window->flavor == MPI_WIN_FLAVOR_SHARED);
}

#endif
