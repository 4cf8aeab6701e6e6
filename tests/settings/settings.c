#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/settings/parse.h"
#include "host/settings/settings.h"
#include "tests/support/seed.h"

static struct settings settings;
static int conf_file;
static char logged[4096];

static void keep_log(void *context, int level, const char *text)
{
    (void)context;
    assert_int_equal(level, WEIR_LOG_WARNING);
    snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", text);
}

static int start_clean(void **state)
{
    (void)state;
    char path[32];
    conf_file = memfd_create("weir.conf", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", conf_file);
    return clearenv() | setenv("WEIR_CONF", path, 1);
}

static void write_conf(const char *text)
{
    assert_int_equal(ftruncate(conf_file, 0), 0);
    assert_int_equal(pwrite(conf_file, text, strlen(text), 0), strlen(text));
}

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void assert_refused(const char *overrides, const char *source, const char *remedy)
{
    assert_int_equal(settings_load(&settings, overrides), WEIR_EINVAL);
    assert_contains(weir_last_error(), source);
    assert_contains(weir_last_error(), remedy);
}

/* Comes first, since only a process's first load reports slips. */
static void slips_get_one_warning_with_the_nearest_name(void **state)
{
    (void)state;
    weir_set_log(keep_log, NULL);
    write_conf("\nunexpectd = 1\nposted = 7\n");
    setenv("WEIR_POTSED", "1", 1);
    setenv("FI_WEIR_EAGER", "1", 1);
    setenv("WEIR_stats", "1", 1);
    setenv("WEIR_ROOT", "/opt", 1);
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_int_equal(settings.posted, 7);
    assert_contains(logged,
                    "line 2: there is no setting \"unexpectd\"; the nearest is unexpected\n");
    assert_contains(logged,
                    "WEIR_POTSED is not a setting, and is ignored; the nearest is WEIR_POSTED");
    assert_contains(logged, "the nearest is FI_WEIR_EAGER_LIMIT");
    assert_contains(logged, "the nearest is WEIR_STATS");
    assert_null(strstr(logged, "WEIR_ROOT"));
    assert_null(strstr(logged, "WEIR_CONF"));
    *logged = '\0';
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_string_equal(logged, "");
}

static void auto_undoes_a_weaker_source_where_it_is_the_default(void **state)
{
    (void)state;
    const struct setting *row = setting_find("gid_index", strlen("gid_index"));
    write_conf("gid_index = 0\n");
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_string_equal(setting_value(&settings, row).text, "0");
    assert_int_equal(settings.helper_core, SETTING_AUTO);
    assert_int_equal(settings_load(&settings, "gid_index=Auto"), WEIR_OK);
    assert_string_equal(setting_value(&settings, row).text, "auto");
    assert_refused("device_port=0", "device_port", "from 1 to 255, or auto");
    assert_refused("gid_index=18446744073709551615", "gid_index", "from 0 to 255, or auto");
    assert_refused("posted=auto", "posted", "a whole number");
}

static void numbers_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const char *const same[] = {"4096", "04096",      "4k",      "4K",        "4kb",
                                       "4KB",  "4KiB",       "4Ki",     "4 KiB",     "4096B",
                                       "4.0k", "4\u00a0KiB", "3.9999k", ".0039063M", "0.00390625M"};
    static const char *const bad[] = {"",          "-1",
                                      "k",         "4x",
                                      "4kk",       "4 4",
                                      "0x",        "0x1k",
                                      "0x-1",      "0x10000000000000000",
                                      "1e3",       "1.5",
                                      "1.000",     "1,000",
                                      "0.0001k",   ".k",
                                      "1.2B",      "4.k",
                                      "4i",        "4KiBs",
                                      "16777216T", "18446744073709551616"};
    uint64_t number = 0;
    for (size_t i = 0; i < COUNT_OF(same); i++)
        if (!parse_number(same[i], &number) || number != 4096)
            fail_msg("%s is not 4096", same[i]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (parse_number(bad[i], &number))
            fail_msg("%s was accepted", bad[i]);
    assert_true(parse_number("0x800A", &number));
    assert_int_equal(number, 0x800a);
    assert_true(parse_number("1.5G", &number));
    assert_int_equal(number, UINT64_C(3) << 29);
    assert_true(parse_number("1.2GB", &number));
    assert_int_equal(number, 1288490189);
    assert_true(parse_number("1.23456789012T", &number));
    assert_int_equal(number, 1357421750466);
}

static void words_ignore_case_and_spaces(void **state)
{
    (void)state;
    setenv("WEIR_SINGLE_COPY", " OFF\t", 1);
    setenv("WEIR_TRANSPORT", "Shm\r", 1);
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_false(settings.single_copy);
    assert_int_equal(settings.transport, CHOOSE_SHM);
    assert_int_equal(settings_load(&settings, " Single-Copy = Yes ,, "), WEIR_OK);
    assert_true(settings.single_copy);
}

static void each_source_outranks_the_one_before(void **state)
{
    (void)state;
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_true(settings.posted == 1024 && !settings.given.posted);
    write_conf("posted=1\nstats=old.json");
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_true(settings.posted == 1 && settings.given.posted && !settings.given.unexpected);
    setenv("FI_WEIR_POSTED", "2", 1);
    setenv("WEIR_POSTED", "", 1);
    setenv("WEIR_STATS", "", 1);
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_int_equal(settings.posted, 2);
    assert_string_equal(settings.stats, "");
    setenv("WEIR_POSTED", "3", 1);
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_int_equal(settings.posted, 3);
    assert_int_equal(settings_load(&settings, "unexpected=9,posted=0"), WEIR_OK);
    assert_true(settings.posted == 0 && settings.unexpected == 9);
}

static void a_file_from_another_system_is_read(void **state)
{
    (void)state;
    write_conf("\xef\xbb\xbfposted = 4k # deep\r\n\r\n# note\r\n\tWEIR_UNEXPECTED='2'\r\n"
               "stats = \"a #1.json\"  # quoted\r\n");
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_true(settings.posted == 4096 && settings.unexpected == 2);
    assert_string_equal(settings.stats, "a #1.json");
    write_conf("# old\rposted = 5\rexport WEIR_UNEXPECTED=6\rposted =\r"
               "stats\u00a0=\u00a0voil\u00e0\u00a0# copied\r");
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    assert_true(settings.posted == 5 && settings.unexpected == 6);
    assert_string_equal(settings.stats, "voil\u00e0");
    write_conf("\r\n\r\n\rposted = x");
    assert_refused(NULL, "line 4", "a whole number");
}

static void assert_is_default(const char *name, const char *shown)
{
    static struct settings defaults;
    const struct setting *row = setting_find(name, strlen(name));
    char pair[256];
    assert_non_null(row);
    snprintf(pair, sizeof pair, "%s = %s", name, shown);
    write_conf("");
    assert_int_equal(settings_load(&defaults, NULL), WEIR_OK);
    for (int source = 0; source < 3; source++) {
        write_conf(source == 0 ? pair : "");
        if (source == 1)
            setenv(setting_variable(row).text, shown, 1);
        if (settings_load(&settings, source == 2 ? pair : NULL) != WEIR_OK ||
            strcmp(setting_value(&settings, row).text, setting_value(&defaults, row).text) != 0)
            fail_msg("%s is not the default", pair);
        unsetenv(setting_variable(row).text);
    }
}

static void the_defaults_in_the_manual_can_be_typed(void **state)
{
    (void)state;
    FILE *manual = fopen(MANUAL, "r");
    size_t count = 0;
    assert_non_null(manual);
    for (char line[1024], name[64], shown[64]; fgets(line, sizeof line, manual);) {
        if (sscanf(line, "| `%63[a-z_]` | %*[^|]| %63s |", name, shown) == 2) {
            assert_is_default(name, shown);
            count++;
        }
    }
    fclose(manual);
    assert_int_equal(count, settings_row_count);
}

static void a_text_is_cleared_by_the_words_for_none(void **state)
{
    (void)state;
    for (size_t i = 0; i < settings_row_count; i++) {
        if (settings_rows[i].kind != SETTING_TEXT)
            continue;
        assert_is_default(settings_rows[i].name, "-");
        assert_is_default(settings_rows[i].name, "Off");
    }
    assert_is_default("device", "auto");
    write_conf("trace = somewhere\ndevice = mlx5_0");
    assert_int_equal(settings_load(&settings, "trace=./none,device=NONE,stats=auto"), WEIR_OK);
    assert_string_equal(settings.trace, "./none");
    assert_string_equal(settings.device, "");
    assert_string_equal(settings.stats, "auto");
}

static void errors_name_the_source_and_what_is_allowed(void **state)
{
    (void)state;
    assert_refused("posted=-1", "posted: \"-1\"", "a whole number from 0 to ");
    assert_refused("postd=1", "\"postd\"", "the nearest is posted");
    assert_refused("posted", "weir_options.settings", "name=value");
    setenv("WEIR_LOG", "loud", 1);
    assert_refused(NULL, "WEIR_LOG: \"loud\"", "none|error|warning|info");
    setenv("FI_WEIR_SINGLE_COPY", "maybe", 1);
    assert_refused(NULL, "FI_WEIR_SINGLE_COPY", "on|off");
    write_conf("\n\nunexpected_memory = lots\n");
    assert_refused(NULL, "line 3: unexpected_memory", "a size from 0 to ");
    char line[3 * SETTING_TEXT_SIZE] = "stats=";
    memset(line + 6, 'x', SETTING_TEXT_SIZE);
    write_conf(line);
    assert_refused(NULL, "line 1: stats", "too long");
    memset(line + 6, 'x', sizeof line - 7);
    write_conf(line);
    assert_refused(NULL, "line 1", "lines of under");
    write_conf("");
    unsetenv("FI_WEIR_SINGLE_COPY");
    unsetenv("WEIR_LOG");
    snprintf(line, sizeof line, "%*s", 2 * SETTING_TEXT_SIZE, "posted=10"); /* cut, it reads 1 */
    assert_refused(line, "weir_options.settings", "too long");
    setenv("WEIR_CONF", "/nowhere/weir.conf", 1);
    assert_refused(NULL, "/nowhere/weir.conf", "No such file");
    setenv("WEIR_CONF", "/", 1);
    assert_refused(NULL, "settings file /", "Is a directory");
}

static int assign_number(const struct setting *row, uint64_t number)
{
    char text[32];
    format_size(text, sizeof text, number);
    return setting_assign(&settings, row, text, "test");
}

static void every_row_keeps_its_limits_and_reads_what_it_shows(void **state)
{
    (void)state;
    assert_int_equal(settings_load(&settings, NULL), WEIR_OK);
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        struct setting_text shown = setting_value(&settings, row);
        if (row->kind == SETTING_NUMBER || row->kind == SETTING_SIZE) {
            assert_int_equal(assign_number(row, row->least), WEIR_OK);
            assert_int_equal(assign_number(row, row->most), WEIR_OK);
            assert_true(row->least == 0 || assign_number(row, row->least - 1) < 0);
            assert_true(row->most == UINT64_MAX || assign_number(row, row->most + 1) < 0);
        }
        assert_int_equal(setting_assign(&settings, row, shown.text, "test"), WEIR_OK);
        assert_string_equal(setting_value(&settings, row).text, shown.text);
        assert_true(setting_given(&settings, row));
    }
}

static void random_text_is_accepted_or_refused(void **state)
{
    (void)state;
    static const char *const pieces[] = {"posted", "stats", "log", "=", "=",  ",", "\n",   "\"",
                                         "'",      "#",     " ",   "9", "1.", "k", "\xff", "WEIR_"};
    uint64_t random = test_seed();
    for (int round = 0; round < 2000; round++) {
        char text[256] = "";
        for (uint64_t count = random_below(&random, 12); count > 0; count--)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s",
                     pieces[random_below(&random, COUNT_OF(pieces))]);
        write_conf(round % 2 ? text : "");
        int status = settings_load(&settings, round % 2 ? NULL : text);
        assert_true(status == WEIR_OK || status == WEIR_EINVAL);
    }
}

int main(void)
{
    test_seed(); /* before the environment is cleared */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(slips_get_one_warning_with_the_nearest_name, start_clean),
        cmocka_unit_test_setup(numbers_are_read_as_people_type_them, start_clean),
        cmocka_unit_test_setup(words_ignore_case_and_spaces, start_clean),
        cmocka_unit_test_setup(auto_undoes_a_weaker_source_where_it_is_the_default, start_clean),
        cmocka_unit_test_setup(each_source_outranks_the_one_before, start_clean),
        cmocka_unit_test_setup(a_file_from_another_system_is_read, start_clean),
        cmocka_unit_test_setup(the_defaults_in_the_manual_can_be_typed, start_clean),
        cmocka_unit_test_setup(a_text_is_cleared_by_the_words_for_none, start_clean),
        cmocka_unit_test_setup(errors_name_the_source_and_what_is_allowed, start_clean),
        cmocka_unit_test_setup(every_row_keeps_its_limits_and_reads_what_it_shows, start_clean),
        cmocka_unit_test_setup(random_text_is_accepted_or_refused, start_clean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
