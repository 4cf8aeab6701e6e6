/* The settings, as a plug-in sees them. */
#ifndef WEIR_PLUGIN_SETTINGS_H
#define WEIR_PLUGIN_SETTINGS_H

#include "host/settings/settings.h"

/* Reads every source, so it is slow. From a bad value on, the defaults hold. */
struct settings plugin_settings(void);

#endif
