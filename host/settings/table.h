/*
 * Every setting, once. A row yields a field of struct settings, the option --NAME, the variables
 * WEIR_NAME and FI_WEIR_NAME, a key of weir.conf, and the help text.
 *
 *   NUMBER(field, default, least, most, help)   a whole number; 4k is 4096
 *   SIZE(field, default, least, most, help)     bytes
 *   CHOICE(field, default, "a|b|c", help)       the field holds the position of the word
 *   SWITCH(field, default, help)                on or off
 *   TEXT(field, placeholder, help)              empty by default
 *
 * Defaults are written as a user would type them.
 */
#ifndef WEIR_SETTINGS_TABLE_H
#define WEIR_SETTINGS_TABLE_H

enum engine_placement { PLACEMENT_EMBEDDED, PLACEMENT_DPU, PLACEMENT_RTL };
enum transport_choice { CHOOSE_AUTO, CHOOSE_SHM, CHOOSE_VERBS, CHOOSE_MLX5 };

/* clang-format off */
#define SETTINGS_TABLE(NUMBER, SIZE, CHOICE, SWITCH, TEXT) \
    NUMBER(posted, "1024", 0, 1 << 20, "receives that an endpoint's engine holds") \
    NUMBER(unexpected, "1024", 0, 1 << 20, "unexpected headers that an endpoint's engine holds") \
    CHOICE(engine, "embedded", "embedded", "where the engine runs") \
    CHOICE(transport, "auto", "auto|shm", "forces one transport; auto chooses for each peer") \
    SIZE(eager_limit, "32KiB", 0, 32 << 10, "the largest message that is sent before its receive is known") \
    SIZE(unexpected_memory, "256MiB", 0, UINT64_C(1) << 40, "memory for unexpected payloads; past it, data waits at the sender") \
    SWITCH(single_copy, "on", "move large messages within a node by cross-memory attach") \
    CHOICE(log, "warning", "none|error|warning|info", "the least severe messages that are logged") \
    TEXT(stats, "FILE", "write the job's counters to this file, as JSON")
/* clang-format on */

#endif
