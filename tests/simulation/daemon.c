#include "tests/simulation/daemon.h"

#include "dpu/arena.h"
#include "dpu/service.h"

static struct options options;
static struct service service;

int daemon_start(uint64_t link_delay,
                 struct transport *(*open)(enum path_kind kind,
                                           const struct transport_config *config))
{
    static char *const words[] = {"--clients=8", "--memory=8MiB", NULL};
    const struct transport_config config = {DAEMON_IDENTITY, &service_handlers, &service};
    int status = WEIR_OK;
    if (!options.memory && !(status = options_parse(words, &options)))
        status = arena_start(&options);
    options.link_delay = link_delay;
    if (!status)
        status = service_open(&service, &options);
    for (enum path_kind kind = 0; kind < PATHS && !status; kind++) {
        struct transport *transport = open(kind, &config);
        if (transport)
            status = service_add_transport(&service, kind, transport);
    }
    return status;
}

void daemon_step(uint64_t now)
{
    service_tick(&service, now);
    service_turn(&service, now);
}

uint64_t daemon_depth(void)
{
    uint64_t posted, unexpected;
    service_depths(&service, &posted, &unexpected);
    return posted + unexpected;
}

bool daemon_is_empty(void)
{
    return !service.counts.clients && !service.counts.endpoints && !service.counts.routes;
}

bool daemon_stop(void)
{
    const uint64_t dropped = service.counts.dropped;
    service_close(&service);
    return !dropped;
}
