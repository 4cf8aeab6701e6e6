/* Every counter, once. The statistics combine those of all endpoints by SUM or by PEAK. */
#ifndef WEIR_REPORT_COUNTERS_H
#define WEIR_REPORT_COUNTERS_H

#include <stdint.h>

/* clang-format off */
#define COUNTERS_TABLE(SUM, PEAK) \
    SUM(matched_engine, "messages matched in the engine") \
    SUM(matched_host, "messages matched on the host") \
    SUM(spilled_posted, "receives that the host held because the engine was full") \
    SUM(spilled_unexpected, "unexpected headers that went to the host's list") \
    PEAK(peak_posted, "the most receives pending at once, engine and host together") \
    PEAK(peak_unexpected, "the most unexpected messages at once, engine and host together") \
    PEAK(peak_unexpected_bytes, "the most memory that unexpected payloads took") \
    SUM(matched_by_sender, "matches in the engine that a waiting sender made") \
    SUM(sent_eager, "messages sent with their payload") \
    SUM(sent_rendezvous, "messages whose payload waited for the match") \
    SUM(staged_bytes, "bytes of such payloads that had to be copied through the transport") \
    SUM(service_runs, "times that the service thread made progress for the application")
/* clang-format on */

#define COUNTER_FIELD(field, help) uint64_t field;

struct counters {
    COUNTERS_TABLE(COUNTER_FIELD, COUNTER_FIELD)
};

static inline void counter_raise(uint64_t *peak, uint64_t value)
{
    if (value > *peak)
        *peak = value;
}

#endif
