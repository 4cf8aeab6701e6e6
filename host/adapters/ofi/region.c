#include "region.h"

#include <stdlib.h>
#include <weir_rma.h>

/* Weir registers local buffers itself, so a region without remote access is only a name. */
struct region {
    struct fid_mr handle;
    struct domain *domain;
    struct iovec memory;
    uint32_t rights;             /* of peers: WEIR_READABLE, WEIR_WRITABLE */
    struct endpoint *endpoint;   /* NULL unless it is bound */
    weir_region *opened;         /* NULL unless it is enabled */
    struct region *next, **link; /* in the endpoint's list */
};

static struct region *region_of(struct fid *handle)
{
    return CONTAINER_OF(handle, struct region, handle.fid);
}

static void detach(struct region *region)
{
    *region->link = region->next;
    if (region->next)
        region->next->link = region->link;
    if (region->opened && weir_region_close(region->opened) < 0)
        plugin_log(WEIR_LOG_WARNING, "%s", weir_last_error());
    region->opened = NULL;
    region->endpoint = NULL;
}

void region_detach_all(struct endpoint *endpoint)
{
    while (endpoint->regions)
        detach(endpoint->regions);
}

static int close_region(struct fid *handle)
{
    struct region *region = region_of(handle);
    domain_lock(region->domain);
    if (region->endpoint)
        detach(region);
    domain_unlock(region->domain);
    region->domain->children--;
    free(region);
    return 0;
}

static int bind_endpoint(struct fid *handle, struct fid *object, uint64_t flags)
{
    struct region *region = region_of(handle);
    struct endpoint *endpoint = CONTAINER_OF(object, struct endpoint, handle.fid);
    if (flags)
        return -FI_EBADFLAGS;
    if (object->fclass != FI_CLASS_EP || endpoint->domain != region->domain)
        return -FI_EINVAL;
    domain_lock(region->domain);
    bool unbound = !region->endpoint;
    if (unbound) {
        region->endpoint = endpoint;
        region->link = &endpoint->regions;
        region->next = endpoint->regions;
        if (region->next)
            region->next->link = &region->next;
        endpoint->regions = region;
    }
    domain_unlock(region->domain);
    return unbound ? 0 : -FI_EINVAL;
}

static int enable(struct region *region)
{
    if (!region->rights || region->opened)
        return 0;
    if (!region->endpoint)
        return -FI_EOPBADSTATE;
    uint32_t flags = region->rights | (region->endpoint->by_address ? WEIR_BY_ADDRESS : 0);
    int status =
        weir_region_open(region->endpoint->weir, region->memory.iov_base, region->memory.iov_len,
                         flags, &region->opened, &region->handle.key);
    return status < 0 ? errors_of_call(status) : 0;
}

static int control(struct fid *handle, int command, void *argument)
{
    (void)argument;
    struct region *region = region_of(handle);
    domain_lock(region->domain);
    int result = command == FI_ENABLE ? enable(region) : -FI_ENOSYS;
    domain_unlock(region->domain);
    return result;
}

static struct fi_ops base_operations = {
    .size = sizeof base_operations,
    .close = close_region,
    .bind = bind_endpoint,
    .control = control,
    .ops_open = UNSUPPORTED,
};

static int register_attributes(struct fid *domain, const struct fi_mr_attr *attributes,
                               uint64_t flags, struct fid_mr **result)
{
    struct iovec memory;
    if (flags)
        return -FI_EBADFLAGS;
    if (!only_piece(attributes->mr_iov, attributes->iov_count, &memory) || attributes->offset)
        return -FI_EINVAL;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return errors_out_of_memory("a region");
    *region =
        (struct region){.handle = {.fid = {FI_CLASS_MR, attributes->context, &base_operations},
                                   .key = FI_KEY_NOTAVAIL},
                        .domain = CONTAINER_OF(domain, struct domain, handle.fid),
                        .memory = memory,
                        .rights = (attributes->access & FI_REMOTE_READ ? WEIR_READABLE : 0) |
                                  (attributes->access & FI_REMOTE_WRITE ? WEIR_WRITABLE : 0)};
    region->domain->children++;
    *result = &region->handle;
    return 0;
}

static int register_vector(struct fid *domain, const struct iovec *pieces, size_t count,
                           uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **result, void *context)
{
    struct fi_mr_attr attributes = {.mr_iov = pieces,
                                    .iov_count = count,
                                    .access = access,
                                    .offset = offset,
                                    .requested_key = key,
                                    .context = context};
    return register_attributes(domain, &attributes, flags, result);
}

static int register_buffer(struct fid *domain, const void *buffer, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    struct iovec piece = {(void *)buffer, length};
    return register_vector(domain, &piece, 1, access, offset, key, flags, result, context);
}

struct fi_ops_mr region_operations = {
    .size = sizeof region_operations,
    .reg = register_buffer,
    .regv = register_vector,
    .regattr = register_attributes,
};
