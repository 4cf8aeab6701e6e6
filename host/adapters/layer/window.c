#include "host/adapters/layer/window.h"

#include "host/adapters/common/errors.h"
#include "host/adapters/common/log.h"

struct window *window_buckets[1 << HANDLE_BITS];

void window_show(struct window *window)
{
    window->next = window_buckets[handle_bucket(window->handle)];
    window_buckets[handle_bucket(window->handle)] = window;
}

void window_hide(struct window *window)
{
    struct window **link = &window_buckets[handle_bucket(window->handle)];
    while (*link != window)
        link = &(*link)->next;
    *link = window->next;
}

ASIDE int window_raise(const struct window *window, int code)
{
    library.Win_call_errhandler(window->handle, code);
    return code;
}

ASIDE int window_raise_status(const struct window *window, int status)
{
    plugin_log(WEIR_LOG_ERROR, "in a window: %s", weir_last_error());
    return window_raise(window, error_class_of(status));
}
