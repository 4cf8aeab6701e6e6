/* Every counter, once. The statistics combine those of all endpoints by SUM or by PEAK. */
#ifndef WEIR_REPORT_COUNTERS_H
#define WEIR_REPORT_COUNTERS_H

#include <stddef.h>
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
    SUM(direct_moves, "those that it moved in one step, by alias keys") \
    SUM(dpu_collectives, "collective calls that weir-dpu ran") \
    SUM(dpu_fallbacks, "endpoints that match in process because weir-dpu could not take them") \
    SUM(rtl_cycles, "clock cycles of the RTL match unit") \
    SUM(service_runs, "times that the service thread made progress for the application") \
    SUM(peers_shm, "peers that endpoints reached by shared memory") \
    SUM(peers_rdma, "those that they reached by RDMA") \
    SUM(peers_tcp, "those that they reached by TCP") \
    SUM(library_messages, "sends and receives that Weir left to the MPI library") \
    SUM(library_collectives, "collective calls that it left to the library") \
    SUM(library_windows, "windows that it left to the library") \
    SUM(sampled_ns, "the time from MPI_Init to MPI_Finalize") \
    SUM(wait_send_ns, "of that, the time in blocking sends") \
    SUM(wait_receive_ns, "in blocking receives and probes") \
    SUM(wait_request_ns, "in MPI_Wait and its kin, and in MPI_Sendrecv") \
    SUM(wait_barrier_ns, "in barriers") \
    SUM(wait_reduction_ns, "in blocking reductions") \
    SUM(wait_alltoall_ns, "in blocking all-to-alls") \
    SUM(wait_collective_ns, "in other blocking collectives") \
    SUM(wait_window_ns, "in the synchronisation of windows") \
    SUM(messages_to_64b, "the application's messages of up to 64 B") \
    SUM(messages_to_512b, "those above 64 B, up to 512 B") \
    SUM(messages_to_4kib, "those above 512 B, up to 4 KiB") \
    SUM(messages_to_32kib, "those above 4 KiB, up to 32 KiB") \
    SUM(messages_to_256kib, "those above 32 KiB, up to 256 KiB") \
    SUM(messages_to_2mib, "those above 256 KiB, up to 2 MiB") \
    SUM(messages_to_16mib, "those above 2 MiB, up to 16 MiB") \
    SUM(messages_larger, "those above 16 MiB") \
    SUM(message_bytes, "bytes in its messages of over 64 B") \
    SUM(collectives_to_64b, "collective calls with buffers of up to 64 B") \
    SUM(collectives_to_512b, "those above 64 B, up to 512 B") \
    SUM(collectives_to_4kib, "those above 512 B, up to 4 KiB") \
    SUM(collectives_to_32kib, "those above 4 KiB, up to 32 KiB") \
    SUM(collectives_to_256kib, "those above 32 KiB, up to 256 KiB") \
    SUM(collectives_to_2mib, "those above 256 KiB, up to 2 MiB") \
    SUM(collectives_to_16mib, "those above 2 MiB, up to 16 MiB") \
    SUM(collectives_larger, "those above 16 MiB") \
    SUM(background_received_bytes, "bytes that a sender, weir-dpu or the service thread put in a receive's buffer") \
    SUM(background_sent_bytes, "bytes of sends that the service thread finished") \
    SUM(background_collectives, "collectives that the service thread finished") \
    SUM(background_collective_bytes, "bytes of collectives that waiting ranks copied or reduced for absent ones")
/* clang-format on */

#define COUNTER_FIELD(field, help) uint64_t field;

struct counters {
    COUNTERS_TABLE(COUNTER_FIELD, COUNTER_FIELD)
};

/* Sizes are counted in classes, each of which ends at eight times the last. */
enum { COUNTED_SIZES = 8, SMALLEST_CLASS_BYTES = 64 };

/* The table has the classes of a size in a row, and likewise the paths and the kinds of waiting. */
#define COUNTER_AFTER(table, first, index)                                                         \
    (*(uint64_t *)((char *)(table) + offsetof(struct counters, first) +                            \
                   (size_t)(index) * sizeof(uint64_t)))

static inline unsigned counted_size(uint64_t bytes)
{
    if (bytes <= SMALLEST_CLASS_BYTES)
        return 0;
    const unsigned past_smallest = (unsigned)(63 - __builtin_clzll(bytes - 1)) / 3 - 1;
    return past_smallest < COUNTED_SIZES ? past_smallest : COUNTED_SIZES - 1;
}

static inline void counter_raise(uint64_t *peak, uint64_t value)
{
    if (value > *peak)
        *peak = value;
}

#endif
