/* The target's side of a request: check it whole, carry it out, and reply. */
#include <stdlib.h>

#include "host/base/copy.h"
#include "host/rma/access.h"

/* The transport operation that carries out a rendezvous. */
struct rendezvous {
    struct transport_operation operation;
    struct weir_region *region;
    struct peer *peer;
    uint32_t id;
};

void serve_reply(struct peer *peer, uint32_t id, enum refusal refusal, size_t moved,
                 const void *data)
{
    const union rma_header header = {
        .type = RMA_REPLY, .form = (uint8_t)refusal, .id = id, .offset = refusal ? 0 : moved};
    channel_post(peer, &header, data, data ? header.offset : 0);
}

static void serve_write(struct weir_region *region, struct peer *peer,
                        const union rma_header *header, const void *payload, size_t length)
{
    char *place;
    const enum refusal refusal =
        region_locate(region, header->offset, length, WEIR_WRITABLE, &place);
    if (!refusal)
        copy_bytes(place, payload, length);
    serve_reply(peer, header->id, refusal, length, NULL);
}

static void rendezvous_done(struct transport_operation *operation, int status)
{
    struct rendezvous *rendezvous = (struct rendezvous *)operation;
    if (operation->region)
        memory_release(channel_memory(rendezvous->peer), operation->region);
    ASSERT(rendezvous->region->moving);
    rendezvous->region->moving--;
    if (!status) /* otherwise the connection is ending, and that tells the origin */
        serve_reply(rendezvous->peer, rendezvous->id, ACCEPTED, operation->length, NULL);
    free(rendezvous);
}

/* A reply that has moved nothing asks for a piece in a message. */
static void move(struct weir_region *region, struct peer *peer, const union rma_header *header,
                 const struct rma_extent *extent, char *place)
{
    const bool reads = header->flags & RMA_READS;
    const struct transport_region *loan = NULL;
    size_t length = smaller(extent->lent, extent->length);
    struct rendezvous *rendezvous = length ? malloc(sizeof *rendezvous) : NULL;
    int status = rendezvous ? WEIR_OK : WEIR_ENOMEM;
    if (!status && channel_pins(peer))
        status = borrow_piece(channel_memory(peer), place, &length,
                              reads ? 0 : TRANSPORT_LOCAL_WRITE, &loan);
    if (status) {
        free(rendezvous);
        serve_reply(peer, header->id, status == WEIR_EACCESS ? REFUSED_MEMORY : ACCEPTED, 0, NULL);
        return;
    }
    *rendezvous = (struct rendezvous){{.done = rendezvous_done,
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
    channel_submit(peer, &rendezvous->operation);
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
        serve_reply(peer, header->id, refusal, smaller(extent.length, TRANSPORT_MAX_PAYLOAD),
                    place);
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
        channel_reject(peer, "a malformed atomic");
        return;
    }
    const bool reads = header->flags & RMA_READS;
    const uint32_t rights =
        (reads ? WEIR_READABLE : 0) | (operation == WEIR_FETCH ? 0 : WEIR_WRITABLE);
    char *place, before[WEIR_ATOMIC_SIZE];
    const enum refusal refusal = region_locate(region, header->offset, bytes, rights, &place);
    if (!refusal) {
        copy_bytes(before, place, bytes);
        atomic_apply(operation, header->form, place, payload,
                     (const char *)payload + length - bytes, bytes);
    }
    serve_reply(peer, header->id, refusal, bytes, reads && !refusal ? before : NULL);
}

void serve_request(struct weir_region *region, struct peer *peer, const union rma_header *header,
                   const void *payload, size_t length)
{
    const bool has_extent = header->type == RMA_READ || header->type == RMA_RENDEZVOUS;
    if (header->type == RMA_WRITE)
        serve_write(region, peer, header, payload, length);
    else if (header->type >= RMA_ATOMIC)
        serve_atomic(region, peer, header, payload, length);
    else if (has_extent && length == sizeof(struct rma_extent))
        serve_extent(region, peer, header, payload);
    else
        channel_reject(peer, "a malformed access");
}
