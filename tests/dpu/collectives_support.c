#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/daemon/locate.h"
#include "tests/dpu/collectives.h"

#define PATIENCE_NS (60 * SECOND)

enum { MOST_DAEMONS = 4, PLACE_SIZE = 64 };

static struct {
    char place[PLACE_SIZE];
    pid_t process; /* known to rank 0 */
    bool killed;
} daemons[MOST_DAEMONS];
static unsigned daemon_count;

static void daemon_start(unsigned index, const char *options)
{
    char line[1024];
    struct daemon_answer answer;
    snprintf(line, sizeof line, "exec '%s' --listen %s --transport %s --drain 0 --log error %s",
             DAEMON, daemons[index].place, setting_is("TRANSPORT", "mlx5", "auto") ? "mlx5" : "shm",
             options);
    if ((daemons[index].process = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(EXIT_FAILURE);
    }
    while (daemon_ask(daemons[index].place, PATIENCE_NS, &answer, NULL)) {
        CHECK(!waitpid(daemons[index].process, NULL, WNOHANG), "weir-dpu did not start");
        usleep(2000);
    }
}

void open_with_daemons(struct rank *rank, const char *const *options, const char *homes)
{
    meet_idly(rank);
    for (; options[daemon_count]; daemon_count++) {
        snprintf(daemons[daemon_count].place, PLACE_SIZE, "@weir-test-%d-%u",
                 (int)rank_process(rank, 0), daemon_count);
        if (rank->index == 0)
            daemon_start(daemon_count, options[daemon_count]);
    }
    meet_idly(rank);
    CHECK_EQUAL(strlen(homes), rank->count);
    if (homes[rank->index] != '-') {
        setenv("WEIR_ENGINE", "dpu", true);
        setenv("WEIR_DPU_FALLBACK", "off", true);
        setenv("WEIR_DPU", daemons[homes[rank->index] - '0'].place, true);
    }
    CHECK_OK(rank_open(rank));
}

uint64_t daemons_count(const char *name)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < daemon_count; i++) {
        struct daemon_answer answer;
        if (daemons[i].killed)
            continue;
        CHECK_OK(daemon_ask(daemons[i].place, PATIENCE_NS, &answer, NULL));
        CHECK(*daemon_field(&answer, name), "the health check lacks %s", name);
        sum += strtoull(daemon_field(&answer, name), NULL, 10);
    }
    return sum;
}

static int daemon_end(unsigned index, int signal)
{
    int status = 0;
    daemons[index].killed = true;
    CHECK_OK(kill(daemons[index].process, signal));
    CHECK_EQUAL(waitpid(daemons[index].process, &status, 0), daemons[index].process);
    return status;
}

void daemon_kill(unsigned index)
{
    daemon_end(index, SIGKILL);
}

void close_with_daemons(struct rank *rank)
{
    meet(rank);
    if (rank->endpoint)
        rank_close(rank);
    meet_idly(rank);
    if (rank->index != 0)
        return;
    CHECK_EQUAL(daemons_count("dropped"), 0);
    for (unsigned i = 0; i < daemon_count; i++)
        if (!daemons[i].killed)
            CHECK_OK(daemon_end(i, SIGTERM));
}

uint64_t counter_of(struct rank *rank, const char *name)
{
    uint64_t value = 0;
    CHECK_OK(weir_counter(rank->endpoint, name, &value));
    return value;
}

const uint32_t trial_kinds[TRIAL_KINDS] = {WEIR_ALLTOALL, WEIR_BROADCAST, WEIR_ALLGATHER,
                                           WEIR_ALLREDUCE, WEIR_BARRIER};

static size_t output_words(const struct trial *trial)
{
    const uint32_t kind = trial->call.kind;
    return kind == WEIR_BARRIER                              ? 0
           : kind == WEIR_ALLTOALL || kind == WEIR_ALLGATHER ? trial->words * (size_t)trial->ranks
                                                             : trial->words;
}

struct trial *trial_create(struct rank *rank, int ranks, uint32_t kind, size_t words)
{
    struct trial *trial = allocate(1, sizeof *trial);
    const size_t bytes = words * sizeof(uint64_t);
    *trial = (struct trial){.words = words, .rank = rank->index, .ranks = ranks};
    trial->input = allocate(words * (size_t)ranks, sizeof(uint64_t));
    trial->output = allocate(words * (size_t)ranks + 1, sizeof(uint64_t));
    trial->call = (struct weir_collective){.size = sizeof trial->call,
                                           .kind = kind,
                                           .operation = WEIR_SUM,
                                           .type = WEIR_UINT64,
                                           .input = {.base = trial->input, .length = bytes},
                                           .output = {.base = trial->output, .length = bytes}};
    return trial;
}

static uint64_t word_of(const struct trial *trial, size_t rank, size_t place)
{
    return (trial->stamp * 1000003 + place + 1) << rank;
}

void trial_fill(struct trial *trial, uint64_t stamp)
{
    trial->stamp = stamp;
    for (size_t i = 0; i < trial->words * (size_t)trial->ranks; i++)
        trial->input[i] = word_of(trial, (size_t)trial->rank, i);
    if (trial->call.kind == WEIR_BROADCAST && trial->rank == 0)
        memcpy(trial->output, trial->input, trial->words * sizeof(uint64_t));
}

static uint64_t expected_at(const struct trial *trial, size_t i)
{
    const size_t block = i / trial->words, place = i % trial->words;
    if (trial->call.kind == WEIR_ALLREDUCE)
        return word_of(trial, 0, i) * ((UINT64_C(1) << trial->ranks) - 1);
    const size_t first = trial->call.kind == WEIR_ALLTOALL ? (size_t)trial->rank * trial->words : 0;
    return word_of(trial, block, first + place);
}

bool trial_is_right(const struct trial *trial)
{
    const volatile uint64_t *output = trial->output;
    for (size_t i = 0; i < output_words(trial); i++)
        if (output[i] != expected_at(trial, i))
            return false;
    return !output[output_words(trial)];
}

void trial_start(struct trial *trial, weir_team *team, uint64_t stamp)
{
    trial_fill(trial, stamp);
    trial->status = trial->plan ? weir_plan_start(trial->plan, 0, trial)
                                : weir_collective_start(team, &trial->call, 0, trial);
    if ((trial->ended = trial->status))
        snprintf(trial->reason, sizeof trial->reason, "%s", weir_last_error());
}

int trial_await(struct rank *rank, struct trial *trial)
{
    while (!trial->ended) {
        struct weir_completion completion = {.size = sizeof completion};
        const int count = weir_poll(rank->endpoint, &completion, 1);
        CHECK(count >= 0, "%s", weir_last_error());
        if (!count)
            continue;
        struct trial *ended = completion.context;
        CHECK_THAT(completion.operation == WEIR_COLLECTIVE && !ended->ended);
        ended->ended = true;
        if ((ended->status = completion.status))
            snprintf(ended->reason, sizeof ended->reason, "%s", completion.reason);
    }
    return trial->status;
}

void trial_finish(struct rank *rank, struct trial *trial)
{
    CHECK(!trial_await(rank, trial), "%s", trial->reason);
    CHECK(trial_is_right(trial), "kind %u on %zu words is wrong", trial->call.kind, trial->words);
}

void trial_free(struct trial *trial)
{
    if (trial->plan)
        CHECK_OK(weir_plan_free(trial->plan));
    free(trial->input);
    free(trial->output);
    free(trial);
}
