#include "dpu/loop.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "host/base/idle.h"
#include "host/trace/live.h"
#include "host/transport/rdma/rdma.h"

/*
 * A send or a post does not wake the daemon, and both ranks may then sleep. So after spinning it
 * naps, for a small part of the time that it has been idle, and never long while it has clients.
 */
#define SPIN_NS MILLISECOND
#define LONGEST_NAP_NS (3 * MILLISECOND) /* a virtual machine may take 20 us to wake */
#define NAP_WITHOUT_CLIENTS_NS LIVE_PERIOD_NS
enum { IDLE_TIME_PER_NAP = 16 };

#define TICK_NS (TRANSPORT_PATIENCE_NS / 8)
#define LOOK_NS MILLISECOND
/* For a private daemon whose starter has died before it could connect. */
#define LONGEST_UNHELD_NS (10 * SECOND)

enum { SIGNALS, CONTROL, TRANSPORTS };

struct loop {
    struct service *service;
    struct control *control;
    struct pollfd fds[TRANSPORTS + PATHS];
    struct live *live;
    struct counters counters;
    uint64_t started, last_work, deadline;
    uint64_t next_tick, next_look, next_publish, next_watchdog;
    bool armed;
};

static void drain(struct loop *loop, uint64_t now)
{
    struct service *service = loop->service;
    service->draining = true;
    loop->deadline = now + service->options->drain * SECOND;
    log_line(WEIR_LOG_INFO, "draining %u endpoints", (unsigned)service->counts.endpoints);
    control_notify("STOPPING=1");
}

static void take_signal(struct loop *loop, uint64_t now)
{
    struct signalfd_siginfo signal;
    if (read(loop->fds[SIGNALS].fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (loop->service->draining)
        loop->deadline = now;
    else
        drain(loop, now);
}

static bool is_abandoned(const struct loop *loop, uint64_t now)
{
    const struct control *control = loop->control;
    return control->options->is_private && !control->holders &&
           (control->was_held || now - loop->started > LONGEST_UNHELD_NS);
}

/* Attends to the descriptors. Only a sleep is cut short by the transports'. */
static void look(struct loop *loop, uint64_t sleep_ns)
{
    const struct timespec timeout = {.tv_nsec = (long)sleep_ns};
    const nfds_t count = sleep_ns ? COUNT_OF(loop->fds) : TRANSPORTS;
    const int ready = ppoll(loop->fds, count, &timeout, NULL);
    const uint64_t now = now_ns();
    loop->next_look = now + LOOK_NS;
    if (ready > 0) {
        loop->armed = false;
        if (loop->fds[SIGNALS].revents)
            take_signal(loop, now);
        if (loop->fds[CONTROL].revents && !control_serve(loop->control, loop->service))
            loop->fds[CONTROL].fd = -1; /* for a while, or it would wake the loop at once */
    }
    if (!loop->service->draining && is_abandoned(loop, now))
        drain(loop, now);
}

static void publish(struct loop *loop)
{
    const struct service_counts *counts = &loop->service->counts;
    struct live_levels levels = {.pinned_bytes = rdma_pinned_bytes(),
                                 .endpoints = counts->endpoints};
    service_depths(loop->service, &levels.posted, &levels.unexpected);
    loop->counters.matched_engine = counts->matched;
    loop->counters.spilled_unexpected = counts->forwarded;
    counter_raise(&loop->counters.peak_posted, levels.posted);
    counter_raise(&loop->counters.peak_unexpected, levels.unexpected);
    live_publish(loop->live, &loop->counters, &levels);
}

static bool is_due(uint64_t *next, uint64_t period, uint64_t now)
{
    if (now < *next)
        return false;
    *next = now + period;
    return true;
}

static void run_timers(struct loop *loop, uint64_t now)
{
    service_tick(loop->service, now);
    if (now >= loop->next_look)
        look(loop, 0);
    if (is_due(&loop->next_publish, LIVE_PERIOD_NS, now)) {
        publish(loop);
        loop->fds[CONTROL].fd = loop->control->events;
    }
    if (is_due(&loop->next_watchdog, SECOND, now))
        control_notify("WATCHDOG=1");
}

/* A turn must come between arming and sleeping. */
static void rest(struct loop *loop, uint64_t idle_ns)
{
    struct service *service = loop->service;
    if (loop->armed) {
        const bool is_alone = !service->counts.clients && STAILQ_EMPTY(&service->active);
        look(loop, smaller(idle_ns / IDLE_TIME_PER_NAP,
                           is_alone ? NAP_WITHOUT_CLIENTS_NS : LONGEST_NAP_NS));
        return;
    }
    for (size_t kind = 0; kind < PATHS; kind++)
        if (service->transports[kind])
            service->transports[kind]->ops->rearm(service->transports[kind]);
    loop->armed = true;
}

/* A private daemon gets the signals that are meant for its job, which may go on for long. */
static bool has_drained(const struct loop *loop, uint64_t now)
{
    const struct service *service = loop->service;
    return service->draining &&
           (!service->counts.endpoints || (!service->options->is_private && now >= loop->deadline));
}

void loop_run(struct service *service, struct control *control, int signals)
{
    struct loop loop = {
        .service = service,
        .control = control,
        .fds = {[SIGNALS] = {signals, POLLIN, 0}, [CONTROL] = {control->events, POLLIN, 0}},
        .live = live_open(LIVE_DAEMON, NULL),
    };
    struct idle idle = {0};
    for (size_t kind = 0; kind < PATHS; kind++) {
        const struct transport *transport = service->transports[kind];
        loop.fds[TRANSPORTS + kind] =
            (struct pollfd){transport ? transport->wake_fd : -1, POLLIN, 0};
    }
    loop.started = loop.last_work = now_ns();
    control_notify("READY=1");
    for (uint64_t now = loop.started; !has_drained(&loop, now); now = now_ns()) {
        const bool worked = service_turn(service, now);
        if (is_due(&loop.next_tick, TICK_NS, now))
            run_timers(&loop, now);
        if (worked)
            loop.last_work = now;
        if (now - loop.last_work > SPIN_NS && !service->options->busy_poll)
            rest(&loop, now - loop.last_work);
        else if (idle_should_yield(&idle, worked))
            idle_yield(&idle);
    }
    live_close(loop.live);
}
