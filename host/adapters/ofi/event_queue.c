/* Event queues. Connectionless endpoints raise no events: only fi_eq_write() fills one. */
#include "errors.h"
#include "wait.h"

#include <stdlib.h>
#include <string.h>

struct event {
    struct event *next;
    uint32_t type;
    size_t length;
    char bytes[];
};

struct event_queue {
    struct fid_eq handle;
    struct fabric *fabric;
    pthread_mutex_t lock;
    struct event *first, **end;
};

static void drop_first(struct event_queue *queue)
{
    struct event *event = queue->first;
    queue->first = event->next;
    if (!queue->first)
        queue->end = &queue->first;
    free(event);
}

static ssize_t read_event(struct fid_eq *handle, uint32_t *type, void *buffer, size_t size,
                          uint64_t flags)
{
    struct event_queue *queue = CONTAINER_OF(handle, struct event_queue, handle);
    pthread_mutex_lock(&queue->lock);
    const struct event *event = queue->first;
    ssize_t result = event ? -FI_ETOOSMALL : -FI_EAGAIN;
    if (event && event->length <= size) {
        *type = event->type;
        memcpy(buffer, event->bytes, event->length);
        result = (ssize_t)event->length;
        if (!(flags & FI_PEEK))
            drop_first(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    return result;
}

static ssize_t await_event(struct fid_eq *handle, uint32_t *type, void *buffer, size_t size,
                           int timeout, uint64_t flags)
{
    struct wait wait = wait_begin(timeout);
    ssize_t result;
    do
        result = read_event(handle, type, buffer, size, flags);
    while (result == -FI_EAGAIN && wait_pause(&wait));
    return result;
}

static ssize_t read_error(struct fid_eq *handle, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)handle, (void)entry, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t write_event(struct fid_eq *handle, uint32_t type, const void *buffer, size_t length,
                           uint64_t flags)
{
    struct event_queue *queue = CONTAINER_OF(handle, struct event_queue, handle);
    if (flags)
        return -FI_EBADFLAGS;
    struct event *event = length <= INT32_MAX ? malloc(sizeof *event + length) : NULL;
    if (!event)
        return errors_out_of_memory("an event queue");
    *event = (struct event){.type = type, .length = length};
    memcpy(event->bytes, buffer, length);
    pthread_mutex_lock(&queue->lock);
    *queue->end = event;
    queue->end = &event->next;
    pthread_mutex_unlock(&queue->lock);
    return (ssize_t)length;
}

static const char *explain(struct fid_eq *handle, int status, const void *reason, char *buffer,
                           size_t size)
{
    (void)handle;
    return errors_text(status, reason, buffer, size);
}

static int close_queue(struct fid *handle)
{
    struct event_queue *queue = CONTAINER_OF(handle, struct event_queue, handle.fid);
    while (queue->first)
        drop_first(queue);
    queue->fabric->children--;
    pthread_mutex_destroy(&queue->lock);
    free(queue);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_queue);

static struct fi_ops_eq operations = {
    .size = sizeof operations,
    .read = read_event,
    .readerr = read_error,
    .write = write_event,
    .sread = await_event,
    .strerror = explain,
};

int event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
                     struct fid_eq **result, void *context)
{
    if (!wait_object_is_served(attributes->wait_obj))
        return -FI_ENOSYS;
    struct event_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return errors_out_of_memory("an event queue");
    *queue = (struct event_queue){
        .handle = {.fid = {FI_CLASS_EQ, context, &base_operations}, .ops = &operations},
        .fabric = CONTAINER_OF(fabric, struct fabric, handle),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .end = &queue->first};
    queue->fabric->children++;
    *result = &queue->handle;
    return 0;
}
