#include "host/adapters/common/timing.h"

#include "host/adapters/common/log.h"

_Atomic bool timing_inside[WEIR_CALL_WINDOW + 1];

static bool (*mpi_is_running)(void);

/* The later kinds are the outer calls. */
static int current_call(void)
{
    int kind = WEIR_CALL_WINDOW;
    while (kind > WEIR_CALL_NONE &&
           !atomic_load_explicit(&timing_inside[kind], memory_order_relaxed))
        kind--;
    return mpi_is_running() ? kind : WEIR_CALL_UNTIMED;
}

bool timing_start(weir_endpoint *endpoint, bool (*is_running)(void))
{
    mpi_is_running = is_running;
    const int wanted = weir_set_call_hook(endpoint, current_call);
    if (wanted < 0)
        plugin_log(WEIR_LOG_WARNING, "the statistics will lack the time spent waiting: %s",
                   weir_last_error());
    return wanted > 0;
}
