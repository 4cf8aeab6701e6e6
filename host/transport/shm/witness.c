/*
 * Peers that are known but not connected. A segment ends with its last user, and with it the word
 * that says whether its owner closed. So a witness keeps the segment's header mapped, until the
 * peer is connected or has ended. A dead peer's pages last as long as that, and are not kept for
 * long.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "host/transport/shm/internal.h"

enum { WITNESSES_PER_REVIEW = 64 };

struct shm_witness {
    TAILQ_ENTRY(shm_witness) link;
    struct shm_segment *header; /* NULL once there is a verdict */
    int verdict;
};

static struct shm_witnesses *list_of(struct shm_transport *transport,
                                     const struct shm_witness *witness)
{
    return witness->header ? &transport->witnesses : &transport->verdicts;
}

static void release(struct shm_witness *witness)
{
    if (witness->header)
        munmap(witness->header, SHM_HEADER_BYTES);
    witness->header = NULL;
}

void witness_open(struct transport *base, const struct transport_contact *contact)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    const uint64_t identity = contact->identity;
    uint64_t known;
    if (identity == base->contact.identity ||
        map_get(transport->connections_by_identity, identity, &known) ||
        map_get(transport->witnesses_by_identity, identity, &known))
        return;
    struct shm_witness *witness = calloc(1, sizeof *witness);
    if (!witness)
        return;
    /* Whatever goes wrong here goes wrong again in connect(), which reports it. */
    if (segment_observe(segment_of(contact), identity, &witness->header) ||
        map_put(&transport->witnesses_by_identity, identity, (uintptr_t)witness)) {
        release(witness);
        free(witness);
        return;
    }
    TAILQ_INSERT_TAIL(&transport->witnesses, witness, link);
}

int witness_verdict(struct shm_transport *transport, uint64_t identity)
{
    uint64_t found;
    if (!map_get(transport->witnesses_by_identity, identity, &found))
        return WEIR_OK;
    const struct shm_witness *witness = pointer_to(found);
    ASSERT(!witness->header != !witness->verdict);
    return fate_error(witness->verdict);
}

static void destroy(struct shm_transport *transport, struct shm_witness *witness)
{
    struct shm_witnesses *list = list_of(transport, witness);
    TAILQ_REMOVE(list, witness, link);
    release(witness);
    free(witness);
}

void witness_dismiss(struct shm_transport *transport, uint64_t identity)
{
    uint64_t found;
    if (map_take(transport->witnesses_by_identity, identity, &found))
        destroy(transport, pointer_to(found));
}

void witnesses_review(struct shm_transport *transport)
{
    const struct shm_witness *last = TAILQ_LAST(&transport->witnesses, shm_witnesses);
    for (int count = 0; last && count < WITNESSES_PER_REVIEW; count++) {
        struct shm_witness *witness = TAILQ_FIRST(&transport->witnesses);
        TAILQ_REMOVE(&transport->witnesses, witness, link);
        if ((witness->verdict = segment_fate(witness->header)))
            release(witness);
        struct shm_witnesses *list = list_of(transport, witness);
        TAILQ_INSERT_TAIL(list, witness, link);
        if (witness == last)
            break;
    }
}

void witnesses_close(struct shm_transport *transport)
{
    TAILQ_CONCAT(&transport->verdicts, &transport->witnesses, link);
    for (struct shm_witness *witness = TAILQ_FIRST(&transport->verdicts), *next; witness;
         witness = next) {
        next = TAILQ_NEXT(witness, link);
        release(witness);
        free(witness);
    }
    table_destroy(transport->witnesses_by_identity);
}
