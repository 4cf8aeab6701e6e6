/* The calls that move messages: each checks its arguments, and hands over to host/transfer. */
#include <string.h>

#include "host/core/endpoint.h"
#include "host/transfer/contexts.h"
#include "host/transfer/express.h"

enum {
    RECEIVE_FLAGS = WEIR_QUIET | WEIR_UNTAGGED | WEIR_PATIENT,
    SEND_FLAGS = WEIR_QUIET | WEIR_UNTAGGED | WEIR_SYNCHRONOUS | WEIR_INJECT | WEIR_BUFFERED,
    PROBE_FLAGS = WEIR_CLAIM | WEIR_UNTAGGED | WEIR_NO_PROGRESS | WEIR_PATIENT,
};

enum { MOST_POLLS_PUT_OFF = 256, POLLS_PER_FULL_ROUND = 64 };

/* `*peer` is NULL for a wildcard. */
static inline int check(struct transfer *transfer, weir_peer index, const void *buffer,
                        size_t length, uint32_t flags, uint32_t allowed, struct peer **peer)
{
    if (UNLIKELY(transfer->status))
        return transfer_error(transfer);
    if (UNLIKELY(flags & ~(allowed | WEIR_USER_FLAGS)))
        return FAIL(WEIR_EINVAL,
                    "this call does not take the flags %#x; weir.h lists those it does",
                    flags & ~(allowed | WEIR_USER_FLAGS));
    if (UNLIKELY(!buffer && length))
        return FAIL(WEIR_EINVAL, "the buffer is NULL, and its length is %zu", length);
    if (LIKELY(index < transfer->peer_count))
        *peer = transfer->peers[index];
    else if (group_exists(&transfer->groups, index))
        *peer = NULL;
    else
        return FAIL(WEIR_EINVAL, "there is no peer %u; pass what weir_peer_add() gave", index);
    return WEIR_OK;
}

static inline int check_send(const struct peer *peer, size_t length, uint32_t flags)
{
    if (UNLIKELY(!peer))
        return FAIL(WEIR_EINVAL, "a send needs one peer, not WEIR_ANY_PEER");
    if (UNLIKELY(flags & WEIR_INJECT && (length > WEIR_INJECT_SIZE || flags & WEIR_SYNCHRONOUS)))
        return FAIL(WEIR_EINVAL, "WEIR_INJECT takes at most %d bytes, and is never synchronous",
                    WEIR_INJECT_SIZE);
    return WEIR_OK;
}

ASIDE FLAT static int send_generally(weir_endpoint *endpoint, weir_peer index, const void *buffer,
                                     size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                                     void *context)
{
    struct peer *peer = NULL;
    int status = endpoint_enter(endpoint);
    if (UNLIKELY(status))
        return status;
    status = check(&endpoint->transfer, index, buffer, length, flags, SEND_FLAGS, &peer);
    if (LIKELY(!status))
        status = check_send(peer, length, flags);
    if (LIKELY(!status))
        status =
            transfer_send(&endpoint->transfer, peer, buffer, length, tag, data, flags, context);
    return endpoint_leave(endpoint, status);
}

FLAT int weir_send(weir_endpoint *endpoint, weir_peer index, const void *buffer, size_t length,
                   uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate) ||
                 !express_send(&endpoint->transfer, index, buffer, length, tag, data, flags)))
        return send_generally(endpoint, index, buffer, length, tag, data, flags, context);
    gate_slip_out(&endpoint->gate);
    return WEIR_OK;
}

ASIDE FLAT static int receive_generally(weir_endpoint *endpoint, weir_peer index, void *buffer,
                                        size_t length, uint64_t tag, uint64_t ignore,
                                        uint32_t flags, void *context)
{
    struct peer *peer = NULL;
    int status = endpoint_enter(endpoint);
    if (UNLIKELY(status))
        return status;
    status = check(&endpoint->transfer, index, buffer, length, flags, RECEIVE_FLAGS, &peer);
    if (LIKELY(!status))
        status = transfer_receive(&endpoint->transfer, peer, index, buffer, length, tag, ignore,
                                  flags, context);
    return endpoint_leave(endpoint, status);
}

FLAT int weir_receive(weir_endpoint *endpoint, weir_peer index, void *buffer, size_t length,
                      uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate) ||
                 !express_receive(&endpoint->transfer, index, buffer, length, tag, ignore, flags,
                                  context)))
        return receive_generally(endpoint, index, buffer, length, tag, ignore, flags, context);
    gate_slip_out(&endpoint->gate);
    return WEIR_OK;
}

static int too_small(const struct weir_completion *completion)
{
    return FAIL(WEIR_EINVAL, "the completion %s sizeof(struct weir_completion)",
                completion ? "is too small; set its size to" : "is NULL; pass one whose size is");
}

/* A caller built against a later release reads zeros in the fields that this one lacks. */
static inline void set_size(struct weir_completion *completion, uint32_t size)
{
    completion->size = size;
    if (UNLIKELY(size > sizeof *completion))
        memset(completion + 1, 0, size - sizeof *completion);
}

int weir_probe(weir_endpoint *endpoint, weir_peer index, uint64_t tag, uint64_t ignore,
               uint32_t flags, struct weir_completion *found)
{
    if (!found || found->size < sizeof *found)
        return too_small(found);
    const uint32_t size = found->size;
    struct peer *peer = NULL;
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    bool yield = false;
    struct transfer *transfer = &endpoint->transfer;
    status = check(transfer, index, NULL, 0, flags, PROBE_FLAGS, &peer);
    if (!status)
        status = transfer_probe(transfer, peer, tag, ignore, flags, found);
    if (!status && !(flags & WEIR_NO_PROGRESS)) {
        if (endpoint_progress(endpoint))
            status = transfer->status ? transfer_error(transfer)
                                      : transfer_probe(transfer, peer, tag, ignore, flags, found);
        yield = idle_should_yield(&endpoint->idle, status);
    }
    endpoint_leave(endpoint, status);
    if (status > 0)
        set_size(found, size);
    if (yield)
        idle_yield(&endpoint->idle);
    return status;
}

int weir_receive_claimed(weir_endpoint *endpoint, weir_message message, void *buffer, size_t length,
                         uint32_t flags, void *context)
{
    struct peer *peer = NULL;
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    status = check(&endpoint->transfer, WEIR_ANY_PEER, buffer, length, flags, RECEIVE_FLAGS, &peer);
    if (!status)
        status =
            transfer_receive_claimed(&endpoint->transfer, message, buffer, length, flags, context);
    return endpoint_leave(endpoint, status);
}

int weir_cancel(weir_endpoint *endpoint, void *context)
{
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct request *request = contexts_find(&endpoint->transfer.requests, context);
    if (request)
        receive_withdraw(&endpoint->transfer, request, WEIR_ECANCELLED, NULL);
    else
        status = FAIL(WEIR_ENOTFOUND, "no receive with this context is waiting for a match");
    return endpoint_leave(endpoint, status);
}

int weir_hint(weir_endpoint *endpoint, const void *buffer, size_t length, uint64_t delay_ns)
{
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct memory_domain *memory = endpoint->transfer.paths[PATH_NETWORK].memory;
    if (memory && buffer && length && delay_ns == WEIR_NEVER)
        memory_done(memory, buffer, length);
    else if (memory && buffer && length)
        memory_expect(memory, buffer, length, delay_ns);
    return endpoint_leave(endpoint, WEIR_OK);
}

static inline void report(struct request *request, struct weir_completion *completion)
{
    completion->status = (int32_t)request->status;
    completion->operation = request->operation;
    completion->flags = request->flags;
    completion->context = request->context;
    completion->buffer = request->buffer;
    completion->length = request->length;
    completion->message_length = request->message_length;
    completion->tag = request->tag;
    completion->data = request->data;
    completion->message = 0;
    completion->reason = request->status ? request->reason : NULL;
    completion->peer = request->peer ? request->peer->index : WEIR_ANY_PEER;
    completion->reserved = 0;
    request->status = WEIR_OK;
}

ASIDE FLAT static int poll_generally(weir_endpoint *endpoint, struct weir_completion *completions,
                                     int count)
{
    if (UNLIKELY(count < 0))
        return FAIL(WEIR_EINVAL, "cannot poll for %d completions", count);
    if (UNLIKELY(count && (!completions || completions->size < sizeof *completions)))
        return too_small(completions);
    int reported = endpoint_enter(endpoint);
    if (UNLIKELY(reported))
        return reported;
    struct requests *requests = &endpoint->transfer.requests;
    /*
     * Completions that are waiting go first. A program that takes one message for each poll would
     * otherwise pull in many for each that it takes, and a fast sender would fill its memory.
     */
    const bool behind =
        requests->first_done && count && ++endpoint->polls_put_off % MOST_POLLS_PUT_OFF;
    const int work = behind || endpoint_progress(endpoint);
    for (struct request *request; (request = requests->first_done) && reported < count;
         reported++) {
        const uint32_t size = completions->size;
        struct weir_completion *completion =
            (void *)((char *)completions + (size_t)reported * size);
        requests->first_done = (struct request *)request->letter.next;
        report(request, completion);
        set_size(completion, size);
        request_free(requests, request);
    }
    if (UNLIKELY(endpoint->transfer.wound_up) && !requests->first_done && !reported)
        return endpoint_leave(endpoint, transfer_error(&endpoint->transfer));
    const bool yield = idle_should_yield(&endpoint->idle, work | reported);
    endpoint_leave(endpoint, reported);
    if (UNLIKELY(yield))
        idle_yield(&endpoint->idle);
    return reported;
}

/* Now and then a poll takes the general path, which has the timers and is fair to every peer. */
FLAT int weir_poll(weir_endpoint *endpoint, struct weir_completion *completions, int count)
{
    if (UNLIKELY(!endpoint || count <= 0 || !completions ||
                 completions->size != sizeof *completions || !gate_slip_in(&endpoint->gate) ||
                 (endpoint->transfer.polls + 1) % POLLS_PER_FULL_ROUND == 0))
        return poll_generally(endpoint, completions, count);
    const int reported =
        express_poll(&endpoint->transfer, completions, count, !idle_is_crowded(&endpoint->idle));
    if (UNLIKELY(reported == EXPRESS_DECLINED))
        return poll_generally(endpoint, completions, count);
    endpoint->transfer.polls++;
    const bool yield = idle_should_yield(&endpoint->idle, reported);
    gate_slip_out(&endpoint->gate);
    if (UNLIKELY(yield))
        idle_yield(&endpoint->idle);
    return reported;
}
