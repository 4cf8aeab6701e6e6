#include "tests/core/daemon.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/job.h"

/* It ends with the test. Its output is dropped, since clients that die make it talkative. */
static pid_t spawn(const char *program, const char *option, const char *place)
{
    fflush(NULL);
    const pid_t child = fork();
    CHECK_THAT(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr))
            execl(program, program, option, place, NULL);
        _exit(EXIT_FAILURE);
    }
    return child;
}

int daemon_end(pid_t daemon, int signal)
{
    int status;
    CHECK_OK(kill(daemon, signal));
    CHECK_EQUAL(waitpid(daemon, &status, 0), daemon);
    return status;
}

pid_t daemon_start(const char *program)
{
    char place[32];
    snprintf(place, sizeof place, "@weir-test-%d", (int)getpid());
    const pid_t daemon = spawn(program, "--listen", place);
    while (daemon_end(spawn(program, "--health", place), 0) != 0) {
        CHECK(waitpid(daemon, NULL, WNOHANG) == 0, "%s --listen %s has failed", program, place);
        usleep(10000);
    }
    setenv("WEIR_ENGINE", "dpu", 1);
    setenv("WEIR_DPU", place, 1);
    setenv("WEIR_DPU_FALLBACK", "off", 1);
    return daemon;
}
