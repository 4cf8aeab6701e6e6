#include "receive.h"

#include "caller.h"
#include "completion.h"
#include "multi_receive.h"

static inline weir_peer source_of(const struct endpoint *endpoint, fi_addr_t address)
{
    if (address == FI_ADDR_UNSPEC || UNLIKELY(!endpoint->directed))
        return endpoint->anyone;
    return peer_at(&endpoint->map, address);
}

static inline __attribute__((always_inline)) ssize_t
post_locked(struct endpoint *endpoint, void *buffer, size_t length, fi_addr_t address, uint64_t tag,
            uint64_t ignore, uint32_t flags, void *context)
{
    weir_peer peer = source_of(endpoint, address);
    if (UNLIKELY(!endpoint->enabled))
        return -FI_EOPBADSTATE;
    if (UNLIKELY(peer == NO_PEER))
        return -FI_EINVAL;
    /* An untagged receive must not overtake the shared buffers that were posted before it. */
    if ((flags & WEIR_UNTAGGED) && ((flags & STATE_MULTI) || endpoint->multi_buffers))
        return multi_receive_post(endpoint, peer, buffer, length, flags, context);
    endpoint->just_drained = false;
    int status = weir_receive(endpoint->weir, peer, buffer, length, tag, ignore, flags, context);
    return LIKELY(status >= 0) ? 0 : errors_of_call(status);
}

static inline __attribute__((always_inline)) ssize_t post(struct fid_ep *handle, void *buffer,
                                                          size_t length, fi_addr_t address,
                                                          uint64_t tag, uint64_t ignore,
                                                          uint32_t flags, void *context)
{
    struct endpoint *endpoint = endpoint_of(handle);
    domain_lock(endpoint->domain);
    ssize_t result = post_locked(endpoint, buffer, length, address, tag, ignore, flags, context);
    domain_unlock(endpoint->domain);
    return result;
}

/* libfabric requires a claim's context to be a struct fi_context, which is ours to write. */
static weir_message *claim_in(void *context)
{
    return (weir_message *)((struct fi_context *)context)->internal;
}

static ssize_t take(struct endpoint *endpoint, weir_message claimed, struct iovec piece,
                    uint64_t flags, void *context)
{
    uint32_t weir_flags = TAGGED | side_flags(&endpoint->receive, flags);
    if (flags & FI_DISCARD) {
        piece = (struct iovec){NULL, 0};
        weir_flags = (weir_flags | STATE_DISCARD) & ~WEIR_QUIET;
    }
    int status = weir_receive_claimed(endpoint->weir, claimed, piece.iov_base, piece.iov_len,
                                      weir_flags, context);
    return status < 0 ? errors_of_call(status) : 0;
}

/* Writes no entry. The answer is that of a peek which has found nothing at once. */
static ssize_t discard_all(struct endpoint *endpoint, uint64_t tag, uint64_t ignore)
{
    struct weir_completion found = {.size = sizeof found};
    while (weir_probe(endpoint->weir, WEIR_ANY_PEER, tag, ignore, WEIR_CLAIM, &found) > 0) {
        int status =
            weir_receive_claimed(endpoint->weir, found.message, NULL, 0, STATE_UNWANTED, NULL);
        if (status < 0)
            return errors_of_call(status);
    }
    return -FI_ENOMSG;
}

/* The entry is a peek's only result, so it is written even without FI_COMPLETION. */
static ssize_t peek(struct endpoint *endpoint, const struct fi_msg_tagged *message, uint64_t flags)
{
    weir_peer peer = source_of(endpoint, message->addr);
    if (peer == NO_PEER)
        return -FI_EINVAL;
    uint64_t ignore = message->ignore;
    const struct patches *patches = caller_patches;
    if (UNLIKELY(patches && patches->wants_discard(&ignore)))
        return discard_all(endpoint, message->tag, ignore);
    if (!endpoint->receive.queue)
        return -FI_ENOCQ;
    if (!completion_has_room(&endpoint->receive, 1))
        return errors_out_of_memory("a receive");
    struct weir_completion found = {.size = sizeof found};
    int hits =
        weir_probe(endpoint->weir, peer, message->tag, message->ignore,
                   WEIR_PATIENT | (flags & (FI_CLAIM | FI_DISCARD) ? WEIR_CLAIM : 0), &found);
    if (hits < 0)
        return errors_of_call(hits);
    if (hits > 0 && (flags & FI_DISCARD))
        return take(endpoint, found.message, (struct iovec){0}, flags | FI_COMPLETION,
                    message->context);
    if (hits > 0 && (flags & FI_CLAIM))
        *claim_in(message->context) = found.message;
    if (hits == 0)
        found = (struct weir_completion){
            .status = WEIR_ENOTFOUND, .tag = message->tag, .peer = NO_PEER};
    found.flags = TAGGED | STATE(FI_RECV);
    found.context = message->context;
    found.buffer = NULL;
    found.length = found.message_length;
    completion_report_peek(endpoint, &found);
    return 0;
}

ssize_t receive_tagged(struct fid_ep *handle, void *buffer, size_t length, void *region,
                       fi_addr_t address, uint64_t tag, uint64_t ignore, void *context)
{
    (void)region;
    uint32_t flags = TAGGED | endpoint_of(handle)->receive.usual_flags;
    return post(handle, buffer, length, address, tag, ignore, flags & ~WEIR_UNTAGGED, context);
}

ssize_t receive_tagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                              size_t count, fi_addr_t address, uint64_t tag, uint64_t ignore,
                              void *context)
{
    struct iovec piece;
    if (!only_piece(pieces, count, &piece))
        return -FI_EINVAL;
    return receive_tagged(handle, piece.iov_base, piece.iov_len, regions, address, tag, ignore,
                          context);
}

ssize_t receive_tagged_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                               uint64_t flags)
{
    struct endpoint *endpoint = endpoint_of(handle);
    struct iovec piece;
    /* MPICH adds FI_REMOTE_CQ_DATA, which means nothing on a receive. */
    if (flags & ~(FI_COMPLETION | FI_MORE | FI_PEEK | FI_CLAIM | FI_DISCARD | FI_REMOTE_CQ_DATA) ||
        (flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_DISCARD)
        return -FI_EBADFLAGS;
    if (!only_piece(message->msg_iov, message->iov_count, &piece) ||
        ((flags & FI_CLAIM) && !message->context))
        return -FI_EINVAL;
    if (!(flags & (FI_PEEK | FI_CLAIM)))
        return post(handle, piece.iov_base, piece.iov_len, message->addr, message->tag,
                    message->ignore, TAGGED | side_flags(&endpoint->receive, flags),
                    message->context);
    ssize_t result = -FI_EOPBADSTATE;
    domain_lock(endpoint->domain);
    if (endpoint->enabled && (flags & FI_PEEK))
        result = peek(endpoint, message, flags);
    else if (endpoint->enabled)
        result = take(endpoint, *claim_in(message->context), piece, flags, message->context);
    domain_unlock(endpoint->domain);
    return result;
}

ssize_t receive_untagged_message(struct fid_ep *handle, const struct fi_msg *message,
                                 uint64_t flags)
{
    struct iovec piece;
    if (flags & ~(RECEIVE_FLAGS | FI_REMOTE_CQ_DATA))
        return -FI_EBADFLAGS;
    if (!only_piece(message->msg_iov, message->iov_count, &piece))
        return -FI_EINVAL;
    uint32_t weir_flags = UNTAGGED | side_flags(&endpoint_of(handle)->receive, flags) |
                          (flags & FI_MULTI_RECV ? STATE_MULTI : 0);
    return post(handle, piece.iov_base, piece.iov_len, message->addr, 0, 0, weir_flags,
                message->context);
}

ssize_t receive_untagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                                size_t count, fi_addr_t address, void *context)
{
    struct fi_msg message = {pieces, regions, count, address, context, 0};
    return receive_untagged_message(handle, &message, endpoint_of(handle)->receive.operation_flags);
}

ssize_t receive_untagged(struct fid_ep *handle, void *buffer, size_t length, void *region,
                         fi_addr_t address, void *context)
{
    struct iovec piece = {buffer, length};
    return receive_untagged_vector(handle, &piece, &region, 1, address, context);
}

static ssize_t cancel_locked(struct endpoint *endpoint, void *context)
{
    int status = weir_cancel(endpoint->weir, context);
    if (status != WEIR_ENOTFOUND)
        return status < 0 ? errors_of_call(status) : 0;
    if (!completion_has_room(&endpoint->receive, 1))
        return errors_out_of_memory("a receive");
    struct weir_completion cancelled;
    if (!multi_receive_cancel(endpoint, context, &cancelled))
        return -FI_ENOENT;
    completion_deliver(endpoint, &cancelled);
    return 0;
}

ssize_t receive_cancel(struct fid *handle, void *context)
{
    struct endpoint *endpoint = CONTAINER_OF(handle, struct endpoint, handle.fid);
    domain_lock(endpoint->domain);
    ssize_t result = endpoint->enabled ? cancel_locked(endpoint, context) : -FI_EOPBADSTATE;
    domain_unlock(endpoint->domain);
    return result;
}
