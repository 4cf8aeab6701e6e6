#include "address_vector.h"
#include "completion_queue.h"
#include "counter.h"
#include "endpoint.h"
#include "one_sided.h"
#include "region.h"

#include <stdlib.h>

static int close_domain(struct fid *handle)
{
    struct domain *domain = CONTAINER_OF(handle, struct domain, handle.fid);
    if (domain->children > 0)
        return -FI_EBUSY;
    domain->fabric->children--;
    pthread_mutex_destroy(&domain->lock);
    free(domain);
    return 0;
}

/* Every control operation finishes within its call, so a bound event queue stays silent. */
static int bind_event_queue(struct fid *handle, struct fid *object, uint64_t flags)
{
    (void)handle;
    if (flags) /* the only one asks for registrations that end later */
        return -FI_EBADFLAGS;
    return object->fclass == FI_CLASS_EQ ? 0 : -FI_EINVAL;
}

static struct fi_ops base_operations = {
    .size = sizeof base_operations,
    .close = close_domain,
    .bind = bind_event_queue,
    .control = UNSUPPORTED,
    .ops_open = UNSUPPORTED,
};

static struct fi_ops_domain operations = {
    .size = sizeof operations,
    .av_open = vector_open,
    .cq_open = queue_open,
    .endpoint = endpoint_open,
    .scalable_ep = UNSUPPORTED,
    .cntr_open = counter_open,
    .poll_open = UNSUPPORTED,
    .stx_ctx = UNSUPPORTED,
    .srx_ctx = UNSUPPORTED,
    .query_atomic = atomic_query,
    .query_collective = UNSUPPORTED,
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **result,
                void *context)
{
    if (!info || !info->domain_attr)
        return -FI_EINVAL;
    struct domain *domain = malloc(sizeof *domain);
    if (!domain)
        return errors_out_of_memory("a domain");
    *domain = (struct domain){.handle = {.fid = {FI_CLASS_DOMAIN, context, &base_operations},
                                         .ops = &operations,
                                         .mr = &region_operations},
                              .locking = info->domain_attr->threading != FI_THREAD_DOMAIN,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .fabric = CONTAINER_OF(fabric, struct fabric, handle),
                              .vector_type = info->domain_attr->av_type};
    domain->fabric->children++;
    *result = &domain->handle;
    return 0;
}
