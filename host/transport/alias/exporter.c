/*
 * Any thread may deregister a region, and its export ends there and then: the key is dead on
 * return. Readers hear of it later, from the transport's own thread.
 */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/transport/alias/firmware.h"
#include "host/transport/rdma/parts.h"

enum { BUCKETS = 1024 }; /* the registration cache keeps the number of exports near this */

struct exported {
    struct export_name name;
    struct firmware_key made;
    struct alias_grant grant;
    size_t pinned;
    LIST_ENTRY(exported) sibling, in_bucket;
};
LIST_HEAD(exports, exported);

struct answered_lane {
    uint64_t identity;
    struct ibv_qp *queue_pair;
    size_t pinned;
    LIST_ENTRY(answered_lane) sibling;
};

struct exporter {
    struct rdma_observer observer;
    struct rdma *rdma;
    struct firmware firmware;
    bool has_firmware;
    uint64_t generations;
    LIST_HEAD(, answered_lane) lanes;
    struct exports kept; /* ended and announced, but the firmware holds on to the key */

    pthread_mutex_t lock; /* of the rest */
    struct exports live, ended;
    struct exports buckets[BUCKETS];
};

static struct exports *bucket_of(struct exporter *exporter, uint32_t key)
{
    return &exporter->buckets[(key >> 8) % BUCKETS];
}

static struct exported *find(struct exporter *exporter, uint32_t key)
{
    struct exported *exported = LIST_FIRST(bucket_of(exporter, key));
    while (exported && exported->name.key != key)
        exported = LIST_NEXT(exported, in_bucket);
    return exported;
}

static bool destroy_key(const struct exporter *exporter, struct exported *exported)
{
    if (!firmware_destroy(&exporter->firmware, &exported->made))
        return false;
    rdma_uncount(exported->pinned);
    exported->pinned = 0;
    return true;
}

static void unlist(struct exported *exported)
{
    LIST_REMOVE(exported, in_bucket);
    LIST_REMOVE(exported, sibling);
}

/* The firmware is awaited outside the lock, which every large send and receive takes. */
static void on_deregistering(struct rdma_observer *observer, uint32_t key)
{
    struct exporter *exporter = CONTAINER_OF(observer, struct exporter, observer);
    pthread_mutex_lock(&exporter->lock);
    struct exported *exported = find(exporter, key);
    if (exported)
        unlist(exported);
    pthread_mutex_unlock(&exporter->lock);
    if (!exported)
        return;
    destroy_key(exporter, exported);
    pthread_mutex_lock(&exporter->lock);
    LIST_INSERT_HEAD(&exporter->ended, exported, sibling);
    pthread_mutex_unlock(&exporter->lock);
}

static void close_lane(struct answered_lane *lane)
{
    if (lane->queue_pair)
        ibv_destroy_qp(lane->queue_pair);
    rdma_uncount(lane->pinned);
    LIST_REMOVE(lane, sibling);
    free(lane);
}

/* What the firmware still keeps goes with the device. */
static void free_all(const struct exporter *exporter, struct exports *exports)
{
    for (struct exported *exported = LIST_FIRST(exports), *next; exported; exported = next) {
        next = LIST_NEXT(exported, sibling);
        if (!destroy_key(exporter, exported))
            rdma_uncount(exported->pinned);
        free(exported);
    }
}

static void on_closing(struct rdma_observer *observer)
{
    struct exporter *exporter = CONTAINER_OF(observer, struct exporter, observer);
    for (struct answered_lane *lane = LIST_FIRST(&exporter->lanes), *next; lane; lane = next) {
        next = LIST_NEXT(lane, sibling);
        close_lane(lane);
    }
    free_all(exporter, &exporter->live);
    free_all(exporter, &exporter->ended);
    free_all(exporter, &exporter->kept);
    pthread_mutex_destroy(&exporter->lock);
    free(exporter);
}

struct exporter *exporter_of(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    struct rdma_observer *observer = rdma->observer;
    if (observer)
        return CONTAINER_OF(observer, struct exporter, observer);
    struct exporter *exporter = calloc(1, sizeof *exporter);
    if (!exporter)
        return NULL;
    exporter->observer = (struct rdma_observer){on_deregistering, on_closing};
    exporter->rdma = rdma;
    pthread_mutex_init(&exporter->lock, NULL);
    rdma->observer = &exporter->observer;
    return exporter;
}

uint64_t exporter_card(const struct exporter *exporter)
{
    return be64toh(exporter->rdma->port.limits.sys_image_guid);
}

static int create(struct exporter *exporter, const struct transport_region *region, bool writable,
                  struct exported **result)
{
    int status = exporter->has_firmware
                     ? WEIR_OK
                     : firmware_open(&exporter->firmware, exporter->rdma->protection);
    if (status)
        return status;
    exporter->has_firmware = true;
    struct exported *exported = *result = calloc(1, sizeof *exported);
    if (!exported)
        return FAIL(WEIR_ELIMIT, "out of memory for an alias key");
    status =
        firmware_export(&exporter->firmware, region, writable, &exported->made, &exported->grant);
    if (status) {
        free(exported);
        return status;
    }
    exported->name = (struct export_name){region->key, ++exporter->generations, 0};
    if (exported->made.pages)
        rdma_count_pages(&exported->pinned, region->length);
    return WEIR_OK;
}

/* The region is on loan to the caller, so no other thread ends its export meanwhile. */
int exporter_share(struct exporter *exporter, const struct transport_region *region, bool writable,
                   unsigned reader, struct export_name *name, struct alias_grant *grant)
{
    ASSERT(reader < EXPORTER_READERS);
    pthread_mutex_lock(&exporter->lock);
    struct exported *exported = find(exporter, region->key);
    pthread_mutex_unlock(&exporter->lock);
    if (exported && exported->name.readers >> reader & 1)
        return 0;
    const bool is_new = !exported;
    const int status = is_new ? create(exporter, region, writable, &exported) : WEIR_OK;
    if (status)
        return status;
    pthread_mutex_lock(&exporter->lock);
    if (is_new) {
        LIST_INSERT_HEAD(bucket_of(exporter, region->key), exported, in_bucket);
        LIST_INSERT_HEAD(&exporter->live, exported, sibling);
    }
    exported->name.readers |= UINT64_C(1) << reader;
    *name = exported->name;
    *grant = exported->grant;
    pthread_mutex_unlock(&exporter->lock);
    return 1;
}

bool exporter_next_ended(struct exporter *exporter, struct export_name *name)
{
    pthread_mutex_lock(&exporter->lock);
    struct exported *exported = LIST_FIRST(&exporter->ended);
    if (exported)
        LIST_REMOVE(exported, sibling);
    pthread_mutex_unlock(&exporter->lock);
    if (!exported)
        return false;
    *name = exported->name;
    if (exported->made.object)
        LIST_INSERT_HEAD(&exporter->kept, exported, sibling);
    else
        free(exported);
    return true;
}

/* A child of fork() must leave its parent's keys and queue pairs alone. */
static bool is_inherited(const struct exporter *exporter)
{
    return exporter->rdma->process != getpid();
}

void exporter_revoke(struct exporter *exporter, unsigned reader)
{
    if (is_inherited(exporter))
        return;
    pthread_mutex_lock(&exporter->lock);
    for (struct exported *exported = LIST_FIRST(&exporter->live), *next; exported;
         exported = next) {
        next = LIST_NEXT(exported, sibling);
        if (!(exported->name.readers >> reader & 1))
            continue;
        unlist(exported);
        destroy_key(exporter, exported);
        LIST_INSERT_HEAD(&exporter->ended, exported, sibling);
    }
    pthread_mutex_unlock(&exporter->lock);
}

void exporter_tidy(struct exporter *exporter)
{
    for (struct exported *exported = LIST_FIRST(&exporter->kept), *next; exported;
         exported = next) {
        next = LIST_NEXT(exported, sibling);
        if (!destroy_key(exporter, exported))
            continue;
        LIST_REMOVE(exported, sibling);
        free(exported);
    }
}

void exporter_close_lane(struct exporter *exporter, uint64_t identity)
{
    struct answered_lane *lane;
    LIST_FOREACH (lane, &exporter->lanes, sibling)
        if (lane->identity == identity)
            break;
    if (lane && !is_inherited(exporter))
        close_lane(lane);
}

/* Nothing is ever posted to it, so it yields no completion. */
uint32_t exporter_answer_lane(struct exporter *exporter, struct connection *connection,
                              struct lane_offer offer)
{
    struct rdma *rdma = exporter->rdma;
    const struct rdma_peer *peer = rdma_peer_of(connection);
    exporter_close_lane(exporter, connection->identity);
    struct answered_lane *lane = calloc(1, sizeof *lane);
    if (!lane)
        return 0;
    lane->identity = connection->identity;
    LIST_INSERT_HEAD(&exporter->lanes, lane, sibling);
    rdma_count_pages(&lane->pinned, 1);
    struct ibv_qp_init_attr attributes = {.send_cq = rdma->completions,
                                          .recv_cq = rdma->completions,
                                          .cap = {.max_send_wr = 1, .max_send_sge = 1},
                                          .qp_type = IBV_QPT_RC};
    const struct wire_offer theirs = {.queue_pair = offer.queue_pair & WIRE_NUMBER_MASK,
                                      .sequence = offer.sequence & WIRE_NUMBER_MASK};
    lane->queue_pair = ibv_create_qp(rdma->protection, &attributes);
    if (lane->queue_pair &&
        rdma_join_with_access(rdma, lane->queue_pair, &peer->route, &peer->profile, &theirs, 0,
                              IBV_ACCESS_REMOTE_READ))
        return lane->queue_pair->qp_num;
    close_lane(lane);
    return 0;
}
