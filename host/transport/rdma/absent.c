/* The RDMA entry points of a build without rdma-core. */
#include "host/base/error.h"
#include "host/transport/rdma/rdma.h"

static const char reason[] =
    "this build of Weir has no RDMA support: install libibverbs-dev and build it again";

int rdma_transport_open(const struct transport_config *config, const struct rdma_config *rdma,
                        struct transport **transport)
{
    (void)config;
    (void)rdma;
    (void)transport;
    return FAIL(WEIR_ENOTFOUND, "%s", reason);
}

int rdma_describe_devices(void (*line)(void *context, const char *text), void *context)
{
    line(context, reason);
    return 0;
}

size_t rdma_pinned_bytes(void)
{
    return 0;
}

void rdma_on_growth(void (*hook)(void))
{
    (void)hook;
}
