/* The route by which a program reaches Weir, as the statistics name it. */
#ifndef WEIR_REPORT_ADAPTER_H
#define WEIR_REPORT_ADAPTER_H

#include <string.h>

/* A job whose endpoints differ is named after the last of these that it has. */
enum adapter { ADAPTER_NONE, ADAPTER_PROVIDER, ADAPTER_LAYER, ADAPTER_COMPONENTS, ADAPTERS };

static inline const char *adapter_name(enum adapter adapter)
{
    static const char *const names[ADAPTERS] = {"", "provider", "layer", "components"};
    return names[adapter];
}

static inline enum adapter adapter_named(const char *name)
{
    enum adapter adapter = ADAPTERS - 1;
    while (adapter != ADAPTER_NONE && strcmp(adapter_name(adapter), name) != 0)
        adapter--;
    return adapter;
}

#endif
