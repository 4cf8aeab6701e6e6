/* weir-dpu's command line. */
#ifndef WEIR_DPU_OPTIONS_H
#define WEIR_DPU_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "host/settings/table.h"

enum { MOST_LCORES = 64, MOST_PLACES = 4, DEFAULT_CAPACITY = 1024, ROUTES_PER_CLIENT = 64 };

enum table_kind { TABLE_HASHED, TABLE_RTL };

struct options {
    const char *places[MOST_PLACES];
    unsigned place_count;
    const char *health; /* ask the daemon there, and be none */
    uint64_t transport; /* an enum transport_choice */
    const char *device, *interface;
    uint64_t port, gid_index, pkey, traffic_class; /* UINT64_MAX: choose */
    uint64_t service_level, retry_timeout;
    uint64_t table; /* an enum table_kind */
    uint64_t link_delay;
    uint64_t lcores;
    unsigned cores[MOST_LCORES], core_count;
    uint64_t memory, clients, endpoints, posted, unexpected, routes, backlog;
    uint64_t user_share; /* in percent; UINT64_MAX: choose */
    uint64_t silence, drain;
    uint64_t log;
    bool busy_poll, is_private, help, version;

    /* Found at the start, and not typed. */
    uint32_t rtl_depth; /* zero with the hashed table */
    char host[64];
};

/* Starts from the defaults. `words` ends with NULL, and must outlive the options. */
int options_parse(char *const *words, struct options *options);

/* Lists them on the standard output. */
void options_print(void);

#endif
