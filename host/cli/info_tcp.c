/* Where an endpoint with these settings would let its peers connect. */
#include <weir.h>

#include "host/base/random.h"
#include "host/cli/info.h"
#include "host/transport/tcp/config.h"

static void show_address(void *context, const char *interface, const char *address, bool offered)
{
    (void)context;
    info_line(interface, "%s%s", address, offered ? ", offered to peers" : "");
}

void info_tcp(const struct settings *settings)
{
    const struct transport_config config = {.identity = random_word()};
    struct tcp_config tcp;
    struct transport *transport;
    int status = tcp_config_from(settings, &tcp);
    tcp.dormant = true;
    if (status || tcp_transport_open(&config, &tcp, &transport)) {
        info_line("transport", "unavailable: %s", weir_last_error());
        return;
    }
    info_line("transport", "available: for peers that neither shared memory nor RDMA reaches");
    tcp_describe_addresses(transport, show_address, NULL);
    transport->ops->close(transport);
}
