/* MPI's receives: blocking, immediate and persistent, by envelope or of a claimed message. */
#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/progress.h"
#include "host/adapters/ompi/request.h"

struct receive {
    struct data data;
    int rank, tag;
    ompi_communicator_t *communicator;
    weir_message claimed; /* zero for a receive by envelope */
};

static inline int post(const struct receive *receive, void *bytes, uint32_t flags, void *context)
{
    const size_t length = data_length(&receive->data);
    int status;
    if (receive->claimed) {
        status =
            weir_receive_claimed(pml.endpoint, receive->claimed, bytes, length, flags, context);
    } else {
        weir_peer peer;
        const int code = peer_of(receive->communicator, receive->rank, &peer);
        if (UNLIKELY(code))
            return code;
        status = weir_receive(pml.endpoint, peer, bytes, length,
                              wanted_tag_of(receive->communicator, receive->tag),
                              ignore_of(receive->tag), flags, context);
    }
    return LIKELY(!status) ? MPI_SUCCESS : error_of_call(status);
}

ASIDE static int post_described(struct receive receive, uint32_t flags, struct request *request)
{
    struct weir_buffer description;
    struct cursor *cursor;
    const int code = data_describe(&receive.data, &description, &cursor);
    request->held = cursor;
    return code ? code : post(&receive, &description, flags | WEIR_DESCRIBED, request);
}

static int cancel(ompi_request_t *request, int complete)
{
    (void)complete;
    if (REQUEST_COMPLETE(request))
        return OMPI_SUCCESS;
    const int status = weir_cancel(pml.endpoint, request);
    if (status && status != WEIR_ENOTFOUND)
        error_of_call(status);
    progress_once();
    return OMPI_SUCCESS;
}

/* The request has begun. The flag is WEIR_PATIENT if the program may yet cancel the receive. */
static inline int post_request(const struct receive *receive, uint32_t flags,
                               struct request *request)
{
    request->rank = receive->rank;
    const int code = LIKELY(data_is_contiguous(&receive->data))
                         ? post(receive, data_start(&receive->data), flags, request)
                         : post_described(*receive, flags, request);
    if (UNLIKELY(code))
        request_end(request, code);
    return code;
}

static inline int start(const struct receive *receive, uint32_t flags, ompi_request_t **result)
{
    struct request *request = request_new(receive->communicator, cancel);
    if (UNLIKELY(!request))
        return MPI_ERR_NO_MEM;
    const int code = post_request(receive, flags, request);
    if (UNLIKELY(code))
        request_release(request);
    *result = code ? MPI_REQUEST_NULL : &request->base;
    return code;
}

ASIDE static int receive_described(struct receive receive, ompi_status_public_t *status)
{
    struct waiter waiter = {status, MPI_SUCCESS, false, receive.rank};
    struct weir_buffer description;
    struct cursor *cursor;
    int code = data_describe(&receive.data, &description, &cursor);
    if (!code)
        code = post(&receive, &description, TO_WAITER | WEIR_DESCRIBED, &waiter);
    if (!code)
        code = progress_until(&waiter);
    cursor_close(cursor);
    return code;
}

static inline int receive_and_wait(const struct receive *receive, ompi_status_public_t *status)
{
    if (UNLIKELY(!data_is_contiguous(&receive->data)))
        return receive_described(*receive, status);
    struct waiter waiter = {status, MPI_SUCCESS, false, receive->rank};
    const int code = post(receive, data_start(&receive->data), TO_WAITER, &waiter);
    return UNLIKELY(code) ? code : progress_until(&waiter);
}

ASIDE FLAT static int receive_among_threads(struct receive receive, ompi_status_public_t *status)
{
    blocking_begin(receive.communicator);
    const int code = receive_and_wait(&receive, status);
    blocking_end(receive.communicator);
    return code;
}

FLAT int pml_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     ompi_communicator_t *communicator, ompi_status_public_t *status)
{
    const struct receive receive = {{buffer, count, type}, rank, tag, communicator, 0};
    return UNLIKELY(pml.threaded) ? receive_among_threads(receive, status)
                                  : receive_and_wait(&receive, status);
}

FLAT int pml_start_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                           ompi_communicator_t *communicator, ompi_request_t **result)
{
    progress_note_tag(tag);
    return start(&(struct receive){{buffer, count, type}, rank, tag, communicator, 0}, WEIR_PATIENT,
                 result);
}

/* A failure shows in the request's status, since MPI_Startall() drops what this returns. */
FLAT static int start_persistent(size_t count, ompi_request_t **handles)
{
    for (size_t i = 0; i < count; i++) {
        struct request *request = (struct request *)handles[i];
        const struct call *call = request->call;
        request_begin(request);
        post_request(&(struct receive){call->data, call->rank, call->tag,
                                       request->base.req_mpi_object.comm, 0},
                     WEIR_PATIENT, request);
    }
    return OMPI_SUCCESS;
}

int pml_prepare_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                        ompi_communicator_t *communicator, ompi_request_t **result)
{
    const struct call call = {{buffer, count, type}, .rank = rank, .tag = tag};
    return request_new_persistent(communicator, cancel, call, start_persistent, result);
}

static struct receive receive_of(const ompi_message_t *message, struct data data)
{
    return (struct receive){
        .data = data, .communicator = message->comm, .claimed = (uintptr_t)message->req_ptr};
}

static int drop_message(ompi_message_t **message, int code)
{
    OBJ_RELEASE((*message)->comm);
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    return code;
}

int pml_receive_claimed(void *buffer, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                        ompi_status_public_t *status)
{
    const struct receive receive = receive_of(*message, (struct data){buffer, count, type});
    return drop_message(message, receive_and_wait(&receive, status));
}

int pml_start_receive_claimed(void *buffer, size_t count, ompi_datatype_t *type,
                              ompi_message_t **message, ompi_request_t **result)
{
    const struct receive receive = receive_of(*message, (struct data){buffer, count, type});
    return drop_message(message, start(&receive, 0, result));
}
