/* Accesses through a window. */
#include "host/rma/window.h"

#include <inttypes.h>
#include <stdlib.h>

/* Within a node, two copies of this much cost less than a system call and a reply. */
enum { LONGEST_COPIED_PUT = 2 * TRANSPORT_MAX_PAYLOAD };

/* A put that waits for room on its connection. Its bytes stay in the caller's buffer. */
struct queued_put {
    struct outgoing outgoing;
    struct member *member;
    uint64_t offset;
    const char *buffer;
    size_t length;
};

int window_check_idle(const struct weir_window *window)
{
    if (UNLIKELY(!window->ranks))
        return FAIL(WEIR_EINVAL, "the window has no group; call weir_window_join() first");
    if (UNLIKELY(window->fence.phase != FENCE_IDLE))
        return FAIL(WEIR_EINVAL, "a fence is under way; call weir_fence_end() first");
    return WEIR_OK;
}

int window_check_rank(const struct weir_window *window, uint32_t rank)
{
    if (UNLIKELY(rank >= window->ranks))
        return FAIL(WEIR_EINVAL, "there is no rank %u in a window of %u", rank, window->ranks);
    return WEIR_OK;
}

ASIDE static int out_of_bounds(const struct member *member, uint64_t offset, size_t length)
{
    return FAIL(WEIR_EACCESS,
                "%zu bytes at offset %" PRIu64 " lie outside the %" PRIu64 " bytes of %s", length,
                offset, member->length, member_name(member).text);
}

static inline int check(const struct weir_window *window, uint32_t rank, uint64_t offset,
                        const void *buffer, size_t length)
{
    int status = window_check_idle(window);
    if (UNLIKELY(status || (status = window_check_rank(window, rank))))
        return status;
    if (UNLIKELY(window->shut))
        return FAIL(WEIR_EINVAL, "the last fence had WEIR_NOSUCCEED; start an epoch with another");
    if (UNLIKELY(!buffer && length))
        return FAIL(WEIR_EINVAL, "the buffer is NULL, and its length is %zu", length);
    const uint64_t size = window->members[rank].length;
    if (UNLIKELY(offset > size || length > size - offset))
        return out_of_bounds(&window->members[rank], offset, length);
    return WEIR_OK;
}

ASIDE int member_start(struct member *member, uint64_t offset, struct access *model)
{
    struct weir_window *window = member->window;
    struct access *access;
    model->flags |= RMA_WINDOW;
    model->peer = member->peer;
    model->key = member->key;
    model->offset = offset;
    model->member = member;
    const int status = access_create(window->region.rma, model, &access);
    if (status)
        return status;
    member_add_pending(member);
    window->blocking += !access->launched;
    member->copied += access_is_copied(access);
    window->copied += access_is_copied(access);
    if (access->ticket)
        access->ticket->pending++;
    /* What is attached may change, so a dynamic window hands out no keys. */
    if (member->direct && (model->type == RMA_WRITE || model->type == RMA_READ) &&
        window->flavor != WEIR_DYNAMIC)
        hoses_access(access);
    else
        access_request(access);
    return WEIR_OK;
}

ASIDE int window_take_error(struct weir_window *window)
{
    const int status = window->status;
    if (LIKELY(!status))
        return WEIR_OK;
    window->status = WEIR_OK;
    return FAIL(status, "%s", window->reason);
}

void member_send_kept(struct member *member, uint8_t flags)
{
    union rma_header header = member_header(member, RMA_PUT);
    header.flags |= flags;
    header.offset = member->kept_offset;
    channel_post_with(member->peer, &header, member->kept, member->kept_length, 0);
    member->kept_length = 0;
    member->kept_offset = 0;
}

static void end_queued_put(struct outgoing *outgoing, int status)
{
    struct member *member = ((struct queued_put *)outgoing)->member;
    free(outgoing);
    member_end_pending(member);
    if (status)
        member_note_error(member, status, channel_end_reason(member->peer));
}

static int send_queued_put(struct outgoing *outgoing, struct outbox *outbox)
{
    struct queued_put *put = (struct queued_put *)outgoing;
    while (put->length) {
        const size_t size = smaller(put->length, TRANSPORT_MAX_PAYLOAD);
        union rma_header header = member_header(put->member, RMA_PUT);
        header.offset = put->offset;
        const int status = connection_send(outbox->connection, &(union wire_header){header.raw},
                                           put->buffer, size, 0);
        if (status)
            return status;
        put->offset += size;
        put->buffer += size;
        put->length -= size;
    }
    end_queued_put(outgoing, WEIR_OK);
    return WEIR_OK;
}

/* It joins the outbox even if that is empty, and what fits then leaves at once. */
ASIDE static int queue_put(struct member *member, uint64_t offset, const char *buffer,
                           size_t length)
{
    static const struct outgoing_kind kind = {send_queued_put, end_queued_put};
    struct queued_put *put = malloc(sizeof *put);
    if (!put)
        return FAIL(WEIR_ENOMEM, "out of memory for a put; flush the window");
    *put = (struct queued_put){{NULL, &kind}, member, offset, buffer, length};
    member_add_pending(member);
    outbox_append(&member->peer->control, &put->outgoing);
    outbox_flush(&member->peer->control);
    return WEIR_OK;
}

void member_mark_written(struct member *member)
{
    struct weir_window *window = member->window;
    if (!member->written)
        window->written[window->written_count++] = member_rank(member);
    ASSERT(window->written_count < window->ranks);
    member->written = member->unconfirmed = true;
}

static int put_by_message(struct member *member, uint64_t offset, const char *buffer, size_t length)
{
    const int status = channel_connect(member->peer);
    if (UNLIKELY(status))
        return status;
    member_mark_written(member);
    if (member->kept_length)
        member_send_kept(member, 0);
    if (length <= sizeof member->kept) {
        copy_small(member->kept, buffer, length);
        member->kept_length = (uint8_t)length;
        member->kept_offset = offset;
        return WEIR_OK;
    }
    return queue_put(member, offset, buffer, length);
}

int member_put(struct member *member, uint64_t offset, const void *buffer, size_t length)
{
    if (!member->direct && length <= LONGEST_COPIED_PUT)
        return put_by_message(member, offset, buffer, length);
    if (member->direct)
        member_mark_written(member);
    return member_start(
        member, offset,
        &(struct access){.type = RMA_WRITE, .buffer = (char *)buffer, .length = length});
}

int window_put(struct weir_window *window, uint32_t rank, uint64_t offset, const void *buffer,
               size_t length)
{
    const int status = check(window, rank, offset, buffer, length);
    if (UNLIKELY(status || !length))
        return status;
    struct member *member = &window->members[rank];
    if (rank == window->rank) {
        memmove(window->region.base + offset, buffer, length);
        return WEIR_OK;
    }
    return member_put(member, offset, buffer, length);
}

ASIDE int window_get(struct weir_window *window, uint32_t rank, uint64_t offset, void *buffer,
                     size_t length)
{
    const int status = check(window, rank, offset, buffer, length);
    if (status || !length)
        return status;
    if (rank == window->rank) {
        memmove(buffer, window->region.base + offset, length);
        return WEIR_OK;
    }
    return member_start(&window->members[rank], offset,
                        &(struct access){.type = RMA_READ, .buffer = buffer, .length = length});
}

int window_accumulate(struct weir_window *window, uint32_t rank, uint64_t offset,
                      const struct weir_atomic_request *atomic)
{
    char operands[2 * WEIR_ATOMIC_SIZE];
    size_t bytes = 0;
    int status = atomic_check(atomic, &bytes);
    if (status || (status = check(window, rank, offset, atomic, bytes)) || !bytes)
        return status;
    struct access model = access_atomic(atomic, bytes, operands);
    if (rank != window->rank)
        return member_start(&window->members[rank], offset, &model);
    if (atomic->result)
        memmove(atomic->result, window->region.base + offset, bytes);
    atomic_apply(atomic->operation, atomic->type, window->region.base + offset, operands,
                 operands + bytes, bytes);
    return WEIR_OK;
}

/* Messages keep their order, so the reply to one more write vouches for the puts before it. */
static void confirm(struct member *member)
{
    if (!member->unconfirmed)
        return;
    struct access last = {.type = RMA_WRITE, .buffer = member->kept, .length = member->kept_length};
    const int status = member->direct ? WEIR_OK : member_start(member, member->kept_offset, &last);
    member->unconfirmed = false;
    member->kept_length = 0;
    if (status)
        member_note_error(member, status, weir_last_error());
}

int window_flush_begin(struct weir_window *window, uint32_t rank)
{
    int status = window_check_idle(window);
    if (status || (rank != WEIR_ALL_RANKS && (status = window_check_rank(window, rank))))
        return status;
    window->region.waiting_since = 0;
    if (rank != WEIR_ALL_RANKS)
        confirm(&window->members[rank]);
    for (uint32_t i = 0; rank == WEIR_ALL_RANKS && i < window->written_count; i++)
        confirm(&window->members[window->written[i]]);
    return WEIR_OK;
}

int window_flush_test(struct weir_window *window, uint32_t rank)
{
    if (rank == WEIR_ALL_RANKS ? window->pending : window->members[rank].pending)
        return 0;
    return window->status ? window_take_error(window) : 1;
}
