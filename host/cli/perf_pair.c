/* Starts, binds, connects and ends the two processes of `weir perf`. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/cli/command.h"
#include "host/cli/perf.h"

enum { PAGE = 4096 };

/* The lowest of the processors that share this one's core. */
static long core_of(int processor)
{
    char *path =
        text_printf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", processor);
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return processor;
    char list[32];
    long core = fgets(list, sizeof list, file) ? strtol(list, NULL, 10) : processor;
    fclose(file);
    return core;
}

void pair_choose_processors(int processors[2])
{
    cpu_set_t allowed;
    processors[0] = processors[1] = sched_getcpu();
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    int found = 0;
    for (int processor = 0; processor < CPU_SETSIZE; processor++) {
        if (!CPU_ISSET(processor, &allowed))
            continue;
        if (found++ == 0)
            processors[0] = processor;
        processors[1] = processor;
        if (core_of(processor) != core_of(processors[0]))
            return;
    }
}

void pair_fail(struct side *side, const char *cause)
{
    complain("perf: %s", cause);
    if (side->follower > 0) {
        kill(side->follower, SIGKILL);
        waitpid(side->follower, NULL, 0);
    }
    exit(EXIT_FAILURE);
}

void pair_idle(struct side *side)
{
    struct pollfd link = {.fd = side->link, .events = POLLIN};
    if (poll(&link, 1, 0) > 0)
        pair_fail(side, "the other process ended early");
    sched_yield();
}

static void bind_to(struct side *side, int processor)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0)
        pair_fail(side, text_printf("cannot run on processor %d: %m; see --cpus", processor));
}

static char *new_buffer(struct side *side, size_t size)
{
    char *buffer = aligned_alloc(PAGE, round_up(size + 1, PAGE));
    if (!buffer)
        pair_fail(side, "there is no memory for messages of this --size");
    return buffer;
}

/* The follower opens second, so that a fault which both would meet is reported once. */
static void connect_sides(struct side *side)
{
    char mine[WEIR_ADDRESS_SIZE];
    char theirs[WEIR_ADDRESS_SIZE];
    bool leads = side->follower != 0;
    if (!leads && recv(side->link, theirs, sizeof theirs, MSG_WAITALL) != sizeof theirs)
        _exit(EXIT_FAILURE);
    if (side->weir.open(NULL, &side->endpoint) < 0 || side->weir.address(side->endpoint, mine) < 0)
        pair_fail(side, side->weir.last_error());
    if (send(side->link, mine, sizeof mine, MSG_NOSIGNAL) != sizeof mine ||
        (leads && recv(side->link, theirs, sizeof theirs, MSG_WAITALL) != sizeof theirs))
        pair_fail(side, "the other process could not start");
    if (side->weir.peer_add(side->endpoint, theirs, &side->peer) < 0)
        pair_fail(side, side->weir.last_error());
}

void pair_start(struct side *side, const int processors[2], size_t largest)
{
    *side = (struct side){.crowded = processors[0] == processors[1]};
    if (!library_load(&side->weir))
        pair_fail(side, weir_last_error());
    side->weir.set_log(complain_of_log, NULL);
    int ends[2];
    fflush(stdout);
    signal(SIGCHLD, SIG_DFL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        pair_fail(side, text_printf("cannot link two processes: %m"));
    side->follower = fork();
    if (side->follower < 0)
        pair_fail(side, text_printf("cannot start a second process: %m"));
    int which = side->follower == 0;
    if (which)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    side->link = ends[which];
    close(ends[!which]);
    bind_to(side, processors[which]);
    side->outgoing = new_buffer(side, largest);
    side->incoming = new_buffer(side, largest);
    for (size_t i = 0; i < largest; i++)
        side->outgoing[i] = (char)(1 + i % 251);
    connect_sides(side);
}

void pair_finish(struct side *side)
{
    if (side->weir.close(side->endpoint) < 0)
        pair_fail(side, side->weir.last_error());
    free(side->outgoing);
    free(side->incoming);
    if (side->follower == 0)
        exit(EXIT_SUCCESS);
    int status = 0;
    waitpid(side->follower, &status, 0);
    side->follower = 0;
    if (status != 0)
        pair_fail(side, "the other process failed");
    close(side->link);
}
