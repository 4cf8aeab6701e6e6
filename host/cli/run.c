/* weir run: in front of a launcher, or as the command of each rank. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/cli/child.h"
#include "host/cli/collector.h"
#include "host/cli/environment.h"
#include "host/cli/mpi_environment.h"
#include "host/cli/preload.h"
#include "host/cli/private_daemon.h"
#include "host/cli/reach.h"
#include "host/cli/result_file.h"
#include "host/cli/selection.h"
#include "host/daemon/place.h"
#include "host/report/courier.h"
#include "host/report/stats_file.h"
#include "host/settings/parse.h"
#include "host/trace/folder.h"

#define COLLECT_CHOICES "auto|local|network"

enum { OPTION_COLLECT };
enum collect { COLLECT_AUTO, COLLECT_LOCAL, COLLECT_NETWORK };
enum { RANKS_SHOWN = 16, WATCH_MILLISECONDS = 20, DRAFT_MILLISECONDS = 250 };

static const char UNUSED_REMEDY[] =
    "Unless a rank has given another reason: "
    "the program must call MPI_Init in a shared library of Open MPI 4 or 5 or of MPICH, and keep "
    "LD_PRELOAD; `weir info` shows which libraries are here, and the route into each";

static bool has_endpoints(const struct tally *tally)
{
    return tally->endpoints > 0 || tally->open_count > 0;
}

/* Ends at the rank's first endpoint, or else says that there was none. */
static _Noreturn void watch_rank(pid_t rank, int contact_pipe)
{
    close_all_but(STDERR_FILENO, contact_pipe);
    setsid();
    struct collector *collector = collector_open(false);
    if (!collector)
        _exit(EXIT_FAILURE);
    dprintf(contact_pipe, "%s", collector_contact(collector));
    close(contact_pipe);
    const struct tally *tally = collector_tally(collector);
    for (bool busy = true; busy && !has_endpoints(tally);) {
        bool lives = process_lives(rank);
        busy = collector_serve(collector, -1, lives ? WATCH_MILLISECONDS : 0) || lives;
    }
    if (!has_endpoints(tally))
        complain("warning: no rank used Weir, to judge by rank 0. %s", UNUSED_REMEDY);
    collector_close(collector);
    _exit(EXIT_SUCCESS);
}

/* The watcher is a grandchild, so that the application finds no child that it did not start. */
static void start_watcher(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t rank = getpid();
    pid_t between = fork();
    if (between == 0) {
        if (fork() == 0)
            watch_rank(rank, ends[1]);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    char contact[128] = "";
    if (read(ends[0], contact, sizeof contact - 1) > 0)
        environment_set(COLLECTOR_VARIABLE, contact);
    close(ends[0]);
    if (between > 0)
        waitpid(between, NULL, 0);
}

/* The launcher keeps its direct hold on the rank, and the ranks write the statistics in turn. */
static int run_as_rank(const struct invocation *invocation, struct job *job)
{
    const struct settings *settings = &invocation->settings;
    if (*settings->stats && stats_file_update(settings->stats, job, NULL) < 0)
        complain("warning: %s", weir_last_error());
    if (job->self.rank == 0 && settings->log >= WEIR_LOG_WARNING && !getenv(COLLECTOR_VARIABLE))
        start_watcher();
    become(invocation->operands);
}

static void warn_of_missing(const struct tally *tally)
{
    char list[RANKS_SHOWN * 12] = "";
    int count = 0;
    for (int32_t rank = 0; rank < tally->ranks; rank++)
        if (tally->missing[rank] && count++ < RANKS_SHOWN)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%d", *list ? ", " : "",
                     rank);
    if (count > 0)
        complain("warning: the statistics are partial, and lack rank%s %s%s, or %s last moments: "
                 "killed, not using Weir, or on a host "
                 "that could not reach this one (see --collect)",
                 count > 1 ? "s" : "", list, count > RANKS_SHOWN ? " and more" : "",
                 count > 1 ? "their" : "its");
    else if (tally->open_count > 0)
        complain("warning: the statistics are partial, since %zu endpoint%s never closed",
                 tally->open_count, tally->open_count > 1 ? "s" : "");
}

/* Where the statistics go. */
struct stats {
    FILE *stream;    /* NULL if none are wanted */
    bool rewritable; /* a regular file of its own */
};

/* Keeps the file up to date, since a time limit may kill this process along with the job. */
static void serve_with_drafts(struct child *child, struct collector *collector, int file)
{
    const struct tally *tally = collector_tally(collector);
    uint64_t due = 0;
    for (bool stale = true; child_attend(child);) {
        if (stale && now_ns() >= due) {
            stats_file_save(file, tally);
            due = now_ns() + (DRAFT_MILLISECONDS + (uint64_t)tally->ranks) * MILLISECOND;
            stale = false;
        }
        stale |= collector_serve(collector, child->signals, stale ? DRAFT_MILLISECONDS : -1);
    }
}

/* Runs the command to its end. False if it could not be started. */
static bool supervise(struct child *child, struct collector *collector, char *const *words,
                      struct stats stats)
{
    if (stats.stream)
        environment_prepend(COLLECTOR_VARIABLE, PROGRESS_WANTED, '+');
    environment_prepend(COLLECTOR_VARIABLE, collector_contact(collector), '+');
    mpi_environment_forward();
    if (!child_start(child, words))
        return false;
    struct tally *tally = collector_tally(collector);
    tally->unfinished = true;
    if (stats.rewritable)
        serve_with_drafts(child, collector, fileno(stats.stream));
    else
        while (child_attend(child))
            collector_serve(collector, child->signals, -1);
    collector_drain(collector);
    tally->unfinished = child->stop || WIFSIGNALED(child->status);
    return true;
}

static bool listens_on_network(enum collect collect, enum reach reach, bool wants_stats)
{
    if (collect != COLLECT_AUTO)
        return collect == COLLECT_NETWORK;
    return reach == REACH_OTHER_HOSTS || (reach == REACH_UNKNOWN && wants_stats);
}

static bool write_stats(struct stats stats, const char *path, const struct tally *tally)
{
    signal(SIGPIPE, SIG_IGN);
    if (!stats.rewritable)
        stats_print(stats.stream, tally);
    if (stats.rewritable ? stats_file_save(fileno(stats.stream), tally)
                         : fflush(stats.stream) == 0 && !ferror(stats.stream))
        return true;
    complain("cannot write the statistics to %s: %m", path);
    return false;
}

static int run_and_collect(const struct invocation *invocation, enum collect collect,
                           struct stats stats)
{
    const struct settings *settings = &invocation->settings;
    enum reach reach = command_reach(invocation->operands);
    bool on_network = listens_on_network(collect, reach, stats.stream != NULL);
    struct collector *collector = collector_open(on_network);
    if (!collector)
        return EXIT_FAILURE;
    struct child child;
    if (!supervise(&child, collector, invocation->operands, stats)) {
        collector_close(collector);
        return EXIT_FAILURE;
    }
    const struct tally *tally = collector_tally(collector);
    bool written = !stats.stream || write_stats(stats, settings->stats, tally);
    bool warns = settings->log >= WEIR_LOG_WARNING && !child_never_ran(&child);
    if (warns && !has_endpoints(tally))
        complain("warning: no rank used Weir%s. %s",
                 on_network || reach == REACH_THIS_HOST ? "" : " on this host", UNUSED_REMEDY);
    else if (warns && stats.stream)
        warn_of_missing(tally);
    collector_close(collector);
    int status = child_pass_on_status(&child);
    return status == EXIT_SUCCESS && !written ? EXIT_FAILURE : status;
}

static struct stats open_stats(const char *path)
{
    FILE *stream = result_file_open(path);
    struct stat kind;
    return (struct stats){stream, stream && !result_file_is_standard(path) &&
                                      fstat(fileno(stream), &kind) == 0 && S_ISREG(kind.st_mode)};
}

static int run_as_launcher(const struct invocation *invocation, enum collect collect)
{
    const char *path = invocation->settings.stats;
    if (!*path)
        return run_and_collect(invocation, collect, (struct stats){0});
    /* Opened now: a bad path must not cost a whole run, nor an older job's figures stay there. */
    struct stats stats = open_stats(path);
    if (!stats.stream) {
        complain("--stats: cannot write %s: %m", path);
        return EXIT_USAGE;
    }
    environment_set("WEIR_STATS", "");
    int status = run_and_collect(invocation, collect, stats);
    fclose(stats.stream);
    return status;
}

static int run(struct invocation *invocation)
{
    const char *choice = invocation->values[OPTION_COLLECT];
    int collect = choice ? parse_choice(choice, COLLECT_CHOICES) : COLLECT_AUTO;
    if (collect < 0) {
        complain("--collect: \"%s\" is not allowed; expected " COLLECT_CHOICES, choice);
        return EXIT_USAGE;
    }
    if (!invocation->operands[0]) {
        complain("run needs a command, as in `weir run -- mpirun -n 2 ./app`");
        return EXIT_USAGE;
    }
    const struct settings *settings = &invocation->settings;
    if (!selection_check(settings))
        return EXIT_USAGE;
    if (settings->engine == PLACEMENT_DPU && *settings->dpu &&
        place_parse(settings->dpu, &(struct place){0}) == WEIR_EINVAL) {
        complain("--dpu: %s", weir_last_error());
        return EXIT_USAGE;
    }
    struct job job;
    job_identify(&job);
    const bool as_rank = job.self.rank != NO_RANK && !command_is_launcher(invocation->operands);
    if (*settings->trace && trace_folder_prepare(settings->trace, as_rank ? &job : NULL) < 0) {
        complain("--trace: %s", weir_last_error());
        return EXIT_USAGE;
    }
    /* Before the environment changes: the daemon must not preload what the ranks do. */
    if (!private_daemon_start(settings, as_rank ? &job : NULL))
        return EXIT_FAILURE;
    selection_apply(invocation, !as_rank || job.self.rank == 0);
    preload_keep_in(invocation->operands);
    return as_rank ? run_as_rank(invocation, &job) : run_as_launcher(invocation, collect);
}

const struct command run_command = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "run an mpirun line, or any command, with Weir selected",
    .description = "Runs COMMAND with Weir selected in Open MPI 4, Open MPI 5 and MPICH, passes on "
                   "signals and the exit status, and says so if no rank used Weir. It goes in "
                   "front of the launcher (weir run -- mpirun -n 2 ./app) or behind it (srun weir "
                   "run -- ./app).",
    .options = {[OPTION_COLLECT] = {"collect", COLLECT_CHOICES,
                                    "whether to listen on the network for the ranks' counters; "
                                    "auto does if the command may reach other hosts"}},
    .takes_settings = true,
    .wraps = true,
    .run = run,
};
