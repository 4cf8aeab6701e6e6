#include "host/adapters/layer/layer.h"

#include "host/adapters/common/errors.h"
#include "host/adapters/common/leniency.h"
#include "host/adapters/common/log.h"

struct layer layer;

ASIDE void layer_enter_among_threads(void)
{
    gate_enter_otherwise(&layer.gate);
    atomic_store_explicit(&layer.insider, __builtin_thread_pointer(), memory_order_relaxed);
}

ASIDE void layer_leave_among_threads(void)
{
    /* A thread may have come in before another began a session. */
    if (atomic_load_explicit(&layer.insider, memory_order_relaxed) != __builtin_thread_pointer())
        return;
    atomic_store_explicit(&layer.insider, NULL, memory_order_relaxed);
    gate_leave(&layer.gate);
}

int error_of_call(int status)
{
    plugin_log(WEIR_LOG_ERROR, "%s", weir_last_error());
    return error_class_of(status);
}

int error_of_completion(const struct weir_completion *completion)
{
    const int status = completion->status;
    if (status == WEIR_ECANCELLED ||
        (completion->operation == WEIR_SEND &&
         send_may_be_dropped(status, completion->message_length, completion->flags)))
        return MPI_SUCCESS;
    if (status != WEIR_ETRUNCATED || completion->operation != WEIR_RECEIVE)
        plugin_log(WEIR_LOG_ERROR, "%s", completion->reason);
    return error_class_of(status);
}

int error_out_of_memory(const char *what)
{
    plugin_log(WEIR_LOG_ERROR, "out of memory for %s; let some operations complete first", what);
    return MPI_ERR_NO_MEM;
}
