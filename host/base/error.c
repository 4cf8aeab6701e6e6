#include "host/base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "host/base/base.h"

static _Thread_local char last_error[ERROR_TEXT_SIZE];

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*log_hook)(void *context, int level, const char *text);
static void *log_context;
static _Atomic int log_level = WEIR_LOG_WARNING;

ASIDE void error_describe(const char *format, ...)
{
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

const char *weir_last_error(void)
{
    return last_error;
}

const char *weir_strerror(int status)
{
    static const char *const texts[] = {
        [WEIR_OK] = "success",
        [-WEIR_EINVAL] = "invalid argument or setting",
        [-WEIR_ENOMEM] = "out of memory",
        [-WEIR_EAGAIN] = "busy: poll, then try again",
        [-WEIR_ETRUNCATED] = "the message was longer than the receive buffer",
        [-WEIR_ECANCELLED] = "the receive was cancelled",
        [-WEIR_ENOTFOUND] = "not found",
        [-WEIR_EPEER] = "the peer died, or its connection broke",
        [-WEIR_ECLOSED] = "the peer closed its endpoint",
        [-WEIR_EUNREACHABLE] = "no transport leads to the peer",
        [-WEIR_EVERSION] = "the peer speaks another wire version",
        [-WEIR_EACCESS] = "unmapped memory, a wrong key, or an access out of bounds",
        [-WEIR_ELIMIT] = "a limit is reached",
        [-WEIR_ESYSTEM] = "a system call or a device failed",
        [-WEIR_EENGINE] = "the endpoint has lost its engine",
        [-WEIR_EFORKED] = "the endpoint belongs to the parent process",
        [-WEIR_ESYNC] = "the call does not fit the window's epochs",
        [-WEIR_ERANGE] = "the access lies outside the window",
        [-WEIR_EFLAVOR] = "the window is of the wrong flavor",
    };
    if (status > 0 || status <= -(int)(sizeof texts / sizeof *texts))
        return "unknown status";
    return texts[-status];
}

void weir_set_log(void (*hook)(void *context, int level, const char *text), void *context)
{
    pthread_mutex_lock(&log_lock);
    log_hook = hook;
    log_context = context;
    pthread_mutex_unlock(&log_lock);
}

void log_set_level(int level)
{
    log_level = level;
}

void log_line(int level, const char *format, ...)
{
    if (level > log_level)
        return;
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&log_lock);
    if (log_hook)
        log_hook(log_context, level, text);
    pthread_mutex_unlock(&log_lock);
}

const char *weir_version(void)
{
    return WEIR_VERSION;
}
