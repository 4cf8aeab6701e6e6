/*
 * usage: test-core-failures [--sample N] PATTERN...
 *
 * Fails each allocation and system call of one rank, or of weir-dpu, in turn: first alone, and
 * then with those that follow, since the way out of a failure must need nothing that can fail.
 * With --sample it takes one call in N, and N seeds in a row take them all.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/daemon.h"
#include "tests/core/leftovers.h"
#include "tests/core/sabotage.h"
#include "tests/core/workloads.h"

#define DPU "engine=dpu,dpu_fallback=off,log=none"
#define TINY "posted=1,unexpected=1"

enum { ALL_THAT_FOLLOW = INT32_MAX, DAEMON_BURST = 8, LANES = 4 };

enum needs { DAEMON = 1, FAILING_DAEMON = 2, RTL = 4, PROVIDER = 8, RDMA = 16 };

static const struct trial {
    const char *name;
    workload *work;
    const char *settings;
    unsigned needs;
} trials[] = {
    {"embedded", trade_messages, "transport=shm", 0},
    {"deep", trade_deeply, "single_copy=off," TINY, 0},
    {"described", trade_described, "transport=shm", 0},
    {"staged-described", trade_described, "transport=shm,single_copy=off", 0},
    {"windows", share_memory, NULL, 0},
    {"staged-windows", share_memory, "single_copy=off", 0},
    {"collectives", run_collectives, NULL, 0},
    {"staged-collectives", run_collectives, "single_copy=off", 0},
    {"team-windows", use_team_windows, NULL, 0},
    {"staged-team-windows", use_team_windows, "single_copy=off", 0},
    {"records", trade_messages, "trace=traces/of/ranks,stats=stats.json,log=none", 0},
    {"rtl", trade_messages, "engine=rtl", RTL},
    /* The model itself is spared: Verilator's writer of waveforms does not check its memory. */
    {"waveform", trade_messages, "engine=rtl,rtl_waveform=.,log=none", 0},
    {"dpu", trade_deeply, DPU ",posted=4,unexpected=4", DAEMON},
    {"dpu-fallback", trade_messages, "engine=dpu,log=none", DAEMON},
    {"dpu-described", trade_described, DPU, DAEMON},
    {"dpu-windows", share_memory, DPU, DAEMON},
    {"daemon", trade_messages, DPU, FAILING_DAEMON},
#ifdef PLUGINS
    {"provider", use_the_provider, NULL, PROVIDER},
#endif
    {"rdma-mlx5", trade_messages, "transport=mlx5,tuple_threshold=0", RDMA},
    {"rdma-verbs", trade_deeply, "transport=verbs,registration=helper," TINY, RDMA},
    {"rdma-described", trade_described, "transport=mlx5", RDMA},
    {"rdma-windows", share_memory, "transport=mlx5", RDMA},
    {"rdma-dpu", trade_messages, DPU ",transport=mlx5,tuple_threshold=0", RDMA | DAEMON},
    {"rdma-daemon", trade_messages, DPU ",transport=mlx5,tuple_threshold=0", RDMA | FAILING_DAEMON},
};

/* Shared with the ranks, and with a daemon that reads it as a file. */
static struct round {
    struct sabotage sabotage;
    const struct trial *trial;
    struct notices notices;
    _Atomic int errors; /* read once the ranks have ended */
    pid_t processes[2];
} * round_now;

/* Read once the lanes have ended. */
static struct totals {
    _Atomic int rounds, noticed;
} * totals;

static int round_file;
static int64_t sample = 1;

static void work_despite_failures(struct rank *rank)
{
    const struct trial *trial = round_now->trial;
    const size_t descriptors = open_descriptors();
    round_now->processes[rank->index] = getpid();
    if (rank->index == 0 && !(trial->needs & FAILING_DAEMON))
        sabotage_set(&round_now->sabotage);
    const bool failed = trial->work(rank, &round_now->notices);
    sabotage_set(NULL);
    round_now->errors += failed;
    /* What watches pinned memory stays for the life of the process. */
    CHECK_THAT(open_descriptors() <= descriptors + (trial->needs & RDMA ? 2 : 0));
    CHECK_EQUAL(segments_attached(), 0);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *where)
{
    (void)facts;
    (void)kind;
    return where->level ? remove(path) : 0;
}

static bool run_ranks(const struct trial *trial)
{
    const struct scenario scenario = {trial->name, work_despite_failures, 2, OPENS_ITSELF,
                                      trial->settings};
    const struct job job = {&scenario, DEFAULT_CAPACITY, .seconds = 30, test_seed(), NULL};
    const bool passed = job_run(&job) == JOB_PASSED;
    CHECK_OK(nftw(".", remove_entry, 4, FTW_DEPTH | FTW_PHYS));
    leftovers_note(round_now->processes[0]);
    leftovers_note(round_now->processes[1]);
    return passed;
}

/* It serves, or says why it cannot; and then it stops when it is told to. */
static bool run_failing_daemon(const struct trial *trial)
{
    char variables[1024], output[DAEMON_OUTPUT_SIZE];
    snprintf(variables, sizeof variables,
             "LD_PRELOAD=\"$LD_PRELOAD %s\" SABOTAGE_PLAN=/proc/%d/fd/%d", PRELOAD, (int)getpid(),
             round_file);
    const struct daemon daemon = daemon_start(variables, "--lcores 2");
    const bool serves = daemon_await(&daemon), passed = !serves || run_ranks(trial);
    const int status = daemon_end(&daemon, SIGTERM, output);
    round_now->errors += !serves;
    const bool ended_well =
        serves ? status == 0 : status == W_EXITCODE(1, 0) && strlen(output) > 30;
    if (!ended_well)
        print_error("weir-dpu ended with status %#x, and said: %s\n", (unsigned)status, output);
    leftovers_note(daemon.process);
    return passed && ended_well;
}

static bool run_round(const struct trial *trial, int64_t first, int64_t count)
{
    *round_now = (struct round){.sabotage = {first, count}, .trial = trial};
    if (trial->needs & FAILING_DAEMON ? run_failing_daemon(trial) : run_ranks(trial))
        return true;
    print_error("with %lld failures from call %lld on, which was %s()\n", (long long)count,
                (long long)first, round_now->sabotage.victim);
    return false;
}

/* Takes every `step`th call from `first` on, until a round ends before that call. */
static bool run_lane(const struct trial *trial, int64_t first, int64_t step, int64_t count)
{
    char scratch[] = "/tmp/weir-failures-XXXXXX";
    round_file = memfd_create("round", MFD_CLOEXEC);
    CHECK_OK(ftruncate(round_file, sizeof *round_now));
    round_now = mmap(NULL, sizeof *round_now, PROT_READ | PROT_WRITE, MAP_SHARED, round_file, 0);
    CHECK_THAT(round_now != MAP_FAILED && mkdtemp(scratch) && chdir(scratch) == 0);
    CHECK_THAT(!(trial->needs & RTL) || dlopen(RTL_PLUGIN, RTLD_NOW | RTLD_GLOBAL));
    bool passed;
    for (; (passed = run_round(trial, first, count)) && *round_now->sabotage.victim;
         first += step) {
        totals->rounds++;
        totals->noticed += round_now->errors > 0;
    }
    CHECK_OK(rmdir(scratch));
    CHECK(!passed || !round_now->errors, "an error, though no call has failed");
    CHECK(!passed || round_now->sabotage.calls > 20, "the calls are not being seen");
    return passed && leftovers_are_gone();
}

/* Side by side, since a round is mostly spent waiting for the news that a rank has given up. */
static void fail_in_turn(const struct trial *trial)
{
    const int64_t lasting = trial->needs & FAILING_DAEMON ? DAEMON_BURST : ALL_THAT_FOLLOW;
    const int64_t offset = (int64_t)(test_seed() % (uint64_t)sample);
    pid_t lanes[2 * LANES];
    int failed = 0, status;
    *totals = (struct totals){0};
    fflush(NULL);
    for (int64_t lane = 0; lane < 2 * (int64_t)LANES; lane++) {
        assert_true((lanes[lane] = fork()) >= 0);
        if (lanes[lane])
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        exit(!run_lane(trial, 1 + offset + lane / 2 * sample, LANES * sample,
                       lane % 2 ? lasting : 1));
    }
    for (size_t lane = 0; lane < COUNT_OF(lanes); lane++)
        failed += waitpid(lanes[lane], &status, 0) < 0 || status;
    print_message("%d rounds, of which %d ended in an error\n", totals->rounds, totals->noticed);
    assert_int_equal(failed, 0);
    assert_true(totals->noticed > 0);
}

static void run_trial(void **state)
{
    const struct trial *trial = *state;
    struct daemon daemon = {0};
#ifdef PLUGINS
    if (trial->needs & PROVIDER)
        provider_load();
#endif
    if (trial->needs & DAEMON) {
        daemon = daemon_start("", "");
        assert_true(daemon_await(&daemon));
    }
    fail_in_turn(trial);
    if (trial->needs & DAEMON)
        assert_int_equal(daemon_end(&daemon, SIGTERM, NULL), 0);
}

int main(int count, char **words)
{
    if (count > 2 && strcmp(words[1], "--sample") == 0) {
        sample = (int64_t)larger(strtoul(words[2], NULL, 10), 1);
        words += 2;
    }
    struct CMUnitTest tests[COUNT_OF(trials)];
    size_t chosen = 0;
    for (const struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++) {
        char **pattern = words + 1;
        while (*pattern && fnmatch(*pattern, trial->name, FNM_EXTMATCH) != 0)
            pattern++;
        if (*pattern)
            tests[chosen++] = (struct CMUnitTest){trial->name, run_trial, 0, 0, (void *)trial};
    }
    CHECK(chosen, "usage: test-core-failures [--sample N] PATTERN...");
    totals = allocate_shared(sizeof *totals);
    return _cmocka_run_group_tests("failures", tests, chosen, NULL, NULL);
}
