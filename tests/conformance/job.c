#include "tests/conformance/job.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/operation.h"

enum { EXIT_SKIPPED = 77, DEFAULT_SECONDS = 120, NAP_US = 100 };

#define LEFT UINT_MAX

struct board {
    struct {
        _Atomic unsigned meetings; /* seq_cst; publishes the fields below, and orders the ranks */
        pid_t process;
        bool open;
        uint8_t address[WEIR_ADDRESS_SIZE];
    } ranks[MOST_RANKS];
};

static _Thread_local int my_index = -1;

void rank_fail(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d: %s\n", file, line, my_index, text);
    _exit(EXIT_FAILURE);
}

void rank_skip(const char *reason)
{
    fprintf(stderr, "LIMIT: %s\n", reason);
    _exit(EXIT_SKIPPED);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(larger(count, 1), larger(size, 1));
    CHECK(memory, "out of memory for %zu times %zu bytes", count, size);
    return memory;
}

void *allocate_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK_THAT(memory != MAP_FAILED);
    return memory;
}

size_t resident_bytes(void)
{
    /* statm is cheaper, but lags by up to 64 pages for each thread or core. */
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    CHECK_THAT(file);
    char line[256];
    size_t kibibytes = 0;
    while (!kibibytes && fgets(line, sizeof line, file))
        if (strncmp(line, "Rss:", 4) == 0)
            kibibytes = strtoul(line + 4, NULL, 10);
    fclose(file);
    CHECK_THAT(kibibytes > 0);
    return kibibytes * KIB;
}

size_t scaled(const struct rank *rank, size_t count)
{
    return larger(count / larger(rank->job->divisor, 1), 1);
}

bool setting_is(const char *name, const char *value, const char *fallback)
{
    char variable[64];
    snprintf(variable, sizeof variable, "WEIR_%s", name);
    const char *given = getenv(variable);
    return strcmp(given && *given ? given : fallback, value) == 0;
}

static void await_others(struct rank *rank, bool polling)
{
    const unsigned mine = ++rank->board->ranks[rank->index].meetings;
    for (int other = 0; other < rank->count; other++)
        while (rank->board->ranks[other].meetings < mine)
            if (!polling || !rank->endpoint || !progress(rank))
                usleep(NAP_US);
}

void meet(struct rank *rank)
{
    await_others(rank, true);
}

void meet_idly(struct rank *rank)
{
    await_others(rank, false);
}

void rank_leave(struct rank *rank)
{
    rank->board->ranks[rank->index].meetings = LEFT;
}

void rank_die(struct rank *rank)
{
    rank_leave(rank);
    for (;;)
        kill(getpid(), SIGKILL);
}

pid_t rank_process(const struct rank *rank, int index)
{
    return rank->board->ranks[index].process;
}

int rank_open(struct rank *rank)
{
    const struct job *job = rank->job;
    const char *own = job->scenario->settings ? job->scenario->settings : "";
    char settings[256];
    if (job->capacity == DEFAULT_CAPACITY)
        snprintf(settings, sizeof settings, "%s", own);
    else
        snprintf(settings, sizeof settings, "posted=%d,unexpected=%d%s%s", job->capacity,
                 job->capacity, *own ? "," : "", own);
    const struct weir_options options = {
        sizeof options, job->scenario->flags & THREAD_SAFE ? WEIR_THREAD_SAFE : 0, settings};
    int status = weir_open(&options, &rank->endpoint);
    if (!status)
        status = weir_address(rank->endpoint, rank->board->ranks[rank->index].address);
    rank->board->ranks[rank->index].open = !status;
    meet_idly(rank);
    for (int other = 0; other < rank->count && !status; other++) {
        rank->peers[other] = WEIR_ANY_PEER;
        if (rank->board->ranks[other].open)
            status = weir_peer_add(rank->endpoint, rank->board->ranks[other].address,
                                   &rank->peers[other]);
    }
    meet_idly(rank);
    return status;
}

void rank_close(struct rank *rank)
{
    CHECK_OK(weir_close(rank->endpoint));
    rank->endpoint = NULL;
}

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    my_index = rank->index;
    rank->board->ranks[rank->index].process = getpid();
    if (!(rank->job->scenario->flags & OPENS_ITSELF))
        CHECK_OK(rank_open(rank));
    rank->job->scenario->run(rank);
    if (rank->board->ranks[rank->index].meetings != LEFT)
        meet(rank);
    if (rank->endpoint)
        rank_close(rank);
    return NULL;
}

/* The ranks from `first` up to `end` share this process. */
__attribute__((noreturn)) static void run_process(const struct job *job, struct board *board,
                                                  int first, int end)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    static struct rank ranks[MOST_RANKS];
    pthread_t threads[MOST_RANKS];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* cmocka's handlers would take a crashed rank on to the next test. */
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        signal(crashes[i], SIG_DFL);
    for (int index = first; index < end; index++) {
        uint64_t state = job->seed + (uint64_t)index;
        ranks[index] = (struct rank){.index = index,
                                     .count = job->scenario->ranks,
                                     .random = random_next(&state),
                                     .job = job,
                                     .board = board};
    }
    for (int index = first + 1; index < end; index++)
        CHECK_OK(pthread_create(&threads[index], NULL, run_rank, &ranks[index]));
    run_rank(&ranks[first]);
    for (int index = first + 1; index < end; index++)
        pthread_join(threads[index], NULL);
    exit(EXIT_SUCCESS);
}

static enum verdict judge(const struct board *board, int index, int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status) == EXIT_SUCCESS   ? JOB_PASSED
               : WEXITSTATUS(status) == EXIT_SKIPPED ? JOB_SKIPPED
                                                     : JOB_FAILED;
    if (WTERMSIG(status) == SIGKILL && board->ranks[index].meetings == LEFT)
        return JOB_PASSED;
    fprintf(stderr, "rank %d: %s\n", index, strsignal(WTERMSIG(status)));
    return JOB_FAILED;
}

/* Clears the entry of each process that has ended. */
static enum verdict supervise(const struct job *job, const struct board *board, pid_t *processes,
                              int count)
{
    const uint64_t deadline = now_ns() + (job->seconds ? job->seconds : DEFAULT_SECONDS) * SECOND;
    for (int running = count; running; usleep(5 * NAP_US)) {
        for (int index = 0, status; index < count; index++) {
            if (!processes[index] || waitpid(processes[index], &status, WNOHANG) <= 0)
                continue;
            processes[index] = 0;
            running--;
            const enum verdict verdict = judge(board, index, status);
            if (verdict != JOB_PASSED)
                return verdict;
        }
        if (now_ns() > deadline) {
            for (int index = 0; index < job->scenario->ranks; index++)
                fprintf(stderr, "hung: rank %d has reached barrier %d\n", index,
                        (int)board->ranks[index].meetings);
            return JOB_FAILED;
        }
    }
    return JOB_PASSED;
}

enum verdict job_run(const struct job *job)
{
    struct board *board = allocate_shared(sizeof *board);
    const int ranks = job->scenario->ranks, count = job->in_threads ? 1 : ranks;
    pid_t processes[MOST_RANKS];
    fflush(NULL);
    for (int index = 0; index < count; index++) {
        processes[index] = fork();
        CHECK_THAT(processes[index] >= 0);
        if (processes[index] == 0)
            run_process(job, board, index, job->in_threads ? ranks : index + 1);
    }
    const enum verdict verdict = supervise(job, board, processes, count);
    for (int index = 0; index < count; index++)
        if (processes[index] && kill(processes[index], SIGKILL) == 0)
            waitpid(processes[index], NULL, 0);
    munmap(board, sizeof *board);
    return verdict;
}
