/* One endpoint's events, through the real engine and spill code. */
#ifndef WEIR_CLI_SIZE_REPLAY_H
#define WEIR_CLI_SIZE_REPLAY_H

#include "host/cli/size/workload.h"
#include "host/match/matcher.h"

struct capacity {
    uint32_t posted, unexpected;
};

struct outcome {
    uint64_t matched_engine, matched_host;
    uint64_t spills; /* receives that were held, and headers that were forwarded */
    uint64_t engine_operations, host_operations;
    uint64_t crossings;   /* of the link, that a message or a call had to wait for */
    struct capacity used; /* the most receives pending, and the most headers in the engine */
};

struct outcome replay_embedded(struct workload *workload, size_t member, struct capacity capacity);

/* Commands and events each take `delay` nanoseconds. The trace keeps its own pace. */
struct outcome replay_linked(struct workload *workload, size_t member, struct capacity capacity,
                             uint64_t delay);

/* What the replays and the profile share. */

/* The engine's two lists. A capacity of zero needs no table. */
struct tables {
    struct match_list posted, unexpected;
};

struct tables tables_create(struct capacity capacity);
void tables_destroy(const struct tables *tables);
uint64_t tables_bytes(struct capacity capacity);

/* Ends the program if the spill code has failed, which only a lack of memory makes it do. */
int replay_check(int status);

/* The slots of the latest receives on the host, by serial number, for cancels. */
enum { HINTS = 1 << 14 };

struct hints {
    uint32_t newest;
    uint32_t slots[HINTS];
};

static inline uint32_t *hint_for(struct hints *hints, const struct trace_event *post)
{
    hints->newest = (uint32_t)post->key.cookie;
    return &hints->slots[hints->newest % HINTS];
}

/* The slot of the receive whose cookie ends in `serial`, or HASHED_NONE. Hints may be stale. */
uint32_t hints_find(const struct hints *hints, const struct hashed *table, uint32_t serial);

#endif
