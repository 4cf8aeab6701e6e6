/* From Weir's statuses to MPI's error codes. */
#include "host/adapters/common/log.h"
#include "host/adapters/ompi/pml.h"

#include "host/adapters/common/errors.h"

int error_of_call(int status)
{
    plugin_log(WEIR_LOG_ERROR, "%s", weir_last_error());
    return error_class_of(status);
}

int error_of_completion(const struct weir_completion *completion)
{
    const int status = completion->status;
    if (status == WEIR_ETRUNCATED)
        return MPI_ERR_TRUNCATE;
    if (status == WEIR_ECANCELLED ||
        (completion->operation == WEIR_SEND &&
         send_may_be_dropped(status, completion->message_length, completion->flags)))
        return MPI_SUCCESS;
    /* Within MPI_Finalize, ranks close in any order, and nobody looks at a forgotten request. */
    if (status != WEIR_ECLOSED || !is_finalizing())
        plugin_log(WEIR_LOG_ERROR, "%s", completion->reason);
    return error_class_of(status);
}

int error_out_of_memory(const char *what)
{
    plugin_log(WEIR_LOG_ERROR, "out of memory for %s; let some operations complete first", what);
    return MPI_ERR_NO_MEM;
}

int error_of_cancel(ompi_request_t *request, int complete)
{
    (void)request;
    (void)complete;
    return MPI_ERR_REQUEST;
}
