/* What happens to a host from outside, and what the fabric between hosts lets through. */
#include "card.h"

enum { FULL_MEMBER = 0x8000 };

static void announce(const struct host *host, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element = 1, .event_type = type};
    for (struct context *context = context_after(NULL); context; context = context_after(context)) {
        if (context->host != host || context->was_reset)
            continue;
        if (type == IBV_EVENT_LID_CHANGE || type == IBV_EVENT_GID_CHANGE)
            event.event_type = context->settings.roce ? IBV_EVENT_GID_CHANGE : IBV_EVENT_LID_CHANGE;
        count(context->process, COUNT_async_events, 1);
        event_send(context->async_pipe, &event, sizeof event);
    }
}

/* A card that is reset forgets its work, and writes no completion for it. */
static void reset_card(const struct host *host)
{
    announce(host, IBV_EVENT_DEVICE_FATAL);
    for (struct context *context = context_after(NULL); context; context = context_after(context)) {
        if (context->host != host)
            continue;
        context->was_reset = true;
        struct object *object;
        LIST_FOREACH (object, &context->objects[KIND_QP], link) {
            struct queue_pair *pair = ((struct queue_pair_handle *)object)->pair;
            requester_reset(pair);
            pair->state = IBV_QPS_RESET;
            pair->receive.taken = false;
        }
    }
}

bool fabric_event(const char *order)
{
    char *what;
    struct host *host = port_host(strtoul(order, &what, 10));
    if (!host)
        return false;
    if (!strcmp(what, "/down") || !strcmp(what, "/up")) {
        host->down = !strcmp(what, "/down");
        announce(host, host->down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
    } else if (!strcmp(what, "/address")) {
        host->moved = !host->moved;
        announce(host, IBV_EVENT_LID_CHANGE);
    } else if (!strcmp(what, "/reset")) {
        reset_card(host);
    } else {
        return false;
    }
    return true;
}

/* Two limited members of a partition cannot talk to each other. */
static bool share_partition(const struct queue_pair *one, const struct queue_pair *other)
{
    unsigned key = one->settings.pkeys[one->attributes.pkey_index];
    unsigned other_key = other->settings.pkeys[other->attributes.pkey_index];
    return key % FULL_MEMBER && key % FULL_MEMBER == other_key % FULL_MEMBER &&
           (key | other_key) & FULL_MEMBER;
}

static bool is_carried(uint64_t only, unsigned value)
{
    return only == ANY_CLASS || only == value;
}

bool fabric_carries(const struct queue_pair *from, const struct ib_uverbs_qp_dest *path,
                    const struct queue_pair *to)
{
    const struct settings *port = &from->settings;
    if (!share_partition(from, to))
        return explain(from, false, "the two ends' P_Keys do not match");
    if (!is_carried(port->service_level, path->sl) ||
        (path->is_global && !is_carried(port->traffic_class, path->traffic_class)))
        return explain(from, false, "the fabric drops this service level or traffic class");
    return true;
}
