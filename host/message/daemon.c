#include "host/message/daemon.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/match/map.h"
#include "host/message/published.h"
#include "host/protocol/movement.h"
#include "host/worker/aliasing.h"
#include "host/worker/connect.h"

/* Lets the daemon fill a large buffer, and its sender too where the receive can be published. */
static uint8_t open_buffer(struct daemon_matching *daemon, struct request *receive,
                           struct wire_post *post)
{
    const bool has_slot = published_is_wanted(&daemon->base, receive) && published_open(receive);
    if (!receive->region && !receive->buffer.shape &&
        receive->length > daemon->base.worker->eager_limit)
        movement_register(receive, daemon->link->path,
                          TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE);
    if (receive->region)
        link_offer(daemon->link, receive->region, true);
    post->address = (uintptr_t)receive->buffer.base;
    post->length = receive->length;
    post->key = receive->region ? receive->region->key : 0;
    post->slot = has_slot ? receive->publication->slot->name : 0;
    return has_slot ? LINK_HAS_SLOT : 0;
}

static void send_command(void *context, const struct command *command, uint64_t cookie)
{
    struct daemon_matching *daemon = context;
    struct worker *worker = daemon->base.worker;
    /* Or one full ring would keep every later post of a burst from the daemon until a poll. */
    if (daemon->link->outbox.first)
        outbox_flush(&daemon->link->outbox);
    if (command->kind != COMMAND_POST) {
        const union wire_header header = {.type = command->kind == COMMAND_SYNC ? LINK_SYNC
                                                                                : LINK_RETIRE,
                                          .tag = command->key.cookie};
        worker_post(worker, &daemon->link->outbox, &header, NULL, 0, 0);
        return;
    }
    struct request *receive = posted_of_cookie(worker, cookie);
    struct wire_post post = {
        .id = command->key.cookie, .source = command->key.source, .stamp = command->stamp};
    const union wire_header header = {
        .type = LINK_POST,
        .flags = open_buffer(daemon, receive, &post) | (command->epoch ? LINK_EPOCH : 0),
        .id = receive->index,
        .tag = command->key.tag,
        .data = command->key.ignore,
    };
    worker_post(worker, &daemon->link->outbox, &header, &post,
                post.key ? sizeof post : WIRE_SHORT_POST, 0);
}

static void matched(void *context, uint64_t cookie, const struct match_entry *header,
                    bool in_engine)
{
    struct daemon_matching *daemon = context;
    const bool relayed = in_engine && daemon->relaying;
    daemon->base.worker->counters.relayed += relayed;
    if (relayed)
        daemon->base.worker->counters.background_received_bytes +=
            message_of_cookie(header->cookie)->length;
    posted_meet_message(posted_of_cookie(daemon->base.worker, cookie),
                        message_of_cookie(header->cookie), relayed);
}

static void cancelled(void *context, uint64_t cookie)
{
    struct matching *matching = context;
    posted_withdrawn(matching, posted_of_cookie(matching->worker, cookie));
}

/* Tells the spill of the recent receives. There are no more until allow_recent(). */
static struct spill *whole_spill(struct daemon_matching *daemon)
{
    struct recent *recent = &daemon->recent;
    for (struct request **place = recent->receives; place < recent->receives + recent->end;
         *place++ = NULL) {
        if (*place) {
            const struct match_entry key = posted_key(*place);
            (*place)->hint = spill_note_sent(&daemon->spill, &key);
        } else {
            spill_skip(&daemon->spill, 1);
        }
    }
    recent->end = recent->room = recent->count = 0;
    return &daemon->spill;
}

static void allow_recent(struct daemon_matching *daemon)
{
    daemon->recent.room = (uint32_t)smaller(spill_room(&daemon->spill), MOST_RECENT);
}

static int post(struct matching *matching, struct request *receive)
{
    const struct match_entry key = posted_key(receive);
    struct match_entry header;
    const int found =
        spill_receive(whole_spill(daemon_of(matching)), &key, &header, &receive->hint);
    allow_recent(daemon_of(matching));
    if (found > 0)
        posted_meet_message(receive, message_of_cookie(header.cookie), false);
    return found < 0 ? found : WEIR_OK;
}

static void depths(const struct matching *matching, uint64_t *posted, uint64_t *unexpected)
{
    const struct daemon_matching *daemon = daemon_of(matching);
    *posted = daemon->spill.pending->count + daemon->recent.count;
    *unexpected = (uint64_t)daemon->listed->count + daemon->spill.forwarded->count;
}

static void note_depth(struct daemon_matching *daemon)
{
    uint64_t posted, unexpected;
    depths(&daemon->base, &posted, &unexpected);
    counter_raise(&daemon->base.worker->counters.peak_unexpected, unexpected);
}

static void arrive(struct matching *matching, struct peer *peer, const union wire_header *header,
                   const void *payload, size_t length)
{
    struct daemon_matching *daemon = daemon_of(matching);
    note_depth(daemon);
    trace_arrival(peer->worker->trace, peer->identity, header->tag,
                  wire_message_length(header, payload));
    struct message *message = message_create(peer, header, payload, length);
    if (message &&
        worker_survives(peer->worker,
                        map_put(&daemon->listed, ++daemon->headers, (uintptr_t)message)) &&
        peer->subscription)
        published_count_header(matching, peer);
}

static int probe(struct matching *matching, const struct match_entry *key, bool claim,
                 uint64_t *ticket, struct message **found)
{
    struct daemon_matching *daemon = daemon_of(matching);
    struct match_entry header;
    if (daemon->spill.syncs_done < *ticket)
        return WEIR_EAGAIN;
    if (spill_probe(&daemon->spill, key, claim, &header)) {
        *found = message_of_cookie(header.cookie);
        return 1;
    }
    /* A message is known to have arrived only once its header has been here. */
    if (*ticket || !daemon->listed->count)
        return 0;
    *ticket = spill_sync(&daemon->spill);
    return WEIR_EAGAIN;
}

static bool retire(struct matching *matching, struct request *receive)
{
    struct spill *spill = whole_spill(daemon_of(matching));
    spill_retire(spill, receive->hint);
    return true;
}

/* Either way it ends only at the daemon's word, since a match may be on its way. */
static void withdraw(struct matching *matching, struct request *receive)
{
    struct spill *spill = whole_spill(daemon_of(matching));
    if (receive->marks & REQUEST_HAS_SLOT && receive->peer->settled)
        spill_abandon(spill, receive->hint);
    else
        spill_cancel(spill, receive->hint);
}

static void set_hint(void *context, uint64_t cookie, uint32_t hint)
{
    posted_set_hint(((struct matching *)context)->worker, cookie, hint);
}

static void trim(struct matching *matching)
{
    if (!daemon_of(matching)->link->attached)
        return;
    spill_trim(whole_spill(daemon_of(matching)), set_hint);
    overflow_shrink(&daemon_of(matching)->listed);
}

static void destroy(struct matching *matching)
{
    struct daemon_matching *daemon = daemon_of(matching);
    matching->worker->links.engine = NULL;
    spill_destroy(&daemon->spill);
    table_destroy(daemon->listed);
    free(daemon->sources);
    free(daemon);
}

int daemon_matching_open(struct worker *worker, struct path *path,
                         const struct transport_contact *contact, uint64_t ticket, uint64_t posted,
                         uint64_t unexpected, struct matching **result)
{
    static const struct matching_ops ops = {post, arrive, probe, withdraw, retire,
                                            NULL, depths, trim,  destroy};
    struct daemon_matching *daemon = calloc(1, sizeof *daemon);
    if ((*result = (struct matching *)daemon))
        daemon->base = (struct matching){&ops, worker, .is_tagged = true};
    if (!daemon || !(daemon->listed = map_create()))
        return FAIL(WEIR_ENOMEM, "out of memory for a link to weir-dpu");
    const int status = link_open(worker, path, contact, &daemon->link);
    if (status)
        return status;
    worker->links.engine = daemon->link;
    const union wire_header header = {.type = LINK_ATTACH, .tag = posted, .data = unexpected};
    const struct wire_ticket shown = {ticket, .uid = geteuid()};
    worker_post(worker, &daemon->link->outbox, &header, &shown, sizeof shown, TRANSPORT_URGENT);
    return WEIR_OK;
}

struct peer *daemon_source(struct matching *matching, const union wire_header *header)
{
    return daemon_sender(daemon_of(matching), header->id);
}

static int add_source(struct daemon_matching *daemon, struct peer *peer)
{
    const size_t count = daemon->source_count;
    if ((count & (count - 1)) == 0) {
        struct peer **sources = realloc(daemon->sources, (2 * count + 1) * sizeof(void *));
        if (!sources)
            return FAIL(WEIR_ENOMEM, "out of memory for sender number %zu", count);
        daemon->sources = sources;
    }
    daemon->sources[daemon->source_count++] = peer;
    return WEIR_OK;
}

static bool on_attached(struct daemon_matching *daemon, const union wire_header *header)
{
    static const struct spill_handlers handlers = {send_command, matched, cancelled};
    struct worker *worker = daemon->base.worker;
    if (header->type != LINK_ATTACHED || header->tag > HASHED_MAX_CAPACITY)
        return false;
    daemon->link->attached =
        worker_survives(worker, spill_init(&daemon->spill, (uint32_t)header->tag, &handlers, daemon,
                                           &worker->counters));
    return true;
}

static bool on_introduce(struct daemon_matching *daemon, uint32_t source, const void *address,
                         size_t length)
{
    struct worker *worker = daemon->base.worker;
    struct peer *peer;
    if (length != WEIR_ADDRESS_SIZE || source != daemon->source_count + 1)
        return false;
    if (worker_survives(worker, peer_add(worker, address, &peer)) &&
        worker_survives(worker, add_source(daemon, peer))) {
        /* Credits, and payloads that the daemon does not relay, travel between the hosts. */
        peer->at_daemon = true;
        const int status = peer_connect(peer);
        if (status)
            peer_lose(peer, status, weir_last_error());
    }
    return true;
}

static bool on_gone(struct peer *peer, const union wire_header *header)
{
    const bool closed = header->tag == -WEIR_ECLOSED;
    if (!peer)
        return false;
    peer->at_daemon = false;
    peer_lose(peer, closed ? WEIR_ECLOSED : WEIR_EPEER,
              closed ? "it has closed its endpoint" : "it has died, or weir-dpu has dropped it");
    return true;
}

static bool on_event(struct daemon_matching *daemon, enum event_kind kind,
                     const union wire_header *header)
{
    struct event event = {.kind = kind, .id = header->tag};
    if (kind == EVENT_MATCH || kind == EVENT_FORWARD) {
        if (kind == EVENT_MATCH && header->flags & LINK_ON_POST)
            note_depth(daemon);
        if (!map_take(daemon->listed, header->data, &event.header.cookie))
            return false;
        const struct message *message = message_of_cookie(event.header.cookie);
        event.header.tag = message->tag;
        event.header.source = message->peer->identity;
        daemon->relaying = header->flags & LINK_RELAYING;
        daemon->base.worker->counters.rtl_cycles += header->id;
    }
    worker_survives(daemon->base.worker, spill_event(whole_spill(daemon), &event));
    allow_recent(daemon);
    return true;
}

/* An eager message that the engine has matched, with as much of its payload as has come. */
static bool deliver(struct daemon_matching *daemon, struct peer *peer, uint32_t name,
                    const union wire_header *eager, const void *payload, size_t length)
{
    struct worker *worker = daemon->base.worker;
    struct request *receive = daemon_receive(daemon, peer, name);
    if (!receive)
        return false;
    daemon_take(daemon, receive);
    if (daemon->listed->count)
        note_depth(daemon);
    trace_arrival(worker->trace, peer->identity, eager->tag, eager->length);
    posted_meet_header(receive, peer, eager, payload, length);
    spill_refill(&daemon->spill);
    if (peer->subscription)
        published_count_header(&daemon->base, peer);
    return true;
}

FLAT bool daemon_on_delivery(struct matching *matching, const union wire_header *header,
                             const void *payload, size_t length)
{
    struct daemon_matching *daemon = daemon_of(matching);
    const union wire_header eager =
        wire_header_of(WIRE_EAGER, 0, length, header->tag, header->data);
    return deliver(daemon, daemon_sender(daemon, link_delivery_source(header)), header->id, &eager,
                   payload, length);
}

static bool on_begin(struct daemon_matching *daemon, const union wire_header *header,
                     const void *payload, size_t length)
{
    const union wire_header eager =
        wire_header_of(WIRE_EAGER, 0, header->length, header->tag, header->data);
    struct wire_begin begin;
    if (length != sizeof begin)
        return false;
    memcpy(&begin, payload, sizeof begin);
    daemon->base.worker->counters.rtl_cycles += begin.cycles;
    return deliver(daemon, daemon_sender(daemon, begin.source), header->id, &eager, payload, 0);
}

bool daemon_on_message(struct matching *matching, const union wire_header *header,
                       const void *payload, size_t length)
{
    struct daemon_matching *daemon = daemon_of(matching);
    if (!daemon->link->attached)
        return on_attached(daemon, header);
    switch (header->type) {
    case LINK_BEGIN:
        return on_begin(daemon, header, payload, length);
    case LINK_WAKE:
        return true;
    case LINK_GONE:
        return on_gone(daemon_source(matching, header), header);
    case LINK_INTRODUCE:
        return on_introduce(daemon, header->id, payload, length);
    case LINK_MATCH:
        return on_event(daemon, EVENT_MATCH, header);
    case LINK_FORWARD:
        return on_event(daemon, EVENT_FORWARD, header);
    case LINK_BOUNCE:
        return on_event(daemon, EVENT_BOUNCE, header);
    case LINK_SYNCED:
        return on_event(daemon, EVENT_SYNCED, header);
    case LINK_PUBLISHED:
        return on_event(daemon, EVENT_PUBLISHED, header);
    case LINK_CANCELLED:
        return on_event(daemon, EVENT_CANCELLED, header);
    default:
        return false;
    }
}
