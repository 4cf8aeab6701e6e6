#include "host/memory/memory.h"

#include <stdlib.h>

#include "host/base/error.h"

struct memory_domain {
    struct transport *transport;
};

int memory_open(struct transport *transport, const struct memory_config *config,
                struct memory_domain **domain)
{
    (void)config;
    *domain = malloc(sizeof **domain);
    if (!*domain)
        return FAIL(WEIR_ENOMEM, "out of memory for a registration domain");
    (*domain)->transport = transport;
    return WEIR_OK;
}

void memory_close(struct memory_domain *domain)
{
    free(domain);
}

int memory_acquire(struct memory_domain *domain, const void *address, size_t length,
                   unsigned access, const struct transport_region **region)
{
    return domain->transport->ops->register_memory(domain->transport, (void *)address, length,
                                                   access, (struct transport_region **)region);
}

void memory_release(struct memory_domain *domain, const struct transport_region *region)
{
    domain->transport->ops->deregister_memory(domain->transport, (struct transport_region *)region);
}
