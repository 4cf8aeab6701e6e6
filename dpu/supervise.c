#include "dpu/supervise.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "host/trace/live.h"
#include "host/transport/rdma/rdma.h"

/* For a private daemon whose starter has died before it could connect. */
#define LONGEST_UNHELD_NS (10 * SECOND)
#define DRAINING_PERIOD_NS (5 * MILLISECOND)

enum { SIGNALS, CONTROL };

struct supervisor {
    struct lcores *lcores;
    struct control *control;
    struct pollfd fds[2];
    struct live *live;
    struct counters counters;
    uint64_t started, deadline, next_publish, next_watchdog;
};

static void drain(struct supervisor *supervisor, uint64_t now)
{
    lcores_drain(supervisor->lcores);
    supervisor->deadline = now + supervisor->control->options->drain * SECOND;
    log_line(WEIR_LOG_INFO, "draining %u endpoints",
             (unsigned)supervisor->lcores->total.counts.endpoints);
    control_notify("STOPPING=1");
}

static void take_signal(struct supervisor *supervisor, uint64_t now)
{
    struct signalfd_siginfo signal;
    if (read(supervisor->fds[SIGNALS].fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (supervisor->lcores->draining)
        supervisor->deadline = now;
    else
        drain(supervisor, now);
}

static bool is_abandoned(const struct supervisor *supervisor, uint64_t now)
{
    const struct control *control = supervisor->control;
    return control->options->is_private && !control->holders &&
           (control->was_held || now - supervisor->started > LONGEST_UNHELD_NS);
}

/* A private daemon gets the signals that are meant for its job, which may go on for long. */
static bool has_drained(const struct supervisor *supervisor, uint64_t now)
{
    return supervisor->lcores->draining &&
           (!supervisor->lcores->total.counts.endpoints ||
            (!supervisor->control->options->is_private && now >= supervisor->deadline));
}

static void publish(struct supervisor *supervisor)
{
    const struct lcore_report *total = &supervisor->lcores->total;
    const struct live_levels levels = {.posted = total->posted,
                                       .unexpected = total->unexpected,
                                       .pinned_bytes = rdma_pinned_bytes(),
                                       .endpoints = total->counts.endpoints};
    struct counters *counters = &supervisor->counters;
    counters->matched_engine = total->counts.matched;
    counters->spilled_unexpected = total->counts.forwarded;
    counter_raise(&counters->peak_posted, levels.posted);
    counter_raise(&counters->peak_unexpected, levels.unexpected);
    live_publish(supervisor->live, counters, &levels);
}

static bool is_due(uint64_t *next, uint64_t period, uint64_t now)
{
    if (now < *next)
        return false;
    *next = now + period;
    return true;
}

/* All that it says follows a census, so an lcore that hangs silences it. Returns whether to go on.
 */
static bool attend(struct supervisor *supervisor)
{
    struct lcores *lcores = supervisor->lcores;
    struct pollfd *fds = supervisor->fds;
    const uint64_t period = lcores->draining ? DRAINING_PERIOD_NS : LIVE_PERIOD_NS;
    const bool has_news = poll(fds, COUNT_OF(supervisor->fds), (int)(period / MILLISECOND)) > 0;
    const uint64_t now = now_ns();
    if (has_news && fds[SIGNALS].revents)
        take_signal(supervisor, now);
    if (!lcores->draining && is_abandoned(supervisor, now))
        drain(supervisor, now);
    lcores_census(lcores);
    if (is_due(&supervisor->next_publish, LIVE_PERIOD_NS, now)) {
        publish(supervisor);
        fds[CONTROL].fd = supervisor->control->events;
    }
    if (lcores->total.failure || has_drained(supervisor, now))
        return false;
    if (has_news && fds[CONTROL].revents && !control_serve(supervisor->control, lcores))
        fds[CONTROL].fd = -1; /* for a while, or it would be readable at once */
    if (is_due(&supervisor->next_watchdog, SECOND, now))
        control_notify("WATCHDOG=1");
    return true;
}

int supervise(struct lcores *lcores, struct control *control, int signals)
{
    struct supervisor supervisor = {
        .lcores = lcores,
        .control = control,
        .fds = {[SIGNALS] = {signals, POLLIN, 0}, [CONTROL] = {control->events, POLLIN, 0}},
        .live = live_open(LIVE_DAEMON, NULL),
        .started = now_ns(),
    };
    control_notify("READY=1");
    while (attend(&supervisor))
        continue;
    live_close(supervisor.live);
    return lcores->total.failure ? FAIL(WEIR_ESYSTEM, "it has stopped, so as to be restarted: %s",
                                        lcores->total.failure)
                                 : WEIR_OK;
}
