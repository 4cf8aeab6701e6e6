/* A folder for one test's trace. */
#ifndef WEIR_TESTS_TRACE_SCRATCH_H
#define WEIR_TESTS_TRACE_SCRATCH_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/trace/folder.h"
#include "host/trace/trace.h"

extern struct settings scratch; /* `trace` names the folder */
extern char scratch_log[4096];  /* every warning so far */

int scratch_setup(void **state);
int scratch_teardown(void **state);

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

/* Opens a trace as this rank of four, in the job of that number. */
struct trace *scratch_trace(int job, int rank);

/* Opens a file of the folder to read and write, and makes it if need be. */
int scratch_file(const char *name);

void scratch_warn(void *context, const char *text);

/* Reads rank 0's events, of which there are fewer than `most`. */
size_t scratch_read(struct trace_event *events, size_t most, enum trace_ending expected);

#endif
