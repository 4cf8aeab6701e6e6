#include "dpu/endpoint.h"

#include <string.h>

#include "dpu/arena.h"
#include "dpu/client.h"
#include "engine/protocol.h"
#include "rtl-model/loader.h"

enum {
    WINDOW = 256,
    MOST_UNREAD_ADVERTS = 1024, /* in the outbox of a sender, which may never read them */
};

/* A header in the engine. Its index is the cookie. */
struct arrival {
    struct route *route;
    uint64_t number;
    struct wire_rts rts;
    bool is_rts;
    uint32_t next_free;
};

enum receive_state {
    RECEIVE_LISTED,
    RECEIVE_PUBLISHED,
    RECEIVE_RECALLED,
    RECEIVE_ORPHANED, /* published to a sender that is gone: out of the table, but in the count */
};

/* Its index is the cookie. */
struct receive {
    struct publication publication; /* has the key and the host's name, published or not */
    uint64_t id;
    uint64_t address, length;
    uint32_t key;
    enum receive_state state;
    uint32_t slot; /* in `ids`; or else it is among the unindexed */
    uint32_t next_free;
    LIST_ENTRY(receive) link;
};

struct endpoint {
    struct client *client;
    struct rtl_table *rtl;
    struct receive *receives;
    struct arrival *arrivals;
    /* Few receives are ever sought by their ids, so they are entered there only when one is. */
    struct hashed *ids;
    LIST_HEAD(, receive) unindexed;
    uint32_t free_receive, untouched_receive, free_arrival, untouched_arrival;
    uint64_t header_count, cycles_told;
    const struct receive *posting;
    struct linked_engine linked;
    struct publisher publisher;
    struct window_entry window[WINDOW];
};

/* The parts of an endpoint's one block of memory, as offsets. The attachment comes first. */
struct layout {
    size_t endpoint, ids, receives, arrivals, posted, unexpected, unpublished, size;
};

static size_t carve(struct layout *layout, size_t size)
{
    const size_t offset = layout->size;
    layout->size += round_up(size, CACHE_LINE);
    return offset;
}

static struct layout lay_out(const struct endpoint_config *config)
{
    const size_t table = hashed_size(HASHED_POSTED, config->posted);
    struct layout layout = {0};
    carve(&layout, sizeof(struct attachment));
    layout.endpoint = carve(&layout, sizeof(struct endpoint));
    layout.ids = carve(&layout, table);
    layout.receives = carve(&layout, (config->posted + 2) * sizeof(struct receive));
    layout.arrivals = carve(&layout, (config->unexpected + 2) * sizeof(struct arrival));
    layout.posted = carve(&layout, config->rtl ? 0 : table);
    layout.unexpected =
        carve(&layout, config->rtl ? 0 : hashed_size(HASHED_UNEXPECTED, config->unexpected));
    layout.unpublished = carve(&layout, config->publishes ? table : 0);
    return layout;
}

static void tell(struct endpoint *endpoint, uint8_t type, uint64_t tag, unsigned flags)
{
    client_send(endpoint->client, &(union wire_header){.type = type, .tag = tag}, NULL, 0, flags);
}

static void tell_sender(const struct route *route, uint8_t type, uint64_t tag, unsigned flags)
{
    if (route->sender)
        client_send(route->sender, &(union wire_header){.type = type, .id = route->id, .tag = tag},
                    NULL, 0, flags);
}

static struct receive *find_receive(struct endpoint *endpoint, uint64_t id)
{
    for (struct receive *each = LIST_FIRST(&endpoint->unindexed); each;
         each = LIST_NEXT(each, link))
        each->slot = hashed_insert_key(
            endpoint->ids,
            &(struct match_entry){.tag = each->id, .cookie = each->publication.key.cookie});
    LIST_INIT(&endpoint->unindexed);
    const uint32_t slot = hashed_find_key(endpoint->ids, &(struct match_entry){.tag = id});
    return slot ? &endpoint->receives[endpoint->ids->nodes[slot].entry.cookie] : NULL;
}

static inline void forget_receive(struct endpoint *endpoint, struct receive *receive)
{
    if (UNLIKELY(receive->slot))
        hashed_remove_key(endpoint->ids, receive->slot);
    else
        LIST_REMOVE(receive, link);
    receive->next_free = endpoint->free_receive;
    endpoint->free_receive = (uint32_t)receive->publication.key.cookie;
}

/* It has left the table. Its fields can be read until the next post. */
static inline const struct receive *take_matched(struct endpoint *endpoint, uint64_t cookie)
{
    struct receive *receive = &endpoint->receives[cookie];
    if (UNLIKELY(receive->state != RECEIVE_LISTED))
        publisher_matched(&receive->publication);
    forget_receive(endpoint, receive);
    return receive;
}

static uint32_t untold_cycles(struct endpoint *endpoint)
{
    const uint32_t cycles =
        endpoint->rtl ? (uint32_t)(rtl_cycles(endpoint->rtl) - endpoint->cycles_told) : 0;
    endpoint->cycles_told += cycles;
    return cycles;
}

/* For a header that the host has. */
static void report_match(struct endpoint *endpoint, const struct arrival *arrival,
                         const struct receive *receive)
{
    const struct wire_rts *rts = &arrival->rts;
    const union wire_header header = {.type = LINK_MATCH,
                                      .flags = receive == endpoint->posting ? LINK_ON_POST : 0,
                                      .id = untold_cycles(endpoint),
                                      .tag = receive->id,
                                      .data = arrival->number};
    const uint64_t length = smaller(rts->length, receive->length);
    endpoint->client->service->counts.matched++;
    if (arrival->is_rts && rts->key && receive->key && length)
        outcome_match(arrival->route, &header,
                      &(struct move){.from = rts->address,
                                     .to = receive->address,
                                     .length = length,
                                     .from_key = rts->key,
                                     .to_key = receive->key,
                                     .send = rts->send,
                                     .receive = receive->publication.name});
    else
        client_send(endpoint->client, &header, NULL, 0, arrival->is_rts ? TRANSPORT_URGENT : 0);
}

static void report_forward(struct endpoint *endpoint, const struct arrival *arrival)
{
    const union wire_header header = {
        .type = LINK_FORWARD, .id = untold_cycles(endpoint), .data = arrival->number};
    endpoint->client->service->counts.forwarded++;
    client_send(endpoint->client, &header, NULL, 0, arrival->is_rts ? TRANSPORT_URGENT : 0);
}

/* An arrival's own match is reported by its caller, so the engine's are those of the post. */
static void on_event(void *context, const struct event *event)
{
    struct endpoint *endpoint = context;
    if (event->kind == EVENT_BOUNCE) { /* a sender may be waiting for that receive */
        tell(endpoint, LINK_BOUNCE, endpoint->posting->id, TRANSPORT_URGENT);
        return;
    }
    if (event->kind == EVENT_SYNCED) {
        tell(endpoint, LINK_SYNCED, event->id, 0);
        return;
    }
    ASSERT(event->header.cookie && event->header.cookie <= endpoint->untouched_arrival);
    struct arrival *arrival = &endpoint->arrivals[event->header.cookie];
    if (event->kind == EVENT_MATCH)
        report_match(endpoint, arrival, endpoint->posting);
    else
        report_forward(endpoint, arrival);
    arrival->is_rts = false;
    arrival->next_free = endpoint->free_arrival;
    endpoint->free_arrival = (uint32_t)event->header.cookie;
}

/* Gives the host the header and its payload, under the next number. */
static struct arrival pass_on(struct endpoint *endpoint, struct route *route,
                              union wire_header header, const void *payload, size_t length)
{
    struct arrival arrival = {route, ++endpoint->header_count, .is_rts = header.type == WIRE_RTS};
    if (arrival.is_rts)
        memcpy(&arrival.rts, payload, sizeof arrival.rts);
    header.id = route->source;
    client_send(endpoint->client, &header, payload, length, 0);
    return arrival;
}

ASIDE static void keep(struct endpoint *endpoint, struct route *route,
                       const union wire_header *header, const void *payload, size_t length)
{
    const uint32_t index =
        endpoint->free_arrival ? endpoint->free_arrival : ++endpoint->untouched_arrival;
    struct arrival *arrival = &endpoint->arrivals[index];
    endpoint->free_arrival = arrival->next_free;
    *arrival = pass_on(endpoint, route, *header, payload, length);
    engine_keep(&endpoint->linked.engine,
                &(struct match_entry){header->tag, 0, route->identity, index});
    /* The RTS stays listed, and a sleeping host may hold its receive, unaware of the room. */
    if (arrival->is_rts)
        tell(endpoint, LINK_WAKE, 0, TRANSPORT_URGENT);
}

ASIDE static void deliver_otherwise(struct endpoint *endpoint, struct route *route,
                                    const struct receive *receive, const union wire_header *header,
                                    const void *payload, size_t length)
{
    if (header->type == WIRE_RTS) {
        const struct arrival arrival = pass_on(endpoint, route, *header, payload, length);
        report_match(endpoint, &arrival, receive);
        return;
    }
    const struct wire_begin begin = {route->source, untold_cycles(endpoint)};
    union wire_header first = *header;
    first.type = LINK_BEGIN;
    first.id = receive->publication.name;
    endpoint->client->service->counts.matched++;
    client_send(endpoint->client, &first, &begin, sizeof begin, length ? TRANSPORT_MORE : 0);
    if (length)
        client_send(endpoint->client, &(union wire_header){.type = WIRE_MORE, .id = route->source},
                    payload, length, 0);
}

void endpoint_arrive(struct route *route, const union wire_header *header, const void *payload,
                     size_t length)
{
    struct client *client = route->receiver;
    struct endpoint *endpoint = client->attachment->endpoint;
    struct match_entry key;
    if (!engine_match(&endpoint->linked.engine,
                      &(struct match_entry){header->tag, 0, route->identity, 0}, &key)) {
        keep(endpoint, route, header, payload, length);
    } else if (UNLIKELY(header->type != WIRE_EAGER || length != header->length || endpoint->rtl ||
                        route->source > LINK_MOST_SOURCE)) {
        deliver_otherwise(endpoint, route, take_matched(endpoint, key.cookie), header, payload,
                          length);
    } else {
        const union wire_header delivery =
            link_delivery(route->source, take_matched(endpoint, key.cookie)->publication.name,
                          header->tag, header->data);
        client->service->counts.matched++;
        client_send(client, &delivery, payload, length, 0);
    }
    if (client->attachment->publishes && ++route->subscriber.seen % TUPLE_SEEN_INTERVAL == 0)
        tell_sender(route, TUPLE_SEEN, route->subscriber.seen, 0);
}

ASIDE static void publish(struct endpoint *endpoint, struct receive *receive, uint32_t slot)
{
    const struct match_entry *key = &receive->publication.key;
    struct client *client = endpoint->client;
    struct route *route = client->attachment->publishes ? route_between(key->source, client) : NULL;
    if (!route || !route->sender || route->sender->outbox.count >= MOST_UNREAD_ADVERTS ||
        !publisher_publish(&endpoint->publisher, &route->subscriber, &receive->publication))
        return;
    receive->state = RECEIVE_PUBLISHED;
    const union wire_header header = {
        .type = TUPLE_ADVERT, .id = route->id, .tag = key->tag, .data = key->ignore};
    const struct wire_advert advert = {receive->address,       receive->length,
                                       receive->key,           slot,
                                       route->subscriber.seen, receive->publication.name};
    client_send(route->sender, &header, &advert, sizeof advert, 0);
    client->service->counts.published++;
    tell(endpoint, LINK_PUBLISHED, receive->id, 0);
}

bool endpoint_post(struct endpoint *endpoint, const union wire_header *header,
                   const struct wire_post *post)
{
    if (!endpoint->free_receive)
        endpoint->free_receive = ++endpoint->untouched_receive;
    struct receive *receive = &endpoint->receives[endpoint->free_receive];
    const struct command command = {
        .kind = COMMAND_POST,
        .epoch = header->flags & LINK_EPOCH,
        .stamp = post->stamp,
        .key = {header->tag, header->data, post->source, endpoint->free_receive},
    };
    receive->publication.key = command.key;
    receive->publication.subscriber = NULL;
    receive->publication.name = header->id;
    receive->id = post->id;
    receive->address = post->address;
    receive->length = post->length;
    receive->key = post->key;
    receive->state = RECEIVE_LISTED;
    receive->slot = HASHED_NONE;
    endpoint->posting = receive;
    const enum command_result result =
        post->id == NO_RECEIVE ? COMMAND_ILLEGAL : engine_execute(&endpoint->linked, &command);
    endpoint->posting = NULL;
    if (result != COMMAND_LISTED)
        return result == COMMAND_DONE;
    endpoint->free_receive = receive->next_free;
    LIST_INSERT_HEAD(&endpoint->unindexed, receive, link);
    if (UNLIKELY(header->flags & LINK_HAS_SLOT))
        publish(endpoint, receive, post->slot);
    return true;
}

static void retire(struct endpoint *endpoint, struct receive *receive)
{
    if (receive->publication.subscriber)
        publisher_end(&endpoint->publisher, &receive->publication);
    if (receive->state == RECEIVE_LISTED)
        engine_cancel(&endpoint->linked.engine, &receive->publication.key);
    else
        engine_retire(&endpoint->linked.engine);
    forget_receive(endpoint, receive);
}

void endpoint_retire(struct endpoint *endpoint, uint64_t id)
{
    struct receive *receive = find_receive(endpoint, id);
    if (receive)
        retire(endpoint, receive);
}

void endpoint_synchronise(struct endpoint *endpoint, uint64_t id)
{
    struct receive *receive = id == NO_RECEIVE ? NULL : find_receive(endpoint, id);
    if (receive && receive->state == RECEIVE_LISTED) {
        retire(endpoint, receive);
    } else if (receive && receive->state == RECEIVE_PUBLISHED) {
        const struct publication *publication = &receive->publication;
        receive->state = RECEIVE_RECALLED;
        tell_sender(CONTAINER_OF(publication->subscriber, struct route, subscriber), TUPLE_RECALL,
                    publication->name, TRANSPORT_URGENT);
    }
    engine_sync(&endpoint->linked, id);
}

void endpoint_hear(struct route *route, const union wire_header *header)
{
    struct endpoint *endpoint = route->receiver->attachment->endpoint;
    if (header->type == TUPLE_KNOWN) {
        publisher_known(&endpoint->publisher, &route->subscriber, (uint32_t)header->tag);
        return;
    }
    struct receive *receive =
        (struct receive *)publisher_find(&route->subscriber, (uint32_t)header->tag);
    if (!receive || receive->state != RECEIVE_RECALLED)
        return; /* the host has retired it */
    tell(endpoint, LINK_CANCELLED, receive->id, TRANSPORT_URGENT);
    retire(endpoint, receive);
}

/* The sender's last payloads may still land, so only the host can end these receives. */
void endpoint_lose_sender(struct route *route)
{
    struct endpoint *endpoint = route->receiver->attachment->endpoint;
    while (route->subscriber.oldest) {
        struct receive *receive = (struct receive *)route->subscriber.oldest;
        publisher_end(&endpoint->publisher, &receive->publication);
        receive->state = RECEIVE_ORPHANED;
    }
    /* The host will fail the receives for this sender, also those that it has not posted here. */
    engine_flush(&endpoint->linked.engine);
}

void endpoint_add_depths(const struct endpoint *endpoint, uint64_t *posted, uint64_t *unexpected)
{
    *posted += endpoint->linked.engine.posted_count;
    *unexpected += endpoint->linked.engine.unexpected_count;
}

static void start_engine(struct endpoint *endpoint, const struct endpoint_config *config,
                         char *block, const struct layout *layout)
{
    struct match_list posted, unexpected;
    endpoint->ids = hashed_init(block + layout->ids, HASHED_POSTED, config->posted);
    endpoint->receives = (struct receive *)(block + layout->receives);
    endpoint->arrivals = (struct arrival *)(block + layout->arrivals);
    if (config->rtl) {
        posted = rtl_posted(endpoint->rtl);
        unexpected = rtl_unexpected(endpoint->rtl);
    } else {
        posted = hashed_list(hashed_init(block + layout->posted, HASHED_POSTED, config->posted));
        unexpected = hashed_list(
            hashed_init(block + layout->unexpected, HASHED_UNEXPECTED, config->unexpected));
    }
    if (config->publishes)
        posted =
            publisher_wrap(&endpoint->publisher, posted,
                           hashed_init(block + layout->unpublished, HASHED_POSTED, config->posted));
    engine_link(&endpoint->linked, posted, unexpected, endpoint->window, WINDOW, on_event,
                endpoint);
}

static int create(struct client *client, const struct endpoint_config *config,
                  const struct layout *layout)
{
    char *block = arena_allocate(layout->size);
    if (!block)
        return FAIL(
            WEIR_ELIMIT,
            "it has no room for an engine of %zu KiB; raise its --memory, or lower --posted "
            "and --unexpected",
            layout->size / 1024);
    struct attachment *attachment = (struct attachment *)block;
    struct endpoint *endpoint = attachment->endpoint = (void *)(block + layout->endpoint);
    const int status =
        config->rtl ? rtl_open(config->posted, config->unexpected, NULL, &endpoint->rtl) : WEIR_OK;
    if (status) {
        arena_free(block);
        return status;
    }
    endpoint->client = client;
    start_engine(endpoint, config, block, layout);
    attachment->bytes = layout->size;
    attachment->publishes = config->publishes;
    TAILQ_INIT(&attachment->waiters);
    STAILQ_INIT(&attachment->unread);
    LIST_INSERT_HEAD(&client->service->attachments, attachment, sibling);
    client->attachment = attachment;
    client->service->counts.endpoints++;
    return WEIR_OK;
}

int endpoint_attach(struct client *client, const struct endpoint_config *config)
{
    struct quotas *quotas = client->service->quotas;
    const struct layout layout = lay_out(config);
    int status = quotas_take(quotas, client->user, QUOTA_ENDPOINTS, 1);
    if (status)
        return status;
    status = quotas_take(quotas, client->user, QUOTA_MEMORY, layout.size);
    if (!status && (status = create(client, config, &layout)))
        quotas_give(quotas, client->user, QUOTA_MEMORY, layout.size);
    if (status)
        quotas_give(quotas, client->user, QUOTA_ENDPOINTS, 1);
    return status;
}

void endpoint_detach(struct client *client)
{
    struct attachment *attachment = client->attachment;
    const size_t bytes = attachment->bytes;
    ASSERT(LIST_EMPTY(&attachment->sources) && TAILQ_EMPTY(&attachment->waiters));
    LIST_REMOVE(attachment, sibling);
    rtl_close(attachment->endpoint->rtl);
    arena_free(attachment);
    client->attachment = NULL;
    client->service->counts.endpoints--;
    quotas_give(client->service->quotas, client->user, QUOTA_MEMORY, bytes);
    quotas_give(client->service->quotas, client->user, QUOTA_ENDPOINTS, 1);
}
