/* What the card reports of its own accord, and the failure of the device as a whole. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "host/transport/rdma/parts.h"

/* For an owner that never sleeps, and so never learns of an event by wake_fd. */
#define EVENT_INTERVAL (10 * MILLISECOND)
#define PORT_INTERVAL (100 * MILLISECOND)

/* No answer is awaited, so the card itself is made to stop. The datagram may yet get through. */
static void drop_peer(struct rdma_peer *peer)
{
    rdma_peer_fail(peer, WEIR_ESYSTEM, "%s", peer->rdma->failure);
    if (peer->stage != RDMA_ENDED && peer->destination->handle)
        rdma_tell(peer, WIRE_CLOSE);
    peer->peer_stopped = true;
    rdma_responder_halt(peer->responder);
}

__attribute__((cold, format(printf, 2, 3))) static void fail_device(struct rdma *rdma,
                                                                    const char *format, ...)
{
    if (rdma->transport.failure)
        return;
    const int used = snprintf(rdma->failure, sizeof rdma->failure, "%s port %d on %s ",
                              rdma->port.device, rdma->port.number, rdma->host);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rdma->failure + used, sizeof rdma->failure - (size_t)used, format, arguments);
    va_end(arguments);
    rdma->transport.failure = rdma->failure;
    log_line(WEIR_LOG_WARNING, "%s", rdma->failure);
    /* The descriptor of a device that is gone is readable for ever. */
    epoll_ctl(rdma->transport.wake_fd, EPOLL_CTL_DEL, rdma->device->async_fd, NULL);
    rdma_set_alarm(rdma, 1);
    for (struct rdma_peer *peer = LIST_FIRST(&rdma->peers); peer; peer = LIST_NEXT(peer, sibling))
        drop_peer(peer);
    while (!LIST_EMPTY(&rdma->links))
        rdma_link_kill(LIST_FIRST(&rdma->links));
}

static void check_port(struct rdma *rdma, uint64_t now)
{
    const enum rdma_port_health health = rdma_port_health(rdma->device, &rdma->port);
    rdma->port_due_at = 0;
    if (health == RDMA_PORT_WELL) {
        rdma->unwell_since = 0;
    } else if (health == RDMA_PORT_MOVED) {
        fail_device(rdma, "has a new address, which its peers do not know: start again");
    } else if (health == RDMA_PORT_EXPELLED) {
        fail_device(rdma, "has lost partition %#x: ask the fabric's manager", rdma->port.pkey);
    } else if (rdma->unwell_since && now > rdma->unwell_since + rdma->port.outage) {
        fail_device(rdma, "has been %s for over %d s: check its link, or raise --retry-timeout",
                    health == RDMA_PORT_DOWN ? "down" : "without its address",
                    (int)(rdma->port.outage / SECOND));
    } else {
        rdma->unwell_since = rdma->unwell_since ? rdma->unwell_since : now;
        rdma->port_due_at = now + PORT_INTERVAL;
    }
}

static bool has_broken_queue(const struct rdma *rdma, const struct ibv_async_event *event)
{
    if (event->event_type == IBV_EVENT_SRQ_ERR)
        return event->element.srq == rdma->receive_queue;
    return event->element.cq == rdma->completions || event->element.cq == rdma->arrivals;
}

/* A queue pair's error also reaches whoever has work on it, as a completion. */
static void handle_event(struct rdma *rdma, const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        fail_device(rdma, "is lost, because the card was reset: see the kernel's log");
        break;
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
        if (has_broken_queue(rdma, event))
            fail_device(rdma, "has lost a queue (%s): see the kernel's log",
                        ibv_event_type_str(event->event_type));
        break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        rdma_buffers_grow(rdma, 2 * rdma->buffers);
        rdma->must_watch_buffers = true;
        break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        if (event->element.qp->qp_context)
            *(bool *)event->element.qp->qp_context = rdma->tidy_due = true;
        break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
        if (event->element.port_num == rdma->port.number)
            rdma->port_due_at = 1;
        break;
    default:
        break;
    }
}

void rdma_read_events(struct rdma *rdma)
{
    struct ibv_async_event event;
    while (!rdma->transport.failure) {
        if (ibv_get_async_event(rdma->device, &event)) {
            if (errno == EIO)
                fail_device(rdma, "is lost, because the card was removed: see the kernel's log");
            break;
        }
        handle_event(rdma, &event);
        ibv_ack_async_event(&event);
    }
    /* Not in the loop, which a flood could then keep going. */
    if (rdma->must_watch_buffers)
        rdma_buffers_watch(rdma);
    rdma->must_watch_buffers = false;
}

void rdma_health_tick(struct rdma *rdma, uint64_t now)
{
    if (now >= rdma->events_due_at) {
        rdma->events_due_at = now + EVENT_INTERVAL;
        rdma_read_events(rdma);
    }
    if (rdma->port_due_at && now >= rdma->port_due_at && !rdma->transport.failure)
        check_port(rdma, now);
}
