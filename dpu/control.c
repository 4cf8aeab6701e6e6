#include "dpu/control.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dpu/arena.h"
#include "host/daemon/locate.h"
#include "host/daemon/place.h"
#include "host/transport/shm/shm.h"

static bool watch(struct control *control, int socket, uint32_t events)
{
    struct epoll_event event = {events, {.fd = socket}};
    return epoll_ctl(control->events, EPOLL_CTL_ADD, socket, &event) == 0;
}

/* A daemon that was killed leaves its socket's file behind. */
static bool is_stale(const struct place *place)
{
    struct stat file;
    if (!place_has_file(place) || lstat(place->local.sun_path, &file) || !S_ISSOCK(file.st_mode))
        return false;
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool refused = connect(probe, &place->any, place->length) && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static int refuse_place(const char *text)
{
    const int error = errno;
    return FAIL(error == EADDRINUSE ? WEIR_EAGAIN : WEIR_ESYSTEM, "cannot listen at %s: %s; %s",
                text, strerror(error),
                error == EADDRINUSE ? "is another weir-dpu running?"
                : error == EMFILE   ? "raise `ulimit -n`"
                                    : "name another place with --listen");
}

static int listen_at(struct control *control, const char *text)
{
    struct place place;
    const int status = place_parse(text, &place), on = 1;
    if (status)
        return status;
    if (is_stale(&place))
        unlink(place.local.sun_path);
    const int listener = socket(place.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return refuse_place(text);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, &place.any, place.length)) {
        const int refusal = refuse_place(text);
        close(listener);
        return refusal;
    }
    control->listeners[control->listener_count++] = listener; /* closing removes its file */
    return listen(listener, SOMAXCONN) || !watch(control, listener, EPOLLIN) ? refuse_place(text)
                                                                             : WEIR_OK;
}

/* A private daemon holds a descriptor for each rank that keeps it alive. */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int control_open(struct control *control, const struct options *options)
{
    allow_all_descriptors();
    *control = (struct control){.options = options, .events = epoll_create1(EPOLL_CLOEXEC)};
    int status = control->events < 0 ? refuse_place(options->places[0]) : WEIR_OK;
    for (unsigned i = 0; i < options->place_count && !status; i++)
        status = listen_at(control, options->places[i]);
    return status;
}

static void print_route(FILE *answer, const char *name, const struct transport *transport)
{
    fprintf(answer, "%s ", name);
    for (size_t i = 0; i < TRANSPORT_ROUTE_SIZE; i++)
        fprintf(answer, "%02x", transport->contact.route[i]);
    fprintf(answer, " %s\n", transport->name);
}

static void print_answer(FILE *answer, struct lcores *lcores, uint64_t ticket)
{
    const struct service *service = lcores_choose(lcores, now_ns());
    const struct transport *local = service->transports[PATH_LOCAL];
    const struct transport *network = service->transports[PATH_NETWORK];
    const struct service_counts *counts = &lcores->total.counts;
    fprintf(answer, "weir-dpu %d\nhost %s\nrelease %s\nstate %s\npid %d\n", WIRE_VERSION,
            service->options->host, weir_version(), lcores->draining ? "draining" : "ready",
            (int)getpid());
    fprintf(answer, "table %s\nhugepages %s\n", service->options->rtl_depth ? "rtl" : "hashed",
            arena_is_huge() ? "yes" : "no");
    fprintf(answer, "identity %" PRIu64 "\nnode %u\n", (local ? local : network)->contact.identity,
            shm_node());
    if (local)
        print_route(answer, "local", local);
    if (network)
        print_route(answer, "network", network);
    if (*lcores->each->service.no_network)
        fprintf(answer, "no_network %s\n", lcores->each->service.no_network);
    if (network)
        fprintf(answer, "alias_keys %s%s\n", *service->no_direct ? "no: " : "yes",
                service->no_direct);
#define PRINT(field) fprintf(answer, #field " %" PRIu64 "\n", counts->field);
    SERVICE_COUNTS(PRINT)
#undef PRINT
    fprintf(answer, "lcores %u\nticket %" PRIu64 "\n\n", lcores->count, ticket);
}

static bool identify(int socket, struct caller *caller)
{
    struct place place = {.length = sizeof place.storage};
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getpeername(socket, &place.any, &place.length))
        return false;
    *caller = (struct caller){.is_remote = place.any.sa_family != AF_UNIX};
    if (place.any.sa_family == AF_INET6)
        memcpy(caller->address, &((struct sockaddr_in6 *)&place.storage)->sin6_addr,
               sizeof caller->address);
    else if (place.any.sa_family == AF_INET)
        caller->address[1] = ((struct sockaddr_in *)&place.storage)->sin_addr.s_addr;
    else if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return false;
    else
        caller->uid = peer.uid;
    return true;
}

static uint64_t ticket_for(int socket, struct quotas *quotas)
{
    struct caller caller;
    if (!identify(socket, &caller))
        return 0;
    const uint64_t ticket = quotas_ticket(quotas, &caller);
    if (!ticket)
        log_line(WEIR_LOG_WARNING, "no room for the ticket of another user or host; restart it");
    return ticket;
}

/* The answer fits a new socket's buffer, so no caller can make the daemon wait. */
static void answer(struct control *control, int caller, struct lcores *lcores)
{
    const bool is_private = control->options->is_private;
    char text[DAEMON_ANSWER_SIZE] = "";
    FILE *stream = !is_private || place_is_mine(caller) ? fmemopen(text, sizeof text, "w") : NULL;
    if (stream) {
        print_answer(stream, lcores, ticket_for(caller, &lcores->quotas));
        fclose(stream);
        send(caller, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    if (stream && is_private && watch(control, caller, EPOLLRDHUP)) {
        control->holders++;
        control->was_held = true;
    } else {
        close(caller);
    }
}

static bool is_listener(const struct control *control, int socket)
{
    for (unsigned i = 0; i < control->listener_count; i++)
        if (control->listeners[i] == socket)
            return true;
    return false;
}

/* False if callers are left waiting for lack of a descriptor, or of memory. */
static bool take_callers(struct control *control, int listener, struct lcores *lcores)
{
    for (int taken = 0; taken < BURST; taken++) {
        const int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (caller < 0 && (errno == EAGAIN || errno == ECONNABORTED))
            break;
        if (caller < 0) {
            if (!control->has_warned)
                log_line(WEIR_LOG_WARNING, "callers must wait: %s; raise `ulimit -Hn`",
                         strerror(errno));
            control->has_warned = true;
            return false;
        }
        answer(control, caller, lcores);
    }
    return true;
}

bool control_serve(struct control *control, struct lcores *lcores)
{
    struct epoll_event events[BURST];
    const int count = epoll_wait(control->events, events, BURST, 0);
    bool served = true;
    for (int i = 0; i < count; i++) {
        const int socket = events[i].data.fd;
        if (is_listener(control, socket)) {
            served &= take_callers(control, socket, lcores);
        } else {
            close(socket);
            control->holders--;
        }
    }
    return served;
}

void control_close(struct control *control)
{
    for (unsigned i = 0; i < control->listener_count; i++) {
        struct place place = {.length = sizeof place.storage};
        if (!getsockname(control->listeners[i], &place.any, &place.length) &&
            place_has_file(&place))
            unlink(place.local.sun_path);
        close(control->listeners[i]);
    }
    close(control->events);
}

void control_notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct place place;
    if (!name || (*name != '/' && *name != '@') || place_parse(name, &place))
        return;
    const int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(manager, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL, &place.any, place.length);
    close(manager);
}
