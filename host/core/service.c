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
#include "host/core/watch.h"

#define LONGEST_SLEEP_NS (250 * MILLISECOND)

/* How long to go on polling after the last work, for the peer's next step. */
#define AFTERMATH_NS (200 * MICROSECOND)
#define LONGEST_RUN_NS (20 * MILLISECOND)

/* Less work than this was bookkeeping, which the application's next call would have done as well.
 */
#define USEFUL_WORK_NS (50 * MICROSECOND)

static void set_in_service(struct worker *worker, bool in_service)
{
    worker->in_service = in_service;
    for (size_t kind = 0; kind < PATHS; kind++)
        if (worker->paths[kind].transport)
            worker->paths[kind].transport->in_background = in_service;
}

/* Returns whether there may be more to do soon. `fds` gets what to sleep on for each path. */
static bool serve(weir_endpoint *endpoint, struct watch *watch, bool woken,
                  struct pollfd fds[PATHS])
{
    struct worker *worker = &endpoint->messenger.worker;
    const uint64_t start = now_ns();
    if (!gate_seize(&endpoint->gate, start + MILLISECOND))
        return true;
    set_in_service(worker, true);
    endpoint->new_paths = false;
    for (size_t kind = 0; kind < PATHS; kind++) {
        struct transport *transport = worker->paths[kind].transport;
        if (transport) {
            transport->ops->rearm(transport);
            fds[kind].fd = transport->wake_fd;
        }
    }
    const struct background background = profile_begin_background(endpoint);
    uint64_t last_work = 0, working = 0, now;
    do {
        endpoint_tick(endpoint);
        const uint64_t before = now_ns();
        const bool worked = messenger_progress(&endpoint->messenger);
        now = now_ns();
        if (worked) {
            last_work = now;
            working += now - before;
        } else if (watch->on_sockets) {
            break;
        } else if (last_work) {
            sched_yield();
        }
    } while (now - last_work < AFTERMATH_NS && now - start < LONGEST_RUN_NS &&
             !gate_is_wanted(&endpoint->gate));
    worker->counters.service_runs += last_work != 0;
    profile_end_background(endpoint, background);
    set_in_service(worker, false);
    if (last_work || watch->stalled)
        watch->last_work = now;
    const bool more = last_work && (woken || worker->sends || working >= USEFUL_WORK_NS);
    watch_review(endpoint, watch);
    messenger_leave(&endpoint->messenger);
    gate_release(&endpoint->gate);
    return more;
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
    struct watch watch = {0};
    for (uint64_t sleep = LONGEST_SLEEP_NS, due = now_ns() + sleep; !endpoint->stopping;) {
        uint64_t now = now_ns();
        const uint64_t nap = smaller(due > now ? due - now : 0, watch_pause(&watch, now));
        const int ready = ppoll(fds, COUNT_OF(fds), &(struct timespec){0, (long)nap}, NULL);
        const bool nudged = ready > 0 && fds[0].revents;
        if (ready < 0 || (nudged && eventfd_read(endpoint->nudge_fd, &(eventfd_t){0}) < 0))
            usleep(1000); /* it may go on failing, as under a lowered `ulimit -n` */
        if (endpoint->stopping)
            return NULL;
        const uint64_t last_tick = atomic_load_explicit(&endpoint->last_tick, memory_order_relaxed);
        now = now_ns();
        if (nudged && !atomic_load_explicit(&endpoint->unwatched, memory_order_relaxed))
            watch.last_use = now;
        watch_look(endpoint, &watch, now, now - last_tick);
        const bool woken = ready > nudged || endpoint->new_paths, is_due = now >= due;
        if (ready > nudged)
            watch.on_sockets = ready == nudged + 1 && fds[1 + PATH_TCP].revents;
        const bool wanted =
            woken || (is_due && now - last_tick >= sleep / 2) || watch.stalled || watch.in_charge;
        if (wanted && serve(endpoint, &watch, woken, fds + 1))
            sleep = watch.on_sockets ? WATCH_LONG_PAUSE_NS : MILLISECOND;
        else if (woken || is_due)
            sleep = smaller(4 * sleep, LONGEST_SLEEP_NS);
        else
            continue;
        due = now_ns() + sleep;
    }
    return NULL;
}

int service_start(weir_endpoint *endpoint)
{
    endpoint->new_paths = endpoint->messenger.worker.paths[PATH_TCP].transport;
    if ((endpoint->nudge_fd = eventfd(endpoint->new_paths, EFD_CLOEXEC)) < 0)
        return FAIL(WEIR_ESYSTEM,
                    "cannot open a descriptor for the service thread: %s; raise `ulimit -n`",
                    strerror(errno));
    endpoint->unwatched = true;
    const int status = thread_start(&endpoint->service, "weir-service", run, endpoint);
    if (status)
        close(endpoint->nudge_fd);
    return status;
}

void service_nudge(weir_endpoint *endpoint)
{
    endpoint->new_paths = true;
    if (endpoint->nudge_fd >= 0)
        eventfd_write(endpoint->nudge_fd, 1);
}

void service_stop(weir_endpoint *endpoint)
{
    endpoint->stopping = true;
    eventfd_write(endpoint->nudge_fd, 1);
    pthread_join(endpoint->service, NULL);
    close(endpoint->nudge_fd);
    endpoint->nudge_fd = -1;
}
