#include "host/protocol/receiving.h"

ASIDE void receive_rendezvous(struct request *receive, const struct wire_rts *rts, bool under_way)
{
    struct peer *peer = receive->peer;
    buffer_note_written(&receive->buffer, receive->length); /* before an overrun does harm */
    receive->state = REQUEST_FETCHING;
    receive->other = rts->send;
    receive->serial = ++peer->worker->fetches;
    if (peer->settled)
        request_fail(&peer->worker->requests, receive, peer->status, peer->reason);
    else if (!under_way && !peer->status && peer->connection)
        protocols_fetch(receive, rts, NULL);
}

void receive_clear_to_send(struct request *receive)
{
    const size_t end = receive_window(receive);
    const bool racing = receive->marks & REQUEST_RACING;
    const union wire_header header = {
        .type = WIRE_CTS,
        .flags = (end == receive->length ? WIRE_LAST : 0) | (racing ? WIRE_BY_CHOICE : 0),
        .id = receive->other,
        .tag = (uint64_t)receive->serial << 32 | receive->index,
        .data = end,
    };
    receive->marks |= REQUEST_RENDEZVOUS;
    worker_post(receive->peer->worker, &receive->peer->control, &header, NULL, 0,
                racing ? 0 : TRANSPORT_URGENT);
}

static int unstage(struct task *task)
{
    struct request *receive = CONTAINER_OF(task, struct generic, task)->owner;
    struct worker *worker = receive->peer->worker;
    if (worker->in_service) {
        task_schedule(&worker->tasks, task);
        return 0;
    }
    const size_t window = receive_window(receive);
    buffer_unstage(&receive->buffer, receive->offset);
    if (receive->state == REQUEST_UNPACKING)
        request_received(&worker->requests, receive);
    else if (receive->marks & REQUEST_RENDEZVOUS && window < receive_window(receive))
        receive_clear_to_send(receive);
    return 1;
}

ASIDE static void unstage_soon(struct request *receive, struct generic *generic)
{
    generic->task.run = unstage;
    generic->owner = receive;
    task_schedule(&receive->peer->worker->tasks, &generic->task);
}

void receive_store(struct request *receive, const void *payload, size_t length)
{
    length = smaller(length, receive->length - receive->offset);
    buffer_write(&receive->buffer, receive->offset, payload, length);
    receive->offset += length;
    if (UNLIKELY(buffer_generic(&receive->buffer)))
        unstage_soon(receive, buffer_generic(&receive->buffer));
}

void receive_finish(struct request *receive)
{
    struct generic *generic = buffer_generic(&receive->buffer);
    if (LIKELY(!generic)) {
        request_received(&receive->peer->worker->requests, receive);
        return;
    }
    receive->state = REQUEST_UNPACKING;
    unstage_soon(receive, generic);
}

static int send_fin(struct outgoing *item, struct outbox *outbox)
{
    struct request *receive = (struct request *)item;
    const union wire_header header = {.type = WIRE_FIN,
                                      .flags = receive->marks & REQUEST_RACING ? WIRE_BY_CHOICE : 0,
                                      .id = receive->other,
                                      .tag = receive->serial};
    const int status = connection_send(outbox->connection, &header, NULL, 0, 0);
    if (!status)
        receive_finish(receive);
    return status;
}

static void drop_fin(struct outgoing *item, int status)
{
    (void)status;
    receive_finish((struct request *)item);
}

void receive_finish_and_tell(struct request *receive)
{
    static const struct outgoing_kind kind = {send_fin, drop_fin};
    struct outbox *control = &receive->peer->control;
    receive->state = REQUEST_QUEUED;
    receive->outgoing.kind = &kind;
    if (!control->connection)
        receive_finish(receive);
    else if (control->first || send_fin(&receive->outgoing, control))
        outbox_append(control, &receive->outgoing);
}
