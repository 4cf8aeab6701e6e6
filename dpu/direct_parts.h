/* What direct.c uses of imports.c and lanes.c. */
#ifndef WEIR_DPU_DIRECT_PARTS_H
#define WEIR_DPU_DIRECT_PARTS_H

#include "dpu/background.h"
#include "dpu/client.h"
#include "host/transport/alias/alias.h"

/* Of an lcore. */
struct direct {
    struct importer *importer;
    struct background background;
    struct index imports;        /* by client and key */
    struct direct_moves ready;   /* to take their next step */
    struct direct_moves crowded; /* until there is less work */
    uint32_t work;
};

/* A client's export, from its message until the firmware has destroyed the alias. */
struct import {
    struct job job;
    struct client *client;
    struct alias_grant grant;
    struct alias_key *alias;
    uint64_t generation;
    uint32_t key;
    uint32_t holds; /* by the index, by its job, and by moves */
    bool is_importing, is_bad, is_revoked;
    struct direct_moves waiters;
    LIST_ENTRY(import) sibling;
};

enum lane_stage { LANE_OPENING, LANE_OFFERED, LANE_JOINING, LANE_READY, LANE_HALTED };

struct client_lane {
    struct job job;
    struct client *client;
    struct client_lane **place; /* in the client; NULL once it has stopped */
    struct lane *lane;
    struct lane_offer offer;
    uint32_t answer;
    enum lane_stage stage;
    bool has_job;
    uint32_t work;
    uint32_t seconds; /* without an answer */
    struct direct_moves waiters;
};

/* Ends the wait of all these moves. */
static inline void direct_wake(const struct client *client, struct direct_moves *waiters)
{
    STAILQ_CONCAT(&client->service->direct->ready, waiters);
}

/* Whether the client's user can pay for one more import or lane. */
static inline bool direct_charge(struct client *client, size_t bytes)
{
    if (!client->user || quotas_take(client->service->quotas, client->user, QUOTA_MEMORY, bytes))
        return false;
    client->direct.objects++;
    return true;
}

static inline void direct_refund(struct client *client, size_t bytes)
{
    ASSERT(client->direct.objects);
    quotas_give(client->service->quotas, client->user, QUOTA_MEMORY, bytes);
    client->direct.objects--;
}

/* After so many failures in a row, of aliases or of lanes, a client gets no more of them. */
enum { MOST_DIRECT_FAILURES = 4 };

/* imports.c */

void import_add(struct client *client, uint32_t key, uint64_t generation,
                const struct alias_grant *grant);
void import_revoke(struct client *client, uint32_t key, uint64_t generation);
void imports_revoke_all(struct client *client);
/* NULL unless an import that may work covers these bytes. The result is held. */
struct import *import_hold(const struct client_bytes *bytes, uint64_t length);
void import_release(struct import *import);
/* Counts the failure against its client, and tells it. */
void import_fail(struct import *import, const char *reason);

/* lanes.c */

/* Starts one if there is none. NULL if there cannot be one soon. */
struct client_lane *lane_to(struct client *sender);
struct client_lane *loop_of(struct client *receiver);
void lane_on_answer(struct client *client, struct lane_offer offer, uint32_t answer);
/* The client gets a new one when it next needs one. This one goes when its work has completed. */
void lane_stop(struct client_lane *lane);
void lane_on_completion(struct client_lane *lane);
void lane_check(struct client_lane *lane);

#endif
