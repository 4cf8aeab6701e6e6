#include "tests/tcp/suite.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/base/random.h"

char last_reason[ERROR_TEXT_SIZE];

static void note_reason(void *context, struct connection *connection, int status,
                        const char *reason)
{
    checking_handlers.ended(context, connection, status, reason);
    snprintf(last_reason, sizeof last_reason, "%s", reason);
}

void reopen(struct tcp_config config)
{
    static struct transport_handlers handlers;
    handlers = checking_handlers;
    handlers.ended = note_reason;
    side_close();
    self.disconnecting = false;
    const struct transport_config common = {random_word(), &handlers, &self};
    CHECK_EQUAL(tcp_transport_open(&common, &config, &self.transport), WEIR_OK);
    MINE->contact = self.transport->contact;
    MEET_BY(step_absent);
}

void shell(const char *format, ...)
{
    char command[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    CHECK_EQUAL(system(command), 0); /* NOLINT(cert-env33-c) */
}

static pid_t other_host;

void become_hosts(void)
{
    side_close();
    CHECK_EQUAL(unshare(CLONE_NEWNET), 0);
    shell("ip link set lo up");
    MINE->slot = (uint32_t)getpid();
    MEET_BY(step_absent);
    other_host = (pid_t)OTHER->slot;
}

void add_link(const char *name, const char *prefix)
{
    if (self.index == 0)
        shell("ip link add name %s type veth peer name %s netns %d", name, name, (int)other_host);
    MEET_BY(step_absent);
    shell("ip address add %s%d/%s dev %s && ip link set %s up", prefix, self.index + 1,
          strchr(prefix, ':') ? "64 nodad" : "24", name, name);
    MEET_BY(step_absent);
}

/* Frames go to a card that is not there. */
void cut_link(const char *name, const char *prefix, bool cut)
{
    shell("ip neighbour %s %s%d lladdr 02:00:00:00:00:99 dev %s", cut ? "replace" : "delete",
          prefix, 2 - self.index, name);
}

void pass_time(void (*step)(void), uint64_t duration)
{
    const uint64_t until = now_ns() + duration;
    WAIT_BY(step, now_ns() >= until);
}

uint16_t port_of(const struct transport_contact *contact)
{
    return (uint16_t)(contact->route[0] | contact->route[1] << 8);
}

int call_port(uint16_t port)
{
    const struct sockaddr_in name = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    if (connect(fd, (const struct sockaddr *)&name, sizeof name) == 0)
        return fd;
    close(fd);
    return -1;
}

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {path_scenarios, admission_scenarios, traffic_scenarios,
                                            fault_scenarios};
    if (unshare(CLONE_NEWNET)) {
        puts("LIMIT: this machine allows no network namespace");
        return 77;
    }
    shell("ip link set lo up");
    return run_scenarios(argc, argv, lists, COUNT_OF(lists));
}
