#include "host/cli/child.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/cli/command.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_BY_SIGNAL = 128 };

void become(char *const *words)
{
    execvp(words[0], words);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    complain("cannot run %s: %m", words[0]);
    _exit(status);
}

static void fill_attended(sigset_t *set)
{
    static const int signals[] = {SIGHUP,  SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2,  SIGALRM,
                                  SIGTERM, SIGURG, SIGCONT, SIGTSTP, SIGXCPU, SIGWINCH, SIGCHLD};
    sigemptyset(set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(set, signals[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(set, number);
}

static bool asks_to_end(int number)
{
    /* A blocked signal is queued even if it is to be ignored, as under nohup. */
    struct sigaction action;
    return (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM ||
            number == SIGXCPU) &&
           sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN;
}

/* What this process started with, and every child gets back. */
static struct {
    bool saved;
    sigset_t mask;
    sighandler_t on_child;
} inherited;

void child_hold_signals(void)
{
    if (inherited.saved)
        return;
    sigset_t attended;
    fill_attended(&attended);
    sigprocmask(SIG_BLOCK, &attended, &inherited.mask);
    /* Inherited as ignored, it would make the kernel discard the child's status. */
    inherited.on_child = signal(SIGCHLD, SIG_DFL);
    inherited.saved = true;
}

pid_t child_fork(struct child *child, const char *name)
{
    child_hold_signals();
    sigset_t attended;
    fill_attended(&attended);
    pid_t parent = getpid();
    *child = (struct child){.signals = signalfd(-1, &attended, SFD_NONBLOCK | SFD_CLOEXEC)};
    child->pid = child->signals < 0 ? -1 : fork();
    if (child->pid < 0)
        complain("cannot start %s: %m", name);
    if (child->pid != 0)
        return child->pid;
    /* SIGKILL cannot be passed on. This lets a launcher take its ranks down after one. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    signal(SIGCHLD, inherited.on_child);
    sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
    return 0;
}

bool child_start(struct child *child, char *const *words)
{
    if (child_fork(child, words[0]) == 0)
        become(words);
    return child->pid > 0;
}

/* A terminal signals its whole process group, and mpirun takes a second ^C as an order to abort. */
static bool child_has_it_too(const struct child *child, const struct signalfd_siginfo *received)
{
    int number = (int)received->ssi_signo;
    return received->ssi_code == SI_KERNEL && getpgid(child->pid) == getpgrp() &&
           (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH);
}

/* Takes the default action of a signal that is blocked. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

bool child_attend(struct child *child)
{
    struct signalfd_siginfo received;
    while (read(child->signals, &received, sizeof received) == sizeof received) {
        int number = (int)received.ssi_signo;
        if (number != SIGCHLD && (pid_t)received.ssi_pid != child->pid &&
            !child_has_it_too(child, &received))
            kill(child->pid, number);
        if (number == SIGTSTP)
            suffer(number);
        if (asks_to_end(number))
            child->stop = number;
    }
    if (waitpid(child->pid, &child->status, WNOHANG) == 0)
        return true;
    close(child->signals);
    return false;
}

int child_pending_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&pending, number) > 0 && asks_to_end(number))
            return number;
    return 0;
}

int end_by_signal(int number)
{
    /* A core of this process would replace the child's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    suffer(number);
    return EXIT_BY_SIGNAL + number;
}

bool child_never_ran(const struct child *child)
{
    int status = WIFEXITED(child->status) ? WEXITSTATUS(child->status) : 0;
    return status == EXIT_CANNOT_RUN || status == EXIT_NOT_FOUND;
}

int child_pass_on_status(const struct child *child)
{
    return WIFSIGNALED(child->status) ? end_by_signal(WTERMSIG(child->status))
                                      : WEXITSTATUS(child->status);
}

void close_all_but(int first, int second)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name != '.' && file != first && file != second && file != dirfd(folder))
            close(file);
    }
    closedir(folder);
}
