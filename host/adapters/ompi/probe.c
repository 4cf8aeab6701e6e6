/* MPI's probes. A matched probe claims its message. */
#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/progress.h"
#include "host/adapters/ompi/request.h"
#include "host/adapters/ompi/turns.h"

struct probe {
    int rank, tag;
    ompi_communicator_t *communicator;
};

enum { POLL_FIRST = -1 }; /* beside MPI's error codes */

/* Without a wait, a peer that has closed is only one that has no message. */
static inline int look(const struct probe *probe, uint32_t flags, int *matched,
                       struct weir_completion *found)
{
    weir_peer peer;
    *matched = false;
    const int code = peer_of(probe->communicator, probe->rank, &peer);
    if (UNLIKELY(code))
        return code;
    found->size = sizeof *found;
    const int hits = weir_probe(pml.endpoint, peer, wanted_tag_of(probe->communicator, probe->tag),
                                ignore_of(probe->tag), flags, found);
    if (UNLIKELY(hits < 0))
        return hits == WEIR_EAGAIN ? POLL_FIRST : error_of_call(hits);
    *matched = hits;
    return MPI_SUCCESS;
}

/* Weir's probe makes its own progress, and so can leave the message where it has arrived. */
static inline int look_once(const struct probe *probe, uint32_t flags, int *matched,
                            struct weir_completion *found)
{
    const int code = look(probe, flags | WEIR_PATIENT | WEIR_POLL_FIRST, matched, found);
    if (LIKELY(code != POLL_FIRST) && (code || *matched || LIKELY(!progress_is_round_owed())))
        return code;
    opal_progress();
    return MPI_SUCCESS;
}

static int look_until_found(const struct probe *probe, uint32_t flags, int *matched,
                            struct weir_completion *found)
{
    flags |= WEIR_NO_PROGRESS;
    int code = look(probe, flags, matched, found);
    struct turn turn = turn_begin();
    while (!code && !*matched) {
        turn_progress(&turn);
        code = look(probe, flags, matched, found);
    }
    turn_end(&turn);
    return code;
}

static inline int report(struct weir_completion *found, ompi_status_public_t *status)
{
    found->length = found->message_length;
    return status_fill(status, found);
}

ASIDE FLAT static int try_probe(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                                ompi_status_public_t *status)
{
    struct weir_completion found;
    const int code = look_once(&(struct probe){rank, tag, communicator}, 0, matched, &found);
    return *matched ? report(&found, status) : code;
}

FLAT int pml_try_probe(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                       ompi_status_public_t *status)
{
    if (!progress_is_idle())
        return try_probe(rank, tag, communicator, matched, status);
    *matched = false;
    return MPI_SUCCESS;
}

int pml_probe(int rank, int tag, ompi_communicator_t *communicator, ompi_status_public_t *status)
{
    struct weir_completion found;
    int matched;
    blocking_begin(communicator);
    const int code =
        look_until_found(&(struct probe){rank, tag, communicator}, 0, &matched, &found);
    blocking_end(communicator);
    return matched ? report(&found, status) : code;
}

ASIDE static int claim(struct probe probe, bool waits, int *matched, ompi_message_t **result,
                       ompi_status_public_t *status)
{
    /* Before the search: a message that has been claimed cannot be put back. */
    ompi_message_t *message = ompi_message_alloc();
    *matched = false;
    if (!message)
        return error_out_of_memory("a matched probe");
    struct weir_completion found;
    const int code = waits ? look_until_found(&probe, WEIR_CLAIM, matched, &found)
                           : look_once(&probe, WEIR_CLAIM, matched, &found);
    if (!*matched) {
        ompi_message_return(message);
        return code;
    }
    message->comm = probe.communicator;
    OBJ_RETAIN(message->comm);
    message->req_ptr = (void *)(uintptr_t)found.message;
    message->peer = (int)found.data;
    message->count = found.message_length;
    *result = message;
    return report(&found, status);
}

/* A loop that finds nothing allocates nothing. */
FLAT int pml_try_claim(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                       ompi_message_t **message, ompi_status_public_t *status)
{
    static THREAD_LOCAL bool has_missed;
    const struct probe probe = {rank, tag, communicator};
    *message = MPI_MESSAGE_NULL;
    if (has_missed) {
        *matched = false;
        if (progress_is_idle())
            return MPI_SUCCESS;
        struct weir_completion found;
        const int code = look_once(&probe, 0, matched, &found);
        if (!*matched)
            return code;
    }
    const int code = claim(probe, false, matched, message, status);
    has_missed = !*matched;
    return code;
}

int pml_claim(int rank, int tag, ompi_communicator_t *communicator, ompi_message_t **message,
              ompi_status_public_t *status)
{
    int matched;
    *message = MPI_MESSAGE_NULL;
    blocking_begin(communicator);
    const int code =
        claim((struct probe){rank, tag, communicator}, true, &matched, message, status);
    blocking_end(communicator);
    return code;
}
