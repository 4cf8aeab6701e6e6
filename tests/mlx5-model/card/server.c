/* The card's one loop: takes doorbells, gives queue pairs their turns, answers calls, and sleeps.
 *
 * Ringing a doorbell wakes nobody, so the card polls. The longer nothing has happened, the longer
 * it sleeps between looks. It never yields instead: beside a process that spins, each yield would
 * cost it a whole time slice. */
#include "card.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum {
    SHORTEST_SLEEP_NS = 20000,
    LONGEST_SLEEP_NS = 5000000,
    IDLE_TO_SLEEP_RATIO = 8,
    MAX_CONTEXTS = 4096,
};

static LIST_HEAD(, context) contexts;
static unsigned context_count;

struct context *context_after(const struct context *context)
{
    return context ? LIST_NEXT(context, link) : LIST_FIRST(&contexts);
}

static bool take_all_doorbells(void)
{
    bool rung = false;
    struct context *context;
    LIST_FOREACH (context, &contexts, link)
        rung |= doorbells_take(context);
    return rung;
}

static int apply_settings(struct context *context, const char *body, size_t length)
{
    for (const char *at = body; at < body + length; at += strlen(at) + 1)
        if (context->process || !settings_apply(&context->settings, at))
            return EINVAL;
    return 0;
}

static int open_attribute(struct command *command)
{
    const char *name = command->call->body;
    int file = memfd_create("mlx5-model-attribute", MFD_CLOEXEC);
    FILE *out = file < 0 ? NULL : fdopen(file, "w");
    if (!out)
        return EMFILE;
    bool exists = !strcmp(name, COUNTS_ATTRIBUTE);
    if (exists)
        counts_print(out);
    else if (!strncmp(name, EVENT_ATTRIBUTE, strlen(EVENT_ATTRIBUTE)))
        exists = fabric_event(name + strlen(EVENT_ATTRIBUTE));
    else
        exists = port_print_attribute(&command->context->settings, name, out);
    if (exists && !fseek(out, 0, SEEK_SET))
        command->file = dup(file);
    fclose(out);
    return command->file < 0 ? ENOENT : 0;
}

static int run_call(struct command *command, size_t length)
{
    uint64_t wake_at = 0;
    /* What was posted before a call reaches the card before it. */
    if (doorbells_take(command->context))
        requesters_run(&wake_at);
    switch (command->call->kind) {
    case CALL_OPEN:
        return apply_settings(command->context, command->call->body, length);
    case CALL_ATTRIBUTE:
        return open_attribute(command);
    case CALL_DOORBELLS:
        command->file = dup(command->context->doorbell_file);
        return command->file < 0 ? errno : 0;
    case CALL_IOCTL:
        return run_ioctl(command, length);
    case CALL_COMMAND:
        return run_command(command, length);
    default:
        return EINVAL;
    }
}

static void send_reply(const struct command *command)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec whole = {command->reply, offsetof(struct reply, body) + command->reply_length};
    struct msghdr message = {.msg_iov = &whole, .msg_iovlen = 1};
    if (command->file >= 0) {
        struct cmsghdr *header = (struct cmsghdr *)control;
        header->cmsg_len = CMSG_LEN(sizeof(int));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &command->file, sizeof(int));
        message.msg_control = control;
        message.msg_controllen = sizeof control;
    }
    if (sendmsg(command->context->socket, &message, MSG_NOSIGNAL) < 0)
        command->context->gone = true;
    if (command->file >= 0)
        close(command->file);
}

static void answer(struct context *context)
{
    /* Zeroed, so that a short command reads as one whose newer fields are unset. */
    struct call call = {0};
    ssize_t length = recv(context->socket, &call, sizeof call - 1, 0);
    if (length < (ssize_t)offsetof(struct call, body)) {
        context->gone |= length >= 0 || errno != EAGAIN;
        return;
    }
    if (call.kind == CALL_WAKE)
        return;
    struct reply reply = {0};
    struct command command = {.context = context, .call = &call, .reply = &reply, .file = -1};
    reply.error = run_call(&command, (size_t)length - offsetof(struct call, body));
    send_reply(&command);
}

static void admit(int listener, const struct settings *defaults)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct context *context = socket < 0 ? NULL : context_open(socket, defaults);
    if (!context)
        return;
    LIST_INSERT_HEAD(&contexts, context, link);
    context_count++;
}

static void close_gone_contexts(void)
{
    for (struct context *context = LIST_FIRST(&contexts), *next; context; context = next) {
        next = LIST_NEXT(context, link);
        if (!context->gone)
            continue;
        LIST_REMOVE(context, link);
        context_close(context);
        context_count--;
    }
}

/* Tells each process whether the card sleeps. Returns whether any has a doorbell to ring. */
static bool announce_sleep(bool sleeps)
{
    bool can_ring = false;
    struct context *context;
    LIST_FOREACH (context, &contexts, link) {
        atomic_store_explicit(&context->bells->card_sleeps, sleeps, memory_order_relaxed);
        can_ring |= !LIST_EMPTY(&context->objects[KIND_CQ]);
    }
    return can_ring;
}

static void wait_for_calls(struct pollfd *files, nfds_t file_count, uint64_t last_work,
                           uint64_t wake_at)
{
    uint64_t now = now_ns(), sleep = wake_at > now ? wake_at - now : 0;
    uint64_t pause = (now - last_work) / IDLE_TO_SLEEP_RATIO;
    if (sleep && announce_sleep(true))
        sleep = MIN(sleep, MIN(MAX(pause, SHORTEST_SLEEP_NS), LONGEST_SLEEP_NS));
    struct timespec timeout = {(time_t)(sleep / 1000000000), (long)(sleep % 1000000000)};
    ppoll(files, file_count, &timeout, NULL);
    if (sleep)
        announce_sleep(false);
}

void serve(int listener, int interrupt, const struct settings *defaults)
{
    static struct pollfd files[2 + MAX_CONTEXTS];
    for (uint64_t last_work = now_ns();;) {
        uint64_t wake_at = UINT64_MAX;
        bool rung = take_all_doorbells();
        if (requesters_run(&wake_at) || rung) {
            last_work = now_ns();
            wake_at = 0;
        }
        close_gone_contexts();

        struct pollfd *file = files;
        struct context *context;
        *file++ = (struct pollfd){interrupt, POLLIN, 0};
        *file++ = (struct pollfd){context_count < MAX_CONTEXTS ? listener : -1, POLLIN, 0};
        LIST_FOREACH (context, &contexts, link)
            *file++ = (struct pollfd){context->socket, POLLIN, 0};
        wait_for_calls(files, (nfds_t)(file - files), last_work, wake_at);

        file = files + 2;
        LIST_FOREACH (context, &contexts, link)
            if (file++->revents) {
                answer(context);
                last_work = now_ns();
            }
        close_gone_contexts();
        if (files[1].revents)
            admit(listener, defaults);
        if (files[0].revents)
            return;
    }
}
