/* What a rank does: random calls, the service thread's turns, and its end. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/simulation/world.h"

static size_t any_length(void)
{
    const size_t limit = world.eager_limit;
    if (world.call_count <= world.huge_calls)
        return STAGING_BYTES + below(STAGING_BYTES / 2);
    switch (one_in(4) ? below(4) : world.sizes) {
    case 0:
        return below(100);
    case 1:
        return one_in(2) ? below(2 * limit + 100) : limit + below(2);
    case 2: /* these soon spend the credits */
        return limit - below(limit / 4 + 1);
    case 3:
        return below(one_in(8) ? 200000 : 20000);
    default:
        return below(16);
    }
}

static struct call *new_call(struct rank *rank, enum weir_operation kind)
{
    DEMAND(world.call_count < MOST_CALLS);
    struct call *call = &world.calls[world.call_count++];
    const bool is_send = kind == WEIR_SEND;
    const bool is_masked = !is_send && one_in(world.mask_odds);
    *call = (struct call){.kind = kind, .rank = rank, .began = world_stamp()};
    if (is_send || !one_in(world.wildcard_odds))
        call->peer = &world.ranks[one_in(2) ? rank == world.ranks : below(world.rank_count)];
    call->tag = below(UINT64_MAX) & world.tag_bits;
    /* Masks that differ outside the tags in use are many classes, and accept the same. */
    if (is_masked)
        call->ignore =
            one_in(4) ? UINT64_MAX : below(UINT64_MAX) & (world.tag_bits | ONE_OF(0, 0xfff00));
    call->flags = one_in(16) ? WEIR_UNTAGGED : 0;
    coverage.calls++;
    return call;
}

static weir_peer peer_of(const struct call *call)
{
    return call->peer ? call->rank->peers[call->peer - world.ranks] : WEIR_ANY_PEER;
}

static void note_start(struct call *call, int status)
{
    if (status >= 0) {
        call->placed = world_stamp();
        return;
    }
    if (status != WEIR_EAGAIN || !(call->flags & WEIR_INJECT))
        check_failure(call, status, weir_last_error());
    call->status = status;
    call->ended = world_stamp();
    buffer_take_back(call, 0, call->length);
}

/* A continuation is inside the endpoint already, and takes the calls below the gate. */
static void start(struct call *call, size_t length, bool inside)
{
    weir_endpoint *endpoint = call->rank->endpoint;
    struct weir_buffer description;
    buffer_prepare(call, length, !inside);
    void *buffer = buffer_argument(call, &description);
    const weir_peer index = peer_of(call);
    struct peer *peer = call->peer ? worker_of(call->rank)->peers[index] : NULL;
    const uint64_t data = (uint64_t)number_of(call) + 1;
    int status;
    if (call->kind == WEIR_SEND)
        status = inside ? message_send(inside_messenger(endpoint), peer, buffer, call->length,
                                       call->tag, data, call->flags, call)
                        : weir_send(endpoint, index, buffer, call->length, call->tag, data,
                                    call->flags, call);
    else
        status = inside ? message_receive(inside_messenger(endpoint), peer, index, buffer,
                                          call->length, call->tag, call->ignore, call->flags, call)
                        : weir_receive(endpoint, index, buffer, call->length, call->tag,
                                       call->ignore, call->flags, call);
    weir_layout_free(description.layout);
    note_start(call, status);
    if (!status && call->flags & WEIR_INJECT) {
        call->ended = world_stamp();
        buffer_take_back(call, call->length, call->length);
    }
}

/* Addresses the send to some receive that waits, if it finds one. */
static void aim(struct call *send)
{
    for (unsigned i = 0; i < 16; i++) {
        const struct call *receive = &world.calls[below(world.call_count)];
        if (receive->kind == WEIR_RECEIVE && !receive->ended && receive->peer == send->rank) {
            send->peer = receive->rank;
            send->tag = receive->tag ^ (send->tag & receive->ignore);
            return;
        }
    }
}

static struct call *start_any(struct rank *rank, bool inside)
{
    struct call *call = new_call(rank, below(8) < rank->send_share ? WEIR_SEND : WEIR_RECEIVE);
    size_t length = any_length();
    if (call->kind == WEIR_SEND && world.awaited)
        aim(call);
    if (call->kind == WEIR_SEND)
        call->flags |=
            ONE_OF(0, 0, 0, 0, WEIR_SYNCHRONOUS, WEIR_BUFFERED, WEIR_QUIET,
                   WEIR_SYNCHRONOUS | WEIR_BUFFERED, length <= WEIR_INJECT_SIZE ? WEIR_INJECT : 0);
    else if (!one_in(4))
        length =
            larger(larger(length, any_length()), world.sizes == 4 ? 16 : world.eager_limit + 1);
    if (call->kind == WEIR_RECEIVE && one_in(4))
        call->flags |= WEIR_PATIENT;
    rank->calls_left--;
    start(call, length, inside);
    return call;
}

static int continue_call(struct task *task)
{
    struct call *call = CONTAINER_OF(task, struct call, continuation.task);
    struct rank *rank = call->rank;
    struct request *request = call->continuation.request;
    call->continues = false;
    note_completion(rank, &(struct weir_completion){.status = request->status,
                                                    .operation = request->operation,
                                                    .context = call,
                                                    .length = request->length,
                                                    .message_length = request->message_length,
                                                    .tag = request->tag,
                                                    .data = request->data,
                                                    .reason = request->reason,
                                                    .peer = request->peer ? request->peer->index
                                                                          : WEIR_ANY_PEER});
    request->status = WEIR_OK;
    request_free(&worker_of(rank)->requests, request);
    if (rank->calls_left && rank->fate == LIVES && world.phase == PLAY) {
        coverage.continued++;
        start_any(rank, true);
    }
    return 1;
}

static void add_continuation(struct call *call)
{
    call->continuation.task.run = continue_call;
    FOR_EACH_REQUEST (request, &worker_of(call->rank)->requests)
        if (request->context == call && request->state != REQUEST_DONE &&
            request->state != REQUEST_CLAIMED) {
            request_continue_with(request, &call->continuation);
            call->continues = true;
        }
}

static void probe(struct call *call)
{
    struct rank *rank = call->rank;
    struct weir_completion found = {.size = sizeof found};
    call->flags |= ONE_OF(0, WEIR_CLAIM, WEIR_NO_PROGRESS, WEIR_CLAIM | WEIR_NO_PROGRESS);
    rank->calls_left--;
    const int status =
        weir_probe(rank->endpoint, peer_of(call), call->tag, call->ignore, call->flags, &found);
    note_start(call, status);
    if (status > 0) {
        note_found(call, &found);
        call->claim = found.message;
    }
}

static void receive_claimed(struct call *call)
{
    struct weir_buffer description;
    call->kind = WEIR_RECEIVE;
    call->flags &= WEIR_UNTAGGED;
    buffer_prepare(call, one_in(4) ? below(call->message->length + 1) : call->message->length,
                   true);
    void *buffer = buffer_argument(call, &description);
    const int status = weir_receive_claimed(call->rank->endpoint, call->claim, buffer, call->length,
                                            call->flags, call);
    weir_layout_free(description.layout);
    if (status)
        note_start(call, status);
    coverage.claimed++;
}

static void cancel(struct call *call)
{
    call->cancelled = world_stamp();
    const int status = weir_cancel(call->rank->endpoint, call);
    DEMAND(status == WEIR_OK || status == WEIR_ENOTFOUND);
}

/* Receives a claim, or cancels a receive. False if the call is neither. */
static bool conclude(struct rank *rank, struct call *call, bool may_cancel)
{
    if (call->rank != rank || call->ended || call->cancelled)
        return false;
    if (call->kind == WEIR_PROBE && call->claim)
        receive_claimed(call);
    else if (call->kind == WEIR_RECEIVE && may_cancel)
        cancel(call);
    else
        return false;
    return true;
}

/* Whatever its sender sent before a message must be there by now. */
static void look_behind(const struct call *receive)
{
    struct call *call = new_call(receive->rank, WEIR_PROBE);
    call->peer = receive->message->rank;
    call->ignore = UINT64_MAX;
    call->flags = WEIR_NO_PROGRESS;
    probe(call);
}

static int poll_once(struct rank *rank)
{
    struct weir_completion completions[8] = {{.size = sizeof completions[0]}};
    const int count = weir_poll(rank->endpoint, completions, (int)ONE_OF(1, 2, 8, 8));
    if (count < 0 && rank->fate < KILLED)
        world_fail("a poll failed: %s", weir_last_error());
    for (int i = 0; i < count; i++)
        note_completion(rank, &completions[i]);
    const struct call *last = count > 0 ? completions[count - 1].context : NULL;
    if (last && last->message && rank->calls_left && rank->fate == LIVES && world.phase == PLAY &&
        !world.plain && one_in(2))
        look_behind(last);
    return count;
}

static void play(struct rank *rank)
{
    const uint64_t choice = world.plain ? 4 : below(16);
    if (choice < 2) {
        probe(new_call(rank, WEIR_PROBE));
    } else if (choice < 4) {
        for (unsigned i = 0; i < 4 && world.call_count; i++)
            if (conclude(rank,
                         &world.calls[world.call_count - 1 - below(smaller(world.call_count, 32))],
                         true))
                break;
    } else {
        struct call *call = start_any(rank, false);
        /* Callbacks may send from a copy, whose own continuation then leads to this one. */
        if (one_in(call->shape == CALLBACKS ? 2 : 8) && !call->ended && !(call->flags & WEIR_QUIET))
            add_continuation(call);
    }
}

/*
 * Posts a receive for every message that has found none. They have no masks: a continuation's send
 * may precede one with a lower number, and a masked receive would take it and strand another.
 */
static void sweep(struct rank *rank)
{
    FOR_EACH_CALL (send) {
        if (send->kind != WEIR_SEND || send->peer != rank || !send->placed || send->taker)
            continue;
        struct call *call = new_call(rank, WEIR_RECEIVE);
        call->peer = send->rank;
        call->tag = send->tag;
        call->ignore = 0;
        call->flags = send->flags & WEIR_UNTAGGED;
        start(call, send->length, false);
    }
}

static void check_budget(const struct rank *rank)
{
    const struct worker *worker = worker_of(rank);
    DEMAND(worker->credits.used <= world.budget + (uint64_t)worker->peer_count * EAGER_CREDITS);
    for (uint32_t i = 0; i < worker->peer_count; i++) {
        const struct peer *peer = worker->peers[i];
        DEMAND(peer->credits >= 0 && peer->credits <= EAGER_CREDITS);
        DEMAND(world.budget || peer->account.backlog <= EAGER_CREDITS);
    }
}

static void step(struct rank *rank)
{
    const enum phase phase = world.phase;
    if (rank->phase != phase && phase >= SWEEP) {
        FOR_EACH_CALL (call)
            conclude(rank, call, phase == CANCEL);
        if (phase == SWEEP)
            sweep(rank);
    }
    rank->phase = phase;
    if (phase == PLAY && rank->calls_left && one_in(2))
        play(rank);
    else if (below(8) < rank->service_share)
        coverage.served += inside_serve(rank->endpoint);
    else
        poll_once(rank);
    /* A sender looks at the receiver's table only after many polls. */
    for (uint64_t polls = worker_of(rank)->tasks && one_in(8) ? below(48) : 0; polls; polls--)
        poll_once(rank);
    check_budget(rank);
}

static void open_endpoint(struct rank *rank)
{
    const unsigned *traits = world.scenario->traits;
    const uint64_t posted = world.awaited ? ONE_OF(8, 64) : ONE_OF(0, 1, 2, 3, 8, 64, 64),
                   unexpected = ONE_OF(0, 1, 2, 8, 64);
    char settings[512];
    snprintf(settings, sizeof settings,
             "transport=%s,engine=%s,dpu_fallback=off,log=warning,posted=%" PRIu64
             ",unexpected=%" PRIu64 ",eager_limit=%zu,unexpected_memory=%" PRIu64
             ",tuple_threshold=%" PRIu64,
             !traits[PATH_NETWORK] ? "shm"
             : traits[PATH_LOCAL]  ? "auto"
                                   : "mlx5",
             rank->attaches ? "dpu" : "embedded", posted, unexpected, world.eager_limit,
             world.budget, world.awaited ? ONE_OF(0, 0, 0, 200) : ONE_OF(0, 0, 200, 8192));
    if (weir_open(&(struct weir_options){sizeof(struct weir_options), 0, settings},
                  &rank->endpoint))
        world_fail("cannot open: %s", weir_last_error());
    DEMAND(!weir_address(rank->endpoint, rank->address));
    rank->ready = true;
    for (; world.phase == OPEN; world_yield())
        poll_once(rank);
    FOR_EACH_RANK (other)
        weir_peer_add(rank->endpoint, other->address, &rank->peers[other - world.ranks]);
}

static void check_all_ended(const struct rank *rank, enum weir_operation kind)
{
    FOR_EACH_CALL (call)
        if (call->rank == rank && call->kind == kind && !call->ended && !(call->flags & WEIR_QUIET))
            world_fail("call %d never completed", number_of(call));
}

static void drain(struct rank *rank)
{
    const int status = weir_drain(rank->endpoint);
    DEMAND(!status || rank->fate != DRAINS);
    /* A send from a copy ends in one task, and its continuation is another. */
    for (int idle = 0; idle < 3;)
        idle = poll_once(rank) > 0 ? 0 : idle + 1;
    if (rank->fate == DRAINS)
        check_all_ended(rank, WEIR_SEND);
}

static void await_breakdown(struct rank *rank)
{
    /* Only a call that needs the table finds that its lock is lost. */
    struct call *call = new_call(rank, WEIR_RECEIVE);
    call->flags = 0;
    start(call, 0, false);
    while (poll_once(rank) >= 0)
        world_yield();
    DEMAND(worker_of(rank)->status == WEIR_EENGINE);
    check_all_ended(rank, WEIR_SEND);
    check_all_ended(rank, WEIR_RECEIVE);
}

void program_run(void)
{
    struct rank *rank = world.running;
    open_endpoint(rank);
    for (; rank->fate == LIVES; world_yield())
        step(rank);
    if (rank->fate == DRAINS)
        drain(rank);
    if (rank->fate == LOSES_ENGINE)
        await_breakdown(rank);
    const struct counters *counters = &worker_of(rank)->counters;
    coverage.matched_by_sender += counters->matched_by_sender;
    coverage.spilled_posted += counters->spilled_posted;
    coverage.spilled_unexpected += counters->spilled_unexpected;
    coverage.relayed += counters->relayed;
    DEMAND(!weir_close(rank->endpoint));
    rank->gone = true;
    world.activity++;
}
