/* Every counter, once. The statistics combine those of all endpoints by SUM or by PEAK. */
#ifndef WEIR_REPORT_COUNTERS_H
#define WEIR_REPORT_COUNTERS_H

#include <stdint.h>

/* clang-format off */
#define COUNTERS_TABLE(SUM, PEAK) \
    SUM(matched_engine, "messages matched in the engine") \
    SUM(matched_host, "messages matched on the host") \
    SUM(matched_tuple, "messages that their sender matched to a published receive") \
    SUM(spilled_posted, "receives that the host held because the engine was full") \
    SUM(spilled_unexpected, "unexpected headers that went to the host's list") \
    PEAK(peak_posted, "the most receives pending at once, engine and host together") \
    PEAK(peak_unexpected, "the most unexpected messages at once, engine and host together") \
    PEAK(peak_unexpected_bytes, "the most memory that unexpected payloads took") \
    SUM(matched_by_sender, "matches in the engine that a waiting sender made") \
    SUM(sent_eager, "messages sent with their payload") \
    SUM(sent_rendezvous, "messages whose payload waited for the match") \
    SUM(staged_bytes, "bytes of such payloads that had to be copied through the transport") \
    SUM(tcp_bytes, "bytes sent over TCP, headers included") \
    PEAK(registered_peak_bytes, "the most application memory that a process had pinned") \
    PEAK(registered_mean_bytes, "the same, averaged over time") \
    SUM(registrations, "times that memory was pinned") \
    SUM(registrations_waited, "registrations that the application's thread made or waited for") \
    SUM(registration_wait_ns, "the time that this took it") \
    SUM(registration_hits, "transfers that found their buffer pinned") \
    SUM(collectives, "collective calls that Weir served") \
    SUM(region_accesses, "writes, reads and atomics to the regions of peers") \
    SUM(window_accesses, "puts, gets, accumulates and atomics on windows") \
    SUM(firehose_hits, "one-sided accesses that found their target pinned by a firehose") \
    SUM(firehose_moves, "firehoses that were moved") \
    SUM(fences, "fences that completed") \
    SUM(fence_messages, "messages and immediates that fences sent") \
    SUM(relayed, "payloads that weir-dpu moved") \
    SUM(dpu_collectives, "collective calls that weir-dpu ran") \
    SUM(direct_moves, "those that it moved in one step, by alias keys") \
    SUM(dpu_fallbacks, "endpoints that match in process because weir-dpu could not take them") \
    SUM(rtl_cycles, "clock cycles of the RTL match unit") \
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
