/* What libfabric calls when it loads the provider. */
#include "provider.h"

#include "host/settings/table.h"

#include <rdma/providers/fi_prov.h>

static void clean_up(void)
{
}

static struct fi_provider provider = {
    .version = FI_VERSION(PROVIDER_MAJOR, PROVIDER_MINOR),
    .name = PROVIDER_NAME,
    .getinfo = info_get,
    .fabric = fabric_open,
    .cleanup = clean_up,
};

/* Declared only so that `fi_info -e` lists them: libweir reads the variables itself. */
static void declare_settings(void)
{
#define DECLARE(field, ...) fi_param_define(&provider, #field, FI_PARAM_STRING, __VA_ARGS__);
#define RANGE(field, preset, least, most, help) DECLARE(field, "%s (default: %s)", help, preset)
#define CHOICE(field, preset, words, help)                                                         \
    DECLARE(field, "%s (%s; default: %s)", help, words, preset)
#define SWITCH(field, preset, help) CHOICE(field, preset, "on|off", help)
#define TEXT(field, placeholder, help) DECLARE(field, "%s", help)
    SETTINGS_TABLE(RANGE, RANGE, CHOICE, SWITCH, TEXT)
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
    /* libfabric skips a provider whose API version is older than the one a program asks for. */
    provider.fi_version = fi_version();
    declare_settings();
    return &provider;
}
