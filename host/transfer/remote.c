#include "host/transfer/remote.h"

#include <sched.h>
#include <stdlib.h>

#include "host/transfer/transfer.h"
#include "host/transfer/tuple.h"

/* Lets the daemon fill a large buffer, and its sender too where the receive can be published. */
static uint8_t open_buffer(struct transfer *transfer, struct request *receive,
                           struct wire_post *post)
{
    const bool has_slot = tuple_is_wanted(transfer, receive) && tuple_open(receive);
    if (!receive->region && receive->length > transfer->eager_limit)
        request_register(receive, transfer->remote->path,
                         TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE);
    post->address = (uintptr_t)receive->buffer;
    post->length = receive->length;
    post->key = receive->region ? receive->region->key : 0;
    post->slot = has_slot ? receive->tuple->slot->name : 0;
    return has_slot ? LINK_HAS_SLOT : 0;
}

static void send_command(void *context, const struct command *command, uint64_t cookie)
{
    struct transfer *transfer = context;
    struct outbox *outbox = &transfer->remote->link->outbox;
    if (command->kind != COMMAND_POST) {
        const union wire_header header = {.type = command->kind == COMMAND_SYNC ? LINK_SYNC
                                                                                : LINK_RETIRE,
                                          .tag = command->key.cookie};
        transfer_post(transfer, outbox, &header, NULL, 0, 0);
        return;
    }
    struct request *receive = request_of_cookie(transfer, cookie);
    struct wire_post post = {
        .id = command->key.cookie, .source = command->key.source, .stamp = command->stamp};
    const union wire_header header = {
        .type = LINK_POST,
        .flags = open_buffer(transfer, receive, &post) | (command->epoch ? LINK_EPOCH : 0),
        .id = receive->index,
        .tag = command->key.tag,
        .data = command->key.ignore,
    };
    transfer_post(transfer, outbox, &header, &post, sizeof post, 0);
}

static void matched(void *context, uint64_t cookie, const struct match_entry *header,
                    bool in_engine)
{
    struct transfer *transfer = context;
    const bool relayed = in_engine && transfer->remote->relaying;
    transfer->counters.relayed += relayed;
    message_deliver(transfer, message_of_cookie(header->cookie),
                    request_of_cookie(transfer, cookie), relayed);
}

static void cancelled(void *context, uint64_t cookie)
{
    receive_withdrawn(context, request_of_cookie(context, cookie));
}

static void note_depth(struct transfer *transfer)
{
    uint64_t posted, unexpected;
    transfer_depths(transfer, &posted, &unexpected);
    counter_raise(&transfer->counters.peak_unexpected, unexpected);
}

static bool survives(struct transfer *transfer, int status)
{
    if (status)
        transfer_break(transfer, status, weir_last_error());
    return !status;
}

static bool on_attached(struct transfer *transfer, const union wire_header *header)
{
    static const struct spill_handlers handlers = {send_command, matched, cancelled};
    struct remote *remote = transfer->remote;
    if (header->type != LINK_ATTACHED || header->tag > HASHED_MAX_CAPACITY)
        return false;
    remote->attached = survives(transfer, spill_init(&remote->spill, (uint32_t)header->tag,
                                                     &handlers, transfer, &transfer->counters));
    return true;
}

static bool on_introduce(struct transfer *transfer, uint32_t source, const void *address,
                         size_t length)
{
    struct peer *peer;
    uint64_t earlier;
    if (length != WEIR_ADDRESS_SIZE)
        return false;
    map_take(transfer->remote->sources, source, &earlier);
    if (survives(transfer, peer_add(transfer, address, &peer)) &&
        survives(transfer, map_put(&transfer->remote->sources, source, peer->index))) {
        /* Credits, and payloads that the daemon does not relay, travel between the hosts. */
        peer->at_daemon = true;
        const int status = peer_connect(peer);
        if (status)
            peer_lose(peer, status, weir_last_error());
    }
    return true;
}

static bool on_head(struct transfer *transfer, struct peer *peer, union wire_header header,
                    const void *payload, size_t length)
{
    struct remote *remote = transfer->remote;
    header.id = 0;
    if (header.flags & WIRE_UNTAGGED) {
        arrive_head(transfer, peer, &header, payload, length);
        return true;
    }
    if (!head_is_sound(peer, &header, length))
        return false;
    note_depth(transfer);
    trace_arrival(transfer->trace, peer->identity, header.tag, head_length(&header, payload));
    struct message *message = message_create(transfer, peer, &header, payload, length);
    if (message &&
        survives(transfer, map_put(&remote->listed, ++remote->heads, (uintptr_t)message)) &&
        peer->tuples)
        tuple_count_head(peer);
    return true;
}

static bool on_traffic(struct transfer *transfer, const union wire_header *header,
                       const void *payload, size_t length)
{
    uint64_t index;
    if (!map_get(transfer->remote->sources, header->id, &index))
        return false;
    struct peer *peer = transfer->peers[index];
    if (header->type == LINK_GONE) {
        const bool closed = header->tag == -WEIR_ECLOSED;
        peer->at_daemon = false;
        peer_lose(peer, closed ? WEIR_ECLOSED : WEIR_EPEER,
                  closed ? "it has closed its endpoint"
                         : "it has died, or weir-dpu has dropped it");
    } else if (header->type == WIRE_MORE) {
        arrive_more(transfer, peer, payload, length);
    } else {
        return on_head(transfer, peer, *header, payload, length);
    }
    return true;
}

static bool on_event(struct transfer *transfer, enum event_kind kind,
                     const union wire_header *header)
{
    struct remote *remote = transfer->remote;
    struct event event = {.kind = kind, .id = header->tag};
    if (kind == EVENT_MATCH || kind == EVENT_FORWARD) {
        if (kind == EVENT_MATCH && header->flags & LINK_ON_POST)
            note_depth(transfer);
        if (!map_take(remote->listed, header->data, &event.header.cookie))
            return false;
        const struct message *message = message_of_cookie(event.header.cookie);
        event.header.tag = message->tag;
        event.header.source = message->peer->identity;
        remote->relaying = header->flags & LINK_RELAYING;
        transfer->counters.rtl_cycles += header->id;
    }
    survives(transfer, spill_event(&remote->spill, &event));
    return true;
}

bool remote_on_message(struct transfer *transfer, const union wire_header *header,
                       const void *payload, size_t length)
{
    if (!transfer->remote->attached)
        return on_attached(transfer, header);
    switch (header->type) {
    case WIRE_EAGER:
    case WIRE_OFFER:
    case WIRE_MORE:
    case LINK_GONE:
        return on_traffic(transfer, header, payload, length);
    case LINK_INTRODUCE:
        return on_introduce(transfer, header->id, payload, length);
    case LINK_MATCH:
        return on_event(transfer, EVENT_MATCH, header);
    case LINK_FORWARD:
        return on_event(transfer, EVENT_FORWARD, header);
    case LINK_BOUNCE:
        return on_event(transfer, EVENT_BOUNCE, header);
    case LINK_SYNCED:
        return on_event(transfer, EVENT_SYNCED, header);
    case LINK_PUBLISHED:
        return on_event(transfer, EVENT_PUBLISHED, header);
    case LINK_CANCELLED:
        return on_event(transfer, EVENT_CANCELLED, header);
    default:
        return false;
    }
}

/* One turn of waiting for the daemon. One that is silent from the start fails its link. */
static void await_daemon(struct transfer *transfer)
{
    if (transfer_progress(transfer))
        return;
    transfer_tick(transfer, now_ns());
    sched_yield();
}

int remote_probe(struct transfer *transfer, const struct match_entry *key, bool claim,
                 struct match_entry *header)
{
    struct spill *spill = &transfer->remote->spill;
    if (spill_probe(spill, key, claim, header))
        return 1;
    /* A message is known to have arrived only once its head has been here. */
    if (!transfer->remote->listed->count)
        return 0;
    for (const uint64_t sync = spill_sync(spill); spill->syncs_done < sync && !transfer->status;)
        await_daemon(transfer);
    return transfer->status ? transfer_error(transfer) : spill_probe(spill, key, claim, header);
}

static int attach(struct transfer *transfer, const struct transport_contact *daemon,
                  uint64_t posted, uint64_t unexpected)
{
    struct remote *remote = transfer->remote;
    if (!remote || !(remote->listed = map_create()) || !(remote->sources = map_create()))
        return FAIL(WEIR_ENOMEM, "out of memory for a link to weir-dpu");
    const int status = link_open(transfer, remote->path, daemon, &remote->link);
    if (status)
        return status;
    struct link *link = remote->link;
    const union wire_header header = {.type = LINK_ATTACH, .tag = posted, .data = unexpected};
    transfer_post(transfer, &link->outbox, &header, NULL, 0, TRANSPORT_URGENT);
    while (!remote->attached && !remote->refusal && !link->status && !transfer->status)
        await_daemon(transfer);
    if (transfer->status)
        return transfer_error(transfer);
    if (remote->refusal)
        return FAIL(remote->refusal, "%s", remote->reason);
    return link->status ? link_error(link) : WEIR_OK;
}

int remote_attach(struct transfer *transfer, struct path *path,
                  const struct transport_contact *daemon, uint64_t posted, uint64_t unexpected)
{
    if ((transfer->remote = calloc(1, sizeof *transfer->remote)))
        transfer->remote->path = path;
    const int status = attach(transfer, daemon, posted, unexpected);
    if (status)
        remote_destroy(transfer);
    return status;
}

void remote_destroy(struct transfer *transfer)
{
    struct remote *remote = transfer->remote;
    if (!remote)
        return;
    spill_destroy(&remote->spill);
    table_destroy(remote->listed);
    table_destroy(remote->sources);
    free(remote);
    transfer->remote = NULL;
}
