/* The plug-in of another version of Weir. */
#include "rtl-model/plugin.h"

__attribute__((visibility("default")))
const struct rtl_plugin weir_rtl_plugin = {.version = RTL_PLUGIN_VERSION + 1};
