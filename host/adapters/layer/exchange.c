/* A send and a receive in one call. */
#include "host/adapters/layer/transfer.h"

struct exchange {
    struct transfer send, receive;
    bool replaces; /* both use one buffer */
};

static inline int bind(struct exchange *exchange, struct comm *comm, struct arguments send,
                       struct arguments receive)
{
    const int code = transfer_bind(&exchange->send, comm, send, false);
    return UNLIKELY(code) ? code : transfer_bind(&exchange->receive, comm, receive, true);
}

/* The send comes first: it is the one that a peer waits for, and a replace needs its copy made. */
static inline void begin_send(const struct exchange *exchange, struct request *request)
{
    const struct transfer *send = &exchange->send;
    int code = transfer_inject(send, 0);
    if (LIKELY(!code)) {
        request->state = REQUEST_DONE;
        return;
    }
    if (code == NOT_SENT)
        code = exchange->replaces ? transfer_send_copy(*send, 0, NULL, request)
                                  : transfer_send(send, 0, request);
    if (UNLIKELY(code))
        request_end(request, code);
}

static inline void begin_receive(const struct exchange *exchange, const struct request *send,
                                 struct request *request)
{
    if (UNLIKELY(exchange->receive.envelope.is_nobody || send->code)) {
        request_end(request, MPI_SUCCESS);
        return;
    }
    const int code = transfer_receive(&exchange->receive, 0, request);
    if (UNLIKELY(code))
        request_end(request, code);
}

static inline int exchange_blocking(struct arguments send, struct arguments receive, bool replaces,
                                    MPI_Comm handle, MPI_Status *status)
{
    struct exchange exchange;
    exchange.replaces = replaces;
    layer_enter();
    struct comm *comm = status_is_valid(status) ? comm_find(handle) : NULL;
    const int code = bind(&exchange, comm, send, receive);
    if (UNLIKELY(code))
        return comm_leave(comm, code);
    struct request sending = request_on_stack(), receiving = request_on_stack();
    begin_send(&exchange, &sending);
    begin_receive(&exchange, &sending, &receiving);
    progress_until(&receiving);
    progress_until(&sending);
    request_describe(&receiving, status);
    return comm_leave(comm, receiving.code ? receiving.code : sending.code);
}

ASIDE static int exchange_immediate(struct arguments send, struct arguments receive, bool replaces,
                                    MPI_Comm handle, MPI_Request *result)
{
    struct exchange exchange = {.replaces = replaces};
    layer_enter();
    struct comm *comm = result ? comm_find(handle) : NULL;
    const int code = bind(&exchange, comm, send, receive);
    if (code)
        return comm_leave(comm, code);
    struct request *whole = request_new(comm, false);
    struct request *sending = whole ? request_new(comm, false) : NULL;
    struct request *receiving = sending ? request_new(comm, true) : NULL;
    if (!receiving) {
        if (sending)
            request_recycle(sending);
        if (whole)
            request_recycle(whole);
        return comm_leave(comm, MPI_ERR_NO_MEM);
    }
    begin_send(&exchange, sending);
    begin_receive(&exchange, sending, receiving);
    request_join(sending, whole);
    request_join(receiving, whole);
    if (!whole->parts)
        whole->state = REQUEST_DONE;
    return comm_leave(comm, request_issue(whole, MPI_SUCCESS, result));
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define EXCHANGE(name, width, count_type, serve, end_type) \
    SERVE(name##width, \
          (const void *out, count_type out_count, MPI_Datatype out_type, int to, int out_tag, \
           void *in, count_type in_count, MPI_Datatype in_type, int from, int in_tag, \
           MPI_Comm comm, end_type *end), \
          (out, out_count, out_type, to, out_tag, in, in_count, in_type, from, in_tag, comm, end), \
          serve((struct arguments){out, out_count, out_type, to, out_tag}, \
                (struct arguments){in, in_count, in_type, from, in_tag}, false, comm, end)) \
    SERVE(name##_replace##width, \
          (void *buffer, count_type count, MPI_Datatype type, int to, int out_tag, int from, \
           int in_tag, MPI_Comm comm, end_type *end), \
          (buffer, count, type, to, out_tag, from, in_tag, comm, end), \
          serve((struct arguments){buffer, count, type, to, out_tag}, \
                (struct arguments){buffer, count, type, from, in_tag}, true, comm, end))
/* NOLINTEND(bugprone-macro-parentheses) */

EXCHANGE(Sendrecv, , int, exchange_blocking, MPI_Status)
EXCHANGE(Sendrecv, _c, MPI_Count, exchange_blocking, MPI_Status)
EXCHANGE(Isendrecv, , int, exchange_immediate, MPI_Request)
EXCHANGE(Isendrecv, _c, MPI_Count, exchange_immediate, MPI_Request)
/* clang-format on */
