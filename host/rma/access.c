/*
 * The origin's side of an access that the target carries out. A small one is a message and its
 * reply. For a large one the origin lends its buffer, and the target moves the data: no key of the
 * target leaves it, so nothing that the origin asks for can make a transport operation fail.
 * Where either side cannot pin, a piece goes in a message, and the next tries again.
 */
#include <stdlib.h>

#include "host/rma/window.h"

static const char *refusal_text(enum refusal refusal)
{
    static const char *const texts[REFUSALS] = {
        [REFUSED_KEY] = "the key is wrong or retired; the target must keep the memory open",
        [REFUSED_BOUNDS] = "the access is out of bounds; check its offset and its length",
        [REFUSED_RIGHTS] = "the target did not open the region for this kind of access",
        [REFUSED_MEMORY] = "memory on one side is unmapped or read-only; check both buffers",
        [REFUSED_TORN] = "a rank has died in the middle of an atomic on that window",
    };
    return texts[refusal];
}

struct access access_atomic(const struct weir_atomic_request *atomic, size_t bytes, char *operands)
{
    return (struct access){.type = (uint8_t)(RMA_ATOMIC + atomic->operation),
                           .form = (uint8_t)atomic->type,
                           .flags = atomic->result ? RMA_READS : 0,
                           .buffer = atomic->result,
                           .length = bytes,
                           .operands = operands,
                           .operands_length = atomic_pack(atomic, bytes, operands)};
}

static int refusal_status(const struct access *access, enum refusal refusal)
{
    if (refusal == REFUSED_BOUNDS && access->member && access->member->window->flavor)
        return WEIR_ERANGE;
    return refusal == REFUSED_TORN ? WEIR_EPEER : WEIR_EACCESS;
}

static int no_memory(void)
{
    return FAIL(WEIR_ENOMEM, "out of memory for an access; let some complete");
}

struct rma_peer *rma_peer_of(struct rma *rma, struct peer *peer)
{
    struct rma_peer *state = peer->rma;
    if (LIKELY(state) || !(state = malloc(sizeof *state)))
        return state;
    *state = (struct rma_peer){.next = rma->peers, .rma = rma};
    ring_init(&state->accesses);
    ring_init(&state->memberships);
    ring_init(&state->mappings);
    return peer->rma = rma->peers = state;
}

int access_create(struct rma *rma, const struct access *model, struct access **result)
{
    const int status = channel_connect(model->peer);
    if (status)
        return status;
    struct rma_peer *target = rma_peer_of(rma, model->peer);
    struct access *access = target ? malloc(sizeof *access) : NULL;
    if (!access)
        return no_memory();
    *access = *model;
    if (UNLIKELY(checker_is_present) && model->type == RMA_READ && model->buffer)
        checker_define(model->buffer, model->length);
    if (!id_table_add(&rma->accesses, access, &access->id)) {
        free(access);
        return no_memory();
    }
    if (access->result.layout)
        layout_retain((weir_layout *)access->result.layout);
    ring_append(&target->accesses, &access->link);
    *result = access;
    return WEIR_OK;
}

int borrow_piece(struct memory_domain *memory, const void *address, size_t *length, unsigned rights,
                 const struct transport_region **loan)
{
    int status = memory_acquire(memory, address, *length, rights, loan);
    if (status == WEIR_ELIMIT && memory_piece(memory) < *length) {
        *length = memory_piece(memory);
        status = memory_acquire(memory, address, *length, rights, loan);
    }
    if (status)
        *loan = NULL;
    return status;
}

void access_return_loan(struct access *access)
{
    if (access->loan)
        memory_release(channel_memory(access->peer), access->loan);
    access->loan = NULL;
    access->loan_end = 0;
}

int access_borrow(struct access *access, unsigned rights)
{
    if (access->done < access->loan_end)
        return WEIR_OK;
    access_return_loan(access);
    size_t length = access->length - access->done;
    const int status = borrow_piece(channel_memory(access->peer), access->buffer + access->done,
                                    &length, rights, &access->loan);
    if (!status)
        access->loan_end = access->done + length;
    return status;
}

static void destroy(struct access *access)
{
    const struct rma_peer *target = access->peer->rma;
    ASSERT(!access->operations);
    access_return_loan(access);
    ring_remove(&access->link);
    id_table_remove(&target->rma->accesses, access->id);
    weir_layout_free((weir_layout *)access->result.layout);
    free(access->copy);
    free(access);
}

/* A rendezvous without a loan has the target check the whole range, before any piece touches it. */
static bool lend_buffer(struct access *access, union rma_header *header, struct rma_extent *extent)
{
    const bool reads = access->type == RMA_READ;
    const int status = access_borrow(access, reads ? TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE
                                                   : TRANSPORT_REMOTE_READ);
    if (status == WEIR_EACCESS)
        return false;
    if (status && access->done) {
        access->staging = true;
        return true;
    }
    header->type = RMA_RENDEZVOUS;
    header->flags |= reads ? RMA_READS : 0;
    if (!status) {
        extent->lent = access->loan_end - access->done;
        extent->address = (uintptr_t)access->buffer + access->done;
        extent->key = access->loan->key;
    }
    return true;
}

/* False if the buffer is no good. */
static bool send_request(struct access *access)
{
    const size_t rest = access->length - access->done;
    struct rma_extent extent = {.length = rest};
    union rma_header header = {.type = access->type,
                               .flags = access->flags,
                               .epoch = access->member ? access->member->window->epoch : 0,
                               .form = access->form,
                               .id = access->id,
                               .key = access->key,
                               .offset = access->offset + access->done};
    const bool packed = access->type >= RMA_ATOMIC || access->type == RMA_PIECE;
    if (rest > TRANSPORT_MAX_PAYLOAD && !packed && !access->staging &&
        !lend_buffer(access, &header, &extent))
        return false;
    access->awaiting = true;
    if (packed)
        channel_post(access->peer, &header, access->operands, access->operands_length);
    else if (header.type == RMA_WRITE)
        channel_post(access->peer, &header, rest ? access->buffer + access->done : NULL,
                     smaller(rest, TRANSPORT_MAX_PAYLOAD));
    else
        channel_post(access->peer, &header, &extent, sizeof extent);
    return true;
}

static void report(struct access *access, int status, const char *reason)
{
    struct peer *peer = access->peer;
    struct request *request = access->request;
    struct rma_peer *target = peer->rma;
    ASSERT(target->started);
    target->started--;
    destroy(access);
    if (!status) {
        request_succeed(&peer->worker->requests, request);
        return;
    }
    request_fail(&peer->worker->requests, request, status, reason);
}

static void start_waiting(struct rma_peer *target)
{
    for (struct access *access; (access = target->waiting.first);) {
        if (access->peer->status || (access->ordered && target->started))
            return;
        target->waiting.first = access->next;
        target->started++;
        if (!send_request(access))
            report(access, WEIR_EACCESS, refusal_text(REFUSED_MEMORY));
    }
}

void ticket_end(struct ticket *ticket, int status, const char *reason)
{
    if (status && !ticket->status) {
        ticket->status = status;
        ticket->reason = reason;
    }
    if (--ticket->pending)
        return;
    struct requests *requests = &ticket->request->peer->worker->requests;
    if (ticket->abandoned)
        request_abandon(requests, ticket->request);
    else if (ticket->status)
        request_fail(requests, ticket->request, ticket->status, ticket->reason);
    else
        request_succeed(requests, ticket->request);
    free(ticket);
}

void access_finish(struct access *access, int status, const char *reason)
{
    struct member *member = access->member;
    if (member) {
        ASSERT(access->launched || member->window->blocking);
        member->window->blocking -= !access->launched;
        member_end_pending(member);
        member->copied -= access_is_copied(access);
        member->window->copied -= access_is_copied(access);
        struct ticket *ticket = access->ticket;
        destroy(access);
        if (ticket)
            ticket_end(ticket, status, reason);
        else if (status)
            member_note_error(member, status, reason);
    } else {
        struct rma_peer *target = access->peer->rma;
        report(access, status, reason);
        start_waiting(target);
    }
}

void access_request(struct access *access)
{
    if (!send_request(access))
        access_finish(access, WEIR_EACCESS, refusal_text(REFUSED_MEMORY));
}

/* An access that has to wait takes a copy of what its caller may change. */
static bool keep_source(struct access *access, uint32_t flags)
{
    const bool atomic = access->type >= RMA_ATOMIC;
    const size_t length = atomic ? access->operands_length : access->length;
    if (!length || (!atomic && !(flags & WEIR_INJECT)))
        return true;
    if (!(access->copy = malloc(length)))
        return false;
    memcpy(access->copy, atomic ? access->operands : access->buffer, length);
    if (atomic)
        access->operands = access->copy;
    else
        access->buffer = access->copy;
    return true;
}

static void describe(struct request *request, const struct access *model, uint32_t flags,
                     void *context)
{
    request->state = REQUEST_MOVING;
    request->operation = model->type == RMA_WRITE  ? WEIR_WRITE
                         : model->type == RMA_READ ? WEIR_READ
                                                   : WEIR_ATOMIC;
    request->flags = flags & ~WEIR_INJECT; /* which would hide the completion */
    request->context = context;
    request->buffer.base = model->buffer;
    request->length = request->message_length = model->length;
    request->tag = request->data = 0;
    request->peer = model->peer;
}

int access_start(struct rma *rma, const struct access *model, uint32_t flags, void *context)
{
    struct peer *peer = model->peer;
    struct access *access;
    const int status = access_create(rma, model, &access);
    if (status)
        return status;
    struct rma_peer *target = peer->rma;
    access->ordered = flags & WEIR_ORDERED;
    const bool waits = target->waiting.first || (access->ordered && target->started);
    if ((waits && !keep_source(access, flags)) ||
        !(access->request = request_new(&rma->worker->requests))) {
        destroy(access);
        return no_memory();
    }
    rma->worker->counters.region_accesses++;
    describe(access->request, model, flags, context);
    queue_append(&target->waiting, access);
    start_waiting(target);
    return WEIR_OK;
}

static bool fits_reply(const struct access *access, const union rma_header *header, size_t length)
{
    const uint64_t moved = header->offset;
    if (access->type == RMA_PIECE)
        return header->form ||
               (moved == access->length && length == (access->flags & RMA_READS ? moved : 0));
    return moved <= access->length - access->done &&
           (!length || (length == moved && access->type != RMA_WRITE && access->buffer));
}

void access_on_reply(struct rma *rma, struct peer *peer, const union rma_header *header,
                     const void *payload, size_t length)
{
    struct access *access = id_table_find(&rma->accesses, header->id);
    const uint64_t moved = header->offset;
    if (!access || access->peer != peer || !access->awaiting || header->form >= REFUSALS ||
        !fits_reply(access, header, length)) {
        channel_reject(peer, "a reply to an access that was not under way");
        return;
    }
    access->awaiting = false;
    if (header->form) {
        access_finish(access, refusal_status(access, header->form), refusal_text(header->form));
        return;
    }
    if (length && access->type == RMA_PIECE)
        span_copy(access->result, span_of(payload), length);
    else if (length)
        copy_bytes(access->buffer + access->done, payload, length);
    access->done += moved;
    access->staging = !moved;
    if (access->done == access->length)
        access_finish(access, WEIR_OK, NULL);
    else
        access_request(access);
}

void accesses_fail(struct peer *peer)
{
    struct rma_peer *target = peer->rma;
    if (!target)
        return;
    for (; target->waiting.first; target->waiting.first = target->waiting.first->next)
        target->started++;
    for (struct ring *link = target->accesses.next, *next; link != &target->accesses; link = next) {
        next = link->next;
        access_finish(CONTAINER_OF(link, struct access, link), peer->status,
                      channel_end_reason(peer));
    }
    ASSERT(!target->started);
}
