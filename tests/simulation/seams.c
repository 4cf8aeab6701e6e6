/* Where the product meets the simulation. The linker sends its calls of these functions here. */
#include <sys/types.h>

#include "engine/protocol.h"
#include "host/daemon/locate.h"
#include "host/transport/rdma/rdma.h"
#include "host/transport/shm/shm.h"
#include "tests/simulation/daemon.h"
#include "tests/simulation/network.h"
#include "tests/support/seed.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    world.now += 20;
    *time = (struct timespec){(time_t)(world.now / SECOND), (long)(world.now % SECOND)};
    return 0;
}

int __wrap_sched_yield(void)
{
    world_yield();
    return 0;
}

int __wrap_usleep(useconds_t microseconds)
{
    (void)microseconds;
    return __wrap_sched_yield();
}

ssize_t __wrap_getrandom(void *buffer, size_t length, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)random_next(&world.random);
    return (ssize_t)length;
}

void __wrap___assert_fail(const char *text, const char *file, unsigned line, const char *function)
{
    world_fail("%s:%u: %s() asserts %s", file, line, function, text);
}

bool __wrap_idle_is_taking_turns(void)
{
    return one_in(16);
}

struct live *__wrap_live_open(int kind, const struct settings *settings)
{
    (void)kind, (void)settings;
    return NULL;
}

/* program.c takes the service thread's turns. */
int __wrap_service_start(weir_endpoint *endpoint)
{
    (void)endpoint;
    return WEIR_OK;
}

void __wrap_service_stop(weir_endpoint *endpoint)
{
    (void)endpoint;
}

int __wrap_shm_transport_open(const struct transport_config *config, const struct shm_config *shm,
                              struct transport **result)
{
    *result = network_open(PATH_LOCAL, config, shm->exported_bytes);
    return WEIR_OK;
}

uint32_t __wrap_shm_node(void)
{
    return world.running->node;
}

int __wrap_rdma_transport_open(const struct transport_config *config,
                               const struct rdma_config *rdma, struct transport **result)
{
    (void)rdma;
    *result = network_open(PATH_NETWORK, config, 0);
    return WEIR_OK;
}

__typeof__(memory_open) __real_memory_open;

/* With no cache, which needs threads. So a key dies as early as it may. */
int __wrap_memory_open(struct transport *transport, const struct memory_config *config,
                       struct memory_domain **domain)
{
    const bool pins = transport->pins;
    transport->pins = false;
    const int status = __real_memory_open(transport, config, domain);
    transport->pins = pins;
    return status;
}

int __wrap_daemon_locate(const char *place, struct daemon_contacts *contacts)
{
    (void)place;
    *contacts = (struct daemon_contacts){.has_local = world.scenario->traits[PATH_LOCAL],
                                         .has_network = world.scenario->traits[PATH_NETWORK]};
#ifdef WITH_DAEMON
    daemon_answer(random_next(&world.random), contacts);
#endif
    return WEIR_OK;
}

__typeof__(engine_link) __real_engine_link;

/* A short window, so that a short episode overruns it. */
void __wrap_engine_link(struct linked_engine *linked, struct match_list posted,
                        struct match_list unexpected, struct window_entry *window, uint32_t size,
                        void (*emit)(void *context, const struct event *event), void *context)
{
    __real_engine_link(linked, posted, unexpected, window, (uint32_t)smaller(size, world.window),
                       emit, context);
}

/* NOLINTEND(bugprone-reserved-identifier) */
