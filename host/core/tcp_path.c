/*
 * TCP is the path of last resort. So that a job which does not need it pays nothing, it starts
 * dormant: its port is reserved and in the address, but nobody listens there or polls it.
 */
#include <string.h>

#include "host/core/endpoint.h"
#include "host/transport/tcp/config.h"
#include "host/worker/connect.h"

/* Beside a route for RDMA: two IPv4 addresses, which leaves eight letters of the host's name. */
enum { ROOM_BESIDE_RDMA = 12 };

static void on_listening(struct worker *worker)
{
    service_nudge(CONTAINER_OF(worker, weir_endpoint, messenger.worker));
}

int tcp_path_open(weir_endpoint *endpoint, const struct transport_config *config, bool spans_hosts)
{
    const struct settings *settings = &endpoint->settings;
    struct worker *worker = &endpoint->messenger.worker;
    struct path *path = &worker->dormant;
    const bool has_rdma = worker->address.has_path[PATH_NETWORK];
    const bool needed = settings->transport == CHOOSE_TCP ||
                        settings->tcp_listen == LISTEN_ALWAYS || (spans_hosts && !has_rdma);
    struct tcp_config tcp;
    int status = tcp_config_from(settings, &tcp);
    if (status)
        return status;
    tcp.dormant = true;
    tcp.route_room = has_rdma ? ROOM_BESIDE_RDMA : 0;
    tcp.sent_bytes = &worker->counters.tcp_bytes;
    status = tcp_transport_open(config, &tcp, &path->transport);
    if (status && (needed || status == WEIR_EINVAL))
        return status;
    if (status) {
        log_line(WEIR_LOG_INFO, "no TCP transport: %s", weir_last_error());
        return WEIR_OK;
    }
    /* An advert costs more than the copy of an eager message that it would save. */
    if (!has_rdma && !settings->given.tuple_threshold)
        worker->publish_from = larger(worker->publish_from, EAGER_MOST + 1);
    worker->on_listening = on_listening;
    struct transport *transport = path->transport;
    status = memory_open(transport, &(struct memory_config){0}, &path->memory);
    if (!status && needed)
        status = worker_listen(worker);
    /* It says whether the port is dormant now. An address never changes, whatever comes later. */
    worker->address.has_path[PATH_TCP] = true;
    memcpy(worker->address.route[PATH_TCP], transport->contact.route, TRANSPORT_ROUTE_SIZE);
    return status;
}
