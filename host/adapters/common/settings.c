#include "host/adapters/common/settings.h"

#include "host/base/error.h"

/* weir_open() reads the same sources and reports what is wrong there, so this copy says nothing. */
void error_describe(const char *format, ...)
{
    (void)format;
}

void log_line(int level, const char *format, ...)
{
    (void)level, (void)format;
}

struct settings plugin_settings(void)
{
    struct settings settings;
    settings_load(&settings, NULL);
    return settings;
}
