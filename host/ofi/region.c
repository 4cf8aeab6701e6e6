/* Memory regions. Weir registers message buffers itself, so one for local use is only a name. */
#include "provider.h"

#include <stdlib.h>

struct region {
    struct fid_mr handle;
    struct domain *domain;
};

static int close_region(struct fid *handle)
{
    struct region *region = CONTAINER_OF(handle, struct region, handle.fid);
    region->domain->children--;
    free(region);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_region);

static int register_attributes(struct fid *domain, const struct fi_mr_attr *attributes,
                               uint64_t flags, struct fid_mr **result)
{
    if (flags)
        return -FI_EBADFLAGS;
    if (attributes->iov_count > 1 || (attributes->access & (FI_REMOTE_READ | FI_REMOTE_WRITE)))
        return -FI_EINVAL;
    struct region *region = malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    *region =
        (struct region){.handle = {.fid = {FI_CLASS_MR, attributes->context, &base_operations},
                                   .key = attributes->requested_key},
                        .domain = CONTAINER_OF(domain, struct domain, handle.fid)};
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
