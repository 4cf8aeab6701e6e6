/* MPI's receives: blocking, immediate and persistent, by envelope or of a claimed message. */
#include "host/adapters/layer/transfer.h"

static inline int receive_and_wait(const struct transfer *transfer, MPI_Status *status)
{
    if (UNLIKELY(transfer->envelope.is_nobody)) {
        status_set_nobody(status);
        return MPI_SUCCESS;
    }
    struct request request = request_on_stack();
    const int code = transfer_await(&request, transfer_receive(transfer, 0, &request));
    request_describe(&request, status);
    return code;
}

static inline int receive_blocking(struct arguments given, MPI_Comm handle, MPI_Status *status)
{
    struct transfer transfer;
    layer_enter();
    struct comm *comm = status_is_valid(status) ? comm_find(handle) : NULL;
    const int code = transfer_bind(&transfer, comm, given, true);
    return comm_leave(comm, UNLIKELY(code) ? code : receive_and_wait(&transfer, status));
}

static inline int begin(const struct transfer *transfer, MPI_Request *result)
{
    if (UNLIKELY(transfer->envelope.is_nobody)) {
        *result = handle_at_index(FROM_NOBODY);
        return MPI_SUCCESS;
    }
    struct request *request = request_new(transfer->envelope.comm, true);
    if (UNLIKELY(!request))
        return MPI_ERR_NO_MEM;
    return request_issue(request, transfer_receive(transfer, WEIR_PATIENT, request), result);
}

static inline int receive_immediate(struct arguments given, MPI_Comm handle, MPI_Request *result)
{
    struct transfer transfer;
    layer_enter();
    struct comm *comm = result ? comm_find(handle) : NULL;
    const int code = transfer_bind(&transfer, comm, given, true);
    return comm_leave(comm, UNLIKELY(code) ? code : begin(&transfer, result));
}

FLAT static int start(struct persistent *persistent, struct request *request)
{
    const struct transfer *transfer = transfer_of(persistent);
    return transfer->envelope.is_nobody ? request_end(request, MPI_SUCCESS)
                                        : transfer_receive(transfer, WEIR_PATIENT, request);
}

/* It waits, unless there is a `result`. The library has never seen the message, so cannot judge. */
ASIDE static int receive_claimed(void *buffer, MPI_Count count, MPI_Datatype type,
                                 MPI_Message *handle, MPI_Status *status, MPI_Request *result)
{
    layer_enter();
    struct request *message = handle ? request_of(*handle) : NULL;
    if (!message || message->state != REQUEST_MESSAGE)
        return comm_leave(NULL, FORWARD);
    struct transfer transfer = {.envelope = {.comm = message->comm}, .claimed = message->message};
    int code = data_bind(&transfer.data, buffer, count, type);
    if (code == FORWARD)
        code = count < 0 ? MPI_ERR_COUNT : type_known(type) ? MPI_ERR_BUFFER : MPI_ERR_TYPE;
    if (code || (!result && !status_is_valid(status)))
        return comm_leave(message->comm, code ? code : MPI_ERR_ARG);
    code = result ? begin(&transfer, result) : receive_and_wait(&transfer, status);
    const struct fault fault = fault_of(message->comm, code);
    *handle = MPI_MESSAGE_NULL;
    request_recycle(message);
    layer_leave();
    return code ? fault_raise(fault) : MPI_SUCCESS;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define DATA(count_type) void *buffer, count_type count, MPI_Datatype type
#define PARAMETERS(count_type) DATA(count_type), int rank, int tag, MPI_Comm comm
#define NAMES buffer, count, type, rank, tag, comm
#define GIVEN (struct arguments){buffer, count, type, rank, tag}, comm

#define IN_WIDTH(width, count_type) \
    SERVE(Recv##width, (PARAMETERS(count_type), MPI_Status *status), (NAMES, status), \
          receive_blocking(GIVEN, status)) \
    SERVE(Irecv##width, (PARAMETERS(count_type), MPI_Request *request), (NAMES, request), \
          receive_immediate(GIVEN, request)) \
    SERVE(Recv_init##width, (PARAMETERS(count_type), MPI_Request *request), (NAMES, request), \
          transfer_prepare(GIVEN, true, start, request)) \
    SERVE(Mrecv##width, (DATA(count_type), MPI_Message *message, MPI_Status *status), \
          (buffer, count, type, message, status), \
          receive_claimed(buffer, count, type, message, status, NULL)) \
    SERVE(Imrecv##width, (DATA(count_type), MPI_Message *message, MPI_Request *request), \
          (buffer, count, type, message, request), \
          request ? receive_claimed(buffer, count, type, message, NULL, request) : FORWARD)
/* NOLINTEND(bugprone-macro-parentheses) */

IN_WIDTH(, int)
IN_WIDTH(_c, MPI_Count)
/* clang-format on */
