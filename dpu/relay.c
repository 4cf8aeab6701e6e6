/*
 * Without an alias, chunks are read from the sender into fixed buffers and written to the receiver,
 * several at a time. Each key is used only on the connection that it came from, so a client can
 * name no memory but its own, and a wrong key ends that connection alone. That also makes the relay
 * the judge of a move that has failed in one step.
 */
#include <stdlib.h>

#include "dpu/arena.h"
#include "dpu/client.h"

enum { CHUNK_BYTES = 64 * 1024, BUFFER_BYTES = CHUNKS * CHUNK_BYTES, CHUNKS_PER_ENDPOINT = 8 };

/* The payload of a matched RTS. */
struct matched_payload {
    struct relay relay;
    struct route *route;
    struct transport_operation notice;
};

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
    free(service->spare_payload);
    arena_unmap(service->buffers, BUFFER_BYTES);
}

static bool has_both_ends(const struct relay *relay)
{
    return !relay->from.client->status && !relay->to.client->status;
}

static void end(struct relay *relay, int status)
{
    ASSERT(relay->from.client->relays && relay->to.client->relays);
    relay->from.client->relays--;
    relay->to.client->relays--;
    relay->done(relay, status);
}

static void use_chunks(struct relay *relay)
{
    relay->unread = relay->length;
    STAILQ_INSERT_TAIL(&relay->to.client->attachment->unread, relay, link);
    client_activate(relay->to.client);
}

static void on_direct(struct direct_move *step, bool moved)
{
    struct relay *relay = CONTAINER_OF(step, struct relay, step);
    if (!moved) {
        use_chunks(relay);
        return;
    }
    relay->direct = true;
    relay->to.client->service->counts.direct_moves++;
    relay->to.client->service->counts.direct_bytes += relay->length;
    end(relay, WEIR_OK);
}

void relay_submit(struct relay *relay)
{
    ASSERT(relay->length && relay->to.client->attachment);
    ASSERT(relay->from.client->transport == relay->to.client->transport);
    relay->from.client->relays++;
    relay->to.client->relays++;
    relay->step = (struct direct_move){
        .done = on_direct, .from = relay->from, .to = relay->to, .length = relay->length};
    if (!direct_submit(&relay->step))
        use_chunks(relay);
}

static void end_if_done(struct relay *relay)
{
    if (!relay->chunks && !relay->unread)
        end(relay, relay->failed ? WEIR_EPEER : WEIR_OK);
}

/* After a failure one side's connection ends, and the other side hears of that. */
static void release(struct transport_operation *operation, int status)
{
    struct chunk *chunk = (struct chunk *)operation;
    struct relay *relay = chunk->relay;
    relay->failed |= status != WEIR_OK;
    ASSERT(relay->chunks && relay->to.client->attachment->chunks);
    relay->chunks--;
    relay->to.client->attachment->chunks--;
    chunk->service->counts.relayed_bytes += status ? 0 : operation->length;
    STAILQ_INSERT_HEAD(&chunk->service->free_chunks, chunk, link);
    end_if_done(relay);
}

static void write_chunk(struct chunk *chunk)
{
    struct transport_operation *operation = &chunk->operation;
    const struct relay *relay = chunk->relay;
    const struct client *receiver = relay->to.client;
    if (relay->failed || receiver->status) {
        release(operation, WEIR_EPEER);
        return;
    }
    operation->done = release;
    operation->kind = TRANSPORT_WRITE;
    operation->immediate = immediate_of(IMMEDIATE_RECEIVED, relay->received);
    operation->remote = chunk->to;
    operation->key = relay->to.key;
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
    const struct client *sender = relay->from.client;
    struct chunk *chunk = STAILQ_FIRST(&service->free_chunks);
    const uint64_t offset = relay->length - relay->unread;
    const size_t length = smaller(relay->unread, CHUNK_BYTES);
    const bool is_last = length == relay->unread;
    const bool is_local = sender->transport == service->transports[PATH_LOCAL];
    STAILQ_REMOVE_HEAD(&service->free_chunks, link);
    *chunk = (struct chunk){
        .operation = {.done = on_read,
                      .kind = TRANSPORT_READ,
                      .flags = is_last && relay->notifies ? TRANSPORT_IMMEDIATE : 0,
                      .immediate = immediate_of(IMMEDIATE_SENT, relay->sent),
                      .local = service->buffers + (chunk - service->chunks) * CHUNK_BYTES,
                      .region = service->regions[is_local ? PATH_LOCAL : PATH_NETWORK],
                      .length = length,
                      .remote = relay->from.address + offset,
                      .key = relay->from.key},
        .service = service,
        .relay = relay,
        .to = relay->to.address + offset,
    };
    relay->unread -= length;
    relay->chunks++;
    relay->to.client->attachment->chunks++;
    sender->transport->ops->submit(sender->connection, &chunk->operation);
}

int relay_read(struct client *receiver)
{
    struct service *service = receiver->service;
    struct attachment *attachment = receiver->attachment;
    int count = 0;
    for (struct relay *relay; (relay = STAILQ_FIRST(&attachment->unread)); count++) {
        if (relay->failed || !has_both_ends(relay)) {
            relay->failed = true;
            relay->unread = 0;
        } else if (attachment->chunks < CHUNKS_PER_ENDPOINT &&
                   !STAILQ_EMPTY(&service->free_chunks)) {
            read_chunk(service, relay);
        } else {
            break;
        }
        if (!relay->unread) {
            STAILQ_REMOVE_HEAD(&attachment->unread, link);
            end_if_done(relay);
        }
    }
    return count;
}

static void end_payload(struct matched_payload *payload, int status)
{
    struct route *route = payload->route;
    struct service *service = route->receiver->service;
    ASSERT(route->relays && route->receiver->attachment->payloads);
    service->counts.relayed += !status;
    route->relays--;
    route->receiver->attachment->payloads--;
    route->receiver->relays--;
    if (service->spare_payload)
        free(payload);
    else
        service->spare_payload = payload;
}

static void notify(struct matched_payload *payload, const struct client *client, uint32_t immediate,
                   void (*done)(struct transport_operation *notice, int status))
{
    payload->notice = (struct transport_operation){.done = done,
                                                   .kind = TRANSPORT_WRITE,
                                                   .flags = TRANSPORT_IMMEDIATE,
                                                   .immediate = immediate};
    if (!client || client->status)
        end_payload(payload, WEIR_EPEER);
    else
        client->transport->ops->submit(client->connection, &payload->notice);
}

static void on_receiver_told(struct transport_operation *notice, int status)
{
    end_payload(CONTAINER_OF(notice, struct matched_payload, notice), status);
}

/* The sender hears first, so that no reply to a message can overtake the end of its send. */
static void on_sender_told(struct transport_operation *notice, int status)
{
    struct matched_payload *payload = CONTAINER_OF(notice, struct matched_payload, notice);
    if (status)
        end_payload(payload, WEIR_EPEER);
    else
        notify(payload, payload->relay.to.client,
               immediate_of(IMMEDIATE_MOVED, payload->relay.received), on_receiver_told);
}

static void on_payload_moved(struct relay *relay, int status)
{
    struct matched_payload *payload = CONTAINER_OF(relay, struct matched_payload, relay);
    if (relay->direct)
        notify(payload, payload->route->sender, immediate_of(IMMEDIATE_SENT, relay->sent),
               on_sender_told);
    else
        end_payload(payload, status);
}

/*
 * The keys are for the transport that joins the two hosts, which is the receiver's. While other
 * endpoints have all the buffers, the hosts do better by themselves: those others may be stuck.
 */
bool relay_is_possible(const struct route *route)
{
    const struct client *sender = route->sender, *receiver = route->receiver;
    struct service *service = receiver->service;
    if (!sender || sender->status || receiver->status || sender->transport != receiver->transport ||
        receiver->attachment->payloads == RELAYS_PER_ENDPOINT)
        return false;
    if (!service->spare_payload)
        service->spare_payload = malloc(sizeof *service->spare_payload);
    return service->spare_payload &&
           (receiver->attachment->chunks || !STAILQ_EMPTY(&service->free_chunks) ||
            !LIST_EMPTY(&receiver->direct.imports));
}

void relay_start(struct route *route, const struct move *move)
{
    struct service *service = route->receiver->service;
    struct matched_payload *payload = service->spare_payload;
    ASSERT(payload);
    service->spare_payload = NULL;
    payload->route = route;
    payload->relay = (struct relay){
        .done = on_payload_moved,
        .from = {route->sender, move->from, .key = move->from_key},
        .to = {route->receiver, move->to, .key = move->to_key},
        .length = move->length,
        .notifies = true,
        .sent = move->send,
        .received = move->receive,
    };
    route->relays++;
    route->receiver->attachment->payloads++;
    route->receiver->relays++; /* until the notices have gone too */
    relay_submit(&payload->relay);
}
