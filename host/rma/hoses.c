/*
 * The origin's side of puts and gets across the network: transport operations on memory that the
 * target has pinned for us. That is its whole window, or the buckets that our firehoses point at.
 *
 * A hose is held only while an operation on its bucket is under way, and an access goes bucket by
 * bucket. No access holds one hose while it waits for another, so none can deadlock.
 */
#include <stdlib.h>

#include "host/match/map.h"
#include "host/rma/window.h"

enum { MOST_LOOKAHEAD = 2 * MOST_MOVES };

enum key_state {
    ASKING,  /* for the terms */
    WHOLE,   /* one key covers the window */
    BUCKETS, /* Firehose */
    REFUSED, /* no keys: the target carries out requests */
};

struct hose {
    struct ring link; /* from the least recently used */
    uint64_t bucket;
    uint64_t plan; /* the last that counted on it */
    uint32_t key;  /* zero while it is moving */
    uint32_t users;
};

struct hoses {
    enum key_state state;
    struct rma_terms terms;
    struct access_queue waiting;
    uint32_t operations;
    bool retiring; /* the target waits for the last operation */

    struct hashed *by_bucket;
    struct ring all;
    uint32_t count;
    uint64_t plan;
    uint32_t moving_count; /* one move is under way at a time */
    struct hose *moving[MOST_MOVES];
};

/* One transport operation: a part of an access, or a signal. */
struct direct_operation {
    struct transport_operation operation;
    struct member *member;
    struct access *access;
    struct hose *hose;
};

enum outcome { STARTED, BLOCKED };

static void pump(struct member *member);

static struct hose *hose_of(const struct hoses *hoses, uint64_t bucket)
{
    uint64_t found;
    return map_get(hoses->by_bucket, bucket, &found) ? (struct hose *)(uintptr_t)found : NULL;
}

static void confirm_retirement(struct member *member)
{
    struct hoses *hoses = member->hoses;
    if (!hoses->retiring || hoses->operations)
        return;
    hoses->retiring = false;
    const union rma_header header = member_header(member, RMA_RETIRED);
    channel_post(member->peer, &header, NULL, 0);
}

/* After a failure the connection ends, and that fails the access with the reason. */
static void direct_done(struct transport_operation *operation, int status)
{
    struct direct_operation *direct = (struct direct_operation *)operation;
    struct member *member = direct->member;
    struct access *access = direct->access;
    if (direct->hose)
        direct->hose->users--;
    free(direct);
    ASSERT(access->operations && member->hoses->operations >= access->operations);
    member->hoses->operations--;
    access->operations--;
    if (status)
        return;
    if (!access->operations && access->done == access->length)
        access_finish(access, WEIR_OK, NULL);
    confirm_retirement(member);
    pump(member);
}

static bool submit(struct access *access, struct hose *hose, size_t length)
{
    struct member *member = access->member;
    struct direct_operation *direct = malloc(sizeof *direct);
    if (!direct)
        return false;
    *direct = (struct direct_operation){
        {.done = direct_done,
         .kind = access->type == RMA_READ ? TRANSPORT_READ : TRANSPORT_WRITE,
         .local = access->buffer + access->done,
         .region = access->loan,
         .length = length,
         .remote = member->base + access->offset + access->done,
         .key = hose ? hose->key : member->hoses->terms.key},
        member,
        access,
        hose};
    if (hose) {
        hose->users++;
        ring_move_to_end(&member->hoses->all, &hose->link);
    }
    member->hoses->operations++;
    access->operations++;
    access->done += length;
    channel_submit(member->peer, &direct->operation);
    return true;
}

/* Hands the rest to the target, once our own operations no longer use the loan. */
static enum outcome give_up(struct access *access)
{
    if (access->operations)
        return BLOCKED;
    access_return_loan(access);
    access_request(access);
    return STARTED;
}

/* Lowers `*length` to what is registered here. */
static bool cover_locally(struct access *access, size_t *length)
{
    const bool reads = access->type == RMA_READ;
    if (!reads && access->length <= TRANSPORT_MAX_INLINE)
        return true;
    if ((access->done >= access->loan_end && access->operations) ||
        access_borrow(access, reads ? TRANSPORT_LOCAL_WRITE : 0))
        return false;
    *length = smaller(*length, access->loan_end - access->done);
    return true;
}

/* Starts as much of the access as the keys in hand allow. */
static enum outcome launch(struct access *access)
{
    struct hoses *hoses = access->member->hoses;
    if (hoses->state == ASKING)
        return BLOCKED;
    if (hoses->state == REFUSED)
        return give_up(access);
    while (access->done < access->length) {
        const uint64_t address = access->member->base + access->offset + access->done;
        size_t length = access->length - access->done;
        struct hose *hose = NULL;
        if (hoses->state == BUCKETS) {
            hose = hose_of(hoses, address >> hoses->terms.shift);
            if (!hose || !hose->key)
                return BLOCKED;
            length = smaller(length, ((hose->bucket + 1) << hoses->terms.shift) - address);
        }
        /* Operations under way will give back pins and memory, and then call pump(). */
        if (!cover_locally(access, &length) || !submit(access, hose, length))
            return hoses->operations ? BLOCKED : give_up(access);
    }
    if (access->type == RMA_WRITE) {
        access->launched = true;
        access->member->window->blocking--;
    }
    return STARTED;
}

static void drop_hose(struct hoses *hoses, struct hose *hose)
{
    ASSERT(!hose->users);
    map_take(hoses->by_bucket, hose->bucket, &(uint64_t){0});
    ring_remove(&hose->link);
    hoses->count--;
    free(hose);
}

struct plan {
    uint64_t buckets[2 * MOST_MOVES]; /* those given up; the wanted ones are added last */
    uint32_t released;
};

static bool release_oldest(struct hoses *hoses, struct plan *plan)
{
    for (struct ring *link = hoses->all.next; link != &hoses->all; link = link->next) {
        struct hose *hose = (struct hose *)link;
        if (hose->plan == hoses->plan)
            break; /* and so are all that follow */
        if (!hose->users) {
            plan->buckets[plan->released++] = hose->bucket;
            drop_hose(hoses, hose);
            return true;
        }
    }
    return false;
}

/* False if the plan can take no more. */
static bool plan_bucket(struct member *member, struct plan *plan, uint64_t bucket)
{
    struct hoses *hoses = member->hoses;
    struct hose *hose = hose_of(hoses, bucket);
    if (hose) {
        hose->plan = hoses->plan;
        ring_move_to_end(&hoses->all, &hose->link);
        return true;
    }
    if (hoses->moving_count == MOST_MOVES ||
        (hoses->count == hoses->terms.hoses && !release_oldest(hoses, plan)))
        return false;
    if (!(hose = malloc(sizeof *hose)) || map_put(&hoses->by_bucket, bucket, (uintptr_t)hose)) {
        free(hose);
        channel_out_of_memory(member->peer, "out of memory for a firehose");
        return false;
    }
    *hose = (struct hose){.bucket = bucket, .plan = hoses->plan};
    ring_append(&hoses->all, &hose->link);
    hoses->count++;
    hoses->moving[hoses->moving_count++] = hose;
    return true;
}

/* The oldest access chooses first, so it always gets on. */
static void plan_moves(struct member *member, struct plan *plan)
{
    struct hoses *hoses = member->hoses;
    unsigned looks = 0;
    hoses->plan++;
    for (const struct access *access = hoses->waiting.first; access; access = access->next) {
        const uint64_t start = member->base + access->offset;
        const uint64_t last = (start + access->length - 1) >> hoses->terms.shift;
        for (uint64_t bucket = (start + access->done) >> hoses->terms.shift; bucket <= last;
             bucket++)
            if (++looks > MOST_LOOKAHEAD || !plan_bucket(member, plan, bucket))
                return;
    }
}

/* What is given up and what is wanted go in one message, so that no pin overtakes an unpin. */
static void move_hoses(struct member *member)
{
    struct hoses *hoses = member->hoses;
    struct plan plan;
    plan.released = 0;
    plan_moves(member, &plan);
    if (!hoses->moving_count)
        return;
    for (uint32_t i = 0; i < hoses->moving_count; i++)
        plan.buckets[plan.released + i] = hoses->moving[i]->bucket;
    union rma_header header = member_header(member, RMA_MOVE);
    header.form = (uint8_t)plan.released;
    channel_post(member->peer, &header, plan.buckets,
                 (plan.released + hoses->moving_count) * sizeof *plan.buckets);
}

static void pump(struct member *member)
{
    struct hoses *hoses = member->hoses;
    if (!hoses->waiting.first || member->peer->status)
        return;
    for (struct access *access; (access = hoses->waiting.first);) {
        struct access *next = access->next;
        if (launch(access) == BLOCKED)
            break;
        hoses->waiting.first = next;
    }
    if (hoses->waiting.first && hoses->state == BUCKETS && !hoses->moving_count)
        move_hoses(member);
}

static bool ask_for_terms(struct member *member)
{
    if (!(member->hoses = calloc(1, sizeof *member->hoses)))
        return false;
    ring_init(&member->hoses->all);
    const union rma_header header = member_header(member, RMA_ASK);
    channel_post(member->peer, &header, NULL, 0);
    return true;
}

void hoses_access(struct access *access)
{
    struct member *member = access->member;
    if (UNLIKELY(!member->hoses) && !ask_for_terms(member)) {
        access_request(access);
        return;
    }
    struct hoses *hoses = member->hoses;
    if (launch(access) == STARTED) {
        window_transfer(member->window)->counters.firehose_hits += hoses->state == BUCKETS;
        return;
    }
    const bool first = !hoses->waiting.first;
    queue_append(&hoses->waiting, access);
    if (first)
        pump(member);
}

/* If it fails, the peer's end says so, and says whether that matters. */
static void signal_done(struct transport_operation *operation, int status)
{
    (void)status;
    struct member *member = ((struct direct_operation *)operation)->member;
    free(operation);
    member_end_pending(member);
}

bool hoses_signal(struct member *member, uint32_t immediate)
{
    if (!channel_is_open(member->peer))
        return true;
    struct direct_operation *direct = malloc(sizeof *direct);
    if (!direct)
        return false;
    *direct = (struct direct_operation){.operation = {.done = signal_done,
                                                      .kind = TRANSPORT_WRITE,
                                                      .flags = TRANSPORT_IMMEDIATE,
                                                      .immediate = immediate},
                                        .member = member};
    member_add_pending(member);
    channel_submit(member->peer, &direct->operation);
    return true;
}

static bool take_terms(struct hoses *hoses, const void *payload, size_t length)
{
    if (hoses->state != ASKING || length != sizeof hoses->terms)
        return false;
    memcpy(&hoses->terms, payload, length);
    if (hoses->terms.key)
        hoses->state = WHOLE;
    else if (hoses->terms.hoses && (hoses->by_bucket = map_create()))
        hoses->state = BUCKETS;
    else
        hoses->state = REFUSED;
    return hoses->terms.shift < 64;
}

/* A target that cannot pin within its own reservation gets requests from then on. */
static bool take_keys(struct member *member, const char *payload, size_t length)
{
    struct hoses *hoses = member->hoses;
    if (!length || length != hoses->moving_count * sizeof(uint32_t))
        return false;
    for (uint32_t i = 0; i < hoses->moving_count; i++) {
        memcpy(&hoses->moving[i]->key, payload + i * sizeof(uint32_t), sizeof(uint32_t));
        if (!hoses->moving[i]->key)
            hoses->state = REFUSED;
    }
    window_transfer(member->window)->counters.firehose_moves += hoses->moving_count;
    hoses->moving_count = 0;
    return true;
}

void hoses_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                      const void *payload, size_t length)
{
    struct member *member = window_sender(window, peer, header);
    if (!member || !member->hoses) {
        uint32_t rank = 0;
        copy_bytes(&rank, payload, smaller(length, sizeof rank));
        const union rma_header answer = rma_answer(header, RMA_RETIRED, rank);
        if (header->type == RMA_RETIRE)
            channel_post(peer, &answer, NULL, 0);
        return;
    }
    if (header->type == RMA_RETIRE) {
        member->hoses->state = REFUSED;
        member->hoses->retiring = true;
        confirm_retirement(member);
    } else if (header->type == RMA_TERMS ? !take_terms(member->hoses, payload, length)
                                         : !take_keys(member, payload, length)) {
        channel_reject(peer, "keys that were not asked for");
    }
    pump(member);
}

void hoses_destroy(struct member *member)
{
    struct hoses *hoses = member->hoses;
    if (!hoses)
        return;
    ASSERT(!hoses->operations);
    for (struct ring *link = hoses->all.next, *next; link != &hoses->all; link = next) {
        next = link->next;
        free(link);
    }
    table_destroy(hoses->by_bucket);
    free(hoses);
    member->hoses = NULL;
}
