#include "endpoint.h"

#include "caller.h"
#include "completion_queue.h"
#include "copied_send.h"
#include "counter.h"
#include "multi_receive.h"
#include "one_sided.h"
#include "receive.h"
#include "region.h"
#include "send.h"

#include "host/adapters/common/claim.h"
#include "host/adapters/common/close.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_LEAST_MULTI_ROOM = 64 };

static struct endpoint *endpoint_from(struct fid *handle)
{
    return CONTAINER_OF(handle, struct endpoint, handle.fid);
}

/* Writes and reads share the queue and the operation flags of sends, but not their counter. */
static bool shares(const struct side *side, uint64_t flags)
{
    return flags & (side->direction == STATE(FI_RECV) ? FI_RECV : FI_TRANSMIT);
}

static int bind_queue(struct endpoint *endpoint, struct completion_queue *queue, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
        return -FI_EBADFLAGS;
    if (queue->domain != endpoint->domain || ((flags & FI_TRANSMIT) && endpoint->send.queue) ||
        ((flags & FI_RECV) && endpoint->receive.queue))
        return -FI_EINVAL;
    for (struct side *side = endpoint->sides; side < endpoint->sides + SIDES; side++) {
        if (shares(side, flags)) {
            side->queue = queue;
            side->selective = flags & FI_SELECTIVE_COMPLETION;
        }
    }
    return 0;
}

static int bind_counter(struct endpoint *endpoint, struct counter *counter, uint64_t flags)
{
    if (flags & ~(FI_SEND | FI_RECV | FI_READ | FI_WRITE))
        return -FI_EBADFLAGS;
    for (int i = 0; i < SIDES; i++)
        if (counter->domain != endpoint->domain ||
            ((endpoint->sides[i].direction & STATE(flags)) && endpoint->sides[i].counter))
            return -FI_EINVAL;
    for (int i = 0; i < SIDES; i++)
        if (endpoint->sides[i].direction & STATE(flags))
            endpoint->sides[i].counter = counter;
    return 0;
}

static int bind_by_class(struct endpoint *endpoint, struct fid *object, uint64_t flags)
{
    switch (object->fclass) {
    case FI_CLASS_AV:
        return vector_bind(object, endpoint);
    case FI_CLASS_CQ:
        return bind_queue(endpoint, CONTAINER_OF(object, struct completion_queue, handle), flags);
    case FI_CLASS_CNTR:
        return bind_counter(endpoint, CONTAINER_OF(object, struct counter, handle), flags);
    case FI_CLASS_EQ:
        return 0;
    default:
        return -FI_EINVAL;
    }
}

static int bind_object(struct fid *handle, struct fid *object, uint64_t flags)
{
    struct endpoint *endpoint = endpoint_from(handle);
    domain_lock(endpoint->domain);
    int result = endpoint->enabled ? -FI_EOPBADSTATE : bind_by_class(endpoint, object, flags);
    domain_unlock(endpoint->domain);
    return result;
}

static void review_queues(const struct endpoint *endpoint)
{
    if (endpoint->send.queue)
        queue_review(endpoint->send.queue);
    if (endpoint->receive.queue)
        queue_review(endpoint->receive.queue);
}

/* `which` is FI_TRANSMIT or FI_RECV. */
static void set_operation_flags(struct endpoint *endpoint, uint64_t which, uint64_t flags)
{
    for (struct side *side = endpoint->sides; side < endpoint->sides + SIDES; side++) {
        if (shares(side, which)) {
            side->operation_flags = flags;
            side->usual_flags = side_flags(side, flags);
        }
    }
}

static int enable(struct endpoint *endpoint)
{
    bool reports = false;
    for (int i = 0; i < SIDES; i++)
        reports |= endpoint->sides[i].queue || endpoint->sides[i].counter;
    if (!endpoint->vector)
        return -FI_ENOAV;
    if (!reports)
        return -FI_ENOCQ;
    set_operation_flags(endpoint, FI_TRANSMIT, endpoint->send.operation_flags);
    set_operation_flags(endpoint, FI_RECV, endpoint->receive.operation_flags);
    endpoint->enabled = true;
    review_queues(endpoint);
    return 0;
}

/* `flags` names the side, beside the flags to set. */
static int access_flags(struct endpoint *endpoint, int command, uint64_t *flags)
{
    uint64_t which = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;
    if (which != FI_TRANSMIT && which != FI_RECV)
        return -FI_EINVAL;
    uint64_t wanted = *flags & ~which;
    if (command == FI_GETOPSFLAG)
        *flags = (which == FI_RECV ? &endpoint->receive : &endpoint->send)->operation_flags;
    else if (wanted & ~(which == FI_RECV ? RECEIVE_FLAGS : SEND_FLAGS))
        return -FI_EBADFLAGS;
    else
        set_operation_flags(endpoint, which, wanted);
    return 0;
}

static int control(struct fid *handle, int command, void *argument)
{
    struct endpoint *endpoint = endpoint_from(handle);
    int result = -FI_ENOSYS;
    domain_lock(endpoint->domain);
    if (command == FI_ENABLE)
        result = enable(endpoint);
    else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        result = access_flags(endpoint, command, argument);
    domain_unlock(endpoint->domain);
    return result;
}

static int get_option(struct fid *handle, int level, int name, void *value, size_t *size)
{
    struct endpoint *endpoint = endpoint_from(handle);
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    size_t room = *size;
    *size = sizeof(size_t);
    if (room < sizeof(size_t))
        return -FI_ETOOSMALL;
    domain_lock(endpoint->domain);
    *(size_t *)value = endpoint->least_multi_room;
    domain_unlock(endpoint->domain);
    return 0;
}

static int set_option(struct fid *handle, int level, int name, const void *value, size_t size)
{
    struct endpoint *endpoint = endpoint_from(handle);
    if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
        return -FI_ENOPROTOOPT;
    if (size != sizeof(size_t))
        return -FI_EINVAL;
    domain_lock(endpoint->domain);
    endpoint->least_multi_room = *(const size_t *)value;
    domain_unlock(endpoint->domain);
    return 0;
}

static int get_name(struct fid *handle, void *name, size_t *size)
{
    struct endpoint *endpoint = endpoint_from(handle);
    unsigned char address[WEIR_ADDRESS_SIZE];
    domain_lock(endpoint->domain);
    int status = weir_address(endpoint->weir, address);
    domain_unlock(endpoint->domain);
    if (status < 0)
        return errors_of_call(status);
    size_t room = name ? *size : 0;
    if (room > 0)
        memcpy(name, address, smaller(room, sizeof address));
    *size = sizeof address;
    return room < sizeof address ? -FI_ETOOSMALL : 0;
}

static int close_endpoint(struct fid *handle)
{
    struct endpoint *endpoint = endpoint_from(handle);
    struct domain *domain = endpoint->domain;
    domain_lock(domain);
    struct endpoint **link = &domain->endpoints;
    while (*link != endpoint)
        link = &(*link)->next;
    *link = endpoint->next;
    region_detach_all(endpoint);
    review_queues(endpoint);
    domain_unlock(domain);

    /* Any other program has libfabric's promise that a close drops the sends under way. */
    if (!endpoint->under_mpi)
        copied_send_flush(endpoint);
    plugin_close(endpoint->weir, endpoint->under_mpi);
    multi_receive_free(endpoint);
    copied_send_free(endpoint);
    free(endpoint->map.peers);
    free(endpoint->map.contacts);
    free(endpoint);
    domain->children--;
    return 0;
}

static struct fi_ops base_operations = {
    .size = sizeof base_operations,
    .close = close_endpoint,
    .bind = bind_object,
    .control = control,
    .ops_open = UNSUPPORTED,
};

static struct fi_ops_ep operations = {
    .size = sizeof operations,
    .cancel = receive_cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = UNSUPPORTED,
    .rx_ctx = UNSUPPORTED,
    .rx_size_left = UNSUPPORTED,
    .tx_size_left = UNSUPPORTED,
};

static struct fi_ops_cm connection_operations = {
    .size = sizeof connection_operations,
    .setname = UNSUPPORTED,
    .getname = get_name,
    .getpeer = UNSUPPORTED,
    .connect = UNSUPPORTED,
    .listen = UNSUPPORTED,
    .accept = UNSUPPORTED,
    .reject = UNSUPPORTED,
    .shutdown = UNSUPPORTED,
    .join = UNSUPPORTED,
};

static struct fi_ops_msg untagged_operations = {
    .size = sizeof untagged_operations,
    .recv = receive_untagged,
    .recvv = receive_untagged_vector,
    .recvmsg = receive_untagged_message,
    .send = send_untagged,
    .sendv = send_untagged_vector,
    .sendmsg = send_untagged_message,
    .inject = inject_untagged,
    .senddata = send_untagged_data,
    .injectdata = inject_untagged_data,
};

static struct fi_ops_tagged tagged_operations = {
    .size = sizeof tagged_operations,
    .recv = receive_tagged,
    .recvv = receive_tagged_vector,
    .recvmsg = receive_tagged_message,
    .send = send_tagged,
    .sendv = send_tagged_vector,
    .sendmsg = send_tagged_message,
    .inject = inject_tagged,
    .senddata = send_tagged_data,
    .injectdata = inject_tagged_data,
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
                  void *context)
{
    if (!info || !info->ep_attr || info->ep_attr->type != FI_EP_RDM)
        return -FI_EINVAL;
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return errors_out_of_memory("an endpoint");
    const bool under_mpi = caller_is_mpi();
    *endpoint = (struct endpoint){
        .handle = {.fid = {FI_CLASS_EP, context, &base_operations},
                   .ops = &operations,
                   .cm = &connection_operations,
                   .msg = &untagged_operations,
                   .rma = &rma_operations,
                   .tagged = &tagged_operations,
                   .atomic = &atomic_operations},
        .domain = CONTAINER_OF(domain, struct domain, handle),
        .anyone = under_mpi ? WEIR_ANY_IN_JOB : WEIR_ANY_PEER,
        .under_mpi = under_mpi,
        .directed = info->caps & FI_DIRECTED_RECV,
        .send = {.direction = STATE(FI_SEND),
                 .operation_flags = info->tx_attr ? info->tx_attr->op_flags & SEND_FLAGS : 0},
        .receive = {.direction = STATE(FI_RECV),
                    .operation_flags = info->rx_attr ? info->rx_attr->op_flags & RECEIVE_FLAGS : 0},
        .write.direction = STATE(FI_WRITE),
        .read.direction = STATE(FI_READ),
        .by_address = info->domain_attr && (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR),
        .least_multi_room = USUAL_LEAST_MULTI_ROOM};
    plugin_claim_job();
    /* Not WEIR_THREAD_SAFE: the domain's lock already covers every call. */
    const struct weir_options options = {sizeof options, WEIR_AS_PROVIDER, NULL};
    int status = weir_open(&options, &endpoint->weir);
    if (status < 0) {
        free(endpoint);
        return errors_of_call(status);
    }
    domain_lock(endpoint->domain);
    endpoint->next = endpoint->domain->endpoints;
    endpoint->domain->endpoints = endpoint;
    domain_unlock(endpoint->domain);
    endpoint->domain->children++;
    *result = &endpoint->handle;
    return 0;
}
