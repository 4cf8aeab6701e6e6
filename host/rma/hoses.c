/*
 * The origin's side of puts and gets across the network: transport operations on memory that the
 * target has pinned for us. That is its whole window, or the buckets that our firehoses point at.
 *
 * A hose is held only while an operation on its bucket is under way, and an access goes bucket by
 * bucket. No access holds one hose while it waits for another, so none can deadlock.
 */
#include <stdlib.h>

#include "host/rma/ring.h"
#include "host/rma/window.h"

enum { MOST_LOOKAHEAD = 2 * MOST_MOVES };

enum standing {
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
    enum standing standing;
    struct rma_terms terms;
    struct access_queue waiting;
    uint32_t strokes;
    bool retiring; /* the target waits for the last stroke */

    struct hashed *by_bucket;
    struct ring all;
    uint32_t count;
    uint64_t plan;
    uint32_t moving_count; /* one move is under way at a time */
    struct hose *moving[MOST_MOVES];
};

/* One transport operation: a part of an access, or a signal. */
struct stroke {
    struct transport_operation operation;
    struct member *member;
    struct access *access;
    struct hose *hose;
};

enum outcome { GONE, BLOCKED };

static void pump(struct member *member);

static struct hose *hose_of(const struct hoses *hoses, uint64_t bucket)
{
    uint64_t found;
    return map_get(hoses->by_bucket, bucket, &found) ? (struct hose *)(uintptr_t)found : NULL;
}

static void answer_notice(struct member *member)
{
    struct hoses *hoses = member->hoses;
    if (!hoses->retiring || hoses->strokes)
        return;
    hoses->retiring = false;
    const union rma_header header = member_header(member, RMA_RETIRED);
    rma_post(member->peer, &header, NULL, 0);
}

/* After a failure the connection ends, and that fails the access with the reason. */
static void stroke_done(struct transport_operation *operation, int status)
{
    struct stroke *stroke = (struct stroke *)operation;
    struct member *member = stroke->member;
    struct access *access = stroke->access;
    if (stroke->hose)
        stroke->hose->users--;
    free(stroke);
    member->hoses->strokes--;
    if (status)
        return;
    if (!--access->strokes && access->done == access->length)
        access_finish(access, WEIR_OK, NULL);
    answer_notice(member);
    pump(member);
}

static bool submit(struct access *access, struct hose *hose, size_t length)
{
    struct member *member = access->member;
    struct connection *connection = member->peer->connection;
    struct stroke *stroke = malloc(sizeof *stroke);
    if (!stroke)
        return false;
    *stroke = (struct stroke){{.done = stroke_done,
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
    member->hoses->strokes++;
    access->strokes++;
    access->done += length;
    connection->transport->ops->submit(connection, &stroke->operation);
    return true;
}

/* Hands the rest to the target, once our own operations no longer use the loan. */
static enum outcome give_up(struct access *access)
{
    if (access->strokes)
        return BLOCKED;
    access_return_loan(access);
    access_request(access);
    return GONE;
}

/* Lowers `*length` to what is registered here. */
static bool cover_locally(struct access *access, size_t *length)
{
    const bool reads = access->type == RMA_READ;
    if (!reads && access->length <= TRANSPORT_MAX_INLINE)
        return true;
    if ((access->done >= access->loan_end && access->strokes) ||
        access_borrow(access, reads ? TRANSPORT_LOCAL_WRITE : 0))
        return false;
    *length = smaller(*length, access->loan_end - access->done);
    return true;
}

/* Starts as much of the access as the keys in hand allow. */
static enum outcome launch(struct access *access)
{
    struct hoses *hoses = access->member->hoses;
    if (hoses->standing == ASKING)
        return BLOCKED;
    if (hoses->standing == REFUSED)
        return give_up(access);
    while (access->done < access->length) {
        const uint64_t address = access->member->base + access->offset + access->done;
        size_t length = access->length - access->done;
        struct hose *hose = NULL;
        if (hoses->standing == BUCKETS) {
            hose = hose_of(hoses, address >> hoses->terms.shift);
            if (!hose || !hose->key)
                return BLOCKED;
            length = smaller(length, ((hose->bucket + 1) << hoses->terms.shift) - address);
        }
        /* Operations under way will give back pins and memory, and then call pump(). */
        if (!cover_locally(access, &length) || !submit(access, hose, length))
            return hoses->strokes ? BLOCKED : give_up(access);
    }
    if (access->type == RMA_WRITE)
        window_access_launched(access);
    return GONE;
}

static void drop_hose(struct hoses *hoses, struct hose *hose)
{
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
        transfer_break(member->peer->transfer, WEIR_ENOMEM, "out of memory for a firehose");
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
    rma_post(member->peer, &header, plan.buckets,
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
    if (hoses->waiting.first && hoses->standing == BUCKETS && !hoses->moving_count)
        move_hoses(member);
    fence_advance(member->window);
}

static bool ask_for_terms(struct member *member)
{
    if (!(member->hoses = calloc(1, sizeof *member->hoses)))
        return false;
    ring_init(&member->hoses->all);
    const union rma_header header = member_header(member, RMA_ASK);
    rma_post(member->peer, &header, NULL, 0);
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
    if (launch(access) == GONE) {
        member->peer->transfer->counters.firehose_hits += hoses->standing == BUCKETS;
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
    struct member *member = ((struct stroke *)operation)->member;
    free(operation);
    window_access_ended(member, true, WEIR_OK, NULL);
}

bool hoses_signal(struct member *member, uint32_t immediate)
{
    struct connection *connection = member->peer->control.connection;
    if (!connection)
        return true;
    struct stroke *stroke = malloc(sizeof *stroke);
    if (!stroke)
        return false;
    *stroke = (struct stroke){.operation = {.done = signal_done,
                                            .kind = TRANSPORT_WRITE,
                                            .flags = TRANSPORT_IMMEDIATE,
                                            .immediate = immediate},
                              .member = member};
    member->pending++;
    member->window->pending++;
    connection->transport->ops->submit(connection, &stroke->operation);
    return true;
}

static bool take_terms(struct hoses *hoses, const void *payload, size_t length)
{
    if (hoses->standing != ASKING || length != sizeof hoses->terms)
        return false;
    memcpy(&hoses->terms, payload, length);
    if (hoses->terms.key)
        hoses->standing = WHOLE;
    else if (hoses->terms.hoses && (hoses->by_bucket = map_create()))
        hoses->standing = BUCKETS;
    else
        hoses->standing = REFUSED;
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
            hoses->standing = REFUSED;
    }
    member->peer->transfer->counters.firehose_moves += hoses->moving_count;
    hoses->moving_count = 0;
    return true;
}

void hoses_on_message(struct weir_window *window, struct peer *peer, const union rma_header *header,
                      const void *payload, size_t length)
{
    struct member *member = window_sender(window, peer, header);
    if (!member || !member->hoses) {
        const union rma_header answer = rma_answer(header, RMA_RETIRED, 0);
        if (header->type == RMA_RETIRE)
            rma_post(peer, &answer, NULL, 0);
        return;
    }
    if (header->type == RMA_RETIRE) {
        member->hoses->standing = REFUSED;
        member->hoses->retiring = true;
        answer_notice(member);
    } else if (header->type == RMA_TERMS ? !take_terms(member->hoses, payload, length)
                                         : !take_keys(member, payload, length)) {
        peer_reject(peer, "keys that were not asked for");
    }
    pump(member);
}

void hoses_destroy(struct member *member)
{
    struct hoses *hoses = member->hoses;
    if (!hoses)
        return;
    for (struct ring *link = hoses->all.next, *next; link != &hoses->all; link = next) {
        next = link->next;
        free(link);
    }
    table_destroy(hoses->by_bucket);
    free(hoses);
    member->hoses = NULL;
}
