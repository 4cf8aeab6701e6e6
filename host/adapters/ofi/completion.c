#include "completion.h"

#include "copied_send.h"
#include "counter.h"
#include "multi_receive.h"

#include "host/adapters/common/leniency.h"

#include <string.h>

static struct queued *enqueue(const struct endpoint *endpoint, struct completion_queue *queue,
                              const struct weir_completion *completion)
{
    struct queued *queued = queue_append(queue);
    bool received = completion->flags & STATE(FI_RECV);
    queued->entry = completion_entry(completion);
    queued->source = received ? index_of_peer(&endpoint->map, completion->peer) : FI_ADDR_NOTAVAIL;
    queued->status = completion->status;
    queued->error = errors_code(completion->status);
    queued->overflow = 0;
    queued->reason = NULL;
    if (completion->status == WEIR_ETRUNCATED)
        queued->overflow = completion->message_length - completion->length;
    if (completion->status < 0 && completion->reason)
        queued->reason = strdup(completion->reason);
    return queued;
}

bool completion_forgives(const struct endpoint *endpoint, int status, size_t length, uint32_t flags,
                         const char *reason)
{
    if (send_may_be_dropped(status, length, flags))
        return true;
    if (status != WEIR_ECLOSED || !endpoint->under_mpi || flags & WEIR_SYNCHRONOUS)
        return false;
    /* The program may have freed the request, and an error would abort it all the same. */
    plugin_log(WEIR_LOG_WARNING, "a message of %zu bytes was never received: %s", length,
               errors_text(status, reason, NULL, 0));
    return true;
}

/* Some of Weir's failures are none to libfabric's callers. */
static void reconsider(const struct endpoint *endpoint, struct weir_completion *completion)
{
    int status = completion->status;
    uint32_t flags = completion->flags;
    if (flags & STATE(FI_SEND)) {
        if (completion_forgives(endpoint, status, completion->message_length, flags,
                                completion->reason))
            completion->status = WEIR_OK;
    } else if ((flags & STATE_DISCARD) && status == WEIR_ETRUNCATED) {
        completion->status = WEIR_OK;
        completion->length = completion->message_length;
    }
    status = completion->status;
    if (status < 0 && !completion_is_routine(status))
        plugin_log(WEIR_LOG_ERROR, "%s", errors_text(status, completion->reason, NULL, 0));
}

void completion_deliver(struct endpoint *endpoint, struct weir_completion *completion)
{
    if (completion->flags & STATE_UNWANTED)
        return;
    if (completion->flags & STATE_COPIED) {
        copied_send_finish(endpoint, completion);
        return;
    }
    if (completion->status < 0)
        reconsider(endpoint, completion);
    ASSERT(completion->flags & STATE(FI_SEND | FI_RECV | FI_WRITE | FI_READ));
    struct side *side = endpoint->sides;
    while (!(completion->flags & side->direction))
        side++;
    bool failed = completion->status < 0;
    bool released = (completion->flags & STATE_MULTI) && multi_receive_finish(endpoint, completion);
    if (side->counter)
        ++*(failed ? &side->counter->failures : &side->counter->successes);
    if (side->queue && (failed || released || !(completion->flags & STATE_SILENT)))
        enqueue(endpoint, side->queue, completion)->entry.flags |= released ? FI_MULTI_RECV : 0;
}

int completion_follow_up(struct endpoint *endpoint)
{
    return endpoint->multi_buffers ? multi_receive_fill(endpoint) : 0;
}

/* Polls Weir once, and delivers. It leaves room for one entry. Returns a count, or an error. */
static int deliver_batch(struct endpoint *endpoint)
{
    if (!completion_has_room(&endpoint->send, BATCH + 1) ||
        !completion_has_room(&endpoint->receive, BATCH + 1))
        return errors_out_of_memory("a completion");
    struct weir_completion batch[BATCH];
    batch[0].size = sizeof batch[0];
    int count = weir_poll(endpoint->weir, batch, BATCH);
    if (count < 0)
        return errors_of_call(count);
    for (int i = 0; i < count; i++)
        completion_deliver(endpoint, &batch[i]);
    return count;
}

void completion_report_peek(struct endpoint *endpoint, const struct weir_completion *found)
{
    /* The message may be the reply to a send, whose entry must then come first. */
    while (found->status != WEIR_ENOTFOUND && deliver_batch(endpoint) > 0)
        continue;
    struct queued *queued = enqueue(endpoint, endpoint->receive.queue, found);
    if (found->status == WEIR_ENOTFOUND)
        queued->error = FI_ENOMSG;
}

int completion_gather_for(struct domain *domain, const struct fid *object)
{
    int result = 0;
    for (struct endpoint *endpoint = domain->endpoints; endpoint; endpoint = endpoint->next) {
        if (!endpoint->enabled || !endpoint_is_bound(endpoint, object))
            continue;
        int gathered = deliver_batch(endpoint);
        if (gathered >= 0)
            gathered = completion_follow_up(endpoint);
        if (gathered < 0)
            result = gathered;
    }
    return result;
}
