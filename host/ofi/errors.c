#include "errors.h"

#include "provider.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void errors_print(int level, const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char last[REASON_SIZE];
    /* A forked child may have inherited the lock taken, so nobody waits for it. */
    if (pthread_mutex_trylock(&lock) == 0) {
        bool repeated = strncmp(last, text, sizeof last - 1) == 0;
        snprintf(last, sizeof last, "%s", text);
        pthread_mutex_unlock(&lock);
        if (repeated)
            return;
    }
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    const char *kind = level == WEIR_LOG_ERROR     ? "error"
                       : level == WEIR_LOG_WARNING ? "warning"
                                                   : "info";
    dprintf(STDERR_FILENO, "weir: %s: %s:%d: %s\n", kind, host, (int)getpid(), text);
}

static void log_hook(void *context, int level, const char *text)
{
    (void)context;
    errors_print(level, text);
}

void errors_start_printing(void)
{
    weir_set_log(log_hook, NULL);
}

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
        errors_print(WEIR_LOG_ERROR, weir_last_error());
    return -errors_code(status);
}

const char *errors_text(int status, const char *reason, char *buffer, size_t size)
{
    const char *text = reason && *reason ? reason : weir_strerror(status);
    if (!buffer || size == 0)
        return text;
    snprintf(buffer, size, "%s", text);
    return buffer;
}
