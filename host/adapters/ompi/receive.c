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

/* The flag is WEIR_PATIENT unless the call blocks: a program may yet cancel any other receive. */
static inline int begin(const struct receive *receive, uint32_t flags, struct request *request)
{
    request_begin(request);
    const int code = LIKELY(data_is_contiguous(&receive->data))
                         ? post(receive, data_start(&receive->data), flags, request)
                         : post_described(*receive, flags, request);
    if (UNLIKELY(code))
        request_end(request, code);
    return code;
}

static inline int start(const struct receive *receive, uint32_t flags, ompi_request_t **result)
{
    struct request *request = request_new(receive->communicator, false);
    if (UNLIKELY(!request))
        return MPI_ERR_NO_MEM;
    const int code = begin(receive, flags, request);
    if (UNLIKELY(code))
        request_release(request);
    *result = code ? MPI_REQUEST_NULL : &request->base;
    return code;
}

ASIDE static int start_and_wait(struct receive receive, ompi_status_public_t *status)
{
    ompi_request_t *request;
    const int code = start(&receive, 0, &request);
    return code ? code : request_await((struct request *)request, status);
}

static inline int receive_and_wait(const struct receive *receive, ompi_status_public_t *status)
{
    if (UNLIKELY(pml.threaded || !data_is_contiguous(&receive->data)))
        return start_and_wait(*receive, status);
    struct waiter waiter = {status, MPI_SUCCESS, false};
    const int code = post(receive, data_start(&receive->data), TO_WAITER, &waiter);
    return UNLIKELY(code) ? code : progress_until(&waiter);
}

FLAT int pml_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                     ompi_communicator_t *communicator, ompi_status_public_t *status)
{
    return receive_and_wait(&(struct receive){{buffer, count, type}, rank, tag, communicator, 0},
                            status);
}

FLAT int pml_start_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                           ompi_communicator_t *communicator, ompi_request_t **result)
{
    return start(&(struct receive){{buffer, count, type}, rank, tag, communicator, 0}, WEIR_PATIENT,
                 result);
}

/* A failure shows in the request's status, since MPI_Startall() drops what this returns. */
static int start_persistent(size_t count, ompi_request_t **handles)
{
    for (size_t i = 0; i < count; i++) {
        struct request *request = (struct request *)handles[i];
        const struct call *call = request->call;
        begin(&(struct receive){call->data, call->rank, call->tag,
                                request->base.req_mpi_object.comm, 0},
              WEIR_PATIENT, request);
    }
    return OMPI_SUCCESS;
}

int pml_prepare_receive(void *buffer, size_t count, ompi_datatype_t *type, int rank, int tag,
                        ompi_communicator_t *communicator, ompi_request_t **result)
{
    const struct call call = {{buffer, count, type}, .rank = rank, .tag = tag};
    return request_new_persistent(communicator, false, call, start_persistent, result);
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
