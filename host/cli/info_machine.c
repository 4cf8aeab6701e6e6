/* What the kernel allows, found by trying. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/cli/info.h"
#include "host/settings/parse.h"

enum { TRIAL_SEGMENT = 16 << 20 };

static void show_shared_memory(void)
{
    int segment = shmget(IPC_PRIVATE, TRIAL_SEGMENT, IPC_CREAT | 0600);
    void *memory = segment < 0 ? NULL : shmat(segment, NULL, 0);
    bool attached = memory && (intptr_t)memory != -1;
    if (attached)
        info_line("shared memory", "available: System V");
    else
        info_line("shared memory",
                  "unavailable: %m; see kernel.shmmax, kernel.shmall and kernel.shmmni");
    if (attached)
        shmdt(memory);
    if (segment >= 0)
        shmctl(segment, IPC_RMID, NULL);
}

/* Names its parent as a rank names its launcher, and waits to be killed. */
static pid_t start_target(void)
{
    int ready[2];
    if (pipe(ready) != 0)
        return -1;
    pid_t target = fork();
    if (target == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid());
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    char nothing;
    while (read(ready[0], &nothing, 1) < 0 && errno == EINTR)
        continue;
    close(ready[0]);
    return target;
}

/* Returns zero or an errno. Ranks are siblings, which Yama treats unlike parent and child. */
static int try_cross_memory_attach(void)
{
    static char probe;
    pid_t target = start_target();
    if (target < 0)
        return errno;
    pid_t reader = fork();
    if (reader == 0) {
        struct iovec span = {&probe, 1};
        bool works = process_vm_readv(target, &span, 1, &span, 1, 0) == 1 &&
                     process_vm_writev(target, &span, 1, &span, 1, 0) == 1;
        _exit(works ? 0 : errno);
    }
    int status = 0;
    int error = reader < 0 || waitpid(reader, &status, 0) < 0 ? errno : 0;
    kill(target, SIGKILL);
    waitpid(target, NULL, 0);
    if (error != 0)
        return error;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

/* -1 if the kernel has no Yama. */
static int yama_scope(void)
{
    FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
    if (!file)
        return -1;
    int digit = fgetc(file);
    fclose(file);
    return digit >= '0' && digit <= '3' ? digit - '0' : -1;
}

static void show_cross_memory_attach(void)
{
    static const char *const scopes[] = {
        "a user's processes may reach each other",
        "each rank lets its launcher's descendants reach it",
        "only CAP_SYS_PTRACE allows cross-memory attach; 1 would do",
        "cross-memory attach is off until the next boot",
    };
    int scope = yama_scope();
    int error = try_cross_memory_attach();
    if (error == 0)
        info_line("cross-memory attach", "available: tried between two sibling processes");
    else
        info_line("cross-memory attach",
                  "unavailable: %s (%s); large messages are copied twice, through shared memory",
                  strerror(error),
                  scope >= 2 ? "see Yama" : "a container may need --cap-add SYS_PTRACE");
    if (scope < 0)
        info_line("Yama", "not active in this kernel");
    else
        info_line("Yama", "kernel.yama.ptrace_scope is %d: %s", scope, scopes[scope]);
}

void info_machine(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        info_line("processors", "%d of %ld", CPU_COUNT(&allowed), sysconf(_SC_NPROCESSORS_ONLN));
    show_shared_memory();
    signal(SIGCHLD, SIG_DFL);
    show_cross_memory_attach();
    struct rlimit locked;
    char limit[32] = "unlimited";
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY)
        format_size(limit, sizeof limit, locked.rlim_cur);
    info_line("locked memory", "%s (ulimit -l; only RDMA needs it)", limit);
}
