/*
 * Live figures for `weir top`, in a small System V segment that only its user can read. It is
 * marked for removal at once, so it ends with its process, however that ends.
 */
#ifndef WEIR_TRACE_LIVE_H
#define WEIR_TRACE_LIVE_H

#include <stdatomic.h>

#include "host/base/base.h"
#include "host/report/counters.h"
#include "host/report/job.h"
#include "host/settings/settings.h"

#define LIVE_MAGIC UINT64_C(0x31564c5249455777)
#define LIVE_PERIOD_NS (100 * MILLISECOND)

enum live_role { LIVE_ENDPOINT, LIVE_DAEMON };

/* What is so now, as opposed to what has been counted. */
struct live_levels {
    uint64_t posted, unexpected; /* depths: engine and host together */
    uint64_t pinned_bytes;
    uint64_t endpoints; /* a daemon's clients; one for an endpoint */
};

/* Watchers of other releases read these too: add at the end, and never reorder. */
enum live_figure {
    LIVE_TIME, /* CLOCK_MONOTONIC at the last refresh */
    LIVE_POSTED,
    LIVE_UNEXPECTED,
    LIVE_PINNED_BYTES,
    LIVE_ENDPOINTS,
    LIVE_MATCHED_ENGINE,
    LIVE_MATCHED_HOST,
    LIVE_SPILLED_POSTED,
    LIVE_SPILLED_UNEXPECTED,
    LIVE_PEAK_POSTED,
    LIVE_PEAK_UNEXPECTED,
    LIVE_SENT,
    LIVE_FIGURES,
};

struct live_identity {
    uint32_t role;
    int32_t rank, pid;
    uint32_t engine; /* an enum engine_placement */
    uint32_t posted, unexpected;
    char job[JOB_NAME_SIZE];
    char program[16];
};

struct live {
    _Atomic uint64_t magic; /* releases `identity` to the watcher that acquires it */
    struct live_identity identity;
    /* Odd during a refresh. Its stores and the watcher's loads fence the figures: a seqlock. */
    _Atomic uint64_t sequence;
    _Atomic uint64_t figures[LIVE_FIGURES];
    /* One more than the id of a segment for host/trace/census.h. Further figures may precede it. */
    _Alignas(1024) _Atomic uint32_t question;
};

/* False while an earlier question is there. */
static inline bool live_put_question(struct live *live, int segment)
{
    return atomic_compare_exchange_strong(&live->question, &(uint32_t){0}, (uint32_t)segment + 1);
}

/* Negative if there is none. */
static inline int live_take_question(struct live *live)
{
    return live ? (int)(atomic_exchange(&live->question, 0) - 1) : -1;
}

/* Tells this segment from the user's others without attaching them. */
enum { LIVE_SEGMENT_BYTES = 4093 };

/* NULL if no segment is to be had; the other calls accept that. A daemon needs no settings. */
struct live *live_open(enum live_role role, const struct settings *settings);
void live_close(struct live *live);

/* For one thread at a time, about once in LIVE_PERIOD_NS. */
void live_publish(struct live *live, const struct counters *counters,
                  const struct live_levels *levels);

#endif
