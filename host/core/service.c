/*
 * The service thread. It sleeps until a peer has waited too long for this endpoint, and then runs
 * ordinary progress in the application's place. A slow timer covers a wake-up that cannot be
 * delivered, and finds dead peers.
 */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/base/thread.h"
#include "host/core/endpoint.h"

enum { LONGEST_SLEEP_MS = 250 };

/* How long to go on polling after the last work, for the peer's next step. */
#define AFTERMATH_NS (200 * MICROSECOND)
#define LONGEST_RUN_NS (20 * MILLISECOND)

/* Returns whether there may be more to do soon. `fds` gets what to sleep on for each path. */
static bool serve(weir_endpoint *endpoint, struct pollfd fds[PATHS])
{
    struct worker *worker = &endpoint->messenger.worker;
    const uint64_t start = now_ns();
    if (!gate_seize(&endpoint->gate, start + MILLISECOND))
        return true;
    worker->in_service = true;
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct transport *transport = worker->paths[kind].transport;
        if (transport) {
            transport->ops->rearm(transport);
            fds[kind].fd = transport->wake_fd;
        }
    }
    uint64_t last_work = 0, now;
    do {
        endpoint_tick(endpoint);
        const bool worked = messenger_progress(&endpoint->messenger);
        now = now_ns();
        if (worked)
            last_work = now;
        else if (last_work)
            sched_yield();
    } while (now - last_work < AFTERMATH_NS && now - start < LONGEST_RUN_NS &&
             !gate_is_wanted(&endpoint->gate));
    worker->counters.service_runs += last_work != 0;
    worker->in_service = false;
    messenger_leave(&endpoint->messenger);
    gate_release(&endpoint->gate);
    return last_work != 0;
}

static void *run(void *argument)
{
    weir_endpoint *endpoint = argument;
    struct pollfd fds[1 + PATHS] = {{endpoint->nudge_fd, POLLIN, 0}};
    /* The path for TCP may appear at any time, so only serve() may look at that one. */
    for (size_t kind = 0; kind < PATHS; kind++) {
        const struct transport *transport =
            kind == PATH_TCP ? NULL : endpoint->messenger.worker.paths[kind].transport;
        fds[1 + kind] = (struct pollfd){transport ? transport->wake_fd : -1, POLLIN, 0};
    }
    gate_prepare(&endpoint->gate);
    for (int sleep_ms = LONGEST_SLEEP_MS; !endpoint->stopping;) {
        const int ready = poll(fds, COUNT_OF(fds), sleep_ms);
        if (endpoint->stopping)
            return NULL;
        if (ready < 0)
            usleep(1000); /* it may go on failing, as under a lowered `ulimit -n` */
        const uint64_t last_tick = atomic_load_explicit(&endpoint->last_tick, memory_order_relaxed);
        const bool attended = now_ns() - last_tick < (uint64_t)sleep_ms * MILLISECOND / 2;
        if ((ready > 0 || !attended) && serve(endpoint, fds + 1))
            sleep_ms = 1;
        else
            sleep_ms = (int)smaller(4 * (size_t)sleep_ms, LONGEST_SLEEP_MS);
        if (ready > 0 && fds[0].revents && fds[1 + PATH_TCP].fd >= 0)
            eventfd_read(endpoint->nudge_fd, &(eventfd_t){0});
    }
    return NULL;
}

int service_start(weir_endpoint *endpoint)
{
    const bool has_tcp = endpoint->messenger.worker.paths[PATH_TCP].transport;
    if ((endpoint->nudge_fd = eventfd(has_tcp, EFD_CLOEXEC)) < 0)
        return FAIL(WEIR_ESYSTEM,
                    "cannot open a descriptor for the service thread: %s; raise `ulimit -n`",
                    strerror(errno));
    const int status = thread_start(&endpoint->service, "weir-service", run, endpoint);
    if (status)
        close(endpoint->nudge_fd);
    return status;
}

void service_nudge(weir_endpoint *endpoint)
{
    if (endpoint->nudge_fd >= 0)
        eventfd_write(endpoint->nudge_fd, 1);
}

void service_stop(weir_endpoint *endpoint)
{
    endpoint->stopping = true;
    service_nudge(endpoint);
    pthread_join(endpoint->service, NULL);
    close(endpoint->nudge_fd);
    endpoint->nudge_fd = -1;
}
