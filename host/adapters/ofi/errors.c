#include "errors.h"

#include "provider.h"

#include <stdio.h>

int errors_code(int status)
{
    switch (status) {
    case WEIR_OK:
        return FI_SUCCESS;
    case WEIR_EINVAL:
        return FI_EINVAL;
    case WEIR_ENOMEM:
        return FI_ENOMEM;
    case WEIR_EAGAIN:
        return FI_EAGAIN;
    case WEIR_ETRUNCATED:
        return FI_ETRUNC;
    case WEIR_ECANCELLED:
        return FI_ECANCELED;
    case WEIR_ENOTFOUND:
        return FI_ENOENT;
    case WEIR_EPEER:
        return FI_ECONNRESET;
    case WEIR_ECLOSED:
        return FI_ESHUTDOWN;
    case WEIR_EUNREACHABLE:
        return FI_EHOSTUNREACH;
    case WEIR_EVERSION:
        return FI_ECONNREFUSED;
    case WEIR_EACCESS:
        return FI_EACCES;
    case WEIR_ELIMIT:
        return FI_ENOSPC;
    case WEIR_EFORKED:
        return FI_EOPBADSTATE;
    default:
        return FI_EIO;
    }
}

int errors_of_call(int status)
{
    if (status != WEIR_EAGAIN)
        plugin_log(WEIR_LOG_ERROR, "%s", weir_last_error());
    return -errors_code(status);
}

int errors_out_of_memory(const char *what)
{
    plugin_log(WEIR_LOG_ERROR, "out of memory for %s", what);
    return -FI_ENOMEM;
}

const char *errors_text(int status, const char *reason, char *buffer, size_t size)
{
    const char *text = reason && *reason ? reason : weir_strerror(status);
    if (!buffer || size == 0)
        return text;
    snprintf(buffer, size, "%s", text);
    return buffer;
}
