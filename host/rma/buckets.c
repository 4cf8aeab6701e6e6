/*
 * The target's side of puts and gets across the network. A window that fits is pinned whole when
 * the first peer asks. A larger one is pinned in buckets: each peer may hold so many, a bucket
 * counts its holders, and one that has none stays pinned as a victim until its room is needed.
 */
#include <stdlib.h>
#include <unistd.h>

#include "host/match/map.h"
#include "host/rma/window.h"

enum {
    RIGHTS = TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_READ | TRANSPORT_REMOTE_WRITE,
    /* A registration costs much the same for one page as for sixteen. */
    USUAL_SHIFT = 16,
    FEWEST_HOSES = 4,
    MOST_BUCKETS = 16384, /* a card has only so many keys */
};

struct bucket {
    struct ring link; /* among the held, or the victims from the oldest */
    uint64_t number;
    const struct transport_region *pin;
    uint32_t holders;
};

struct buckets {
    struct memory_domain *memory;
    struct rma_terms terms;
    const struct transport_region *whole;
    struct memory_share share;
    struct hashed *by_number;
    struct ring held, victims;
    size_t count, capacity;
};

static size_t three_quarters(size_t size)
{
    return size - size / 4;
}

/* Three quarters of the share go to the peers' hoses, and the rest is left to victims. */
static void divide_share(const struct weir_window *window, struct buckets *buckets, size_t page)
{
    size_t peers = 0;
    for (uint32_t rank = 0; rank < window->ranks; rank++)
        peers += window->members[rank].direct;
    const size_t size = buckets->share.size, each = three_quarters(size) / larger(peers, 1);
    uint32_t shift = (uint32_t)larger(USUAL_SHIFT, (size_t)__builtin_ctzl(page));
    while (size >> shift > MOST_BUCKETS)
        shift++;
    while (each >> shift < FEWEST_HOSES && (size_t)1 << shift > page)
        shift--;
    buckets->capacity = size >> shift;
    buckets->terms = (struct rma_terms){.hoses = (uint32_t)(each >> shift), .shift = shift};
}

/* A quarter of the budget stays free for local buffers and for messages. */
static void choose_terms(const struct weir_window *window, struct buckets *buckets)
{
    const struct weir_region *region = &window->region;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t span = round_up((uintptr_t)region->base % page + region->length, page);
    size_t size = smaller(three_quarters(memory_budget(buckets->memory)), span);
    if (size == span) {
        const int status = memory_pin(buckets->memory, NULL, region->base, region->length, RIGHTS,
                                      &buckets->whole);
        if (!status) {
            buckets->terms.key = buckets->whole->key;
            return;
        }
        buckets->whole = NULL;
        size = status == WEIR_EACCESS ? 0 : size / 2;
    }
    while (size >= page && memory_reserve(buckets->memory, size / page * page, &buckets->share))
        size /= 2;
    if (size >= page && (buckets->by_number = map_create()))
        divide_share(window, buckets, page);
    if (!buckets->terms.hoses)
        log_line(WEIR_LOG_WARNING,
                 "a window of %zu bytes cannot be kept pinned, so its accesses are slower; raise "
                 "`ulimit -l` or --registration-limit",
                 region->length);
}

static struct rma_terms terms_for(struct member *member)
{
    struct weir_window *window = member->window;
    if (!window->buckets && (window->buckets = calloc(1, sizeof *window->buckets))) {
        window->buckets->memory = channel_memory(member->peer);
        ring_init(&window->buckets->held);
        ring_init(&window->buckets->victims);
        choose_terms(window, window->buckets);
    }
    if (!window->buckets || member->has_terms ||
        (window->buckets->terms.hoses && !(member->holdings = map_create())))
        return (struct rma_terms){0};
    member->has_terms = true;
    window->key_holders++;
    return window->buckets->terms;
}

static void unpin(struct buckets *buckets, struct bucket *bucket)
{
    memory_unpin(buckets->memory, bucket->pin);
    map_take(buckets->by_number, bucket->number, &(uint64_t){0});
    ring_remove(&bucket->link);
    buckets->count--;
    free(bucket);
}

/* The peers' hoses together are fewer than the capacity, so a full share has a victim. */
static struct bucket *pin(struct weir_window *window, uint64_t number)
{
    struct buckets *buckets = window->buckets;
    const uint32_t shift = buckets->terms.shift;
    const uintptr_t base = (uintptr_t)window->region.base, end = base + window->region.length;
    if (number < base >> shift || number > (end - 1) >> shift)
        return NULL;
    if (buckets->count == buckets->capacity) {
        ASSERT(!ring_is_empty(&buckets->victims));
        unpin(buckets, (struct bucket *)buckets->victims.next);
    }
    const uintptr_t from = larger(base, number << shift), to = smaller(end, (number + 1) << shift);
    struct bucket *bucket = calloc(1, sizeof *bucket);
    if (!bucket || memory_pin(buckets->memory, &buckets->share, window->region.base + (from - base),
                              to - from, RIGHTS, &bucket->pin)) {
        free(bucket);
        return NULL;
    }
    bucket->number = number;
    ring_append(&buckets->victims, &bucket->link);
    buckets->count++;
    if (!map_put(&buckets->by_number, number, (uintptr_t)bucket))
        return bucket;
    unpin(buckets, bucket);
    return NULL;
}

static struct bucket *find(struct hashed *map, uint64_t number)
{
    uint64_t found;
    return map_get(map, number, &found) ? (struct bucket *)(uintptr_t)found : NULL;
}

/* Returns the bucket's key, or zero. */
static uint32_t hold(struct member *member, uint64_t number)
{
    struct buckets *buckets = member->window->buckets;
    if (member->holding_count == buckets->terms.hoses || find(member->holdings, number))
        return 0;
    struct bucket *bucket = find(buckets->by_number, number);
    if ((!bucket && !(bucket = pin(member->window, number))) ||
        map_put(&member->holdings, number, (uintptr_t)bucket))
        return 0;
    member->holding_count++;
    if (!bucket->holders++)
        ring_move_to_end(&buckets->held, &bucket->link);
    return bucket->pin->key;
}

static void release(struct member *member, uint64_t number)
{
    struct bucket *bucket = find(member->holdings, number);
    if (!bucket)
        return;
    map_take(member->holdings, number, &(uint64_t){0});
    member->holding_count--;
    if (!--bucket->holders)
        ring_move_to_end(&member->window->buckets->victims, &bucket->link);
}

/* Releases come first: the same move may want one of those buckets back. */
static void on_move(struct member *member, uint64_t released, const char *payload, size_t length)
{
    const size_t count = length / sizeof(uint64_t);
    uint32_t keys[MOST_MOVES];
    if (!member->holdings || released > count || count - released > MOST_MOVES) {
        channel_reject(member->peer, "a move of firehoses that it does not have");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t number;
        memcpy(&number, payload + i * sizeof number, sizeof number);
        if (i < released)
            release(member, number);
        else
            keys[i - released] = hold(member, number);
    }
    const union rma_header header = member_header(member, RMA_MOVED);
    channel_post(member->peer, &header, keys, (count - released) * sizeof *keys);
}

void buckets_on_message(struct weir_window *window, struct peer *peer,
                        const union rma_header *header, const void *payload, size_t length)
{
    struct member *member = window_sender(window, peer, header);
    if (header->type == RMA_ASK) {
        const struct rma_terms terms =
            member && member->direct ? terms_for(member) : (struct rma_terms){0};
        const union rma_header answer = rma_answer(header, RMA_TERMS, window ? window->rank : 0);
        channel_post(peer, &answer, &terms, sizeof terms);
    } else if (header->type == RMA_RETIRED) {
        if (member)
            buckets_dismiss(member);
    } else if (member) {
        on_move(member, header->form, payload, length);
    } else {
        /* The mover must not wait for keys that will never come. */
        const union rma_header answer = rma_answer(header, RMA_RETIRE, 0);
        channel_post(peer, &answer, NULL, 0);
    }
}

void buckets_dismiss(struct member *member)
{
    if (!member->has_terms)
        return;
    struct ring *held = &member->window->buckets->held;
    for (struct ring *link = held->next, *next; member->holding_count && link != held;
         link = next) {
        next = link->next;
        release(member, ((struct bucket *)link)->number);
    }
    table_destroy(member->holdings);
    member->holdings = NULL;
    member->has_terms = false;
    member->window->key_holders--;
}

void buckets_destroy(struct weir_window *window)
{
    struct buckets *buckets = window->buckets;
    if (!buckets)
        return;
    ASSERT(!window->key_holders && ring_is_empty(&buckets->held));
    for (struct ring *link = buckets->victims.next, *next; link != &buckets->victims; link = next) {
        next = link->next;
        unpin(buckets, (struct bucket *)link);
    }
    if (buckets->whole)
        memory_unpin(buckets->memory, buckets->whole);
    if (buckets->share.size)
        memory_unreserve(buckets->memory, &buckets->share);
    table_destroy(buckets->by_number);
    free(buckets);
}
