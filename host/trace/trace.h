/*
 * Records an endpoint's matching events, for `weir size`. Nothing here can fail its caller: a trace
 * that cannot go on stops, with a warning in the log. One thread at a time uses a trace, and every
 * call but trace_open() accepts NULL.
 */
#ifndef WEIR_TRACE_H
#define WEIR_TRACE_H

#include "engine/table.h"
#include "host/settings/settings.h"
#include "host/trace/clock.h"
#include "host/trace/format.h"
#include "host/trace/output.h"

/* The file names a key by the slot that it was last put in. */
struct trace_slot {
    uint64_t source, tag, ignore;
    uint64_t probed; /* one more than `changes` when a probe last used it */
};

struct trace {
    struct output output;
    struct quick_clock clock;
    int64_t time;     /* of the last event */
    int64_t stamped;  /* the clock's last reading */
    uint32_t dense;   /* readings in a row that came in quick succession */
    uint32_t coast;   /* events that may still go without a reading */
    uint32_t pace;    /* the nanoseconds that each of them is taken to last */
    uint64_t changes; /* events other than probes */
    uint32_t posts;
    bool warned;
    char *path;
    struct trace_slot slots[TRACE_SLOTS];
};

/* NULL if the settings ask for no trace, or none can be made. `identity` is the endpoint's. */
struct trace *trace_open(const struct settings *settings, uint64_t identity);

/* For a timer, some times a second: bounds what a crash loses on a network file system. */
void trace_flush(struct trace *trace);

/* Marks the trace as whole, and frees it. */
void trace_close(struct trace *trace);

/*
 * Reading the clock costs more than all the rest. So in a long run of events that are less than
 * TRACE_DENSE_NS apart, only one in TRACE_STRIDE does, and the others keep the pace.
 */
enum { TRACE_DENSE_NS = 1000, TRACE_DENSE_RUN = 64, TRACE_STRIDE = 16 };

/* Reads the clock, and sets `coast`. Never before the last event's time. */
int64_t trace_stamp(struct trace *trace);

/* The rest of trace_record(): a new key, a long wait or a full chunk. */
void trace_record_slowly(struct trace *trace, uint32_t word, uint64_t source, uint64_t tag,
                         uint64_t ignore, int64_t now);

static inline uint32_t trace_slot_of(uint64_t source, uint64_t tag, uint64_t ignore)
{
    return (uint32_t)((source + tag + (tag >> 29) + ignore * 3) * UINT64_C(0x9e3779b97f4a7c15) >>
                      (64 - TRACE_SLOT_BITS));
}

static inline bool trace_slot_holds(const struct trace_slot *slot, uint64_t source, uint64_t tag,
                                    uint64_t ignore)
{
    return !((slot->source ^ source) | (slot->tag ^ tag) | (slot->ignore ^ ignore));
}

static inline uint32_t trace_size_class(uint64_t length)
{
    return 63 - (uint32_t)__builtin_clzll(smaller(length, INT32_MAX) * 2 + 1);
}

static inline void trace_record(struct trace *trace, enum trace_kind kind, uint64_t source,
                                uint64_t tag, uint64_t ignore, uint64_t length)
{
    const int64_t now = trace->coast-- ? trace->time + trace->pace : trace_stamp(trace);
    const uint64_t step = (uint64_t)(now - trace->time);
    const uint32_t slot = trace_slot_of(source, tag, ignore);
    const uint32_t word =
        kind | slot << TRACE_SLOT_SHIFT | trace_size_class(length) << TRACE_SIZE_SHIFT;
    trace->changes += kind != TRACE_PROBE;
    if (LIKELY(step < TRACE_LONGEST_STEP && trace->output.next != trace->output.end &&
               trace_slot_holds(&trace->slots[slot], source, tag, ignore))) {
        *trace->output.next++ = word | (uint32_t)step << TRACE_STEP_SHIFT;
        trace->time = now;
    } else {
        trace_record_slowly(trace, word, source, tag, ignore, now);
    }
}

/* A tagged receive, whether or not it matches at once. Sets `serial`, for trace_cancel(). */
static inline void trace_post(struct trace *trace, const struct match_entry *key, size_t length,
                              uint32_t *serial)
{
    if (LIKELY(!trace))
        return;
    trace_record(trace, TRACE_POST, key->source, key->tag, key->ignore, length);
    *serial = ++trace->posts;
}

/* A tagged message, whoever matches it. */
static inline void trace_arrival(struct trace *trace, uint64_t source, uint64_t tag, size_t length)
{
    if (UNLIKELY(trace))
        trace_record(trace, TRACE_ARRIVAL, source, tag, 0, length);
}

void trace_record_probe(struct trace *trace, const struct match_entry *key, bool claimed);
void trace_record_cancel(struct trace *trace, const struct match_entry *key, uint32_t serial);

/* `claimed`: it took a message. A probe that repeats with nothing in between is recorded once. */
static inline void trace_probe(struct trace *trace, const struct match_entry *key, bool claimed)
{
    if (UNLIKELY(trace))
        trace_record_probe(trace, key, claimed);
}

/* A receive that has been withdrawn. */
static inline void trace_cancel(struct trace *trace, const struct match_entry *key, uint32_t serial)
{
    if (UNLIKELY(trace))
        trace_record_cancel(trace, key, serial);
}

void trace_record_collective(struct trace *trace, enum trace_collective kind, uint32_t ranks,
                             uint64_t bytes, uint32_t in_flight);

/* A collective starts. `bytes` is the longer of this rank's buffers; `in_flight` counts it too. */
static inline void trace_collective(struct trace *trace, enum trace_collective kind, uint32_t ranks,
                                    uint64_t bytes, uint32_t in_flight)
{
    if (UNLIKELY(trace))
        trace_record_collective(trace, kind, ranks, bytes, in_flight);
}

#endif
