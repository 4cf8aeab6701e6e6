/* MPI's sends, in every mode: blocking, immediate and persistent. */
#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/progress.h"
#include "host/adapters/ompi/request.h"

enum { NOT_SENT = -1 }; /* beside MPI's error codes */

struct send {
    struct data data;
    int rank, tag;
    mca_pml_base_send_mode_t mode;
    ompi_communicator_t *communicator;
};

static inline int post(const struct send *send, const void *bytes, uint32_t flags, void *context)
{
    weir_peer peer;
    const int code = peer_of(send->communicator, send->rank, &peer);
    if (UNLIKELY(code))
        return code;
    const size_t length = data_length(&send->data);
    if (UNLIKELY(send->mode == MCA_PML_BASE_SEND_SYNCHRONOUS))
        flags |= WEIR_SYNCHRONOUS;
    flags |= send_buffering(length, flags);
    const int status =
        weir_send(pml.endpoint, peer, bytes, length, tag_of(send->communicator, send->tag),
                  (uint64_t)send->communicator->c_my_rank, flags, context);
    if (LIKELY(!status) || (flags & WEIR_INJECT && send_may_be_dropped(status, length, flags)))
        return MPI_SUCCESS;
    ASSERT(status != WEIR_EAGAIN || flags & WEIR_INJECT);
    return status == WEIR_EAGAIN ? NOT_SENT : error_of_call(status);
}

ASIDE static int post_described(struct send send, uint32_t flags, void *context, void **held)
{
    struct weir_buffer description;
    struct cursor *cursor;
    const int code = data_describe(&send.data, &description, &cursor);
    *held = cursor;
    return code ? code : post(&send, &description, flags | WEIR_DESCRIBED, context);
}

/* It may leave a cursor in `held`, to be closed when the send is over. */
static inline int post_data(const struct send *send, uint32_t flags, void *context, void **held)
{
    return LIKELY(data_is_contiguous(&send->data))
               ? post(send, data_start(&send->data), flags, context)
               : post_described(*send, flags, context, held);
}

ASIDE static int inject_described(struct send send)
{
    void *cursor;
    const int code = post_described(send, WEIR_INJECT, NULL, &cursor);
    cursor_close(cursor);
    return code;
}

/* A short send is over when Weir has taken it. Returns NOT_SENT for any other, or a full queue. */
static inline int inject(const struct send *send)
{
    if (data_length(&send->data) > WEIR_INJECT_SIZE || send->mode == MCA_PML_BASE_SEND_SYNCHRONOUS)
        return NOT_SENT;
    return LIKELY(data_is_contiguous(&send->data))
               ? post(send, data_start(&send->data), WEIR_INJECT, NULL)
               : inject_described(*send);
}

/* Takes room in the attached buffer. A failed attempt makes progress, which may free some. */
static int reserve(struct request *request, size_t length)
{
    request->held = mca_pml_base_bsend_request_alloc_buf(larger(length, 1));
    if (!request->held) {
        progress_settle();
        request->held = mca_pml_base_bsend_request_alloc_buf(larger(length, 1));
    }
    request->buffered = request->held != NULL;
    return request->buffered ? MPI_SUCCESS : MPI_ERR_BUFFER;
}

ASIDE static int post_buffered(struct send send, struct request *request)
{
    const int code = reserve(request, data_length(&send.data));
    if (code)
        return code;
    data_pack(&send.data, request->held);
    return post(&send, request->held, 0, request);
}

/* The request has begun, and ends here after an error. */
static inline int post_request(const struct send *send, struct request *request)
{
    request->rank = send->rank;
    const int code = UNLIKELY(send->mode == MCA_PML_BASE_SEND_BUFFERED)
                         ? post_buffered(*send, request)
                         : post_data(send, 0, request, &request->held);
    if (UNLIKELY(code))
        request_end(request, code);
    return code;
}

/*
 * A buffered send goes on with nobody waiting for it, so it yields the completed request. No send
 * is ever cancelled: it completes as usual, which MPI allows.
 */
ASIDE FLAT static int start(struct send send, ompi_request_t **result)
{
    struct request *request = request_new(send.communicator, NULL);
    if (!request)
        return MPI_ERR_NO_MEM;
    const int code = post_request(&send, request);
    *result = &request->base;
    if (code || send.mode == MCA_PML_BASE_SEND_BUFFERED) {
        request_release(request);
        *result = code ? MPI_REQUEST_NULL : &ompi_request_empty;
    }
    return code;
}

ASIDE static int send_and_wait(struct send send)
{
    ompi_request_t *completed;
    if (send.mode == MCA_PML_BASE_SEND_BUFFERED)
        return start(send, &completed);
    struct waiter waiter = {MPI_STATUS_IGNORE, MPI_SUCCESS, false, send.rank};
    void *cursor = NULL;
    blocking_begin(send.communicator);
    int code = post_data(&send, TO_WAITER, &waiter, &cursor);
    if (!code)
        code = progress_until(&waiter);
    blocking_end(send.communicator);
    cursor_close(cursor);
    return code;
}

FLAT int pml_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                  mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator)
{
    const struct send send = {{(void *)buffer, count, type}, rank, tag, mode, communicator};
    const int code = inject(&send);
    return LIKELY(code != NOT_SENT) ? code : send_and_wait(send);
}

FLAT int pml_start_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                        mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator,
                        ompi_request_t **result)
{
    const struct send send = {{(void *)buffer, count, type}, rank, tag, mode, communicator};
    progress_note_tag(tag);
    *result = &ompi_request_empty;
    const int code = inject(&send);
    return LIKELY(code != NOT_SENT) ? code : start(send, result);
}

/* A failure shows in the request's status, since MPI_Startall() drops what this returns. */
FLAT static int start_persistent(size_t count, ompi_request_t **handles)
{
    for (size_t i = 0; i < count; i++) {
        struct request *request = (struct request *)handles[i];
        const struct call *call = request->call;
        const struct send send = {call->data, call->rank, call->tag, call->mode,
                                  request->base.req_mpi_object.comm};
        ompi_request_t *completed;
        int code = inject(&send);
        if (code == NOT_SENT && send.mode == MCA_PML_BASE_SEND_BUFFERED)
            code = start(send, &completed);
        if (code != NOT_SENT) {
            request_begin_and_end(request, code);
        } else {
            request_begin(request);
            post_request(&send, request);
        }
    }
    return OMPI_SUCCESS;
}

int pml_prepare_send(const void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     mca_pml_base_send_mode_t mode, ompi_communicator_t *communicator,
                     ompi_request_t **result)
{
    const struct call call = {{(void *)buffer, count, type}, rank, tag, mode};
    return request_new_persistent(communicator, NULL, call, start_persistent, result);
}
