/* MPI's sends, in every mode: blocking, immediate and persistent. A ready send is a standard one.
 */
#include "host/adapters/layer/buffered.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED };

static inline uint32_t flags_of(enum mode mode)
{
    return mode == SYNCHRONOUS ? WEIR_SYNCHRONOUS : 0;
}

/* NOT_SENT if the send needs a request. */
static inline int send_at_once(const struct transfer *transfer, enum mode mode)
{
    return mode == BUFFERED ? buffered_send(*transfer) : transfer_inject(transfer, flags_of(mode));
}

static inline int send_blocking(struct arguments given, MPI_Comm handle, enum mode mode)
{
    struct transfer transfer;
    layer_enter();
    struct comm *comm = comm_find(handle);
    int code = transfer_bind(&transfer, comm, given, false);
    if (LIKELY(!code) && UNLIKELY((code = send_at_once(&transfer, mode)) == NOT_SENT)) {
        struct request request = request_on_stack();
        code = transfer_await(&request, transfer_send(&transfer, flags_of(mode), &request));
    }
    return comm_leave(comm, code);
}

static inline int send_immediate(struct arguments given, MPI_Comm handle, enum mode mode,
                                 MPI_Request *result)
{
    struct transfer transfer;
    layer_enter();
    struct comm *comm = result ? comm_find(handle) : NULL;
    int code = transfer_bind(&transfer, comm, given, false);
    if (UNLIKELY(code))
        return comm_leave(comm, code);
    *result = handle_at_index(SENT_AT_ONCE);
    if ((code = send_at_once(&transfer, mode)) != NOT_SENT)
        return comm_leave(comm, code);
    struct request *request = request_new(comm, false);
    if (UNLIKELY(!request))
        return comm_leave(comm, MPI_ERR_NO_MEM);
    code = transfer_send(&transfer, flags_of(mode), request);
    return comm_leave(comm, request_issue(request, code, result));
}

static inline int start(struct persistent *persistent, struct request *request, enum mode mode)
{
    const int code = send_at_once(transfer_of(persistent), mode);
    if (code == NOT_SENT)
        return transfer_send(transfer_of(persistent), flags_of(mode), request);
    return code ? code : request_end(request, MPI_SUCCESS);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
#define PARAMETERS(count_type) \
    const void *buffer, count_type count, MPI_Datatype type, int rank, int tag, MPI_Comm comm
#define NAMES buffer, count, type, rank, tag, comm
#define GIVEN (struct arguments){buffer, count, type, rank, tag}, comm

#define IN_WIDTH(blocking, immediate, mode, width, count_type) \
    SERVE(blocking##width, (PARAMETERS(count_type)), (NAMES), send_blocking(GIVEN, mode)) \
    SERVE(immediate##width, (PARAMETERS(count_type), MPI_Request *request), (NAMES, request), \
          send_immediate(GIVEN, mode, request)) \
    SERVE(blocking##_init##width, (PARAMETERS(count_type), MPI_Request *request), \
          (NAMES, request), transfer_prepare(GIVEN, false, start_##blocking, request))

#define MODE(blocking, immediate, mode) \
    FLAT static int start_##blocking(struct persistent *persistent, struct request *request) \
    { \
        return start(persistent, request, mode); \
    } \
    IN_WIDTH(blocking, immediate, mode, , int) \
    IN_WIDTH(blocking, immediate, mode, _c, MPI_Count)
/* NOLINTEND(bugprone-macro-parentheses) */

MODE(Send, Isend, STANDARD)
MODE(Rsend, Irsend, STANDARD)
MODE(Ssend, Issend, SYNCHRONOUS)
MODE(Bsend, Ibsend, BUFFERED)
/* clang-format on */
