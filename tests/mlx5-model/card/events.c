/* Completion channels and asynchronous events. Each is a pipe whose other end the process reads. */
#include "card.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

enum { PIPE_BYTES = 64 << 10 };

int event_pipe(struct command *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    command->file = ends[0];
    return ends[1];
}

void channel_close(struct channel *channel)
{
    LIST_REMOVE(channel, link);
    close(channel->pipe);
    free(channel);
}

static bool channel_in_use(const struct context *context, const struct channel *channel)
{
    const struct object *queue;
    LIST_FOREACH (queue, &context->objects[KIND_CQ], link)
        if (((const struct completion_queue *)queue)->channel == channel)
            return true;
    struct pollfd has_no_reader = {.fd = channel->pipe};
    return poll(&has_no_reader, 1, 0) <= 0;
}

/* No command destroys a channel: the process just closes it. */
static void close_unused_channels(struct context *context)
{
    for (struct channel *channel = LIST_FIRST(&context->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, link);
        if (!channel_in_use(context, channel))
            channel_close(channel);
    }
}

int create_channel(struct command *command)
{
    close_unused_channels(command->context);
    struct stat status;
    int pipe = event_pipe(command);
    if (pipe < 0 || fstat(pipe, &status))
        return errno;
    struct channel *channel = allocate(sizeof *channel);
    channel->pipe = pipe;
    channel->inode = status.st_ino;
    LIST_INSERT_HEAD(&command->context->channels, channel, link);
    RESPOND(command, ib_uverbs_create_comp_channel_resp, 0);
    return 0;
}

struct channel *channel_find(struct context *context, int file)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", context->pid, file);
    if (stat(path, &status))
        return NULL;
    struct channel *channel;
    LIST_FOREACH (channel, &context->channels, link)
        if (channel->inode == status.st_ino)
            break;
    return channel;
}

void event_send(int pipe, const void *event, size_t bytes)
{
    while (write(pipe, event, bytes) < 0 && errno == EAGAIN)
        if (fcntl(pipe, F_SETPIPE_SZ, 2 * fcntl(pipe, F_GETPIPE_SZ)) < 0) {
            fputs("mlx5-model: an event is lost, because too many are unread\n", stderr);
            return;
        }
}

/* Removes an object's unread events, each of which starts with its handle. Returns their number. */
uint32_t events_withdraw(int pipe, uint64_t user_handle, size_t bytes)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", pipe);
    int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (reader < 0)
        return 0;
    size_t room = (size_t)MAX(PIPE_BYTES, fcntl(pipe, F_GETPIPE_SZ));
    char *events = allocate(room);
    ssize_t length = read(reader, events, room);
    uint32_t withdrawn = 0;
    for (ssize_t at = 0; at < length; at += (ssize_t)bytes)
        if (!memcmp(events + at, &user_handle, sizeof user_handle))
            withdrawn++;
        else
            event_send(pipe, events + at, bytes);
    free(events);
    close(reader);
    return withdrawn;
}

void async_event(struct object *object, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element = object->user_handle, .event_type = type};
    object->async_events++;
    count(object->context->process, COUNT_async_events, 1);
    event_send(object->context->async_pipe, &event, sizeof event);
}
