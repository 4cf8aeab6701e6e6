/* MPI's probes. A matched probe claims its message. */
#include "host/adapters/layer/transfer.h"

/* Without a wait, a peer that has closed is only one that has no message. */
static inline int search(const struct envelope *from, uint32_t flags, bool waits,
                         struct weir_completion *found)
{
    found->size = sizeof *found;
    for (unsigned waited = 0;; waited++) {
        const int hits = !waits && weir_is_idle(layer.endpoint)
                             ? 0
                             : weir_probe(layer.endpoint, from->peer, from->tag, from->ignore,
                                          flags | (waits ? 0 : WEIR_PATIENT), found);
        progress_end_turn(waited);
        if (hits || !waits)
            return hits;
    }
}

/* It waits, unless there is a `flag`. It claims if there is a `result`. */
static inline int probe(int rank, int tag, MPI_Comm handle, int *flag, MPI_Message *result,
                        MPI_Status *status)
{
    struct envelope from;
    struct weir_completion found;
    layer_enter();
    struct comm *comm = status_is_valid(status) ? comm_find(handle) : NULL;
    if (UNLIKELY(!comm || !envelope_bind(&from, comm, rank, tag, true) || from.is_nobody))
        return comm_leave(comm, FORWARD);
    /* Before the search: a message that has been claimed cannot be put back. */
    struct request *message = result ? request_new(comm, true) : NULL;
    if (UNLIKELY(result && !message))
        return comm_leave(comm, MPI_ERR_NO_MEM);
    /* Programs lean on a receive from their own rank ending at once, if a probe has found it. */
    if (UNLIKELY((uint32_t)rank == comm->rank))
        progress_poll();
    const int hits = search(&from, result ? WEIR_CLAIM : 0, !flag, &found);
    if (flag)
        *flag = hits > 0;
    if (hits > 0)
        status_set(status, (int)found.data, (int)found.tag, found.message_length, false);
    if (message && hits > 0) {
        message->state = REQUEST_MESSAGE;
        message->message = found.message;
        *result = handle_at_index(message->index);
    } else if (message) {
        request_recycle(message);
        *result = MPI_MESSAGE_NULL;
    }
    return comm_leave(comm, UNLIKELY(hits < 0) ? error_of_call(hits) : MPI_SUCCESS);
}

/* clang-format off */
SERVE(Probe, (int rank, int tag, MPI_Comm comm, MPI_Status *status), (rank, tag, comm, status),
      probe(rank, tag, comm, NULL, NULL, status))
SERVE(Iprobe, (int rank, int tag, MPI_Comm comm, int *flag, MPI_Status *status),
      (rank, tag, comm, flag, status), flag ? probe(rank, tag, comm, flag, NULL, status) : FORWARD)
SERVE(Mprobe, (int rank, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status),
      (rank, tag, comm, message, status),
      message ? probe(rank, tag, comm, NULL, message, status) : FORWARD)
SERVE(Improbe, (int rank, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status *status),
      (rank, tag, comm, flag, message, status),
      flag && message ? probe(rank, tag, comm, flag, message, status) : FORWARD)
/* clang-format on */
