/* Runs a function in several processes, its ranks, each with an endpoint that knows the others. */
#ifndef WEIR_TESTS_RMA_JOB_H
#define WEIR_TESTS_RMA_JOB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <weir_rma.h>

#include "host/base/base.h"

enum { MOST_RANKS = 64 };
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct job {
    void (*run)(void);
    uint32_t ranks;
    /* Each rank takes the next of these for weir_open(), and `extra` after it. */
    char *const *settings;
    size_t settings_count;
    const char *extra;
    void (*prepare)(void); /* before the endpoint opens; may be NULL */
    uint64_t open_flags;
};

/* What a rank tells the others behind Weir's back. A meeting orders the plain fields. */
struct board {
    char address[WEIR_ADDRESS_SIZE];
    char descriptor[WEIR_DESCRIPTOR_SIZE];
    uint64_t key, place;
    _Atomic uint64_t value; /* sequentially consistent, as are the next two */
    _Atomic unsigned meetings;
    _Atomic bool gone; /* it meets nobody any more */
};

/* A rank's index is also its weir_peer. */
extern struct me {
    uint32_t rank, ranks;
    weir_endpoint *endpoint;
    struct board *boards;
} me;

/* True if every rank ended well, and in time. */
bool job_run(const struct job *job);

_Noreturn void job_fail(const char *file, int line, const char *what, long long got);
void job_expect(const char *file, int line, const char *what, long long got, long long wanted);

#define REQUIRE(condition) ((condition) ? (void)0 : job_fail(__FILE__, __LINE__, #condition, 0))
#define EXPECT(got, wanted)                                                                        \
    job_expect(__FILE__, __LINE__, #got " == " #wanted, (long long)(got), (long long)(wanted))
#define OK(call) EXPECT(call, WEIR_OK)

/* A barrier. The first polls while it waits, and the second makes no call. */
void meet(void);
void meet_absent(void);
/* End this rank early: by SIGKILL, or by weir_close(). */
_Noreturn void die(void);
_Noreturn void leave(void);

/* All ranks call it. Those in `group`, or all if that is NULL, join their windows in its order. */
void join(weir_window *window, const uint32_t *group, uint32_t count);
weir_window *shared_window(size_t length, void **base);

uint64_t counter(const char *name);
struct weir_completion next_completion(void);

/* Words that count on from `value`. A last part of a word is cut short. */
void fill(void *bytes, size_t length, uint64_t value);
bool holds(const void *bytes, size_t length, uint64_t value);

#endif
