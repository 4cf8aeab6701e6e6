/* MPI's probes. A matched probe claims its message. */
#include "host/adapters/ompi/peers.h"
#include "host/adapters/ompi/request.h"

struct probe {
    int rank, tag;
    ompi_communicator_t *communicator;
    bool claims, waits;
};

/* Without a wait, a peer that has closed is only one that has no message. */
static int search(const struct probe *probe, int *matched, struct weir_completion *found)
{
    weir_peer peer;
    const int code = peer_of(probe->communicator, probe->rank, &peer);
    if (code)
        return code;
    const uint32_t flags =
        WEIR_NO_PROGRESS | (probe->claims ? WEIR_CLAIM : 0) | (probe->waits ? 0 : WEIR_PATIENT);
    for (bool is_last = false;; is_last = !probe->waits) {
        const int hits =
            weir_probe(pml.endpoint, peer, wanted_tag_of(probe->communicator, probe->tag),
                       ignore_of(probe->tag), flags, found);
        if (hits < 0)
            return error_of_call(hits);
        *matched = hits > 0;
        if (*matched || is_last)
            return MPI_SUCCESS;
        opal_progress();
    }
}

static int look(const struct probe *probe, int *matched, struct weir_completion *found,
                ompi_status_public_t *status)
{
    *matched = false;
    found->size = sizeof *found;
    const int code = search(probe, matched, found);
    if (!*matched)
        return code;
    found->length = found->message_length;
    return status_fill(status, found);
}

static int claim(const struct probe *probe, int *matched, ompi_message_t **result,
                 ompi_status_public_t *status)
{
    /* Before the search: a message that has been claimed cannot be put back. */
    ompi_message_t *message = ompi_message_alloc();
    *result = MPI_MESSAGE_NULL;
    if (!message)
        return error_out_of_memory("a matched probe");
    struct weir_completion found;
    const int code = look(probe, matched, &found, status);
    if (!*matched) {
        ompi_message_return(message);
        return code;
    }
    message->comm = probe->communicator;
    OBJ_RETAIN(message->comm);
    message->req_ptr = (void *)(uintptr_t)found.message;
    message->peer = (int)found.data;
    message->count = found.message_length;
    *result = message;
    return code;
}

int pml_try_probe(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                  ompi_status_public_t *status)
{
    struct weir_completion found;
    return look(&(struct probe){rank, tag, communicator, false, false}, matched, &found, status);
}

int pml_probe(int rank, int tag, ompi_communicator_t *communicator, ompi_status_public_t *status)
{
    struct weir_completion found;
    int matched;
    return look(&(struct probe){rank, tag, communicator, false, true}, &matched, &found, status);
}

int pml_try_claim(int rank, int tag, ompi_communicator_t *communicator, int *matched,
                  ompi_message_t **message, ompi_status_public_t *status)
{
    return claim(&(struct probe){rank, tag, communicator, true, false}, matched, message, status);
}

int pml_claim(int rank, int tag, ompi_communicator_t *communicator, ompi_message_t **message,
              ompi_status_public_t *status)
{
    int matched;
    return claim(&(struct probe){rank, tag, communicator, true, true}, &matched, message, status);
}
