/* Where settings come from: the defaults, the file, the environment and the caller. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/settings/parse.h"
#include "host/settings/settings.h"

enum { LINE_SIZE = 2 * SETTING_TEXT_SIZE, SOURCE_SIZE = 256 };

static const char DEFAULT_FILE[] = "/etc/weir.conf";
static const char EXPORT[] = "export "; /* as `weir env` prints a variable */
static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
/* WEIR_* variables that are not settings: Weir's own, and those that module files often define. */
static const char OTHER_VARIABLES[] = "conf|collector|private_dpu|root|home|dir|prefix|version";

/* A slip is reported by the first load of a process only. It orders nothing. */
static atomic_flag slips_reported = ATOMIC_FLAG_INIT;

struct loading {
    struct settings *settings;
    bool report_slips;
};

const char *settings_file(void)
{
    const char *named = secure_getenv("WEIR_CONF");
    return named && *named ? named : DEFAULT_FILE;
}

static size_t prefix_length(const char *name)
{
    if (strncmp(name, "WEIR_", 5) == 0)
        return 5;
    return strncmp(name, "FI_WEIR_", 8) == 0 ? 8 : 0;
}

static bool says_something(const struct setting *row, const char *value)
{
    return *value || row->kind == SETTING_TEXT;
}

/* Applies "name = value". Returns WEIR_ENOTFOUND, with a description, for an unknown name. */
static int apply_pair(struct settings *settings, char *pair, const char *place)
{
    char *value = strchr(pair, '=');
    if (!value)
        return FAIL(WEIR_EINVAL, "%s: expected name=value, not \"%.60s\"", place, pair);
    *value++ = '\0';
    const char *name = parse_trim(pair);
    if (strncmp(name, EXPORT, strlen(EXPORT)) == 0)
        name += strlen(EXPORT) + parse_space(name + strlen(EXPORT));
    name += prefix_length(name);
    const struct setting *row = setting_find(name, strlen(name));
    if (!row)
        return FAIL(WEIR_ENOTFOUND, "%s: there is no setting \"%.60s\"; the nearest is %s", place,
                    name, setting_nearest(name, strlen(name))->name);

    value = parse_trim(value);
    size_t length = strlen(value);
    if (length >= 2 && (*value == '"' || *value == '\'') && value[length - 1] == *value) {
        value[length - 1] = '\0';
        value++;
    }
    if (!says_something(row, value))
        return WEIR_OK;
    char source[2 * SOURCE_SIZE];
    snprintf(source, sizeof source, "%s: %s", place, row->name);
    return setting_assign(settings, row, value, source);
}

/* A comment starts at a # that begins a word outside quotes. */
static void cut_comment(char *line)
{
    char quote = '\0';
    for (char *at = line; *at; at++) {
        const size_t space = parse_space(at);
        const bool begins_word = at == line || space > 0;
        if (!*(at += space))
            return;
        if (quote) {
            if (*at == quote)
                quote = '\0';
        } else if ((*at == '"' || *at == '\'') && (begins_word || at[-1] == '=')) {
            quote = *at;
        } else if (*at == '#' && begins_word) {
            *at = '\0';
            return;
        }
    }
}

static int apply_line(const struct loading *loading, char *line, const char *place)
{
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    cut_comment(line);
    line = parse_trim(line);
    int status = *line ? apply_pair(loading->settings, line, place) : WEIR_OK;
    if (status != WEIR_ENOTFOUND)
        return status;
    /* One file serves every version on the host, so a name from a newer one is no error. */
    if (loading->report_slips)
        log_line(WEIR_LOG_WARNING, "%s", weir_last_error());
    return WEIR_OK;
}

static int unreadable(const char *path)
{
    if (errno == EMFILE)
        return FAIL(WEIR_ELIMIT, "cannot open the settings file %.200s: %m; raise `ulimit -n`",
                    path);
    return FAIL(WEIR_EINVAL, "cannot read the settings file %.200s: %m; WEIR_CONF names another",
                path);
}

/* A line ends in LF, CR or both. False if it is too long, or holds a zero as UTF-16 does. */
static bool read_line(FILE *file, char line[LINE_SIZE])
{
    size_t length = 0;
    int byte;
    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (!byte || length == LINE_SIZE - 2)
            return false;
        line[length++] = (char)byte;
    }
    line[length] = '\0';
    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    return true;
}

static int load_file(const struct loading *loading)
{
    const char *path = settings_file();
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT && path == DEFAULT_FILE ? WEIR_OK : unreadable(path);
    int status = WEIR_OK;
    char line[LINE_SIZE];
    for (unsigned number = 1; status == WEIR_OK && !feof(file) && !ferror(file); number++) {
        char place[SOURCE_SIZE];
        snprintf(place, sizeof place, "%.160s, line %u", path, number);
        if (!read_line(file, line))
            status = FAIL(WEIR_EINVAL, "%s: expected UTF-8 text in lines of under %d bytes", place,
                          LINE_SIZE - 1);
        else
            status = apply_line(loading, line, place);
    }
    if (status == WEIR_OK && ferror(file))
        status = unreadable(path);
    fclose(file);
    return status;
}

const char *setting_from_variable(const struct setting *row, const char *name)
{
    const char *value = secure_getenv(name);
    return value && says_something(row, value) ? value : NULL;
}

static int load_variables(struct settings *settings, const char *prefix)
{
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        char name[SOURCE_SIZE];
        snprintf(name, sizeof name, "%s%.200s", prefix, setting_variable(row).text);
        const char *value = setting_from_variable(row, name);
        if (!value)
            continue;
        int status = setting_assign(settings, row, value, name);
        if (status < 0)
            return status;
    }
    return WEIR_OK;
}

static void report_unknown_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t prefix = prefix_length(*entry);
        if (prefix == 0)
            continue;
        char variable[SOURCE_SIZE];
        snprintf(variable, sizeof variable, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *name = variable + prefix;
        struct setting_text nearest = setting_variable(setting_nearest(name, strlen(name)));
        if (strcmp(name, nearest.text + strlen("WEIR_")) != 0 &&
            parse_choice(name, OTHER_VARIABLES) < 0)
            log_line(WEIR_LOG_WARNING, "%s is not a setting, and is ignored; the nearest is %s%s",
                     variable, *variable == 'F' ? "FI_" : "", nearest.text);
    }
}

static int load_overrides(struct settings *settings, const char *overrides)
{
    while (overrides && *overrides) {
        char pair[LINE_SIZE];
        size_t length = strcspn(overrides, ",");
        if (length >= sizeof pair)
            return FAIL(WEIR_EINVAL,
                        "weir_options.settings: a setting is too long; the limit is %d bytes",
                        LINE_SIZE - 1);
        snprintf(pair, sizeof pair, "%.*s", (int)length, overrides);
        overrides += length + (overrides[length] == ',');
        char *trimmed = parse_trim(pair);
        if (*trimmed && apply_pair(settings, trimmed, "weir_options.settings") < 0)
            return WEIR_EINVAL;
    }
    return WEIR_OK;
}

static int load_defaults(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        int status = setting_assign(settings, row, row->fallback, row->name);
        if (status < 0)
            return status;
    }
    memset(&settings->given, 0, sizeof settings->given);
    return WEIR_OK;
}

int settings_load(struct settings *settings, const char *overrides)
{
    struct loading loading = {settings, !atomic_flag_test_and_set(&slips_reported)};
    int status = load_defaults(settings);
    if (status == WEIR_OK)
        status = load_file(&loading);
    if (status == WEIR_OK)
        status = load_variables(settings, "FI_");
    if (status == WEIR_OK)
        status = load_variables(settings, "");
    if (status == WEIR_OK)
        status = load_overrides(settings, overrides);
    if (status == WEIR_OK && loading.report_slips && settings->log >= WEIR_LOG_WARNING)
        report_unknown_variables();
    return status;
}
