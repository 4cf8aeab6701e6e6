/* The RTL table as the engine uses it: through the loader and the plug-in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"
#include "rtl-model/loader.h"
#include "tests/support/seed.h"
#include "traffic.h"

static const uint32_t DEPTH = RTL_DEPTH;

static struct rtl_table *open_table(uint32_t capacity, const char *waveform)
{
    struct rtl_table *table;
    if (rtl_open(capacity, capacity, waveform, &table) < 0)
        fail_msg("%s", weir_last_error());
    return table;
}

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%.500s\"", part, text);
}

/* Interleaves both lists. Returns what went wrong, or NULL: other threads may not assert. */
static const char *lockstep(struct rtl_table *table, uint64_t seed, uint32_t steps)
{
    const struct match_list lists[] = {rtl_posted(table), rtl_unexpected(table)};
    struct traffic *traffic[] = {traffic_open(true, lists[0].capacity, random_next(&seed)),
                                 traffic_open(false, lists[1].capacity, random_next(&seed))};
    const char *fault = NULL;
    for (uint32_t i = 0; i < steps && !fault; i++) {
        const uint64_t side = random_below(&seed, 2);
        const struct step expected = traffic_next(traffic[side]);
        const struct step got = step_apply(lists[side], expected);
        if (!steps_agree(&expected, &got))
            fault = side ? "the unexpected lists differ" : "the posted lists differ";
    }
    for (int side = 0; side < 2; side++) {
        if (!fault && !traffic_was_thorough(traffic[side]))
            fault = "the traffic missed a case";
        traffic_close(traffic[side]);
    }
    return fault;
}

static void assert_no_fault(const char *fault)
{
    if (fault)
        fail_msg("%s", fault);
}

static void agrees_with_the_c_table(void **state)
{
    (void)state;
    const uint32_t capacities[] = {1, smaller(4, DEPTH), smaller(37, DEPTH), DEPTH};
    for (size_t i = 0; i < COUNT_OF(capacities); i++) {
        struct rtl_table *table = open_table(capacities[i], NULL);
        assert_no_fault(lockstep(table, test_seed() + i, 100000));
        rtl_close(table);
    }
}

/* The youngest entry is the worst case for a list that is walked. */
static void a_match_takes_two_cycles_however_full_the_list(void **state)
{
    (void)state;
    struct rtl_table *table = open_table(DEPTH, NULL);
    const struct match_list lists[] = {rtl_posted(table), rtl_unexpected(table)};
    assert_int_equal(rtl_cycles(table), 0);
    for (const struct match_list *list = lists; list < lists + COUNT_OF(lists); list++) {
        const uint64_t start = rtl_cycles(table);
        for (uint64_t i = 1; i <= DEPTH; i++)
            list->ops->insert(list->state, &(struct match_entry){i, 0, 1, i});
        assert_int_equal(rtl_cycles(table) - start, DEPTH);
        for (uint64_t i = DEPTH; i > 0; i--) {
            const uint64_t before = rtl_cycles(table);
            struct match_entry found;
            assert_true(list->ops->take(list->state, &(struct match_entry){i, 0, 1, 0}, &found));
            assert_int_equal(found.cookie, i);
            assert_int_equal(rtl_cycles(table) - before, 2);
        }
    }
    rtl_close(table);
}

static void takes_any_capacity_up_to_its_depth(void **state)
{
    (void)state;
    uint32_t depth;
    assert_int_equal(rtl_depth(&depth), WEIR_OK);
    assert_int_equal(depth, DEPTH);
    struct rtl_table *table;
    assert_int_equal(rtl_open(0, DEPTH, "", &table), WEIR_OK);
    assert_int_equal(rtl_posted(table).capacity, 0);
    assert_int_equal(rtl_unexpected(table).capacity, DEPTH);
    rtl_close(table);
    rtl_close(NULL);
}

static void refuses_more_by_name(void **state)
{
    (void)state;
    struct rtl_table *table;
    char expected[100];
    for (int side = 0; side < 2; side++) {
        assert_int_equal(rtl_open(DEPTH + !side, DEPTH + side, NULL, &table), WEIR_EINVAL);
        snprintf(expected, sizeof expected, "%s is %u, but the RTL model holds at most %u;",
                 side ? "unexpected" : "posted", DEPTH + 1, DEPTH);
        assert_contains(weir_last_error(), expected);
    }
}

static int count_files(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Runs first, since Verilator would start its threads with the first model. */
static void starts_no_thread_and_leaves_no_file_open(void **state)
{
    (void)state;
    const int threads = count_files("/proc/self/task");
    const int files = count_files("/proc/self/fd");
    struct rtl_table *table = open_table(2, "/dev/null");
    assert_no_fault(lockstep(table, test_seed(), 5000));
    assert_int_equal(count_files("/proc/self/task"), threads);
    rtl_close(table);
    assert_int_equal(count_files("/proc/self/fd"), files);
}

struct worker {
    pthread_t thread;
    uint64_t seed;
    struct rtl_table *table;
    const char *fault;
};

/* Uses and closes a table that another thread opened, and opens one for another to close. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    for (int round = 0; round < 4 && !worker->fault; round++) {
        worker->fault = lockstep(worker->table, worker->seed + round, 3000);
        rtl_close(worker->table);
        if (rtl_open(2, 2, round % 2 ? "/dev/null" : NULL, &worker->table) < 0)
            worker->fault = "rtl_open failed";
    }
    return NULL;
}

static void tables_are_independent_across_threads(void **state)
{
    (void)state;
    struct worker workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] =
            (struct worker){.seed = test_seed() + 100 * i, .table = open_table(2, "/dev/null")};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        pthread_join(workers[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        assert_no_fault(workers[i].fault);
        rtl_close(workers[i].table);
    }
}

static void a_waveform_shows_the_match(void **state)
{
    (void)state;
    const int file = memfd_create("waveform", 0);
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct rtl_table *table = open_table(2, path);
    const struct match_list list = rtl_posted(table);
    struct match_entry found;
    list.ops->insert(list.state, &(struct match_entry){7, 0, 1, 0xF0F0});
    assert_true(list.ops->take(list.state, &(struct match_entry){7, 0, 1, 0}, &found));
    rtl_close(table);

    static char text[1 << 20];
    assert_in_range(read(file, text, sizeof text), 1, sizeof text - 1);
    close(file);
    assert_contains(text, " posted_response_found ");
    assert_contains(text, " hits [");
    /* Two samples a cycle: the reset, the insert, and the search, whose last edge is at 7. */
    assert_contains(text, "\n#7\n");
    assert_contains(strstr(text, "\n#7\n"), "1111000011110000 ");
    assert_null(strstr(text, "\n#8\n"));
}

static void refuses_a_waveform_that_cannot_be_created(void **state)
{
    (void)state;
    struct rtl_table *table;
    assert_int_equal(rtl_open(1, 1, "/dev/null/weir.vcd", &table), WEIR_ESYSTEM);
    assert_contains(weir_last_error(), "/dev/null/weir.vcd: Not a directory");
}

static void count_warning(void *context, int level, const char *text)
{
    assert_int_equal(level, WEIR_LOG_WARNING);
    assert_contains(text, "/dev/full is cut short: No space left");
    ++*(int *)context;
}

static void a_full_disk_ends_only_the_waveform(void **state)
{
    (void)state;
    int warnings = 0;
    weir_set_log(count_warning, &warnings);
    struct rtl_table *table = open_table(2, "/dev/full");
    assert_no_fault(lockstep(table, test_seed(), 5000));
    rtl_close(table);
    weir_set_log(NULL, NULL);
    assert_int_equal(warnings, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(starts_no_thread_and_leaves_no_file_open),
        cmocka_unit_test(agrees_with_the_c_table),
        cmocka_unit_test(a_match_takes_two_cycles_however_full_the_list),
        cmocka_unit_test(takes_any_capacity_up_to_its_depth),
        cmocka_unit_test(refuses_more_by_name),
        cmocka_unit_test(tables_are_independent_across_threads),
        cmocka_unit_test(a_waveform_shows_the_match),
        cmocka_unit_test(refuses_a_waveform_that_cannot_be_created),
        cmocka_unit_test(a_full_disk_ends_only_the_waveform),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
