#include "tests/simulation/daemon.h"

#include "dpu/arena.h"
#include "dpu/service.h"

static struct options options;
static struct quotas quotas;
static struct service services[DAEMON_LCORES];
static unsigned lcores;

int daemon_start(unsigned count, uint64_t link_delay,
                 struct transport *(*open)(enum path_kind kind,
                                           const struct transport_config *config))
{
    static char *const words[] = {"--memory=8MiB", NULL};
    int status = WEIR_OK;
    if (!options.memory && !(status = options_parse(words, &options)))
        status = arena_start(&options);
    options.link_delay = link_delay;
    quotas_open(&quotas, &options);
    for (lcores = 0; lcores < count && !status; lcores++) {
        struct service *service = &services[lcores];
        const struct transport_config config = {DAEMON_IDENTITY + lcores, &service_handlers,
                                                service};
        status = service_open(service, &quotas);
        for (enum path_kind kind = 0; kind < PATHS && !status; kind++) {
            struct transport *transport = open(kind, &config);
            if (transport)
                status = service_add_transport(service, kind, transport);
        }
    }
    return status;
}

void daemon_answer(uint64_t chance, struct daemon_contacts *contacts)
{
    contacts->ticket = quotas_ticket(&quotas, &(struct caller){.uid = 1});
    contacts->local.identity = contacts->network.identity = DAEMON_IDENTITY + chance % lcores;
}

void daemon_step(uint64_t chance, uint64_t now)
{
    service_tick(&services[chance % lcores], now);
    service_turn(&services[chance % lcores], now);
}

uint64_t daemon_depth(void)
{
    uint64_t depth = 0;
    for (unsigned i = 0; i < lcores; i++) {
        uint64_t posted, unexpected;
        service_depths(&services[i], &posted, &unexpected);
        depth += posted + unexpected;
    }
    return depth;
}

bool daemon_is_empty(void)
{
    for (size_t quota = 0; quota < QUOTAS; quota++)
        if (quotas.used[quota])
            return false;
    return true;
}

bool daemon_stop(void)
{
    uint64_t dropped = 0;
    for (unsigned i = 0; i < lcores; i++) {
        dropped += services[i].counts.dropped;
        service_close(&services[i], "it has been stopped");
    }
    quotas_close(&quotas);
    return !dropped;
}
