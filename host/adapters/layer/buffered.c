/* The library gets each buffer too, for the communicators that are its own. */
#include "host/adapters/layer/buffered.h"

static struct send_buffer process_buffer;

static bool has_room(const struct send_buffer *buffer, size_t length)
{
    return buffer->attached && length <= buffer->size - buffer->used;
}

ASIDE int buffered_send(struct transfer transfer)
{
    int code = transfer_inject(&transfer, 0);
    if (code != NOT_SENT)
        return code;
    struct comm *comm = transfer.envelope.comm;
    struct send_buffer *buffer = comm->buffer.attached ? &comm->buffer : &process_buffer;
    /* An earlier send may have ended without the program's asking. */
    for (bool busy = true; busy;)
        busy = buffer->used && progress_poll();
    if (!has_room(buffer, transfer.data.length))
        return MPI_ERR_BUFFER;
    struct request *request = request_new(comm, false);
    if (!request)
        return MPI_ERR_NO_MEM;
    if ((code = transfer_send_copy(transfer, 0, buffer, request)))
        request_end(request, code);
    request_abandon(request);
    return code;
}

enum action { ATTACH, FLUSH, FLUSH_AT_ONCE, DETACH };

/*
 * Follows a call of the library's that gave `code`. `handle` is NULL for the process's buffer.
 * No message is in the program's memory, so a flush that must not block only clears the account.
 */
static int follow(int code, const MPI_Comm *handle, enum action action, size_t size)
{
    layer_enter();
    struct comm *comm = handle && !code ? comm_find(*handle) : NULL;
    struct send_buffer *buffer = comm ? &comm->buffer : handle || code ? NULL : &process_buffer;
    for (unsigned waited = 0; buffer && buffer->used && action != FLUSH_AT_ONCE; waited++)
        progress_turn(waited);
    if (buffer)
        *buffer =
            (struct send_buffer){action == ATTACH || (action != DETACH && buffer->attached),
                                 action == ATTACH ? size : buffer->size, 0, buffer->flushes + 1};
    layer_leave();
    return code;
}

static size_t room_in(const void *memory, MPI_Count size)
{
    return memory == MPI_BUFFER_AUTOMATIC ? SIZE_MAX : (size_t)size;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define FOLLOW(name, parameters, arguments, handle, action, size) \
    ENTRY(name, parameters) \
    { \
        return follow(THEIRS(name) arguments, handle, action, size); \
    }

#define BUFFER_CALLS(width, count_type) \
    FOLLOW(Buffer_attach##width, (void *memory, count_type size), (memory, size), \
           NULL, ATTACH, room_in(memory, size)) \
    FOLLOW(Buffer_detach##width, (void *memory, count_type *size), (memory, size), NULL, DETACH, 0) \
    FOLLOW(Comm_attach_buffer##width, (MPI_Comm comm, void *memory, count_type size), \
           (comm, memory, size), &comm, ATTACH, room_in(memory, size)) \
    FOLLOW(Comm_detach_buffer##width, (MPI_Comm comm, void *memory, count_type *size), \
           (comm, memory, size), &comm, DETACH, 0)
/* NOLINTEND(bugprone-macro-parentheses) */

BUFFER_CALLS(, int)
BUFFER_CALLS(_c, MPI_Count)
FOLLOW(Buffer_flush, (void), (), NULL, FLUSH, 0)
FOLLOW(Buffer_iflush, (MPI_Request *request), (request), NULL, FLUSH_AT_ONCE, 0)
FOLLOW(Comm_flush_buffer, (MPI_Comm comm), (comm), &comm, FLUSH, 0)
FOLLOW(Comm_iflush_buffer, (MPI_Comm comm, MPI_Request *request), (comm, request),
       &comm, FLUSH_AT_ONCE, 0)
/* clang-format on */
