/*
 * Every setting, once. A row yields a field of struct settings, the option --NAME, the variables
 * WEIR_NAME and FI_WEIR_NAME, a key of weir.conf, and the help text.
 *
 *   NUMBER(field, default, least, most, help)   a whole number; 4k is 4096
 *   SIZE(field, default, least, most, help)     bytes
 *   CHOICE(field, default, "a|b|c", help)       the field holds the position of the word
 *   SWITCH(field, default, help)                on or off
 *   TEXT(field, placeholder, help)              empty by default, which is typed as none
 *
 * Defaults are written as a user would type them. A NUMBER whose default is "auto" takes that word
 * too, and then holds SETTING_AUTO.
 */
#ifndef WEIR_SETTINGS_TABLE_H
#define WEIR_SETTINGS_TABLE_H

enum engine_placement { PLACEMENT_EMBEDDED, PLACEMENT_DPU, PLACEMENT_RTL };
enum transport_choice { CHOOSE_AUTO, CHOOSE_SHM, CHOOSE_VERBS, CHOOSE_MLX5, CHOOSE_TCP };
enum buffers_choice { BUFFERS_AUTO, BUFFERS_HOST, BUFFERS_DEVICE };
enum adapter_choice { BY_AUTO, BY_COMPONENTS, BY_LAYER, BY_PROVIDER };
enum listening { LISTEN_AUTO, LISTEN_ALWAYS };

/* clang-format off */
#define SETTINGS_TABLE(NUMBER, SIZE, CHOICE, SWITCH, TEXT) \
    NUMBER(posted, "1024", 0, 1 << 20, "receives that an endpoint's engine holds") \
    NUMBER(unexpected, "1024", 0, 1 << 20, "unexpected headers that an endpoint's engine holds") \
    CHOICE(engine, "embedded", "embedded|dpu|rtl", "where the engine runs") \
    CHOICE(transport, "auto", "auto|shm|verbs|mlx5|tcp", "forces one transport, even within a node; auto chooses for each peer") \
    TEXT(device, "NAME", "the RDMA device; by default the fastest that is active") \
    NUMBER(device_port, "auto", 1, 255, "the RDMA device's port") \
    NUMBER(gid_index, "auto", 0, 255, "the port's GID index") \
    NUMBER(pkey, "auto", 1, 0xffff, "the InfiniBand partition, as in 0x8001; auto takes the first of which the port is a full member") \
    NUMBER(service_level, "0", 0, 15, "the service level of RDMA packets; on RoCE, their Ethernet priority") \
    NUMBER(traffic_class, "auto", 0, 255, "their traffic class; on RoCE, auto takes the port's own, or else 106 (DSCP 26)") \
    NUMBER(retry_timeout, "6", 1, 3600, "seconds of outage that RDMA survives") \
    TEXT(interface, "NAME|SUBNET", "the one network interface for TCP, which RoCE prefers too; by default Weir finds a path") \
    TEXT(tcp_ports, "FIRST-LAST", "the ports on which TCP may listen, one for each endpoint on a host; by default any") \
    CHOICE(tcp_listen, "auto", "auto|always", "auto listens only once a peer is known to need TCP") \
    TEXT(tcp_congestion, "NAME", "TCP's congestion control; by default the system's, but never BBR") \
    NUMBER(tcp_connect_timeout, "10", 1, 86400, "seconds in which TCP must find a path to a peer") \
    NUMBER(tcp_timeout, "60", 1, 86400, "seconds after which a host that answers nothing over TCP has vanished") \
    CHOICE(registration, "cache", "cache|helper", "buffers stay pinned for RDMA until room is needed, or are pinned just in time") \
    SIZE(registration_limit, "0", 0, UINT64_C(1) << 50, "the most application memory that a process may pin; 0 leaves it to ulimit -l") \
    SWITCH(registration_watch, "on", "watch cached registrations with userfaultfd; off pins afresh for each transfer") \
    NUMBER(helper_core, "auto", 0, 1023, "the registration helper's core; auto keeps the process's binding") \
    SIZE(eager_limit, "32KiB", 0, 32 << 10, "the largest message that is sent before its receive is known") \
    SIZE(unexpected_memory, "256MiB", 0, UINT64_C(1) << 40, "memory for unexpected payloads; past it, data waits at the sender") \
    SWITCH(single_copy, "on", "move large messages within a node by cross-memory attach") \
    TEXT(dpu, "PLACE", "with --engine dpu: where this host's weir-dpu answers") \
    SWITCH(dpu_fallback, "on", "match in process if weir-dpu is full or absent; off makes that an error") \
    SWITCH(dpu_collectives, "on", "with --engine dpu: weir-dpu runs non-blocking and persistent collectives; off keeps them on the host") \
    SWITCH(alias_keys, "on", "let a weir-dpu on this card move payloads in one step; off has it relay them") \
    NUMBER(link_delay, "0", 0, 1000000, "microseconds that a private weir-dpu adds to its link, each way") \
    CHOICE(dpu_table, "hashed", "hashed|rtl", "the match table of a private weir-dpu") \
    NUMBER(tuple_slots, "128", 0, 4096, "receives that may be published to their senders at once; 0 turns TupleQ off") \
    SIZE(tuple_threshold, "8KiB", 0, UINT64_C(1) << 50, "the smallest receive buffer that is published") \
    CHOICE(adapter, "auto", "auto|components|layer|provider", "the route into MPI; auto takes Open MPI's components where they fit, and else the MPI layer") \
    SWITCH(pml, "on", "off goes through libfabric, as --adapter provider does") \
    SWITCH(pmpi, "on", "off leaves windows to the MPI library, and preloads nothing, so that libfabric takes the place of the MPI layer") \
    NUMBER(startup_timeout, "30", 0, 1000000, "seconds that the MPI layer waits in MPI_Init for a rank that may lack it; 0 is for ever") \
    CHOICE(buffers, "auto", "auto|host|device", "where MPI's buffers may be; Weir steps aside for device, as auto does under a GPU-aware library with a GPU") \
    SWITCH(patches, "on", "over libfabric, patch the faults of Open MPI that give wrong data") \
    SWITCH(collectives, "on", "serve MPI's collectives; off leaves them to the MPI library") \
    TEXT(rtl_waveform, "DIR", "with the RTL engine: write a VCD file for each endpoint to this folder") \
    CHOICE(log, "warning", "none|error|warning|info", "the least severe messages that are logged") \
    TEXT(trace, "DIR", "record each rank's matching events in this folder, for weir size") \
    TEXT(stats, "FILE", "write the job's counters to this file, as JSON")
/* clang-format on */

#endif
