/* What libweir-rtl.so offers its loader. Both come from one build, so this is no public ABI. */
#ifndef WEIR_RTL_MODEL_PLUGIN_H
#define WEIR_RTL_MODEL_PLUGIN_H

#include "engine/table.h"

#define RTL_PLUGIN_FILE "libweir-rtl.so"
#define RTL_PLUGIN_SYMBOL "weir_rtl_plugin"

/* Raise it with any change to this file or to engine/table.h. */
enum { RTL_PLUGIN_VERSION = 1 };

enum rtl_list { RTL_POSTED, RTL_UNEXPECTED };

struct rtl_model;

/* Receives the text of a waveform, piece by piece. */
struct rtl_recorder {
    void (*write)(void *context, const char *text, uint64_t length);
    void *context;
};

struct rtl_plugin {
    uint32_t version; /* first in every version */
    uint32_t depth;
    /* `recorder` may be NULL. Returns NULL when out of memory. */
    struct rtl_model *(*open)(const struct rtl_recorder *recorder);
    struct match_list (*list)(struct rtl_model *model, enum rtl_list which);
    uint64_t (*cycles)(const struct rtl_model *model);
    void (*close)(struct rtl_model *model);
};

#endif
