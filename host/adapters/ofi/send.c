#include "send.h"

#include "completion.h"
#include "copied_send.h"
#include "counter.h"

#include "host/adapters/common/leniency.h"

/* fi_inject() writes no entry, whatever the endpoint's flags say. */
#define INJECTED (STATE(FI_SEND) | STATE_SILENT | WEIR_INJECT)

/* For a send that Weir will not complete: it was injected, or it failed at once. */
static __attribute__((noinline)) ssize_t finish(struct endpoint *endpoint, int status,
                                                size_t length, uint32_t flags, void *context)
{
    if (status < 0 && !completion_forgives(endpoint, status, length, flags, weir_last_error()))
        return errors_of_call(status);
    if (!(flags & STATE_SILENT) && !completion_has_room(&endpoint->send, 1))
        return errors_out_of_memory("a send");
    completion_deliver(endpoint, &(struct weir_completion){.flags = flags, .context = context});
    return 0;
}

static inline __attribute__((always_inline)) ssize_t
post_locked(struct endpoint *endpoint, const void *buffer, size_t length, fi_addr_t address,
            uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    weir_peer peer = peer_at(&endpoint->map, address);
    if (UNLIKELY(!endpoint->enabled))
        return -FI_EOPBADSTATE;
    if (UNLIKELY(peer == NO_PEER))
        return -FI_EINVAL;
    if (UNLIKELY((flags & WEIR_INJECT) && length > WEIR_INJECT_SIZE))
        return -FI_EMSGSIZE;
    bool owes_entry = (flags & (WEIR_INJECT | STATE_SILENT)) == WEIR_INJECT;
    if (UNLIKELY(owes_entry && !completion_has_room(&endpoint->send, 1)))
        return errors_out_of_memory("a send");
    endpoint->just_drained = false;
    flags |= send_buffering(length, flags);
    int status = weir_send(endpoint->weir, peer, buffer, length, tag, data, flags, context);
    if (UNLIKELY(status == WEIR_EAGAIN))
        status = copied_send_post(endpoint, peer, buffer, length, tag, data, flags);
    if (UNLIKELY(status < 0 || owes_entry || ((flags & WEIR_INJECT) && endpoint->send.counter)))
        return finish(endpoint, status, length, flags, context);
    return 0;
}

static inline __attribute__((always_inline)) ssize_t post(struct fid_ep *handle, const void *buffer,
                                                          size_t length, fi_addr_t address,
                                                          uint64_t tag, uint64_t data,
                                                          uint32_t flags, void *context)
{
    struct endpoint *endpoint = endpoint_of(handle);
    domain_lock(endpoint->domain);
    ssize_t result = post_locked(endpoint, buffer, length, address, tag, data, flags, context);
    domain_unlock(endpoint->domain);
    return result;
}

static uint32_t usual_flags(struct fid_ep *handle)
{
    return endpoint_of(handle)->send.usual_flags;
}

static ssize_t post_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                            uint32_t stream, uint64_t flags)
{
    struct iovec piece;
    if ((flags & ~SEND_FLAGS) || ((flags & FI_INJECT) && (flags & FI_MATCH_COMPLETE)))
        return -FI_EBADFLAGS;
    if (!only_piece(message->msg_iov, message->iov_count, &piece))
        return -FI_EINVAL;
    return post(handle, piece.iov_base, piece.iov_len, message->addr, message->tag,
                flags & FI_REMOTE_CQ_DATA ? message->data : NO_DATA,
                stream | side_flags(&endpoint_of(handle)->send, flags), message->context);
}

ssize_t inject_tagged_data(struct fid_ep *handle, const void *buffer, size_t length, uint64_t data,
                           fi_addr_t address, uint64_t tag)
{
    return post(handle, buffer, length, address, tag, data, TAGGED | INJECTED, NULL);
}

ssize_t inject_tagged(struct fid_ep *handle, const void *buffer, size_t length, fi_addr_t address,
                      uint64_t tag)
{
    return inject_tagged_data(handle, buffer, length, NO_DATA, address, tag);
}

ssize_t send_tagged_data(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                         uint64_t data, fi_addr_t address, uint64_t tag, void *context)
{
    (void)region;
    return post(handle, buffer, length, address, tag, data, TAGGED | usual_flags(handle), context);
}

ssize_t send_tagged(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                    fi_addr_t address, uint64_t tag, void *context)
{
    return send_tagged_data(handle, buffer, length, region, NO_DATA, address, tag, context);
}

ssize_t send_tagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                           size_t count, fi_addr_t address, uint64_t tag, void *context)
{
    struct iovec piece;
    if (!only_piece(pieces, count, &piece))
        return -FI_EINVAL;
    return send_tagged(handle, piece.iov_base, piece.iov_len, regions, address, tag, context);
}

ssize_t send_tagged_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                            uint64_t flags)
{
    return post_message(handle, message, TAGGED, flags);
}

ssize_t inject_untagged_data(struct fid_ep *handle, const void *buffer, size_t length,
                             uint64_t data, fi_addr_t address)
{
    return post(handle, buffer, length, address, 0, data, UNTAGGED | INJECTED, NULL);
}

ssize_t inject_untagged(struct fid_ep *handle, const void *buffer, size_t length, fi_addr_t address)
{
    return inject_untagged_data(handle, buffer, length, NO_DATA, address);
}

ssize_t send_untagged_data(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                           uint64_t data, fi_addr_t address, void *context)
{
    (void)region;
    return post(handle, buffer, length, address, 0, data, UNTAGGED | usual_flags(handle), context);
}

ssize_t send_untagged(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                      fi_addr_t address, void *context)
{
    return send_untagged_data(handle, buffer, length, region, NO_DATA, address, context);
}

ssize_t send_untagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                             size_t count, fi_addr_t address, void *context)
{
    struct iovec piece;
    if (!only_piece(pieces, count, &piece))
        return -FI_EINVAL;
    return send_untagged(handle, piece.iov_base, piece.iov_len, regions, address, context);
}

ssize_t send_untagged_message(struct fid_ep *handle, const struct fi_msg *message, uint64_t flags)
{
    struct fi_msg_tagged same = {.msg_iov = message->msg_iov,
                                 .iov_count = message->iov_count,
                                 .addr = message->addr,
                                 .context = message->context,
                                 .data = message->data};
    return post_message(handle, &same, UNTAGGED, flags);
}
