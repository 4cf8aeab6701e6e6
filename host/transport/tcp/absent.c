/* Stands for the transport in a build without Nettle. */
#include "host/base/error.h"
#include "host/transport/tcp/tcp.h"

int tcp_transport_open(const struct transport_config *config, const struct tcp_config *tcp,
                       struct transport **result)
{
    (void)config;
    (void)tcp;
    *result = NULL;
    return FAIL(WEIR_ENOTFOUND,
                "this build of Weir has no TCP support: install nettle-dev and build it again");
}

void tcp_describe_addresses(const struct transport *transport, tcp_address_visitor *visit,
                            void *context)
{
    (void)transport;
    (void)visit;
    (void)context;
}
