#include "host/transport/tcp/config.h"

#include <stdlib.h>

#include "host/base/error.h"

static bool parse_ports(const char *text, struct tcp_config *config)
{
    char *end;
    const long first = strtol(text, &end, 10);
    const long last = *end == '-' || *end == ':' ? strtol(end + 1, &end, 10) : first;
    config->first_port = (uint16_t)first;
    config->last_port = (uint16_t)last;
    return !*end && first > 0 && first <= last && last <= UINT16_MAX;
}

int tcp_config_from(const struct settings *settings, struct tcp_config *config)
{
    *config = (struct tcp_config){
        .interface = settings->interface,
        .congestion = settings->tcp_congestion,
        .connect_ms = (uint32_t)settings->tcp_connect_timeout * 1000,
        .timeout_ms = (uint32_t)settings->tcp_timeout * 1000,
        .slots = (uint32_t)settings->tuple_slots,
    };
    if (settings->tcp_ports[0] && !parse_ports(settings->tcp_ports, config))
        return FAIL(WEIR_EINVAL,
                    "--tcp-ports: \"%.60s\" is not allowed; expected a range within 1-65535, such "
                    "as 50000-50100",
                    settings->tcp_ports);
    return WEIR_OK;
}
