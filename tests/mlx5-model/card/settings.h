/* The MLX5_MODEL_* variables. A process's own are laid over those of with-mlx5-model. */
#ifndef MLX5_MODEL_SETTINGS_H
#define MLX5_MODEL_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_HOST = 254, MAX_QUEUE_DEPTH = 32768, MAX_NUMBERS = 1 << 17 };
enum { MAX_PKEYS = 8, ANY_CLASS = 256 };

/* X(field, variable, default, least, most) */
#define WHOLE_SETTINGS(X)                                                                          \
    X(host, "HOST", 1, 1, MAX_HOST)                                                                \
    X(fabric, "FABRIC", 0, 0, UINT32_MAX)                                                          \
    X(port_active, "PORT_ACTIVE", 1, 0, 1)                                                         \
    X(service_level, "SERVICE_LEVEL", ANY_CLASS, 0, 15)                                            \
    X(traffic_class, "TRAFFIC_CLASS", ANY_CLASS, 0, 255)                                           \
    X(named_doorbells, "NAMED_DOORBELLS", 0, 0, 1)                                                 \
    X(reuse, "REUSE", 0, 0, 1)                                                                     \
    X(queue_pair_us, "QUEUE_PAIR_US", 0, 0, 4000000)                                               \
    X(neighbour_us, "NEIGHBOUR_US", 0, 0, 4000000)                                                 \
    X(flush_us, "FLUSH_US", 0, 0, UINT32_MAX)                                                      \
    X(stall_request, "STALL_REQUEST", 0, 0, UINT64_MAX)                                            \
    X(xrc, "XRC", 1, 0, 1)                                                                         \
    X(mtu, "MTU", 4096, 256, 4096)                                                                 \
    X(max_message, "MAX_MESSAGE", 1 << 30, 1, 1U << 31)                                            \
    X(max_region, "MAX_REGION", UINT64_MAX, 1, UINT64_MAX)                                         \
    X(max_regions, "MAX_REGIONS", MAX_NUMBERS, 0, MAX_NUMBERS)                                     \
    X(max_queue_pairs, "MAX_QP", MAX_NUMBERS, 0, MAX_NUMBERS)                                      \
    X(max_shared_queues, "MAX_SRQ", MAX_NUMBERS, 0, MAX_NUMBERS)                                   \
    X(max_requests, "MAX_WR", MAX_QUEUE_DEPTH, 2, MAX_QUEUE_DEPTH)                                 \
    X(max_completions, "MAX_CQE", (1 << 22) - 1, 1, (1 << 22) - 1)                                 \
    X(lock_limit, "MEMLOCK", 0, 0, UINT64_MAX)                                                     \
    X(drop_first, "DROP_UD_FIRST", 0, 0, UINT64_MAX)                                               \
    X(seed, "SEED", 1, 0, UINT64_MAX)                                                              \
    X(fail_request, "FAIL_REQUEST", 0, 0, UINT64_MAX)                                              \
    X(fail_status, "FAIL_STATUS", 12, 1, 16)                                                       \
    X(fail_registration, "FAIL_REGISTRATION", 0, 0, UINT64_MAX)                                    \
    X(fail_registration_count, "FAIL_REGISTRATION_COUNT", 1, 1, UINT64_MAX)                        \
    X(tag, "TAG", 0, 0, UINT32_MAX)                                                                \
    X(delay_from, "DELAY_FROM", 0, 0, UINT32_MAX)                                                  \
    X(delay_to, "DELAY_TO", 0, 0, UINT32_MAX)                                                      \
    X(delay_us, "DELAY_US", 0, 0, UINT32_MAX)                                                      \
    X(card, "CARD", 0, 0, MAX_HOST)                                                                \
    X(devx, "DEVX", 1, 0, 1)                                                                       \
    X(dynamic_pages, "DYNAMIC_UAR", 1, 0, 1)                                                       \
    X(alias_bits, "ALIAS_BITS", 1, 0, 1)                                                           \
    X(alias_export, "ALIAS_EXPORT", 1, 0, 1)                                                       \
    X(alias_indirect, "ALIAS_INDIRECT", 1, 0, 1)                                                   \
    X(alias_import, "ALIAS_IMPORT", 1, 0, 1)                                                       \
    X(alias_sound, "ALIAS_SOUND", 1, 0, 1)                                                         \
    X(alias_use, "ALIAS_USE", 1, 0, 1)                                                             \
    X(alias_holds, "ALIAS_HOLDS", 0, 0, 1)                                                         \
    X(copy_engine, "COPY_ENGINE", 1, 0, 1)                                                         \
    X(firmware_us, "FIRMWARE_US", 0, 0, 4000000)                                                   \
    X(log, "LOG", 0, 0, 1)

/* X(field, variable, most); each is 0 by default. */
#define REAL_SETTINGS(X)                                                                           \
    X(register_us, "REGISTER_US", 1e6)                                                             \
    X(register_page_us, "REGISTER_PAGE_US", 1e6)                                                   \
    X(drop_percent, "DROP_UD_PERCENT", 100)

/* Ways to break, one at a time, what a program may assume of a card. */
/* clang-format off */
#define QUIRKS(X) \
    X(stale_data)     /* the end of an RDMA write lands after its completion */ \
    X(no_fence)       /* a fenced request gathers its data early */ \
    X(torn_entry)     /* a long entry with more behind it has a wrong byte */ \
    X(wrong_arrival)  /* a receive's completion names no queue pair */ \
    X(impatient)      /* an empty receive queue is retried only seven times */ \
    X(runs_on)        /* a refused key stops neither queue pair */ \
    X(ignores_queue)  /* a request to an XRC queue that is gone gets no answer */ \
    X(failed_accepts) /* a queue pair in the error state still responds */ \
    X(hasty)          /* retries follow each other at once */ \
    X(no_last_event)  /* no LAST_WQE_REACHED */ \
    X(no_limit_event) /* no SRQ_LIMIT_REACHED */ \
    X(any_secret)     /* an import's secret is not checked */ \
    X(stale_alias)    /* an alias of a dead key gives no error */ \
    X(read_passes)    /* a read by an alias passes a write by it */ \
    X(fatal_key)      /* a bad local key stops every queue pair of its context */ \
    X(bad_copy)       /* the copy engine changes a byte */
/* clang-format on */
#define AS_QUIRK(name) QUIRK_##name,
enum quirk { NO_QUIRK, QUIRKS(AS_QUIRK) };

#define WHOLE_FIELD(field, ...) uint64_t field;
#define REAL_FIELD(field, ...) double field;

struct settings {
    WHOLE_SETTINGS(WHOLE_FIELD)
    REAL_SETTINGS(REAL_FIELD)
    uint16_t pkeys[MAX_PKEYS], pkey_count;
    bool roce;
    enum quirk quirk;
};

struct settings settings_default(void);

/* Applies NAME=VALUE, if NAME has the model's prefix. Says why on stderr when it returns false. */
bool settings_apply(struct settings *settings, const char *assignment);

static inline uint64_t settings_card(const struct settings *settings)
{
    return settings->card ? settings->card : settings->host;
}

/* What a delay's ends are compared with. */
static inline uint64_t settings_tag(const struct settings *settings)
{
    return settings->tag ? settings->tag : settings->host;
}

#endif
