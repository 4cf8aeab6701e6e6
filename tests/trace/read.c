/* The reader, on files and folders that are not as the recorder left them. */
#include <string.h>
#include <unistd.h>
#include <weir.h>

#include "host/trace/printable.h"
#include "tests/trace/scratch.h"

enum { COUNT = 40 };

static struct trace_event events[COUNT + 1];

static int record_some(void)
{
    struct trace *trace = scratch_trace(1, 0);
    for (uint32_t serial = 0; serial < COUNT;)
        trace_post(trace, &(struct match_entry){.tag = serial / 2, .ignore = 64}, 8, &serial);
    trace_close(trace);
    return scratch_file("rank-0.0.trace");
}

static void a_cut_at_any_byte_leaves_a_prefix(void **state)
{
    (void)state;
    const int file = record_some();
    size_t last = COUNT;
    for (off_t size = lseek(file, 0, SEEK_END) - 1; size >= (off_t)sizeof(struct trace_header);
         size--) {
        assert_int_equal(ftruncate(file, size), 0);
        const size_t count = scratch_read(events, COUNT + 1, TRACE_CUT);
        assert_true(count == last || count + 1 == last);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(events[i].key.tag, i / 2);
        last = count;
    }
    assert_int_equal(last, 0);
    close(file);
}

/* Puts words in the place of the one that closes the trace. */
static void end_with(const uint32_t *words, size_t bytes)
{
    const int file = record_some();
    assert_int_equal(pwrite(file, words, bytes, lseek(file, -4, SEEK_END)), bytes);
    close(file);
}

static void an_unknown_control_record_is_skipped(void **state)
{
    (void)state;
    const uint32_t words[] = {77 << TRACE_SLOT_SHIFT | 2 << TRACE_SIZE_SHIFT, 0, TRACE_POST,
                              TRACE_CLOSED << TRACE_SLOT_SHIFT};
    end_with(words, sizeof words);
    assert_int_equal(scratch_read(events, COUNT + 1, TRACE_WHOLE), COUNT);
}

static void an_arrival_from_nobody_is_damage(void **state)
{
    (void)state;
    end_with(&(uint32_t){TRACE_ARRIVAL}, 4);
    assert_int_equal(scratch_read(events, COUNT + 1, TRACE_DAMAGED), COUNT);
}

/* The two count from different places, so each wraps where the other does not. */
static void a_cancel_finds_its_receive_when_serials_wrap(void **state)
{
    (void)state;
    static struct trace_reader reader;
    uint32_t serials[8];
    struct trace *trace = scratch_trace(1, 0);
    trace->posts = UINT32_MAX - 2;
    for (uint64_t i = 0; i < 2 * COUNT_OF(serials); i++) {
        const struct match_entry key = {.tag = i % COUNT_OF(serials)};
        if (i < COUNT_OF(serials))
            trace_post(trace, &key, 8, &serials[i]);
        else
            trace_cancel(trace, &key, serials[key.tag]);
    }
    trace_close(trace);
    const int file = scratch_file("rank-0.0.trace");
    assert_int_equal(trace_reader_start(&reader, file), WEIR_OK);
    reader.posts = UINT32_MAX - 5;
    assert_int_equal(trace_read(&reader, events, COUNT), 2 * COUNT_OF(serials));
    for (size_t i = 0; i < COUNT_OF(serials); i++) {
        assert_int_equal(events[i].key.cookie, (uint32_t)(UINT32_MAX - 4 + i));
        assert_int_equal(events[COUNT_OF(serials) + i].key.cookie, events[i].key.cookie);
    }
    close(file);
}

static void assert_opens(int status, const char *text)
{
    struct trace_folder folder;
    assert_int_equal(trace_folder_open(&folder, scratch.trace, scratch_warn, NULL), status);
    trace_folder_close(&folder);
    if (!strstr(status ? weir_last_error() : scratch_log, text))
        fail_msg("no \"%s\" in: %s%s", text, scratch_log, weir_last_error());
}

static void a_folder_names_its_fault(void **state)
{
    (void)state;
    assert_opens(WEIR_ENOTFOUND, "is empty");
    int file = scratch_file("notes.trace");
    assert_int_equal(write(file, "no trace at all", 15), 15);
    close(file);
    assert_opens(WEIR_ENOTFOUND, "holds no trace");
    file = record_some();
    assert_opens(WEIR_OK, "notes.trace is not a Weir trace");
    assert_opens(WEIR_OK, "ranks 1-3 of 4 are missing");
    trace_close(scratch_trace(1, 2));
    assert_opens(WEIR_OK, "ranks 1, 3 of 4 are missing");
    trace_close(scratch_trace(2, 1));
    assert_opens(WEIR_EINVAL, "mixes the traces of different jobs");
    assert_int_equal(pwrite(file, "\2", 1, offsetof(struct trace_header, format)), 1);
    assert_opens(WEIR_EVERSION, "version 2, which is newer");
    close(file);
}

static void names_keep_only_printable_text(void **state)
{
    (void)state;
    char name[] = "d\303\251j\303\240\033[2J\302\233\377\355\240\200\300\200\342\202X";
    make_printable(name, sizeof name - 1);
    assert_string_equal(name, "d\303\251j\303\240?[2J??????????");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_cut_at_any_byte_leaves_a_prefix),
        SCRATCH_TEST(an_unknown_control_record_is_skipped),
        SCRATCH_TEST(an_arrival_from_nobody_is_damage),
        SCRATCH_TEST(a_cancel_finds_its_receive_when_serials_wrap),
        SCRATCH_TEST(a_folder_names_its_fault),
        cmocka_unit_test(names_keep_only_printable_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
