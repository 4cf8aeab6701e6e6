/* Checks an access to a team's window, and chooses who carries it out. */
#include <inttypes.h>
#include <stdlib.h>

#include "host/rma/team_window.h"

/* NULL unless the bytes lie in a part that may be accessed now. A dynamic one has no length. */
static inline struct member *ready_target(struct weir_window *window, uint32_t rank,
                                          uint64_t offset, size_t length, uint64_t *start)
{
    if (UNLIKELY(rank >= window->ranks || !length))
        return NULL;
    struct member *member = &window->members[rank];
    if (UNLIKELY(__builtin_mul_overflow(offset, member->unit, start) || *start > member->length ||
                 length > member->length - *start))
        return NULL;
    if (epoch_has_admitted(member))
        return member;
    return window->epochs.access == ACCESS_FENCE && !epoch_admit(member) ? member : NULL;
}

static inline int copy_now(void *to, const void *from, size_t length)
{
    if (length == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else
        memmove(to, from, length);
    return WEIR_OK;
}

int transfer_put_now(struct weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
                     size_t length)
{
    uint64_t start;
    struct member *member = buffer ? ready_target(window, rank, offset, length, &start) : NULL;
    if (UNLIKELY(!member))
        return WEIR_EAGAIN;
    window->stored = true;
    if (member->reach == REACH_MAPPED)
        return copy_now((char *)member->memory + start, buffer, length);
    return window->epochs.access == ACCESS_FENCE ? member_put(member, start, buffer, length)
                                                 : WEIR_EAGAIN;
}

int transfer_get_now(struct weir_window *window, uint32_t rank, uint64_t offset, void *buffer,
                     size_t length)
{
    uint64_t start;
    const struct member *member =
        buffer ? ready_target(window, rank, offset, length, &start) : NULL;
    if (UNLIKELY(!member || member->reach != REACH_MAPPED))
        return WEIR_EAGAIN;
    return copy_now(buffer, (char *)member->memory + start, length);
}

int transfer_word_now(struct weir_window *window, const struct weir_transfer *call)
{
    const struct word_update update = {call->operation, call->type, call->origin, call->compare,
                                       call->result};
    if (call->kind != WEIR_ATOMIC || call->flags || call->reserved || call->target_layout ||
        call->origin_layout || call->result_layout ||
        !(update.operation == WEIR_FETCH ? update.result : update.operand) ||
        (atomic_vectors(update.operation) == 2 && !update.compare) ||
        call->length != atomic_packed_element(update.operation, update.type))
        return WEIR_EAGAIN;
    uint64_t start;
    const struct member *member =
        ready_target(window, call->rank, call->offset, call->length, &start);
    char *place = member ? (char *)(member->memory + start) : NULL;
    if (!member || member->reach != REACH_MAPPED || !is_one_word(place, call->length, call->length))
        return WEIR_EAGAIN;
    return direct_update_word(member, place, call->length, update);
}

/* A layout whose blocks all touch is no layout. */
static inline int describe_side(const weir_layout *layout, uintptr_t base, size_t length,
                                struct span *span)
{
    *span = (struct span){.base = base};
    if (LIKELY(!layout))
        return WEIR_OK;
    if (!layout->node_count)
        return FAIL(WEIR_EINVAL, "a layout of the access has no bytes, and its length is %zu",
                    length);
    if (layout_is_dense(layout, length))
        span->base += (uintptr_t)layout->nodes->displacement;
    else
        span->layout = layout;
    return WEIR_OK;
}

static inline int describe_buffer(const weir_layout *layout, const void *base, size_t length,
                                  struct span *span)
{
    if (UNLIKELY(!base && !layout))
        return FAIL(WEIR_EINVAL, "a buffer of the access is NULL, and its length is %zu", length);
    return describe_side(layout, (uintptr_t)base, length, span);
}

static inline int describe_atomic(const struct weir_transfer *call, struct transfer *transfer)
{
    transfer->operation = call->operation;
    transfer->type = call->type;
    transfer->compare = call->compare;
    transfer->element = atomic_packed_element(call->operation, call->type);
    if (UNLIKELY(!transfer->element))
        return FAIL(WEIR_EINVAL, "atomic operation %u is not defined on type %u", call->operation,
                    call->type);
    if (UNLIKELY(call->length != transfer->element && call->length % transfer->element))
        return FAIL(WEIR_EINVAL, "%zu bytes are no whole number of elements of %zu bytes",
                    call->length, transfer->element);
    if (UNLIKELY(atomic_vectors(call->operation) == 2 && !call->compare && call->length))
        return FAIL(WEIR_EINVAL, "atomic operation %u needs values to compare", call->operation);
    transfer->fetches = call->result || call->result_layout || call->operation == WEIR_FETCH;
    return WEIR_OK;
}

ASIDE static int out_of_range(const struct member *member, const struct weir_transfer *call)
{
    return FAIL(WEIR_ERANGE,
                "%zu bytes at offset %" PRId64 " (in units of %" PRIu64 ")%s do not lie within the "
                "%" PRIu64 " bytes of %s",
                call->length, (int64_t)call->offset, member->unit,
                call->target_layout ? ", by their layout," : "", member->length,
                member_name(member).text);
}

ASIDE static bool layout_fits(const struct member *member, const weir_layout *layout,
                              uint64_t start, size_t length)
{
    int64_t low, high;
    return layout_reach(layout, length, &low, &high) && (__int128)start + low >= 0 &&
           (__int128)start + high <= member->length;
}

/* What a dynamic window has attached is checked later, by whoever can see that. */
static inline int describe_target(const struct weir_transfer *call, struct transfer *transfer)
{
    const struct member *member = transfer->member;
    uint64_t start;
    const bool overflows = __builtin_mul_overflow(call->offset, member->unit, &start);
    const int status = describe_side(call->target_layout, start, call->length, &transfer->target);
    if (UNLIKELY(status || member->window->flavor == WEIR_DYNAMIC))
        return status;
    const bool fits = call->target_layout
                          ? layout_fits(member, call->target_layout, start, call->length)
                          : start <= member->length && call->length <= member->length - start;
    return LIKELY(fits && !overflows) ? WEIR_OK : out_of_range(member, call);
}

static inline int describe(const struct weir_transfer *call, struct transfer *transfer)
{
    int status = WEIR_OK;
    transfer->kind = (uint8_t)call->kind;
    transfer->operation = call->kind == WEIR_READ ? WEIR_FETCH : WEIR_REPLACE;
    transfer->type = WEIR_UINT8;
    transfer->fetches = call->kind == WEIR_READ;
    transfer->element = 1;
    transfer->length = call->length;
    transfer->done = transfer->checked = 0;
    if (call->kind == WEIR_ATOMIC)
        status = describe_atomic(call, transfer);
    else if (UNLIKELY(call->kind != WEIR_READ && call->kind != WEIR_WRITE))
        status = FAIL(WEIR_EINVAL, "there is no access of kind %u", call->kind);
    if (UNLIKELY(status || !call->length))
        return status;
    if (transfer->operation != WEIR_FETCH)
        status =
            describe_buffer(call->origin_layout, call->origin, call->length, &transfer->origin);
    if (transfer->fetches && !status)
        status =
            describe_buffer(call->result_layout, call->result, call->length, &transfer->result);
    return status ? status : describe_target(call, transfer);
}

ASIDE static int open_ticket(const struct weir_transfer *call, struct transfer *transfer)
{
    if (!(call->flags & WEIR_REQUEST) ||
        call->flags & ~(WEIR_REQUEST | WEIR_QUIET | WEIR_USER_FLAGS) || call->reserved)
        return FAIL(WEIR_EINVAL, "an access does not take the flags %#x, or a reserved field",
                    call->flags);
    struct requests *requests = &transfer->member->peer->worker->requests;
    struct ticket *ticket = malloc(sizeof *ticket);
    struct request *request = ticket ? request_new(requests) : NULL;
    if (!request) {
        free(ticket);
        return FAIL(WEIR_ENOMEM, "out of memory for an access; let some complete");
    }
    request_describe(request, (enum weir_operation)call->kind, transfer->member->peer,
                     transfer->fetches ? call->result : call->origin, call->length, 0, 0,
                     call->flags, call->context);
    request->message_length = call->length;
    request->state = REQUEST_MOVING;
    *ticket = (struct ticket){.request = request, .pending = 1};
    transfer->ticket = ticket;
    return WEIR_OK;
}

int transfer_begin(struct weir_window *window, const struct weir_transfer *call,
                   struct transfer *transfer)
{
    int status = window_check_rank(window, call->rank);
    if (UNLIKELY(status))
        return status;
    transfer->member = &window->members[call->rank];
    transfer->ticket = NULL;
    if (UNLIKELY(status = describe(call, transfer)))
        return status;
    if (UNLIKELY(checker_is_present) && transfer->fetches)
        span_note_written(transfer->result, transfer->length);
    return call->flags || call->reserved ? open_ticket(call, transfer) : WEIR_OK;
}

/* In a fence's epoch the target is about to call, and messages cost less than system calls. */
static inline bool goes_directly(const struct member *member)
{
    return member->reach == REACH_MAPPED ||
           (member->reach == REACH_ATTACH && member->window->epochs.access != ACCESS_FENCE);
}

int transfer_step(struct transfer *transfer)
{
    struct member *member = transfer->member;
    /* A check that is under way refers to the transfer, so nothing may cut it short. */
    int status = transfer->checked || epoch_has_admitted(member) ? WEIR_OK : epoch_admit(member);
    if (UNLIKELY(status || !transfer->length))
        return status;
    if (goes_directly(member)) {
        member->window->stored |= transfer->kind != WEIR_READ;
        if (LIKELY((status = direct_transfer(transfer)) != WEIR_EUNREACHABLE))
            return status;
        member->reach = REACH_MESSAGES;
    }
    return remote_step(transfer);
}

void transfer_end(struct transfer *transfer, int status)
{
    if (LIKELY(!transfer->ticket))
        return;
    transfer->ticket->abandoned = status;
    ticket_end(transfer->ticket, WEIR_OK, NULL);
}
