/*
 * Runs one function on several ranks, each a process (or a thread) with an endpoint of its own.
 * Addresses and barriers go through plain shared memory, so they depend on nothing under test.
 */
#ifndef WEIR_TESTS_CONFORMANCE_JOB_H
#define WEIR_TESTS_CONFORMANCE_JOB_H

#include <stdbool.h>
#include <sys/types.h>
#include <weir.h>

#include "host/base/base.h"
#include "tests/support/seed.h"

enum { MOST_RANKS = 64, DEFAULT_CAPACITY = -1, KIB = 1024, MIB = 1024 * 1024 };

struct rank {
    int index, count;
    weir_endpoint *endpoint;     /* closed at the end, unless the scenario has cleared this */
    weir_peer peers[MOST_RANKS]; /* WEIR_ANY_PEER for a rank that could not open */
    uint64_t random;
    const struct job *job;
    struct board *board;
};

enum scenario_flags {
    THREAD_SAFE = 1,
    PROCESSES_ONLY = 2, /* it kills, forks or measures its process */
    OPENS_ITSELF = 4,   /* the scenario calls rank_open() */
    ONLY_BY_NAME = 8,
    NOT_OVER_RDMA = 16,
    NOT_ON_MODEL = 32, /* of the card */
    ONE_CAPACITY = 64, /* it is slow, and no capacity changes it: only the last is run */
};

struct scenario {
    const char *name;
    void (*run)(struct rank *rank);
    int ranks;
    unsigned flags;
    const char *settings;
};

struct job {
    const struct scenario *scenario;
    int capacity; /* of both lists */
    bool in_threads;
    unsigned divisor; /* shrinks the counts, for slow machines; zero is one */
    unsigned seconds; /* until the job counts as hung; zero gives the default */
    uint64_t seed;
    void *argument;
};

enum verdict { JOB_PASSED, JOB_FAILED, JOB_SKIPPED };

enum verdict job_run(const struct job *job);

/* Each ends the whole job. */
__attribute__((noreturn, format(printf, 3, 4))) void rank_fail(const char *file, int line,
                                                               const char *format, ...);
/* Only for what this machine cannot do. Where a scenario makes no sense, see the flags. */
__attribute__((noreturn)) void rank_skip(const char *reason);

#define CHECK(condition, ...) ((condition) ? (void)0 : rank_fail(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_THAT(condition) CHECK(condition, "%s is false", #condition)
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define CHECK_OK(call) CHECK_EQUAL(call, 0)

static inline void check_equal(long long actual, long long expected, const char *text,
                               const char *file, int line)
{
    if (actual != expected)
        rank_fail(file, line, "%s is %lld, not %lld (last error: %s)", text, actual, expected,
                  weir_last_error());
}

/* Opens the endpoint, and adds every rank that opens one. Returns the first error. */
int rank_open(struct rank *rank);
void rank_close(struct rank *rank);

/* A barrier among the ranks that have not left. The first polls; the second makes no call. */
void meet(struct rank *rank);
void meet_idly(struct rank *rank);

/* Nobody waits for this rank any more, and its death by SIGKILL is no failure. */
void rank_leave(struct rank *rank);
__attribute__((noreturn)) void rank_die(struct rank *rank);
pid_t rank_process(const struct rank *rank, int index);

/* `count` over the job's divisor, and at least one. */
size_t scaled(const struct rank *rank, size_t count);

/* Whether the variable WEIR_`name` has this value; `fallback` is the default. */
bool setting_is(const char *name, const char *value, const char *fallback);

/* Zeroed memory, or the job fails. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);

/* Zeroed memory that later children share, or the job fails. */
void *allocate_shared(size_t size);

size_t resident_bytes(void);

#endif
