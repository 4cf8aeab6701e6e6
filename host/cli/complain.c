#include "host/cli/complain.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

void complain(const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "weir: %s\n", text);
}

void complain_of_log(void *context, int level, const char *text)
{
    (void)context;
    complain("%s%s", level == WEIR_LOG_WARNING ? "warning: " : "", text);
}

void *allocated(void *memory)
{
    if (!memory) {
        complain("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

char *text_printf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}
