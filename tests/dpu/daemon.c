#include "tests/dpu/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

const char *daemon_program;
char daemon_place[64];
pid_t daemon_pid;

void pause_briefly(uint64_t deadline)
{
    if (now_ns() > deadline)
        fail_msg("waited in vain");
    usleep(200);
}

void daemon_start(const char *options)
{
    static unsigned count;
    char line[1024];
    struct daemon_answer answer;
    snprintf(daemon_place, sizeof daemon_place, "@weir-test-%d-%u", (int)getpid(), count++);
    snprintf(line, sizeof line, "exec '%s' --listen %s --transport shm --drain 0 --log error %s",
             daemon_program, daemon_place, options);
    if ((daemon_pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(EXIT_FAILURE);
    }
    AWAIT(daemon_ask(daemon_place, PATIENCE_NS, &answer, NULL) == WEIR_OK,
          assert_int_equal(waitpid(daemon_pid, NULL, WNOHANG), 0));
}

uint64_t daemon_count(const char *name)
{
    struct daemon_answer answer;
    assert_int_equal(daemon_ask(daemon_place, PATIENCE_NS, &answer, NULL), WEIR_OK);
    assert_true(*daemon_field(&answer, name));
    return strtoull(daemon_field(&answer, name), NULL, 10);
}

void daemon_await_count(const char *name, uint64_t value)
{
    AWAIT(daemon_count(name) == value, usleep(2000));
}

int daemon_await_end(void)
{
    int status = 0;
    AWAIT(waitpid(daemon_pid, &status, WNOHANG) == daemon_pid, usleep(2000));
    daemon_pid = 0;
    return status;
}

int daemon_stop(void **state)
{
    (void)state;
    if (!daemon_pid)
        return 0;
    kill(daemon_pid, SIGTERM);
    kill(daemon_pid, SIGCONT); /* a test may have failed while it was stopped */
    return daemon_await_end();
}

int daemon_open(const char *settings, weir_endpoint **endpoint)
{
    char all[256];
    snprintf(all, sizeof all, "engine=dpu,transport=shm,dpu=%s,%s", daemon_place, settings);
    return weir_open(&(struct weir_options){sizeof(struct weir_options), 0, all}, endpoint);
}

void assert_says(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" does not say \"%s\"", text ? text : "", part);
}
