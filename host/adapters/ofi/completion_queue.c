#include "completion_queue.h"

#include "completion.h"
#include "wait.h"

#include <stdlib.h>
#include <string.h>

static struct completion_queue *queue_of(struct fid_cq *handle)
{
    return CONTAINER_OF(handle, struct completion_queue, handle);
}

void queue_review(struct completion_queue *queue)
{
    size_t feeders = 0;
    struct endpoint *last = NULL;
    for (struct endpoint *each = queue->domain->endpoints; each; each = each->next) {
        if (each->enabled && endpoint_is_bound(each, &queue->handle.fid)) {
            feeders++;
            last = each;
        }
    }
    bool direct =
        feeders == 1 && queue->entry_size == sizeof(struct fi_cq_tagged_entry) &&
        (!last->send.queue || !last->receive.queue || last->send.queue == last->receive.queue);
    queue->direct = direct ? last : NULL;
}

static ssize_t take_queued(struct completion_queue *queue, char *entries, size_t count,
                           fi_addr_t *sources)
{
    size_t taken = 0;
    for (; taken < count && queue->count > 0 && !queued_at(queue, 0)->error; taken++) {
        const struct queued *queued = queued_at(queue, 0);
        memcpy(entries + taken * queue->entry_size, &queued->entry, queue->entry_size);
        if (sources)
            sources[taken] = queued->source;
        queue_drop_first(queue);
    }
    if (taken > 0 || (queue->count > 0 && !queued_at(queue, 0)->error))
        return (ssize_t)taken;
    return queue->count > 0 ? -FI_EAVAIL : -FI_EAGAIN;
}

/* Reads nothing until `threshold` entries, or an error, are there. */
static __attribute__((noinline)) ssize_t read_generally(struct completion_queue *queue,
                                                        void *entries, size_t count,
                                                        fi_addr_t *sources, size_t threshold)
{
    domain_lock(queue->domain);
    ssize_t result = 0;
    if (queue->count < threshold || count == 0)
        result = completion_gather_for(queue->domain, &queue->handle.fid);
    bool ready = queue->count >= threshold;
    for (size_t i = 0; !ready && i < queue->count; i++)
        ready = queued_at(queue, i)->error;
    if (ready)
        result = take_queued(queue, entries, count, sources);
    domain_unlock(queue->domain);
    return ready || result < 0 ? result : -FI_EAGAIN;
}

/* The straight line under MPI: one poll, converted into the caller's array. The ring is empty. */
static inline ssize_t read_directly(struct completion_queue *queue,
                                    struct fi_cq_tagged_entry *entries, size_t count)
{
    struct endpoint *endpoint = queue->direct;
    /*
     * Open MPI reads until it gets nothing, and the program waits for that last, empty poll. MPICH
     * yields the core after an empty read, so whatever is posted in between ends this shortcut.
     */
    if (endpoint->just_drained) {
        endpoint->just_drained = false;
        return -FI_EAGAIN;
    }
    struct weir_completion batch[BATCH];
    batch[0].size = sizeof batch[0];
    int wanted = (int)smaller(count, BATCH), done = 0;
    int polled = weir_poll(endpoint->weir, batch, wanted);
    if (UNLIKELY(polled < 0))
        return errors_of_call(polled);
    for (; done < polled && LIKELY(!(batch[done].status | (batch[done].flags & STATE_MARKS)));
         done++)
        entries[done] = completion_entry(&batch[done]);
    if (LIKELY(done == polled && done > 0)) {
        endpoint->just_drained = polled < wanted && !endpoint->multi_buffers;
        /* Untagged messages must not starve behind a steady flow of tagged ones. */
        if (endpoint->multi_buffers)
            completion_follow_up(endpoint);
        return done;
    }
    for (int i = done; i < polled; i++)
        completion_deliver(endpoint, &batch[i]);
    int more = endpoint->multi_buffers ? completion_follow_up(endpoint) : 0;
    if (done > 0)
        return done;
    if (queue->count > 0)
        return take_queued(queue, (char *)entries, count, NULL);
    return more < 0 ? more : -FI_EAGAIN;
}

static ssize_t read_entries(struct fid_cq *handle, void *entries, size_t count)
{
    struct completion_queue *queue = queue_of(handle);
    struct domain *domain = queue->domain;
    if (UNLIKELY(!domain_lock_if_unwanted(domain))) {
        sched_yield();
        return -FI_EAGAIN;
    }
    if (LIKELY(queue->direct && queue->count == 0 && count > 0)) {
        ssize_t result = read_directly(queue, entries, count);
        domain_unlock(domain);
        return result;
    }
    domain_unlock(domain);
    return read_generally(queue, entries, count, NULL, 1);
}

static ssize_t read_with_sources(struct fid_cq *handle, void *entries, size_t count,
                                 fi_addr_t *sources)
{
    return read_generally(queue_of(handle), entries, count, sources, 1);
}

static ssize_t await_with_sources(struct fid_cq *handle, void *entries, size_t count,
                                  fi_addr_t *sources, const void *condition, int timeout)
{
    struct completion_queue *queue = queue_of(handle);
    size_t threshold = queue->has_threshold ? larger(smaller((size_t)condition, count), 1) : 1;
    struct wait wait = wait_begin(timeout);
    do {
        ssize_t result = read_generally(queue, entries, count, sources, threshold);
        if (result != -FI_EAGAIN)
            return result;
    } while (!atomic_exchange(&queue->signalled, false) && wait_pause(&wait));
    return read_generally(queue, entries, count, sources, 1);
}

static ssize_t await_entries(struct fid_cq *handle, void *entries, size_t count,
                             const void *condition, int timeout)
{
    return await_with_sources(handle, entries, count, NULL, condition, timeout);
}

static int signal_reader(struct fid_cq *handle)
{
    queue_of(handle)->signalled = true;
    return 0;
}

/*
 * The reason goes into the caller's buffer if it gave one. Otherwise it is lent, with a size of
 * zero: Open MPI reuses its entry, and would else offer that memory back as a buffer. So is that of
 * a routine outcome, for which other providers write nothing, and callers pass an entry of garbage.
 */
static void describe_error(const struct queued *queued, struct fi_cq_err_entry *result)
{
    char *buffer = completion_is_routine(queued->status) ? NULL : result->err_data;
    size_t size = buffer ? result->err_data_size : 0;
    const char *reason = errors_text(queued->status, queued->reason, buffer, size);
    *result = (struct fi_cq_err_entry){.op_context = queued->entry.op_context,
                                       .flags = queued->entry.flags,
                                       .len = queued->entry.len,
                                       .buf = queued->entry.buf,
                                       .data = queued->entry.data,
                                       .tag = queued->entry.tag,
                                       .olen = queued->overflow,
                                       .err = queued->error,
                                       .prov_errno = queued->status,
                                       .err_data = (void *)reason,
                                       .err_data_size = size ? strlen(reason) + 1 : 0};
}

static ssize_t read_error(struct fid_cq *handle, struct fi_cq_err_entry *result, uint64_t flags)
{
    (void)flags;
    struct completion_queue *queue = queue_of(handle);
    domain_lock(queue->domain);
    const struct queued *queued = queued_at(queue, 0);
    bool found = queue->count > 0 && queued->error;
    if (found) {
        describe_error(queued, result);
        free(queue->last_reason);
        queue->last_reason = queued->reason;
        queue_drop_first(queue);
    }
    domain_unlock(queue->domain);
    return found ? 1 : -FI_EAGAIN;
}

static const char *explain(struct fid_cq *handle, int status, const void *reason, char *buffer,
                           size_t size)
{
    (void)handle;
    return errors_text(status, reason, buffer, size);
}

static int close_queue(struct fid *handle)
{
    struct completion_queue *queue = CONTAINER_OF(handle, struct completion_queue, handle.fid);
    if (!domain_release(queue->domain, handle))
        return -FI_EBUSY;
    for (size_t i = 0; i < queue->count; i++)
        free(queued_at(queue, i)->reason);
    free(queue->ring);
    free(queue->last_reason);
    free(queue);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_queue);

static struct fi_ops_cq operations = {
    .size = sizeof operations,
    .read = read_entries,
    .readfrom = read_with_sources,
    .readerr = read_error,
    .sread = await_entries,
    .sreadfrom = await_with_sources,
    .signal = signal_reader,
    .strerror = explain,
};

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **result,
               void *context)
{
    static const size_t entry_sizes[] = {
        [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
        [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
        [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
        [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
    };
    if ((size_t)attributes->format >= COUNT_OF(entry_sizes) ||
        !wait_object_is_served(attributes->wait_obj))
        return -FI_ENOSYS;
    if (attributes->flags & ~FI_AFFINITY)
        return -FI_EBADFLAGS;
    struct completion_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return errors_out_of_memory("a completion queue");
    *queue = (struct completion_queue){
        .handle = {.fid = {FI_CLASS_CQ, context, &base_operations}, .ops = &operations},
        .domain = CONTAINER_OF(domain, struct domain, handle),
        .entry_size = entry_sizes[attributes->format],
        .has_threshold = attributes->wait_cond == FI_CQ_COND_THRESHOLD};
    if (!queue_grow(queue)) {
        free(queue);
        return errors_out_of_memory("a completion queue");
    }
    if (attributes->format == FI_CQ_FORMAT_UNSPEC)
        attributes->format = FI_CQ_FORMAT_CONTEXT;
    queue->domain->children++;
    *result = &queue->handle;
    return 0;
}
