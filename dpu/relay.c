/*
 * Moves the payload of a matched RTS: chunks are read from the sender into fixed buffers and
 * written to the receiver, several at a time. Each key is used only on the connection that it came
 * from, so a client can name no memory but its own, and a wrong key ends that connection alone.
 */
#include "dpu/arena.h"
#include "dpu/service.h"

enum { CHUNK_BYTES = 64 * 1024, BUFFER_BYTES = CHUNKS * CHUNK_BYTES, CHUNKS_PER_ENDPOINT = 8 };

int relay_open(struct service *service)
{
    STAILQ_INIT(&service->free_chunks);
    STAILQ_INIT(&service->delayed_chunks);
    if (!(service->buffers = arena_map(BUFFER_BYTES)))
        return WEIR_ENOMEM;
    for (size_t i = 0; i < CHUNKS; i++)
        STAILQ_INSERT_TAIL(&service->free_chunks, &service->chunks[i], link);
    return WEIR_OK;
}

int relay_register(struct service *service, enum path_kind kind)
{
    struct transport *transport = service->transports[kind];
    if (!transport->pins)
        return WEIR_OK;
    const int status = transport->ops->register_memory(
        transport, service->buffers, BUFFER_BYTES, TRANSPORT_LOCAL_WRITE, &service->regions[kind]);
    return status ? FAIL(status, "cannot pin %d MiB of buffers: %s", BUFFER_BYTES >> 20,
                         weir_last_error())
                  : WEIR_OK;
}

void relay_close(struct service *service)
{
    arena_unmap(service->buffers, BUFFER_BYTES);
}

static bool has_both_ends(const struct route *route)
{
    return route->sender && !route->sender->status && !route->receiver->status;
}

/*
 * The keys are for the transport that joins the two hosts, which is the receiver's. While other
 * endpoints have all the buffers, the hosts do better by themselves: those others may be stuck.
 */
bool relay_is_possible(const struct route *route)
{
    const struct client *receiver = route->receiver;
    return has_both_ends(route) && route->sender->transport == receiver->transport &&
           !STAILQ_EMPTY(&receiver->attachment->free_relays) &&
           (receiver->attachment->chunks || !STAILQ_EMPTY(&receiver->service->free_chunks));
}

void relay_start(struct route *route, const struct move *move)
{
    struct attachment *attachment = route->receiver->attachment;
    struct relay *relay = STAILQ_FIRST(&attachment->free_relays);
    ASSERT(relay && move->length);
    STAILQ_REMOVE_HEAD(&attachment->free_relays, link);
    *relay = (struct relay){.route = route, .move = *move};
    STAILQ_INSERT_TAIL(&attachment->unread, relay, link);
    route->relays++;
}

static void end_if_done(struct relay *relay)
{
    if (relay->chunks || relay->move.length)
        return;
    struct client *receiver = relay->route->receiver;
    receiver->service->counts.relayed += !relay->failed;
    ASSERT(relay->route->relays);
    relay->route->relays--;
    STAILQ_INSERT_HEAD(&receiver->attachment->free_relays, relay, link);
}

/* After a failure one side's connection ends, and the other side hears of that. */
static void release(struct transport_operation *operation, int status)
{
    struct chunk *chunk = (struct chunk *)operation;
    struct relay *relay = chunk->relay;
    relay->failed |= status != WEIR_OK;
    ASSERT(relay->chunks && relay->route->receiver->attachment->chunks);
    relay->chunks--;
    relay->route->receiver->attachment->chunks--;
    chunk->service->counts.relayed_bytes += status ? 0 : operation->length;
    STAILQ_INSERT_HEAD(&chunk->service->free_chunks, chunk, link);
    end_if_done(relay);
}

static void write_chunk(struct chunk *chunk)
{
    struct transport_operation *operation = &chunk->operation;
    const struct relay *relay = chunk->relay;
    const struct client *receiver = relay->route->receiver;
    if (relay->failed || receiver->status) {
        release(operation, WEIR_EPEER);
        return;
    }
    operation->done = release;
    operation->kind = TRANSPORT_WRITE;
    operation->immediate = immediate_of(IMMEDIATE_RECEIVED, relay->move.receive);
    operation->remote = chunk->to;
    operation->key = relay->move.to_key;
    receiver->transport->ops->submit(receiver->connection, operation);
}

/* A buffer that was not filled holds another client's data, and must not be written. */
static void on_read(struct transport_operation *operation, int status)
{
    struct chunk *chunk = (struct chunk *)operation;
    struct service *service = chunk->service;
    if (status) {
        release(operation, status);
    } else if (service->round_trip) {
        chunk->due = service->clock() + service->round_trip;
        STAILQ_INSERT_TAIL(&service->delayed_chunks, chunk, link);
    } else {
        write_chunk(chunk);
    }
}

int relay_write_delayed(struct service *service)
{
    int count = 0;
    for (struct chunk *chunk;
         (chunk = STAILQ_FIRST(&service->delayed_chunks)) && chunk->due <= service->now; count++) {
        STAILQ_REMOVE_HEAD(&service->delayed_chunks, link);
        write_chunk(chunk);
    }
    return count;
}

/* Operations complete in order, so the immediates of the last chunk speak for all. */
static void read_chunk(struct service *service, struct relay *relay)
{
    const struct client *sender = relay->route->sender;
    struct move *move = &relay->move;
    struct chunk *chunk = STAILQ_FIRST(&service->free_chunks);
    const size_t length = smaller(move->length, CHUNK_BYTES);
    const bool is_local = sender->transport == service->transports[PATH_LOCAL];
    STAILQ_REMOVE_HEAD(&service->free_chunks, link);
    *chunk = (struct chunk){
        .operation = {.done = on_read,
                      .kind = TRANSPORT_READ,
                      .flags = length == move->length ? TRANSPORT_IMMEDIATE : 0,
                      .immediate = immediate_of(IMMEDIATE_SENT, move->send),
                      .local = service->buffers + (chunk - service->chunks) * CHUNK_BYTES,
                      .region = service->regions[is_local ? PATH_LOCAL : PATH_NETWORK],
                      .length = length,
                      .remote = move->from,
                      .key = move->from_key},
        .service = service,
        .relay = relay,
        .to = move->to,
    };
    move->from += length;
    move->to += length;
    move->length -= length;
    relay->chunks++;
    relay->route->receiver->attachment->chunks++;
    sender->transport->ops->submit(sender->connection, &chunk->operation);
}

int relay_read(struct client *receiver)
{
    struct service *service = receiver->service;
    struct attachment *attachment = receiver->attachment;
    int count = 0;
    for (struct relay *relay; (relay = STAILQ_FIRST(&attachment->unread)); count++) {
        if (relay->failed || !has_both_ends(relay->route)) {
            relay->failed = true;
            relay->move.length = 0;
        } else if (attachment->chunks < CHUNKS_PER_ENDPOINT &&
                   !STAILQ_EMPTY(&service->free_chunks)) {
            read_chunk(service, relay);
        } else {
            break;
        }
        if (!relay->move.length) {
            STAILQ_REMOVE_HEAD(&attachment->unread, link);
            end_if_done(relay);
        }
    }
    return count;
}
