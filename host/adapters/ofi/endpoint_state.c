#include "endpoint_state.h"

#include "completion_queue.h"
#include "counter.h"

bool endpoint_is_bound(const struct endpoint *endpoint, const struct fid *object)
{
    for (const struct side *side = endpoint->sides; side < endpoint->sides + SIDES; side++)
        if ((side->queue && &side->queue->handle.fid == object) ||
            (side->counter && &side->counter->handle.fid == object))
            return true;
    return endpoint->vector == object;
}

bool domain_release(struct domain *domain, const struct fid *object)
{
    bool bound = false;
    domain_lock(domain);
    for (struct endpoint *endpoint = domain->endpoints; endpoint; endpoint = endpoint->next)
        bound |= endpoint_is_bound(endpoint, object);
    domain_unlock(domain);
    if (!bound)
        domain->children--;
    return !bound;
}
