/* What the settings ask of the tcp transport. */
#ifndef WEIR_TRANSPORT_TCP_CONFIG_H
#define WEIR_TRANSPORT_TCP_CONFIG_H

#include "host/settings/settings.h"
#include "host/transport/tcp/tcp.h"

/* The result points into `settings`. */
int tcp_config_from(const struct settings *settings, struct tcp_config *config);

#endif
