/* with-mlx5-model: runs a command with the model's library preloaded, and is the card meanwhile.
 *
 * The card is the command's ancestor, which is what Yama asks of cross-memory attach. */
#include "card/card.h"
#include "client.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { STATUS_OWN_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

static const char usage[] =
    "Usage: with-mlx5-model COMMAND [ARGUMENT...]\n"
    "Runs the command with a model of an mlx5 card, mlx5_0, under libibverbs.\n"
    "\n"
    "From inside such a command:\n"
    "  with-mlx5-model --counts   prints the card's counts\n"
    "  with-mlx5-model --env      prints the variables that lead a process to the card\n"
    "  with-mlx5-model --event HOST down|up|address|reset\n"
    "\n"
    "docs/testing.md describes the MLX5_MODEL_* variables.\n";

static char directory[PATH_MAX / 2];

static void require(bool done, const char *what)
{
    if (done)
        return;
    fprintf(stderr, "with-mlx5-model: %s: %m\n", what);
    exit(STATUS_OWN_FAILURE);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* Another process removes the folder when `lifeline` closes, so that even SIGKILL leaves nothing.
 */
static pid_t make_directory(int *lifeline)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || *parent != '/' || strlen(parent) > 64) /* a socket's path must be short */
        parent = "/tmp";
    snprintf(directory, sizeof directory, "%s/mlx5-model.XXXXXX", parent);
    int ends[2];
    require(!pipe2(ends, O_CLOEXEC) && mkdtemp(directory), directory);
    pid_t cleaner = fork();
    require(cleaner >= 0, "fork");
    if (!cleaner) {
        char none;
        setsid();
        close(ends[1]);
        while (read(ends[0], &none, 1) > 0)
            continue;
        _exit(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0);
    }
    close(ends[0]);
    *lifeline = ends[1];
    return cleaner;
}

/* Makes the folders in `name`, and the file unless the name ends in a slash. */
static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    for (char *slash = path + strlen(directory); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        require(!mkdir(path, 0700) || errno == EEXIST, path);
    }
    if (!text)
        return;
    FILE *file = fopen(path, "w");
    require(file && fputs(text, file) >= 0 && !fclose(file), path);
}

static int make_device(void)
{
    char number[32];
    snprintf(number, sizeof number, "%d:%d\n", DEVICE_MAJOR, DEVICE_MINOR);
    put("class/infiniband_verbs/abi_version", "6\n");
    put("class/infiniband_verbs/uverbs0/abi_version", "1\n");
    put("class/infiniband_verbs/uverbs0/dev", number);
    put("class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n");
    put(DEVICE_FOLDER "/", NULL);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%.96s/" SOCKET_NAME, directory);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    require(listener >= 0 && !bind(listener, (struct sockaddr *)&address, sizeof address) &&
                !listen(listener, SOMAXCONN),
            address.sun_path);
    return listener;
}

static void prepend(const char *variable, const char *first)
{
    const char *rest = getenv(variable) ?: "";
    char *value;
    require(asprintf(&value, "%s%s%s", first, *rest ? ":" : "", rest) >= 0 &&
                !setenv(variable, value, 1),
            variable);
    free(value);
}

static void set_environment(void)
{
    char program[PATH_MAX], path[2 * PATH_MAX], library[PATH_MAX];
    require(realpath("/proc/self/exe", program), "/proc/self/exe");
    *strrchr(program, '/') = 0;
    snprintf(path, sizeof path, "%s/" PRELOAD_FROM_PROGRAM, program);
    require(realpath(path, library), path);
    prepend("LD_PRELOAD", library);
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    require(!setenv("SYSFS_PATH", directory, 1) && !setenv(DIRECTORY_VARIABLE, directory, 1),
            "setenv");
}

static pid_t start(char **command, const sigset_t *mask)
{
    pid_t card = getpid(), child = fork();
    require(child >= 0, "fork");
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != card)
        _exit(STATUS_OWN_FAILURE);
    set_environment();
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int status = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    fprintf(stderr, "with-mlx5-model: %s: %m\n", command[0]);
    _exit(status);
}

/* Runs after the fork, so that the command inherits none of this. */
static void prepare_to_be_card(void)
{
    prctl(PR_SET_TIMERSLACK, 1000);
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    signal(SIGPIPE, SIG_IGN);
}

/* Returns whether the command has ended. */
static bool handle_signal(int signals, pid_t child, int *status)
{
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) != sizeof received)
        return false;
    /* What the terminal sends reaches the command by itself. */
    if (received.ssi_signo != SIGCHLD && received.ssi_code != SI_KERNEL)
        kill(child, (int)received.ssi_signo);
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) > 0;)
        if (ended == child)
            return true;
    return false;
}

static int exit_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0); /* the core that matters is the command's */
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

static int run(char **command, const struct settings *settings)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                    SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    const char *counts_path = getenv(VARIABLE_PREFIX "COUNTS");
    FILE *counts = counts_path ? fopen(counts_path, "we") : NULL;
    require(!counts_path || counts, counts_path);
    sigset_t blocked, original;
    sigemptyset(&blocked);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++)
        sigaddset(&blocked, passed_on[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &blocked, &original);

    int lifeline, status;
    pid_t cleaner = make_directory(&lifeline);
    int listener = make_device(), signals = signalfd(-1, &blocked, SFD_CLOEXEC);
    require(signals >= 0, "signalfd");
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* a daemon stays a descendant */
    pid_t child = start(command, &original);
    prepare_to_be_card();
    do
        serve(listener, signals, settings);
    while (!handle_signal(signals, child, &status));

    close(lifeline);
    waitpid(cleaner, NULL, 0);
    if (counts) {
        counts_print(counts);
        require(!fclose(counts), counts_path);
    }
    return exit_like(status);
}

static int print_counts(void)
{
    int file = card_attribute(COUNTS_ATTRIBUTE);
    require(file >= 0, "--counts works only under a running model");
    char text[4096];
    for (ssize_t length; (length = read(file, text, sizeof text)) > 0;)
        fwrite(text, 1, (size_t)length, stdout);
    return 0;
}

static int cause_event(const char *host, const char *what)
{
    char name[64];
    snprintf(name, sizeof name, EVENT_ATTRIBUTE "%s/%s", host, what);
    require(card_attribute(name) >= 0, "--event needs a running model, a host and a known event");
    return 0;
}

static int print_environment(void)
{
    static const char *const names[] = {DIRECTORY_VARIABLE, "SYSFS_PATH", "LD_PRELOAD",
                                        "ASAN_OPTIONS"};
    errno = ENOENT;
    require(getenv(DIRECTORY_VARIABLE), "--env works only under a running model");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        printf("%s=%s\n", names[i], getenv(names[i]) ?: "");
    return 0;
}

int main(int argument_count, char **arguments)
{
    const char *first = argument_count > 1 ? arguments[1] : "-";
    if (!strcmp(first, "--counts"))
        return print_counts();
    if (!strcmp(first, "--env"))
        return print_environment();
    if (!strcmp(first, "--event") && argument_count == 4)
        return cause_event(arguments[2], arguments[3]);
    if (!strcmp(first, "--help"))
        return fputs(usage, stdout) < 0;
    bool separated = !strcmp(first, "--") && argument_count > 2;
    if (*first == '-' && !separated) {
        fputs(usage, stderr);
        return STATUS_OWN_FAILURE;
    }
    errno = ENOTSUP;
    require(sysconf(_SC_PAGESIZE) == PAGE_BYTES, "the model needs pages of 4 KiB");
    struct settings settings = settings_default();
    for (char **variable = environ; *variable; variable++)
        if (!settings_apply(&settings, *variable))
            return STATUS_OWN_FAILURE;
    return run(arguments + 1 + separated, &settings);
}
