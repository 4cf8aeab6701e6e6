#include "host/adapters/common/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/adapters/common/settings.h"
#include "host/base/error.h"

enum { LINE_SIZE = 2 * ERROR_TEXT_SIZE };

static bool repeats(const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char last[LINE_SIZE];
    /* A forked child may have inherited the lock taken, so nobody waits for it. */
    if (pthread_mutex_trylock(&lock) != 0)
        return false;
    const bool same = strncmp(last, text, sizeof last - 1) == 0;
    snprintf(last, sizeof last, "%s", text);
    pthread_mutex_unlock(&lock);
    return same;
}

static void print(int level, const char *text)
{
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    const char *kind = level == WEIR_LOG_ERROR     ? "error"
                       : level == WEIR_LOG_WARNING ? "warning"
                                                   : "info";
    dprintf(STDERR_FILENO, "weir: %s: %s:%d: %s\n", kind, host, (int)getpid(), text);
}

/* libweir has looked at the level. */
static void hook(void *context, int level, const char *text)
{
    (void)context;
    if (!repeats(text))
        print(level, text);
}

void plugin_log_start(void)
{
    weir_set_log(hook, NULL);
}

void plugin_log(enum weir_log_level level, const char *format, ...)
{
    char text[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!repeats(text) && level <= plugin_settings().log)
        print((int)level, text);
}
