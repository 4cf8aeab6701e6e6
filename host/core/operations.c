/*
 * The calls that move messages. Each tries host/message/fast.h, and otherwise checks its arguments
 * and takes the general path. The public function is only for the thread that slips through the
 * gate, and makes no call on its way; any other thread tries the same from the second function.
 */
#include <string.h>

#include "host/core/endpoint.h"
#include "host/message/fast.h"
#include "host/message/preview.h"
#include "host/worker/contexts.h"

enum {
    COMMON_FLAGS = WEIR_QUIET | WEIR_UNTAGGED | WEIR_DESCRIBED,
    RECEIVE_FLAGS = COMMON_FLAGS | WEIR_PATIENT,
    SEND_FLAGS = COMMON_FLAGS | WEIR_SYNCHRONOUS | WEIR_INJECT | WEIR_BUFFERED,
    PROBE_FLAGS = WEIR_CLAIM | WEIR_UNTAGGED | WEIR_NO_PROGRESS | WEIR_PATIENT | WEIR_POLL_FIRST,
};

enum { MOST_POLLS_PUT_OFF = 256, POLLS_PER_FULL_ROUND = 64 };

/* `*peer` is NULL for a wildcard. */
static inline int check(struct messenger *messenger, weir_peer index, const void *buffer,
                        size_t length, uint32_t flags, uint32_t allowed, struct peer **peer)
{
    struct worker *worker = &messenger->worker;
    if (UNLIKELY(worker->status))
        return worker_error(worker);
    if (UNLIKELY(flags & ~(allowed | WEIR_USER_FLAGS)))
        return FAIL(WEIR_EINVAL,
                    "this call does not take the flags %#x; weir.h lists those it does",
                    flags & ~(allowed | WEIR_USER_FLAGS));
    if (UNLIKELY(!buffer && length))
        return FAIL(WEIR_EINVAL, "the buffer is NULL, and its length is %zu", length);
    if (LIKELY(index < worker->peer_count))
        *peer = worker->peers[index];
    else if (group_exists(&messenger->groups, index))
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

/* The functions that are named so, and send_longer(), start inside the endpoint and leave it. */
ASIDE FLAT static int send_inside(weir_endpoint *endpoint, weir_peer index, const void *buffer,
                                  size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                                  void *context)
{
    struct peer *peer = NULL;
    int status = check(&endpoint->messenger, index, buffer, length, flags, SEND_FLAGS, &peer);
    if (LIKELY(!status))
        status = check_send(peer, length, flags);
    if (LIKELY(!status))
        status =
            message_send(&endpoint->messenger, peer, buffer, length, tag, data, flags, context);
    if (UNLIKELY(endpoint->messenger.worker.observed) && !status)
        profile_count_message(endpoint, length);
    return endpoint_leave(endpoint, status);
}

ASIDE FLAT static int send_longer(weir_endpoint *endpoint, weir_peer index, const void *buffer,
                                  size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                                  void *context)
{
    if (!fast_send(&endpoint->messenger, index, buffer, length, tag, data, flags, false))
        return send_inside(endpoint, index, buffer, length, tag, data, flags, context);
    if (UNLIKELY(endpoint->messenger.worker.observed))
        profile_count_message(endpoint, length);
    gate_leave(&endpoint->gate);
    return WEIR_OK;
}

ASIDE FLAT static int send_entering(weir_endpoint *endpoint, weir_peer index, const void *buffer,
                                    size_t length, uint64_t tag, uint64_t data, uint32_t flags,
                                    void *context)
{
    if (UNLIKELY(!endpoint || !gate_enter_otherwise(&endpoint->gate)))
        return endpoint_refuse(endpoint);
    if (UNLIKELY(!fast_send(&endpoint->messenger, index, buffer, length, tag, data, flags, true)))
        return send_longer(endpoint, index, buffer, length, tag, data, flags, context);
    gate_leave(&endpoint->gate);
    return WEIR_OK;
}

FLAT int weir_send(weir_endpoint *endpoint, weir_peer index, const void *buffer, size_t length,
                   uint64_t tag, uint64_t data, uint32_t flags, void *context)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate)))
        return send_entering(endpoint, index, buffer, length, tag, data, flags, context);
    if (UNLIKELY(!fast_send(&endpoint->messenger, index, buffer, length, tag, data, flags, true)))
        return send_longer(endpoint, index, buffer, length, tag, data, flags, context);
    gate_slip_out(&endpoint->gate);
    return WEIR_OK;
}

ASIDE FLAT static int receive_inside(weir_endpoint *endpoint, weir_peer index, void *buffer,
                                     size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                                     void *context)
{
    struct peer *peer = NULL;
    int status = check(&endpoint->messenger, index, buffer, length, flags, RECEIVE_FLAGS, &peer);
    if (LIKELY(!status))
        status = message_receive(&endpoint->messenger, peer, index, buffer, length, tag, ignore,
                                 flags, context);
    return endpoint_leave(endpoint, status);
}

ASIDE FLAT static int receive_entering(weir_endpoint *endpoint, weir_peer index, void *buffer,
                                       size_t length, uint64_t tag, uint64_t ignore, uint32_t flags,
                                       void *context)
{
    if (UNLIKELY(!endpoint || !gate_enter_otherwise(&endpoint->gate)))
        return endpoint_refuse(endpoint);
    if (UNLIKELY(!fast_receive(&endpoint->messenger, index, buffer, length, tag, ignore, flags,
                               context)))
        return receive_inside(endpoint, index, buffer, length, tag, ignore, flags, context);
    return endpoint_leave(endpoint, WEIR_OK);
}

FLAT int weir_receive(weir_endpoint *endpoint, weir_peer index, void *buffer, size_t length,
                      uint64_t tag, uint64_t ignore, uint32_t flags, void *context)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate)))
        return receive_entering(endpoint, index, buffer, length, tag, ignore, flags, context);
    if (UNLIKELY(!fast_receive(&endpoint->messenger, index, buffer, length, tag, ignore, flags,
                               context)))
        return receive_inside(endpoint, index, buffer, length, tag, ignore, flags, context);
    messenger_leave(&endpoint->messenger);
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

/* Now and then a round takes the general path, which has the timers and is fair to every peer. */
static inline bool is_full_round_due(const weir_endpoint *endpoint)
{
    return (endpoint->messenger.worker.polls + 1) % POLLS_PER_FULL_ROUND == 0;
}

ASIDE static int probe_inside(weir_endpoint *endpoint, weir_peer index, uint64_t tag,
                              uint64_t ignore, uint32_t flags, struct weir_completion *found)
{
    if (!found || found->size < sizeof *found)
        return endpoint_leave(endpoint, too_small(found));
    const uint32_t size = found->size;
    struct messenger *messenger = &endpoint->messenger;
    struct peer *peer = NULL;
    int status = check(messenger, index, NULL, 0, flags, PROBE_FLAGS, &peer);
    if (!status)
        status = message_probe(messenger, peer, tag, ignore, flags, found);
    const bool makes_progress = !status && !(flags & WEIR_NO_PROGRESS);
    const bool worked = makes_progress && endpoint_progress(endpoint);
    if (worked)
        status = messenger->worker.status
                     ? worker_error(&messenger->worker)
                     : message_probe(messenger, peer, tag, ignore, flags, found);
    if (status > 0)
        set_size(found, size);
    else if (!status && flags & WEIR_POLL_FIRST && messenger->worker.requests.first_done)
        status = WEIR_EAGAIN;
    return makes_progress ? endpoint_leave_idly(endpoint, status, worked)
                          : endpoint_leave(endpoint, status);
}

static inline int probe_entered(weir_endpoint *endpoint, weir_peer index, uint64_t tag,
                                uint64_t ignore, uint32_t flags, struct weir_completion *found)
{
    const int hits = UNLIKELY(is_full_round_due(endpoint) || !found || found->size != sizeof *found)
                         ? FAST_DECLINED
                         : fast_probe(&endpoint->messenger, index, tag, ignore, flags, found);
    if (UNLIKELY(hits == FAST_DECLINED))
        return probe_inside(endpoint, index, tag, ignore, flags, found);
    if (flags & WEIR_NO_PROGRESS)
        return endpoint_leave(endpoint, hits);
    endpoint->messenger.worker.polls++;
    return endpoint_leave_idly(endpoint, hits, false);
}

ASIDE FLAT static int probe_entering(weir_endpoint *endpoint, weir_peer index, uint64_t tag,
                                     uint64_t ignore, uint32_t flags, struct weir_completion *found)
{
    if (UNLIKELY(!endpoint || !gate_enter_otherwise(&endpoint->gate)))
        return endpoint_refuse(endpoint);
    return probe_entered(endpoint, index, tag, ignore, flags, found);
}

FLAT int weir_probe(weir_endpoint *endpoint, weir_peer index, uint64_t tag, uint64_t ignore,
                    uint32_t flags, struct weir_completion *found)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate)))
        return probe_entering(endpoint, index, tag, ignore, flags, found);
    return probe_entered(endpoint, index, tag, ignore, flags, found);
}

int weir_receive_claimed(weir_endpoint *endpoint, weir_message message, void *buffer, size_t length,
                         uint32_t flags, void *context)
{
    struct peer *peer = NULL;
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    status =
        check(&endpoint->messenger, WEIR_ANY_PEER, buffer, length, flags, RECEIVE_FLAGS, &peer);
    if (!status)
        status =
            message_receive_claimed(&endpoint->messenger, message, buffer, length, flags, context);
    return endpoint_leave(endpoint, status);
}

int weir_cancel(weir_endpoint *endpoint, void *context)
{
    int status = endpoint_enter(endpoint);
    if (status)
        return status;
    messenger_catch_up(&endpoint->messenger);
    struct request *receive = contexts_find(&endpoint->messenger.worker.requests, context);
    if (receive)
        receive_withdraw(&endpoint->messenger, receive, WEIR_ECANCELLED, NULL);
    else
        status = FAIL(WEIR_ENOTFOUND, "no receive with this context is waiting for a match");
    return endpoint_leave(endpoint, status);
}

int weir_hint(weir_endpoint *endpoint, const void *buffer, size_t length, uint64_t delay_ns)
{
    const int status = endpoint_enter(endpoint);
    if (status)
        return status;
    struct memory_domain *memory = endpoint->messenger.worker.paths[PATH_NETWORK].memory;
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
    completion->buffer = request->buffer.base;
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

ASIDE FLAT static int poll_inside(weir_endpoint *endpoint, struct weir_completion *completions,
                                  int count)
{
    struct worker *worker = &endpoint->messenger.worker;
    struct requests *requests = &worker->requests;
    if (UNLIKELY(count < 0))
        return endpoint_leave(endpoint, FAIL(WEIR_EINVAL, "cannot poll for %d completions", count));
    if (UNLIKELY(count && (!completions || completions->size < sizeof *completions)))
        return endpoint_leave(endpoint, too_small(completions));
    /*
     * Completions that are waiting go first. A program that takes one message for each poll would
     * otherwise pull in many for each that it takes, and a fast sender would fill its memory.
     */
    const bool behind =
        requests->first_done && count && ++endpoint->polls_put_off % MOST_POLLS_PUT_OFF;
    const int work = behind || endpoint_progress(endpoint);
    int reported = 0;
    for (struct request *request; (request = requests->first_done) && reported < count;
         reported++) {
        const uint32_t size = completions->size;
        struct weir_completion *completion =
            (void *)((char *)completions + (size_t)reported * size);
        requests->first_done = request->next;
        report(request, completion);
        set_size(completion, size);
        request_free(requests, request);
    }
    /* The endpoint's failure comes after every operation's, and a task may have left one to end. */
    if (UNLIKELY(endpoint->messenger.wound_up) && !requests->first_done && !reported &&
        !(work && worker->tasks))
        return endpoint_leave(endpoint, worker_error(worker));
    return endpoint_leave_idly(endpoint, reported, work);
}

ASIDE FLAT static int poll_connection(weir_endpoint *endpoint, struct weir_completion *completions,
                                      int count, struct connection *connection)
{
    const int taken = fast_take(&endpoint->messenger, connection, completions, count);
    if (UNLIKELY(!taken))
        return poll_inside(endpoint, completions, count);
    endpoint->messenger.worker.polls++;
    return endpoint_leave_idly(endpoint, taken, true);
}

ASIDE FLAT static int poll_daemon(weir_endpoint *endpoint, struct weir_completion *completions,
                                  int count, struct connection *connection)
{
    const int taken = fast_take_delivered(&endpoint->messenger, connection, completions, count);
    if (UNLIKELY(!taken))
        return poll_inside(endpoint, completions, count);
    endpoint->messenger.worker.polls++;
    return endpoint_leave_idly(endpoint, taken, true);
}

static inline int poll_entered(weir_endpoint *endpoint, struct weir_completion *completions,
                               int count)
{
    struct connection *connection;
    if (UNLIKELY(count <= 0))
        return poll_inside(endpoint, completions, count);
    if (UNLIKELY(!completions || completions->size != sizeof *completions ||
                 is_full_round_due(endpoint) || endpoint->messenger.worker.requests.first_done))
        return poll_inside(endpoint, completions, count);
    const int news =
        fast_look(&endpoint->messenger, !idle_is_crowded(&endpoint->idle), &connection);
    if (news > 0 && UNLIKELY(endpoint->messenger.worker.links.engine))
        return poll_daemon(endpoint, completions, count, connection);
    if (news > 0)
        return poll_connection(endpoint, completions, count, connection);
    if (UNLIKELY(news))
        return poll_inside(endpoint, completions, count);
    endpoint->messenger.worker.polls++;
    return endpoint_leave_idly(endpoint, 0, false);
}

ASIDE FLAT static int poll_entering(weir_endpoint *endpoint, struct weir_completion *completions,
                                    int count)
{
    if (UNLIKELY(!endpoint || !gate_enter_otherwise(&endpoint->gate)))
        return endpoint_refuse(endpoint);
    return poll_entered(endpoint, completions, count);
}

FLAT int weir_poll(weir_endpoint *endpoint, struct weir_completion *completions, int count)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate)))
        return poll_entering(endpoint, completions, count);
    return poll_entered(endpoint, completions, count);
}

/* It leaves the timers and the yields to the call that follows a zero. */
static inline bool is_idle_inside(weir_endpoint *endpoint)
{
    struct worker *worker = &endpoint->messenger.worker;
    struct connection *connection;
    if (UNLIKELY((uintptr_t)LIST_FIRST(&worker->unexpected) | (uintptr_t)worker->trace |
                     (uintptr_t)worker->requests.first_done ||
                 is_full_round_due(endpoint) || !idle_may_test_again(&endpoint->idle) ||
                 fast_look(&endpoint->messenger, false, &connection)))
        return false;
    worker->polls++;
    endpoint->idle.polls++;
    return true;
}

ASIDE FLAT static int is_idle_entering(weir_endpoint *endpoint)
{
    if (UNLIKELY(!endpoint || !gate_enter_otherwise(&endpoint->gate)))
        return false;
    const bool is_idle = is_idle_inside(endpoint);
    gate_leave(&endpoint->gate);
    return is_idle;
}

FLAT int weir_is_idle(weir_endpoint *endpoint)
{
    if (UNLIKELY(!endpoint || !gate_slip_in(&endpoint->gate)))
        return is_idle_entering(endpoint);
    const bool is_idle = is_idle_inside(endpoint);
    gate_slip_out(&endpoint->gate);
    return is_idle;
}
