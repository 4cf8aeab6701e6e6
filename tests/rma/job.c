#include "tests/rma/job.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LONGEST_JOB_NS (150 * SECOND)
#define STRIDE UINT64_C(0x9e3779b97f4a7c15)

struct me me;

void job_fail(const char *file, int line, const char *what, long long got)
{
    fprintf(stderr, "%s:%d: rank %u of %u: wanted %s, and got %lld; the last error is \"%s\"\n",
            file, line, me.rank, me.ranks, what, got, weir_last_error());
    _exit(1);
}

void job_expect(const char *file, int line, const char *what, long long got, long long wanted)
{
    if (got != wanted)
        job_fail(file, line, what, got);
}

static void meet_by(bool polling)
{
    const unsigned meeting = ++me.boards[me.rank].meetings;
    for (uint32_t rank = 0; rank < me.ranks; rank++) {
        while (me.boards[rank].meetings < meeting && !me.boards[rank].gone) {
            if (polling)
                OK(weir_poll(me.endpoint, NULL, 0));
            else
                usleep(200);
        }
    }
}

/* The thread sanitizer sees no order that passes through another process, but sees any call's. */
static void sync_with_service_thread(void)
{
    counter("service_runs");
}

void meet(void)
{
    sync_with_service_thread();
    meet_by(true);
    sync_with_service_thread();
}

void meet_absent(void)
{
    meet_by(false);
}

void die(void)
{
    me.boards[me.rank].gone = true;
    kill(getpid(), SIGKILL);
    abort();
}

void leave(void)
{
    OK(weir_close(me.endpoint));
    me.boards[me.rank].gone = true;
    exit(0);
}

void join(weir_window *window, const uint32_t *group, uint32_t count)
{
    char descriptors[MOST_RANKS][WEIR_DESCRIPTOR_SIZE];
    if (window)
        OK(weir_window_describe(window, me.boards[me.rank].descriptor));
    meet();
    for (uint32_t i = 0; i < count; i++)
        memcpy(descriptors[i], me.boards[group ? group[i] : i].descriptor, WEIR_DESCRIPTOR_SIZE);
    meet();
    if (window)
        OK(weir_window_join(window, descriptors, count));
}

weir_window *shared_window(size_t length, void **base)
{
    weir_window *window;
    OK(weir_window_allocate(me.endpoint, length, 0, base, &window));
    join(window, NULL, me.ranks);
    return window;
}

uint64_t counter(const char *name)
{
    uint64_t value;
    OK(weir_counter(me.endpoint, name, &value));
    return value;
}

struct weir_completion next_completion(void)
{
    struct weir_completion completion = {.size = sizeof completion};
    int count = 0;
    while (!count)
        count = weir_poll(me.endpoint, &completion, 1);
    EXPECT(count, 1);
    return completion;
}

void fill(void *bytes, size_t length, uint64_t value)
{
    for (size_t at = 0; at < length; at += sizeof value, value += STRIDE)
        memcpy((char *)bytes + at, &value, smaller(sizeof value, length - at));
}

bool holds(const void *bytes, size_t length, uint64_t value)
{
    for (size_t at = 0; at < length; at += sizeof value, value += STRIDE)
        if (memcmp((const char *)bytes + at, &value, smaller(sizeof value, length - at)) != 0)
            return false;
    return true;
}

static _Noreturn void be_rank(const struct job *job, uint32_t rank)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test in this process */
    me.rank = rank;
    if (job->prepare)
        job->prepare();
    char settings[256];
    snprintf(settings, sizeof settings, "%s%s%s", job->settings[rank % job->settings_count],
             job->extra ? "," : "", job->extra ? job->extra : "");
    OK(weir_open(&(struct weir_options){sizeof(struct weir_options), job->open_flags, settings},
                 &me.endpoint));
    OK(weir_address(me.endpoint, me.boards[rank].address));
    meet_absent();
    for (uint32_t other = 0; other < me.ranks; other++) {
        weir_peer peer;
        OK(weir_peer_add(me.endpoint, me.boards[other].address, &peer));
        EXPECT(peer, other);
    }
    meet_absent();
    job->run();
    meet();
    leave();
}

/* Reaps the ranks that end, until one ends badly or the time is up. */
static bool all_end_well(pid_t *pids)
{
    const uint64_t deadline = now_ns() + LONGEST_JOB_NS;
    for (uint32_t left = me.ranks, rank = 0; left; rank = (rank + 1) % me.ranks) {
        int status;
        if (!rank && (usleep(3000), now_ns() > deadline)) {
            fprintf(stderr, "%u of %u ranks hang\n", left, me.ranks);
            return false;
        }
        if (!pids[rank] || waitpid(pids[rank], &status, WNOHANG) <= 0)
            continue;
        pids[rank] = 0;
        left--;
        if (status && !(WIFSIGNALED(status) && me.boards[rank].gone)) {
            fprintf(stderr, "rank %u ended with status %#x\n", rank, (unsigned)status);
            return false;
        }
    }
    return true;
}

bool job_run(const struct job *job)
{
    pid_t pids[MOST_RANKS] = {0};
    const size_t size = job->ranks * sizeof *me.boards;
    me.ranks = job->ranks;
    me.boards = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(me.boards != MAP_FAILED && job->ranks <= MOST_RANKS);
    fflush(NULL);
    for (uint32_t rank = 0; rank < job->ranks; rank++) {
        REQUIRE((pids[rank] = fork()) >= 0);
        if (!pids[rank])
            be_rank(job, rank);
    }
    const bool well = all_end_well(pids);
    for (uint32_t rank = 0; rank < job->ranks; rank++)
        if (pids[rank] && kill(pids[rank], SIGKILL) == 0)
            waitpid(pids[rank], NULL, 0);
    munmap(me.boards, size);
    return well;
}
