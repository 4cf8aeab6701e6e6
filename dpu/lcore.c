#include "dpu/lcore.h"

#include <poll.h>
#include <string.h>

#include "host/base/idle.h"
#include "host/base/random.h"
#include "host/transport/rdma/rdma.h"
#include "host/transport/shm/shm.h"

/*
 * A send or a post does not wake an lcore, and both ranks may then sleep. So after spinning it
 * naps, for a small part of the time that it has been idle, and never long while it has clients.
 */
#define SPIN_NS MILLISECOND
#define LONGEST_NAP_NS (3 * MILLISECOND) /* a virtual machine may take 20 us to wake */
#define NAP_WITHOUT_CLIENTS_NS (100 * MILLISECOND)
enum { IDLE_TIME_PER_NAP = 16 };

#define TICK_NS (TRANSPORT_PATIENCE_NS / 8)

enum { NOTES_UNDER_WAY = 4 };

static int open_rdma(struct service *service, const struct transport_config *config)
{
    static const enum rdma_kind kinds[] = {
        [CHOOSE_AUTO] = RDMA_AUTO, [CHOOSE_VERBS] = RDMA_VERBS, [CHOOSE_MLX5] = RDMA_MLX5};
    static int first = 1; /* the first lcore's status: all have RDMA, or none */
    const struct options *options = service->options;
    const struct rdma_config rdma = {
        .kind = kinds[options->transport],
        .device = options->device,
        .port = (int)options->port,
        .gid_index = (int)options->gid_index,
        .interface = options->interface,
        .pkey = (int)options->pkey,
        .service_level = (int)options->service_level,
        .traffic_class = (int)options->traffic_class,
        .retry_timeout = (int)options->retry_timeout,
        .isolate = true,
    };
    if (first < 0)
        return WEIR_OK;
    struct transport *transport;
    const int status = rdma_transport_open(config, &rdma, &transport);
    const bool is_needed = options->transport != CHOOSE_AUTO || options->device || !first;
    first = status;
    if (!status) {
        direct_set_up(service, transport);
        return service_add_transport(service, PATH_NETWORK, transport);
    }
    strncpy(service->no_network, weir_last_error(), sizeof service->no_network - 1);
    if (is_needed)
        return status;
    log_line(status == WEIR_ENOTFOUND ? WEIR_LOG_INFO : WEIR_LOG_WARNING, "no RDMA transport: %s",
             weir_last_error());
    return WEIR_OK;
}

static int open_transports(struct service *service)
{
    const uint64_t choice = service->options->transport;
    const struct transport_config config = {random_word() % UINT32_MAX + 1, &service_handlers,
                                            service};
    int status = choice == CHOOSE_SHM ? WEIR_OK : open_rdma(service, &config);
    if (status || (choice != CHOOSE_AUTO && choice != CHOOSE_SHM))
        return status;
    struct transport *transport;
    status = shm_transport_open(&config, &(struct shm_config){.single_copy = true}, &transport);
    return status ? status : service_add_transport(service, PATH_LOCAL, transport);
}

int lcore_open(struct lcore *lcore, struct quotas *quotas)
{
    int status = notes_open(&lcore->notes, NOTES_UNDER_WAY);
    if (!status)
        status = service_open(&lcore->service, quotas);
    return status ? status : open_transports(&lcore->service);
}

/* A turn must come between arming and sleeping. Returns whether the transports are armed. */
static bool rest(struct lcore *lcore, bool armed, uint64_t idle_ns)
{
    const struct service *service = &lcore->service;
    struct pollfd fds[1 + PATHS] = {{lcore->notes.bell, POLLIN, 0}};
    nfds_t count = 1;
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct transport *transport = service->transports[kind];
        if (transport && !armed)
            transport->ops->rearm(transport);
        if (transport)
            fds[count++] = (struct pollfd){transport->wake_fd, POLLIN, 0};
    }
    if (!armed)
        return true;
    const uint64_t longest =
        TAILQ_EMPTY(&service->present) ? NAP_WITHOUT_CLIENTS_NS : LONGEST_NAP_NS;
    const struct timespec nap = {.tv_nsec = (long)smaller(idle_ns / IDLE_TIME_PER_NAP, longest)};
    if (ppoll(fds, count, &nap, NULL) <= 0)
        return true;
    if (fds[0].revents)
        notes_run(&lcore->notes);
    return false;
}

void lcore_run(struct lcore *lcore)
{
    struct service *service = &lcore->service;
    struct idle idle = {0};
    uint64_t last_work = now_ns(), next_tick = 0;
    for (bool armed = false; !lcore->last_word;) {
        const uint64_t now = now_ns();
        const bool worked = service_turn(service, now);
        if (now >= next_tick) {
            next_tick = now + TICK_NS;
            service_tick(service, now);
            if (notes_are_waiting(&lcore->notes))
                notes_run(&lcore->notes);
        }
        if (worked)
            last_work = now;
        if (now - last_work > SPIN_NS && !service->options->busy_poll && !lcore->last_word)
            armed = rest(lcore, armed, now - last_work);
        else if (idle_should_yield(&idle, worked))
            idle_yield(&idle);
    }
    service_close(service, lcore->last_word);
}
