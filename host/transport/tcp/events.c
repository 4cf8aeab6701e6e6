/*
 * wake_fd is an epoll set of two: the epoll set of the sockets, and a timer.
 *
 * A thread that means to sleep arms it, and then any socket wakes that thread. When another thread
 * turns out to be polling, the sockets are muted, and each of its polls keeps the timer at least
 * half of TRANSPORT_PATIENCE_NS away. So the sleeper is left alone until the polling stops.
 */
#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "host/transport/tcp/parts.h"

/* Muting costs the sleeper a wake-up later, which a stray test of a request is not worth. */
enum { IDLE_POLLS_TO_MUTE = 16 };

static int control(int set, int operation, int fd, uint32_t events, void *owner)
{
    return epoll_ctl(set, operation, fd, &(struct epoll_event){events, {.ptr = owner}});
}

int tcp_events_open(struct tcp_transport *transport)
{
    struct events *events = &transport->events;
    int *wake = &transport->base.wake_fd;
    events->armed = true;
    events->alarm = UINT64_MAX;
    if ((*wake = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (events->sockets = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
        (events->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) >= 0 &&
        !control(*wake, EPOLL_CTL_ADD, events->sockets, EPOLLIN, NULL) &&
        !control(*wake, EPOLL_CTL_ADD, events->timer, EPOLLIN, NULL))
        return WEIR_OK;
    const int status = tcp_descriptor_failure(errno);
    tcp_events_close(transport);
    return status;
}

void tcp_events_close(struct tcp_transport *transport)
{
    const int fds[] = {transport->base.wake_fd, transport->events.sockets, transport->events.timer};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    transport->base.wake_fd = transport->events.sockets = transport->events.timer = -1;
}

bool tcp_events_add(struct tcp_transport *transport, struct watched *watched, uint32_t events)
{
    watched->events = events;
    return !control(transport->events.sockets, EPOLL_CTL_ADD, watched->fd, events, watched);
}

void tcp_events_change(struct tcp_transport *transport, struct watched *watched, uint32_t events)
{
    if (watched->events != events)
        control(transport->events.sockets, EPOLL_CTL_MOD, watched->fd, events, watched);
    watched->events = events;
}

static void forget(struct events *events, struct watched *watched)
{
    for (int i = 0; i < events->batch_size; i++)
        if (events->batch[i].data.ptr == watched)
            events->batch[i].data.ptr = NULL;
    watched->fd = -1;
}

void tcp_events_move(struct tcp_transport *transport, struct watched *from, struct watched *to)
{
    to->fd = from->fd;
    to->events = 0;
    tcp_events_change(transport, to, EPOLLIN);
    forget(&transport->events, from);
}

/* close() alone would do nothing while a forked child holds the socket too. */
void tcp_events_drop(struct tcp_transport *transport, struct watched *watched)
{
    if (watched->fd < 0)
        return;
    control(transport->events.sockets, EPOLL_CTL_DEL, watched->fd, 0, NULL);
    shutdown(watched->fd, SHUT_RDWR);
    close(watched->fd);
    forget(&transport->events, watched);
}

void tcp_events_gather(struct tcp_transport *transport, int wait_ms)
{
    struct events *events = &transport->events;
    events->batch_size = epoll_wait(events->sockets, events->batch, TCP_EVENTS, wait_ms);
}

/* This also empties the timer. */
void tcp_events_wake_at(struct tcp_transport *transport, uint64_t alarm)
{
    struct events *events = &transport->events;
    struct itimerspec when = {0};
    if (alarm != UINT64_MAX)
        when.it_value = (struct timespec){(time_t)(alarm / SECOND), (long)(alarm % SECOND)};
    timerfd_settime(events->timer, TFD_TIMER_ABSTIME, &when, NULL);
    events->alarm = alarm;
}

void tcp_events_wake_by(struct tcp_transport *transport, uint64_t deadline)
{
    if (deadline < transport->events.alarm)
        tcp_events_wake_at(transport, deadline);
}

void tcp_events_run_timers_soon(struct tcp_transport *transport)
{
    const uint64_t soon = now_ns() + TCP_BUSY_TIMERS_NS;
    if (soon < transport->next_timers)
        transport->next_timers = soon;
    tcp_events_wake_by(transport, transport->next_timers);
}

static void set_armed(struct tcp_transport *transport, bool armed)
{
    struct events *events = &transport->events;
    if (events->armed != armed)
        control(transport->base.wake_fd, EPOLL_CTL_MOD, events->sockets, armed ? EPOLLIN : 0, NULL);
    events->armed = armed;
}

void tcp_events_arm(struct tcp_transport *transport)
{
    struct events *events = &transport->events;
    events->has_sleeper = true;
    events->sleeper = pthread_self();
    events->other_polls = 0;
    set_armed(transport, true);
    /* The poll that follows asks for the alarm that it needs. */
    if (events->alarm != transport->next_timers || events->alarm <= now_ns())
        tcp_events_wake_at(transport, UINT64_MAX);
}

void tcp_events_note_poll(struct tcp_transport *transport, uint64_t now, bool worked)
{
    struct events *events = &transport->events;
    if (events->armed) {
        if (LIST_EMPTY(&transport->connections) ||
            (events->has_sleeper && pthread_equal(events->sleeper, pthread_self())) ||
            (!worked && ++events->other_polls < IDLE_POLLS_TO_MUTE)) {
            tcp_events_wake_by(transport, transport->ready_count ? now + TRANSPORT_PATIENCE_NS
                                                                 : transport->next_timers);
            return;
        }
        set_armed(transport, false);
    } else if (now + TRANSPORT_PATIENCE_NS / 2 < events->alarm) {
        return;
    }
    tcp_events_wake_at(transport, now + TRANSPORT_PATIENCE_NS);
}
