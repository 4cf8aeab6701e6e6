#include "dpu/options.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/daemon/place.h"
#include "host/settings/parse.h"

enum { LONGEST_VALUE = 1023 };

enum kind { NUMBER, CHOICE, TEXT, FLAG, PLACES, CORES };

struct row {
    const char *name, *placeholder, *fallback;
    enum kind kind;
    size_t offset;
    uint64_t least, most;
    const char *help;
};

#define AT(field) offsetof(struct options, field)

/* clang-format off */
static const struct row rows[] = {
    {"listen", "PLACE", NULL, PLACES, 0, 0, 0, "where hosts find it: a socket's path, @NAME or HOST:PORT; up to four times; by default " DEFAULT_PLACE},
    {"health", "PLACE", NULL, TEXT, AT(health), 0, 0, "print the state of the daemon there, and exit with 0 only if it is ready"},
    {"transport", "auto|shm|verbs|mlx5", "auto", CHOICE, AT(transport), 0, 0, "auto serves shm and, where there is a device, RDMA"},
    {"device", "NAME", NULL, TEXT, AT(device), 0, 0, "the RDMA device; by default the fastest that is active"},
    {"device-port", "N", "auto", NUMBER, AT(port), 1, 255, "the RDMA device's port"},
    {"gid-index", "N", "auto", NUMBER, AT(gid_index), 0, 255, "the port's GID index"},
    {"pkey", "N", "auto", NUMBER, AT(pkey), 1, 0xffff, "the InfiniBand partition, as in 0x8001; auto takes the first of which the port is a full member"},
    {"service-level", "N", "0", NUMBER, AT(service_level), 0, 15, "the service level of RDMA packets; on RoCE, their Ethernet priority"},
    {"traffic-class", "N", "auto", NUMBER, AT(traffic_class), 0, 255, "their traffic class; on RoCE, auto takes the port's own, or else 106 (DSCP 26)"},
    {"retry-timeout", "SECONDS", "6", NUMBER, AT(retry_timeout), 1, 3600, "the longest outage that RDMA survives"},
    {"interface", "NAME|SUBNET", NULL, TEXT, AT(interface), 0, 0, "the network interface that RoCE prefers"},
    {"table", "hashed|rtl", "hashed", CHOICE, AT(table), 0, 0, "the match table: C, or the simulated RTL unit"},
    {"link-delay", "N", "0", NUMBER, AT(link_delay), 0, 1000000, "microseconds added to every link, each way, for emulation"},
    {"lcores", "N", "1", NUMBER, AT(lcores), 1, MOST_LCORES, "threads, each with transports and endpoints of its own"},
    {"cores", "LIST", NULL, CORES, 0, 0, 0, "instead of --lcores: one lcore on each of these cores, as in 2,4-7"},
    {"busy-poll", NULL, NULL, FLAG, AT(busy_poll), 0, 0, "never sleep, for the lowest latency on cores of its own"},
    {"memory", "SIZE", "256MiB", NUMBER, AT(memory), 2 << 20, UINT64_C(1) << 40, "for the engines of all endpoints"},
    {"endpoints", "N", "256", NUMBER, AT(endpoints), 0, 1 << 16, "the most endpoints whose engines it runs"},
    {"clients", "N", "1048576", NUMBER, AT(clients), 1, 1 << 24, "the most connections: those endpoints, and all that send to them, once for each lcore"},
    {"user-share", "PERCENT", "auto", NUMBER, AT(user_share), 1, 100, "quota: how much of the last three one user may have; auto is 50, and 100 for the daemon's own user"},
    {"backlog", "SIZE", "4GiB", NUMBER, AT(backlog), 64 << 10, UINT64_C(1) << 40, "quota: the memory for one user's messages that wait for clients to read"},
    {"posted", "N", "16384", NUMBER, AT(posted), 0, 1 << 20, "quota: the most receives that one engine may hold"},
    {"unexpected", "N", "16384", NUMBER, AT(unexpected), 0, 1 << 20, "quota: the most unexpected headers that one engine may hold"},
    {"routes", "N", "65536", NUMBER, AT(routes), 1, 1 << 16, "quota: the most endpoints of an lcore that one client may send to"},
    {"silence", "SECONDS", "0", NUMBER, AT(silence), 0, 1 << 24, "drop a client that says or reads nothing for this long; 0 never does"},
    {"drain", "SECONDS", "30", NUMBER, AT(drain), 0, 1 << 24, "how long endpoints may stay after SIGTERM"},
    {"private", NULL, NULL, FLAG, AT(is_private), 0, 0, "for weir run: answer only this user, drain when no connection to PLACE is left open, and let endpoints stay as long as they live"},
    {"log", "none|error|warning|info", "warning", CHOICE, AT(log), 0, 0, "the least severe messages that go to the standard error"},
    {"version", NULL, NULL, FLAG, AT(version), 0, 0, "print the release and the wire version"},
    {"help", NULL, NULL, FLAG, AT(help), 0, 0, "print the options"},
};
/* clang-format on */

static bool store_cores(struct options *options, const char *list)
{
    options->core_count = 0;
    for (char *end;; list = end + 1) {
        unsigned long core = strtoul(list, &end, 10), last = core;
        end += end == list ? 0 : strspn(end, " ");
        if (end != list && *end == '-')
            last = strtoul(list = end + 1, &end, 10);
        if (end == list || last < core || last >= CPU_SETSIZE ||
            last - core >= MOST_LCORES - options->core_count)
            return false;
        while (core <= last)
            options->cores[options->core_count++] = (unsigned)core++;
        end += strspn(end, " ");
        if (*end != ',')
            return !*end;
    }
}

static int store_number(const struct row *row, const char *value, uint64_t *number)
{
    if (parse_choice(row->fallback, "auto") == 0 && parse_choice(value, "auto") == 0) {
        *number = UINT64_MAX;
        return WEIR_OK;
    }
    if (parse_number(value, number) && *number >= row->least && *number <= row->most)
        return WEIR_OK;
    return FAIL(WEIR_EINVAL,
                "--%s: \"%s\" is not allowed; expected a number from %" PRIu64 " to %" PRIu64,
                row->name, value, row->least, row->most);
}

/* A text is kept as it is. Anything else may have spaces around it, as a setting may. */
static int store(struct options *options, const struct row *row, const char *value)
{
    void *field = (char *)options + row->offset;
    char copy[LONGEST_VALUE + 1];
    bool allowed = true;
    if (row->kind != TEXT && row->kind != PLACES) {
        if (snprintf(copy, sizeof copy, "%s", value) > LONGEST_VALUE)
            return FAIL(WEIR_EINVAL, "--%s takes at most %d bytes", row->name, LONGEST_VALUE);
        value = parse_trim(copy);
    }
    switch (row->kind) {
    case NUMBER:
        return store_number(row, value, field);
    case CHOICE:
        allowed = parse_choice(value, row->placeholder) >= 0;
        *(uint64_t *)field = (uint64_t)parse_choice(value, row->placeholder);
        break;
    case TEXT:
        *(const char **)field = value;
        break;
    case FLAG:
        *(bool *)field = true;
        break;
    case PLACES:
        if (options->place_count == MOST_PLACES)
            return FAIL(WEIR_EINVAL, "--listen may be given at most %d times", MOST_PLACES);
        options->places[options->place_count++] = value;
        break;
    case CORES:
        allowed = store_cores(options, value);
        break;
    }
    return allowed ? WEIR_OK
                   : FAIL(WEIR_EINVAL, "--%s: \"%s\" is not allowed; expected %s", row->name, value,
                          row->kind == CORES ? "up to 64 cores, as in 2,4-7" : row->placeholder);
}

static const struct row *find(const char *word)
{
    const char *name = word + strspn(word, "-");
    const size_t length = strcspn(name, "=");
    const struct row *nearest = rows;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (name == word + 2 && name_equals(name, length, row->name))
            return row;
        if (name_distance(name, length, row->name) < name_distance(name, length, nearest->name))
            nearest = row;
    }
    error_describe("there is no option %s; the nearest is --%s, and --help lists them all", word,
                   nearest->name);
    return NULL;
}

int options_parse(char *const *words, struct options *options)
{
    *options = (struct options){0};
    gethostname(options->host, sizeof options->host - 1);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].fallback)
            store(options, &rows[i], rows[i].fallback);
    while (*words) {
        const char *word = *words++, *equals = strchr(word, '=');
        const struct row *row = find(strcmp(word, "-h") ? word : "--help");
        if (!row)
            return WEIR_EINVAL;
        if (row->kind == FLAG && equals)
            return FAIL(WEIR_EINVAL, "--%s takes no value", row->name);
        if (row->kind != FLAG && !equals && !*words)
            return FAIL(WEIR_EINVAL, "--%s needs a value: %s", row->name, row->placeholder);
        const int status = store(options, row,
                                 equals              ? equals + 1
                                 : row->kind == FLAG ? ""
                                                     : *words++);
        if (status)
            return status;
    }
    if (!options->place_count)
        options->places[options->place_count++] = DEFAULT_PLACE;
    return WEIR_OK;
}

void options_print(void)
{
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        printf("  --%s%s%s\n      %s", row->name, row->placeholder ? " " : "",
               row->placeholder ? row->placeholder : "", row->help);
        if (row->fallback)
            printf(" (default %s)", row->fallback);
        putchar('\n');
    }
}
