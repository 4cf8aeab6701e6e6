/* A weir-dpu of the test's own, at an abstract socket. */
#ifndef WEIR_TESTS_DPU_DAEMON_H
#define WEIR_TESTS_DPU_DAEMON_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <cmocka.h>
#include <weir.h>

#include "host/daemon/locate.h"

#define PATIENCE_NS (60 * SECOND)

/* Repeats `step` until the condition holds, and fails the test if that takes too long. */
#define AWAIT(condition, step)                                                                     \
    for (const uint64_t deadline = now_ns() + PATIENCE_NS; !(condition); pause_briefly(deadline))  \
    step

extern const char *daemon_program;
extern char daemon_place[64];
extern pid_t daemon_pid;

void pause_briefly(uint64_t deadline);

/* `options` are words with spaces between them. */
void daemon_start(const char *options);
uint64_t daemon_count(const char *name);
void daemon_await_count(const char *name, uint64_t value);
/* Waits for its end, and returns its status as from waitpid(). */
int daemon_await_end(void);
/* A fixture: it must still be running, and must stop cleanly. */
int daemon_stop(void **state);

/* An endpoint of the library that asks for this daemon. */
int daemon_open(const char *settings, weir_endpoint **endpoint);

void assert_says(const char *text, const char *part);

int run_client_tests(void);
int run_life_tests(void);

#endif
