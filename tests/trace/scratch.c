#include "tests/trace/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

struct settings scratch;
char scratch_log[4096];

void scratch_warn(void *context, const char *text)
{
    (void)context;
    const size_t used = strlen(scratch_log);
    snprintf(scratch_log + used, sizeof scratch_log - used, "%s\n", text);
}

static void on_log(void *context, int level, const char *text)
{
    (void)level;
    scratch_warn(context, text);
}

int scratch_setup(void **state)
{
    (void)state;
    scratch = (struct settings){.trace = "/tmp/weir-trace-XXXXXX"};
    *scratch_log = '\0';
    weir_set_log(on_log, NULL);
    return !mkdtemp(scratch.trace);
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int scratch_teardown(void **state)
{
    (void)state;
    return nftw(scratch.trace, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, 1);
}

struct trace *scratch_trace(int job, int rank)
{
    set_number("SLURM_JOB_ID", job);
    set_number("SLURM_STEP_ID", 0);
    set_number("SLURM_PROCID", rank);
    set_number("SLURM_NTASKS", 4);
    return trace_open(&scratch, (uint64_t)rank + 1);
}

int scratch_file(const char *name)
{
    char path[2 * SETTING_TEXT_SIZE];
    snprintf(path, sizeof path, "%s/%s", scratch.trace, name);
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    assert_true(file >= 0);
    return file;
}

size_t scratch_read(struct trace_event *events, size_t most, enum trace_ending expected)
{
    static struct trace_reader reader;
    const int file = scratch_file("rank-0.0.trace");
    assert_int_equal(trace_reader_start(&reader, file), WEIR_OK);
    const size_t count = trace_read(&reader, events, most);
    assert_int_equal(reader.ending, expected);
    close(file);
    return count;
}
