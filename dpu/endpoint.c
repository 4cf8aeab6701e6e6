#include "dpu/endpoint.h"

#include "dpu/arena.h"
#include "dpu/ring.h"
#include "host/base/error.h"
#include "rtl-model/loader.h"

enum {
    WINDOW = 256,
    /*
     * Work yields at most three outcomes of its own, and may also flush the unexpected list. So a
     * ring with this much beyond that list's capacity never overflows: see endpoint_has_room().
     */
    OUTCOMES_PER_WORK = 3,
    SPARE_OUTCOMES = 768,
};

/* A header in the engine. Its index is the cookie. */
struct arrival {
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

struct receive {
    struct publication publication; /* has the key and the host's name, published or not */
    uint64_t address, length;
    uint32_t key;
    enum receive_state state;
};

struct endpoint {
    /* Fixed. */
    struct rte_ring *outcomes;
    struct rtl_table *rtl;
    struct hashed *ids;       /* of the receives in the engine; a slot here indexes `receives` */
    struct receive *receives; /* the first is the POST that is being executed */
    struct arrival *arrivals;

    /* The front's. */
    _Alignas(CACHE_LINE) uint32_t issued;

    /* The shard's. */
    _Alignas(CACHE_LINE) struct linked_engine linked;
    struct publisher publisher;
    uint64_t header_count, cycles_told;
    uint32_t free_arrival, untouched_arrival;
    bool posting, faulted;
    struct window_entry window[WINDOW];

    struct endpoint_levels levels;
};

/* The parts of an endpoint's one block of memory, as offsets. */
struct layout {
    size_t outcomes, ids, receives, arrivals, posted, unexpected, unpublished, size;
};

static size_t carve(struct layout *layout, size_t size)
{
    const size_t offset = layout->size;
    layout->size += round_up(size, RTE_CACHE_LINE_SIZE);
    return offset;
}

static uint32_t ring_slots(const struct endpoint_config *config)
{
    return rte_align32pow2(config->unexpected + SPARE_OUTCOMES + 1);
}

static struct layout lay_out(const struct endpoint_config *config)
{
    const size_t table = hashed_size(HASHED_POSTED, config->posted);
    struct layout layout = {0};
    carve(&layout, sizeof(struct endpoint));
    layout.outcomes = carve(
        &layout, (size_t)rte_ring_get_memsize_elem(sizeof(struct outcome), ring_slots(config)));
    layout.ids = carve(&layout, table);
    layout.receives = carve(&layout, (config->posted + 1) * sizeof(struct receive));
    layout.arrivals = carve(&layout, (config->unexpected + 2) * sizeof(struct arrival));
    layout.posted = carve(&layout, config->rtl ? 0 : table);
    layout.unexpected =
        carve(&layout, config->rtl ? 0 : hashed_size(HASHED_UNEXPECTED, config->unexpected));
    layout.unpublished = carve(&layout, config->publishes ? table : 0);
    return layout;
}

static void put(struct endpoint *endpoint, const struct outcome *outcome)
{
    ring_put(endpoint->outcomes, outcome, sizeof *outcome);
}

static void tell(struct endpoint *endpoint, uint8_t type, uint64_t tag, uint64_t sender,
                 bool urgent)
{
    put(endpoint, &(struct outcome){{.type = type, .tag = tag}, sender, urgent, {{0}}});
}

static uint32_t find_slot(struct endpoint *endpoint, uint64_t id)
{
    return hashed_find_key(endpoint->ids, &(struct match_entry){.tag = id});
}

static struct receive *find_receive(struct endpoint *endpoint, uint64_t id)
{
    const uint32_t slot = find_slot(endpoint, id);
    return slot == HASHED_NONE ? NULL : &endpoint->receives[slot];
}

static void forget_receive(struct endpoint *endpoint, const struct receive *receive)
{
    hashed_remove_key(endpoint->ids, (uint32_t)(receive - endpoint->receives));
}

static void note_match(struct endpoint *endpoint, const struct arrival *arrival,
                       struct outcome *outcome)
{
    struct receive *receive =
        endpoint->posting ? endpoint->receives : find_receive(endpoint, outcome->header.tag);
    ASSERT(receive);
    const struct wire_rts *rts = &arrival->rts;
    if (arrival->is_rts && rts->key && receive->key)
        outcome->move = (struct move){
            .from = rts->address,
            .to = receive->address,
            .length = smaller(rts->length, receive->length),
            .from_key = rts->key,
            .to_key = receive->key,
            .send = rts->send,
            .receive = receive->publication.name,
        };
    if (endpoint->posting) {
        outcome->header.flags = LINK_ON_POST;
        return;
    }
    if (receive->state != RECEIVE_LISTED)
        publisher_matched(&receive->publication);
    forget_receive(endpoint, receive);
}

static void release_arrival(struct endpoint *endpoint, const struct event *event)
{
    ASSERT(event->header.cookie && event->header.cookie <= endpoint->untouched_arrival);
    struct arrival *arrival = &endpoint->arrivals[event->header.cookie];
    struct outcome outcome = {
        .header = {.type = event->kind == EVENT_MATCH ? LINK_MATCH : LINK_FORWARD,
                   .tag = event->id,
                   .data = arrival->number},
        .sender = event->header.source,
        .urgent = arrival->is_rts,
        .move = {0},
    };
    if (event->kind == EVENT_MATCH)
        note_match(endpoint, arrival, &outcome);
    if (endpoint->rtl) {
        outcome.header.id = (uint32_t)(rtl_cycles(endpoint->rtl) - endpoint->cycles_told);
        endpoint->cycles_told += outcome.header.id;
    }
    arrival->is_rts = false;
    arrival->next_free = endpoint->free_arrival;
    endpoint->free_arrival = (uint32_t)event->header.cookie;
    put(endpoint, &outcome);
}

static void on_event(void *context, const struct event *event)
{
    if (event->kind == EVENT_MATCH || event->kind == EVENT_FORWARD)
        release_arrival(context, event);
    else if (event->kind == EVENT_BOUNCE) /* a sender may be waiting for that receive */
        tell(context, LINK_BOUNCE, event->id, 0, true);
    else
        tell(context, LINK_SYNCED, event->id, 0, false);
}

static void arrive(struct endpoint *endpoint, const struct work *work)
{
    const uint32_t index =
        endpoint->free_arrival ? endpoint->free_arrival : ++endpoint->untouched_arrival;
    struct arrival *arrival = &endpoint->arrivals[index];
    endpoint->free_arrival = arrival->next_free;
    *arrival =
        (struct arrival){++endpoint->header_count, work->rts, work->header.type == WIRE_RTS, 0};
    engine_arrive(&endpoint->linked,
                  &(struct match_entry){work->header.tag, 0, work->sender, index});
    /* The RTS stays listed, and a sleeping host may hold its receive, unaware of the room. */
    if (arrival->is_rts)
        tell(endpoint, LINK_CREDIT, 0, 0, true);
}

static void count_header(struct endpoint *endpoint, const struct work *work)
{
    if (work->subscriber && ++work->subscriber->seen % TUPLE_SEEN_INTERVAL == 0)
        tell(endpoint, TUPLE_SEEN, work->subscriber->seen, work->sender, false);
}

static void publish(struct endpoint *endpoint, struct receive *receive, const struct work *work)
{
    const struct wire_post *post = &work->post;
    if (!publisher_publish(&endpoint->publisher, work->subscriber, &receive->publication))
        return;
    receive->state = RECEIVE_PUBLISHED;
    put(endpoint,
        &(struct outcome){
            .header = {.type = TUPLE_ADVERT, .tag = work->header.tag, .data = work->header.data},
            .sender = post->source,
            .advert = {post->address, post->length, post->key, post->slot, work->subscriber->seen,
                       work->header.id},
        });
    tell(endpoint, LINK_PUBLISHED, post->id, 0, false);
}

static bool post(struct endpoint *endpoint, const struct work *work)
{
    const struct wire_post *post = &work->post;
    const struct command command = {
        .kind = COMMAND_POST,
        .epoch = work->header.flags & LINK_EPOCH,
        .stamp = post->stamp,
        .key = {work->header.tag, work->header.data, post->source, post->id},
    };
    if (find_slot(endpoint, post->id) != HASHED_NONE)
        return false;
    endpoint->receives[0] = (struct receive){
        .publication = {.key = command.key, .name = work->header.id},
        .address = post->address,
        .length = post->length,
        .key = post->key,
    };
    endpoint->posting = true;
    const enum command_result result = engine_execute(&endpoint->linked, &command);
    endpoint->posting = false;
    if (result != COMMAND_LISTED)
        return result == COMMAND_DONE;
    struct receive *receive =
        &endpoint
             ->receives[hashed_insert_key(endpoint->ids, &(struct match_entry){.tag = post->id})];
    *receive = endpoint->receives[0];
    if (work->subscriber)
        publish(endpoint, receive, work);
    return true;
}

static void retire(struct endpoint *endpoint, struct receive *receive)
{
    if (!receive)
        return;
    if (receive->publication.subscriber)
        publisher_end(&endpoint->publisher, &receive->publication);
    if (receive->state == RECEIVE_LISTED)
        engine_cancel(&endpoint->linked.engine, &receive->publication.key);
    else
        engine_retire(&endpoint->linked.engine);
    forget_receive(endpoint, receive);
}

static void synchronise(struct endpoint *endpoint, uint64_t id)
{
    struct receive *receive = find_receive(endpoint, id);
    if (receive && receive->state == RECEIVE_LISTED) {
        retire(endpoint, receive);
    } else if (receive && receive->state == RECEIVE_PUBLISHED) {
        const struct publication *publication = &receive->publication;
        receive->state = RECEIVE_RECALLED;
        tell(endpoint, TUPLE_RECALL, publication->name, publication->key.source, true);
    }
    engine_sync(&endpoint->linked, id);
}

static void take_back(struct endpoint *endpoint, const struct work *work)
{
    struct receive *receive =
        (struct receive *)publisher_find(work->subscriber, (uint32_t)work->header.tag);
    if (!receive || receive->state != RECEIVE_RECALLED)
        return; /* the host has retired it */
    tell(endpoint, LINK_CANCELLED, receive->publication.key.cookie, 0, true);
    retire(endpoint, receive);
}

/* The sender's last payloads may still land, so only the host can end these receives. */
static void lose_sender(struct endpoint *endpoint, const struct work *work)
{
    while (work->subscriber && work->subscriber->oldest) {
        struct receive *receive = (struct receive *)work->subscriber->oldest;
        publisher_end(&endpoint->publisher, &receive->publication);
        receive->state = RECEIVE_ORPHANED;
    }
    /* The host will fail the receives for this sender, also those that it has not posted here. */
    engine_flush(&endpoint->linked.engine);
    tell(endpoint, LINK_GONE, work->header.tag, work->sender, false);
}

static void dispatch(struct endpoint *endpoint, const struct work *work)
{
    switch (work->header.type) {
    case LINK_POST:
        if ((endpoint->faulted = !post(endpoint, work)))
            tell(endpoint, LINK_REFUSED, 0, 0, false);
        break;
    case LINK_SYNC:
        synchronise(endpoint, work->header.tag);
        break;
    case LINK_RETIRE:
        retire(endpoint, find_receive(endpoint, work->header.tag));
        break;
    case LINK_GONE:
        lose_sender(endpoint, work);
        break;
    case TUPLE_KNOWN:
        publisher_known(&endpoint->publisher, work->subscriber, (uint32_t)work->header.tag);
        break;
    case TUPLE_RETURNED:
        take_back(endpoint, work);
        break;
    default:
        arrive(endpoint, work);
        count_header(endpoint, work);
    }
}

void endpoint_execute(const struct work *work)
{
    struct endpoint *endpoint = work->endpoint;
    struct endpoint_levels *levels = &endpoint->levels;
    const struct engine *engine = &endpoint->linked.engine;
    if (!endpoint->faulted)
        dispatch(endpoint, work);
    atomic_store_explicit(&levels->posted, engine->posted_count, memory_order_relaxed);
    atomic_store_explicit(&levels->unexpected, engine->unexpected_count, memory_order_relaxed);
    const uint32_t finished = atomic_load_explicit(&levels->finished, memory_order_relaxed);
    atomic_store_explicit(&levels->finished, finished + 1, memory_order_release);
}

static void start_engine(struct endpoint *endpoint, const struct endpoint_config *config,
                         const struct layout *layout)
{
    char *block = (char *)endpoint;
    struct match_list posted, unexpected;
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

int endpoint_create(const struct endpoint_config *config, struct endpoint **result)
{
    const struct layout layout = lay_out(config);
    char *block = arena_allocate(layout.size);
    struct endpoint *endpoint = (struct endpoint *)block;
    if (!block)
        return FAIL(
            WEIR_ELIMIT,
            "it has no room for an engine of %zu KiB; raise its --memory, or lower --posted "
            "and --unexpected",
            layout.size / 1024);
    const int status =
        config->rtl ? rtl_open(config->posted, config->unexpected, NULL, &endpoint->rtl) : WEIR_OK;
    if (status) {
        arena_free(block);
        return status;
    }
    endpoint->outcomes = (struct rte_ring *)(block + layout.outcomes);
    rte_ring_init(endpoint->outcomes, "outcomes", ring_slots(config),
                  RING_F_SP_ENQ | RING_F_SC_DEQ);
    ring_start(endpoint->outcomes);
    endpoint->issued = FIRST_COUNT;
    atomic_init(&endpoint->levels.finished, FIRST_COUNT);
    endpoint->ids = hashed_init(block + layout.ids, HASHED_POSTED, config->posted);
    endpoint->receives = (struct receive *)(block + layout.receives);
    endpoint->arrivals = (struct arrival *)(block + layout.arrivals);
    start_engine(endpoint, config, &layout);
    *result = endpoint;
    return WEIR_OK;
}

void endpoint_destroy(struct endpoint *endpoint)
{
    ASSERT(!endpoint_backlog(endpoint));
    rtl_close(endpoint->rtl);
    arena_free(endpoint);
}

uint32_t endpoint_backlog(const struct endpoint *endpoint)
{
    return endpoint->issued -
           atomic_load_explicit(&endpoint->levels.finished, memory_order_acquire);
}

bool endpoint_has_room(const struct endpoint *endpoint)
{
    /* In this order, work that finishes in between is counted twice and not missed. */
    const uint32_t coming = (endpoint_backlog(endpoint) + 1) * OUTCOMES_PER_WORK;
    return coming + ring_count(endpoint->outcomes) <= SPARE_OUTCOMES;
}

void endpoint_count_work(struct endpoint *endpoint)
{
    endpoint->issued++;
}

bool endpoint_next_outcome(struct endpoint *endpoint, struct outcome *outcome)
{
    return rte_ring_sc_dequeue_elem(endpoint->outcomes, outcome, sizeof *outcome) == 0;
}

const struct endpoint_levels *endpoint_levels(const struct endpoint *endpoint)
{
    return &endpoint->levels;
}
