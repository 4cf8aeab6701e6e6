/* The target's side of a request: check it whole, carry it out, and reply. */
#include <stdlib.h>

#include "host/base/copy.h"
#include "host/rma/rma.h"

struct errand {
    struct transport_operation operation;
    struct weir_region *region;
    struct peer *peer;
    uint32_t id;
};

static void reply(struct peer *peer, uint32_t id, enum refusal refusal, size_t moved,
                  const void *data)
{
    const union rma_header header = {
        .type = RMA_REPLY, .form = (uint8_t)refusal, .id = id, .offset = refusal ? 0 : moved};
    rma_post(peer, &header, data, data ? header.offset : 0);
}

static void serve_write(struct weir_region *region, struct peer *peer,
                        const union rma_header *header, const void *payload, size_t length)
{
    char *place;
    const enum refusal refusal =
        region_locate(region, header->offset, length, WEIR_WRITABLE, &place);
    if (!refusal)
        copy_bytes(place, payload, length);
    reply(peer, header->id, refusal, length, NULL);
}

static void errand_done(struct transport_operation *operation, int status)
{
    struct errand *errand = (struct errand *)operation;
    if (operation->region)
        memory_release(errand->peer->path->memory, operation->region);
    errand->region->moving--;
    if (!status) /* otherwise the connection is ending, and that tells the origin */
        reply(errand->peer, errand->id, ACCEPTED, operation->length, NULL);
    free(errand);
}

/* A reply that has moved nothing asks for a piece in a message. */
static void move(struct weir_region *region, struct peer *peer, const union rma_header *header,
                 const struct rma_extent *extent, char *place)
{
    const bool reads = header->flags & RMA_READS;
    struct transport *transport = peer->connection->transport;
    const struct transport_region *loan = NULL;
    size_t length = smaller(extent->lent, extent->length);
    struct errand *errand = length ? malloc(sizeof *errand) : NULL;
    int status = errand ? WEIR_OK : WEIR_ENOMEM;
    if (!status && transport->pins)
        status = borrow_piece(peer->path->memory, place, &length, reads ? 0 : TRANSPORT_LOCAL_WRITE,
                              &loan);
    if (status) {
        free(errand);
        reply(peer, header->id, status == WEIR_EACCESS ? REFUSED_MEMORY : ACCEPTED, 0, NULL);
        return;
    }
    *errand = (struct errand){{.done = errand_done,
                               .kind = reads ? TRANSPORT_WRITE : TRANSPORT_READ,
                               .local = place,
                               .region = loan,
                               .length = length,
                               .remote = extent->address,
                               .key = extent->key},
                              region,
                              peer,
                              header->id};
    region->moving++;
    transport->ops->submit(peer->connection, &errand->operation);
}

static void serve_extent(struct weir_region *region, struct peer *peer,
                         const union rma_header *header, const void *payload)
{
    struct rma_extent extent;
    memcpy(&extent, payload, sizeof extent);
    const bool reads = header->type == RMA_READ || header->flags & RMA_READS;
    char *place = NULL;
    const enum refusal refusal = region_locate(region, header->offset, extent.length,
                                               reads ? WEIR_READABLE : WEIR_WRITABLE, &place);
    if (refusal || header->type == RMA_READ)
        reply(peer, header->id, refusal, smaller(extent.length, TRANSPORT_MAX_PAYLOAD), place);
    else
        move(region, peer, header, &extent, place);
}

static void serve_atomic(struct weir_region *region, struct peer *peer,
                         const union rma_header *header, const void *payload, size_t length)
{
    const uint32_t operation = header->type - RMA_ATOMIC;
    const size_t element = weir_atomic_element(operation, header->form);
    const size_t bytes = length / atomic_vectors(operation);
    if (!element || length % (element * atomic_vectors(operation)) || bytes > WEIR_ATOMIC_SIZE) {
        peer_reject(peer, "a malformed atomic");
        return;
    }
    const bool reads = header->flags & RMA_READS;
    const uint32_t rights =
        (reads ? WEIR_READABLE : 0) | (operation == WEIR_FETCH ? 0 : WEIR_WRITABLE);
    char *place, before[WEIR_ATOMIC_SIZE];
    const enum refusal refusal = region_locate(region, header->offset, bytes, rights, &place);
    if (!refusal) {
        copy_bytes(before, place, bytes);
        atomic_apply(operation, header->form, place, payload, bytes);
    }
    reply(peer, header->id, refusal, bytes, reads && !refusal ? before : NULL);
}

void serve_request(struct weir_region *region, struct peer *peer, const union rma_header *header,
                   const void *payload, size_t length)
{
    const bool has_extent = header->type == RMA_READ || header->type == RMA_OFFER;
    if (header->type == RMA_WRITE)
        serve_write(region, peer, header, payload, length);
    else if (header->type >= RMA_ATOMIC)
        serve_atomic(region, peer, header, payload, length);
    else if (has_extent && length == sizeof(struct rma_extent))
        serve_extent(region, peer, header, payload);
    else
        peer_reject(peer, "a malformed access");
}
