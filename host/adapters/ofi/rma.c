/* fi_write(), fi_read() and their variants. */
#include "one_sided.h"

/* The direction in `flags` tells a write from a read. */
static ssize_t post(struct fid_ep *handle, struct iovec local, struct target target, uint32_t flags,
                    void *context)
{
    struct endpoint *endpoint = endpoint_of(handle);
    bool writing = flags & STATE(FI_WRITE);
    flags = (flags | STATE(FI_RMA)) & ~(WEIR_SYNCHRONOUS | (writing ? 0 : WEIR_INJECT));
    if ((flags & WEIR_INJECT) && local.iov_len > WEIR_INJECT_SIZE)
        return -FI_EMSGSIZE;
    weir_peer peer;
    int error = access_begin(endpoint, target.address, &peer);
    if (error)
        return error;
    int status = writing ? weir_write(endpoint->weir, peer, target.key, target.offset,
                                      local.iov_base, local.iov_len, flags, context)
                         : weir_read(endpoint->weir, peer, target.key, target.offset,
                                     local.iov_base, local.iov_len, flags, context);
    return access_end(endpoint, status);
}

static ssize_t post_vector(struct fid_ep *handle, const struct iovec *pieces, size_t count,
                           struct target target, const struct side *side, void *context)
{
    struct iovec local;
    if (!only_piece(pieces, count, &local))
        return -FI_EINVAL;
    return post(handle, local, target, side->usual_flags, context);
}

static ssize_t post_message(struct fid_ep *handle, const struct fi_msg_rma *message,
                            const struct side *side, uint64_t flags)
{
    struct iovec local;
    if (flags & ~ACCESS_FLAGS)
        return -FI_EBADFLAGS;
    if (!only_piece(message->msg_iov, message->iov_count, &local) || message->rma_iov_count != 1 ||
        message->rma_iov->len < local.iov_len)
        return -FI_EINVAL;
    struct target target = {message->addr, message->rma_iov->key, message->rma_iov->addr};
    return post(handle, local, target, side_flags(side, flags), message->context);
}

static ssize_t read_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                           size_t count, fi_addr_t address, uint64_t offset, uint64_t key,
                           void *context)
{
    (void)regions;
    struct target target = {address, key, offset};
    return post_vector(handle, pieces, count, target, &endpoint_of(handle)->read, context);
}

static ssize_t read_buffer(struct fid_ep *handle, void *buffer, size_t length, void *region,
                           fi_addr_t address, uint64_t offset, uint64_t key, void *context)
{
    struct iovec local = {buffer, length};
    return read_vector(handle, &local, &region, 1, address, offset, key, context);
}

static ssize_t read_message(struct fid_ep *handle, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_message(handle, message, &endpoint_of(handle)->read, flags);
}

static ssize_t write_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                            size_t count, fi_addr_t address, uint64_t offset, uint64_t key,
                            void *context)
{
    (void)regions;
    struct target target = {address, key, offset};
    return post_vector(handle, pieces, count, target, &endpoint_of(handle)->write, context);
}

static ssize_t write_buffer(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                            fi_addr_t address, uint64_t offset, uint64_t key, void *context)
{
    struct iovec local = {(void *)buffer, length};
    return write_vector(handle, &local, &region, 1, address, offset, key, context);
}

static ssize_t write_message(struct fid_ep *handle, const struct fi_msg_rma *message,
                             uint64_t flags)
{
    return post_message(handle, message, &endpoint_of(handle)->write, flags);
}

static ssize_t inject(struct fid_ep *handle, const void *buffer, size_t length, fi_addr_t address,
                      uint64_t offset, uint64_t key)
{
    return post(handle, (struct iovec){(void *)buffer, length},
                (struct target){address, key, offset}, injected_flags(endpoint_of(handle)), NULL);
}

struct fi_ops_rma rma_operations = {
    .size = sizeof rma_operations,
    .read = read_buffer,
    .readv = read_vector,
    .readmsg = read_message,
    .write = write_buffer,
    .writev = write_vector,
    .writemsg = write_message,
    .inject = inject,
    .writedata = UNSUPPORTED,
    .injectdata = UNSUPPORTED,
};
