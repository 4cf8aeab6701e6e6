/* What is recorded reads back, however the recording ends. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/seed.h"
#include "tests/trace/scratch.h"

enum { COUNT = 300000 /* more than a window holds */ };

static struct trace_event events[COUNT + 1];

static void post_many(struct trace *trace, uint32_t count)
{
    for (uint32_t serial = 0; serial < count;)
        trace_post(trace, &(struct match_entry){.tag = serial % 3, .source = 1}, 8, &serial);
}

static struct trace_event record_one(struct trace *trace, uint64_t *random, uint32_t *posts)
{
    static const uint32_t kinds[] = {TRACE_POST, TRACE_ARRIVAL, TRACE_CLAIM, TRACE_CANCEL};
    const uint32_t kind = kinds[random_below(random, COUNT_OF(kinds))];
    struct trace_event event = {.kind = kind};
    event.key.tag = random_below(random, 4) ? random_below(random, 8) : random_next(random);
    event.key.source = random_below(random, 2) || kind == TRACE_ARRIVAL;
    event.key.ignore = kind != TRACE_ARRIVAL && random_below(random, 2) ? UINT64_MAX << 7 : 0;
    event.size_class = kind <= TRACE_ARRIVAL ? (uint32_t)random_below(random, 32) : 0;
    const size_t length = event.size_class == 31 ? SIZE_MAX : ((size_t)1 << event.size_class) - 1;
    const uint32_t earlier = (uint32_t)random_below(random, *posts + 1);
    if (kind == TRACE_POST)
        trace_post(trace, &event.key, length, posts);
    else if (kind == TRACE_ARRIVAL)
        trace_arrival(trace, event.key.source, event.key.tag, length);
    else if (kind == TRACE_CLAIM)
        trace_probe(trace, &event.key, true);
    else
        trace_cancel(trace, &event.key, earlier);
    event.key.cookie = kind == TRACE_CANCEL ? earlier : *posts;
    return event;
}

static void every_event_reads_back(void **state)
{
    (void)state;
    static struct trace_event wanted[COUNT];
    uint64_t random = test_seed();
    uint32_t posts = 0;
    struct trace *trace = scratch_trace(1, 0);
    for (size_t i = 0; i < COUNT; i++)
        wanted[i] = record_one(trace, &random, &posts);
    trace_close(trace);
    assert_int_equal(scratch_read(events, COUNT + 1, TRACE_WHOLE), COUNT);

    struct trace_header header;
    const int file = scratch_file("rank-0.0.trace");
    assert_int_equal(trace_read_header(file, &header), 0);
    close(file);
    assert_int_not_equal(header.source, 1);
    for (size_t i = 0; i < COUNT; i++) {
        wanted[i].key.source *= header.source;
        wanted[i].time = events[i].time;
        assert_memory_equal(&events[i], &wanted[i], sizeof *events);
    }
    assert_string_equal(scratch_log, "");
}

static void a_known_key_takes_four_bytes(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    post_many(trace, COUNT);
    trace_close(trace);
    const int file = scratch_file("rank-0.0.trace");
    assert_in_range(lseek(file, 0, SEEK_END), 4 * COUNT, 4 * COUNT + COUNT / 4);
    close(file);
}

static void a_pause_shows_within_a_stride(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    const uint64_t start = now_ns();
    post_many(trace, 1000);
    usleep(30000);
    post_many(trace, 1000 + TRACE_STRIDE);
    const uint64_t elapsed = now_ns() - start;
    trace_close(trace);
    scratch_read(events, COUNT, TRACE_WHOLE);
    assert_in_range(events[999 + TRACE_STRIDE].time - events[999].time, 29 * MILLISECOND,
                    elapsed + elapsed / 20);
}

static void spinning_on_probes_records_each_once(void **state)
{
    (void)state;
    struct trace *trace = scratch_trace(1, 0);
    for (int round = 0; round < 2; round++) {
        for (uint64_t i = 0; i < 1000; i++)
            trace_probe(trace, &(struct match_entry){.tag = i % 2}, false);
        trace_arrival(trace, 1, 0, 0);
    }
    trace_close(trace);
    assert_int_equal(scratch_read(events, COUNT, TRACE_WHOLE), 6);
    assert_int_equal(events[4].kind, TRACE_PROBE);
}

static void a_killed_process_leaves_its_events(void **state)
{
    (void)state;
    const pid_t child = fork();
    if (child == 0) {
        struct trace *trace = scratch_trace(1, 0);
        post_many(trace, COUNT);
        if (!trace->output.mapped)
            trace_flush(trace);
        raise(SIGKILL);
    }
    waitpid(child, NULL, 0);
    assert_int_equal(scratch_read(events, COUNT + 1, TRACE_CUT), COUNT);
}

static void a_file_size_limit_stops_the_trace_and_nothing_else(void **state)
{
    (void)state;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){200002, before.rlim_max});
    struct trace *trace = scratch_trace(1, 0);
    post_many(trace, COUNT);
    trace_close(trace);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_in_range(scratch_read(events, COUNT, TRACE_CUT), 45000, 50000);
    assert_non_null(strstr(scratch_log, "stops here, and the job goes on: File too large"));
    assert_string_equal(strchr(scratch_log, '\n'), "\n");
}

static void a_private_window_is_written_when_full_or_flushed(void **state)
{
    (void)state;
    static uint32_t words[COUNT];
    struct output output;
    const int file = scratch_file("words");
    output_open(&output, dup(file), false);
    for (uint32_t i = 0; i < COUNT; i++) {
        output_put(&output, i);
        if (i % 40000 == 7) {
            output_flush(&output);
            assert_int_equal(lseek(file, 0, SEEK_END), 4 * (i + 1));
        }
    }
    output_close(&output);
    assert_int_equal(pread(file, words, sizeof words, 0), sizeof words);
    for (uint32_t i = 0; i < COUNT; i++)
        assert_int_equal(words[i], i);
    close(file);
}

static void another_job_is_not_recorded_into_the_folder(void **state)
{
    (void)state;
    trace_close(scratch_trace(1, 0));
    struct trace *second = scratch_trace(1, 0);
    assert_non_null(strstr(second->path, "rank-0.1.trace"));
    trace_close(second);
    assert_null(scratch_trace(2, 0));
    assert_non_null(strstr(scratch_log, "holds the trace of another job"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_event_reads_back),
        SCRATCH_TEST(a_known_key_takes_four_bytes),
        SCRATCH_TEST(a_pause_shows_within_a_stride),
        SCRATCH_TEST(spinning_on_probes_records_each_once),
        SCRATCH_TEST(a_killed_process_leaves_its_events),
        SCRATCH_TEST(a_file_size_limit_stops_the_trace_and_nothing_else),
        SCRATCH_TEST(a_private_window_is_written_when_full_or_flushed),
        SCRATCH_TEST(another_job_is_not_recorded_into_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
