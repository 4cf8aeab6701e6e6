#include <stdarg.h>
#include <stdio.h>

#include "host/cli/info.h"

void info_line(const char *subject, const char *format, ...)
{
    printf("  %-22s ", subject);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}
