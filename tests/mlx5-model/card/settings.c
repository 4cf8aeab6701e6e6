#include "card.h"

#include <ctype.h>

struct settings settings_default(void)
{
#define DEFAULT(field, variable, value, ...) .field = (value),
    return (struct settings){.pkeys = {0xffff}, .pkey_count = 1, WHOLE_SETTINGS(DEFAULT)};
}

static bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && *value >= least && *value <= most;
}

static bool parse_real(const char *text, double most, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return *text && !*end && *value >= 0 && *value <= most;
}

static bool parse_pkeys(const char *text, struct settings *settings)
{
    settings->pkey_count = 0;
    for (char *end; settings->pkey_count < MAX_PKEYS; text = end + 1) {
        unsigned long key = strtoul(text, &end, 16);
        if (end == text || key > UINT16_MAX)
            return false;
        settings->pkeys[settings->pkey_count++] = (uint16_t)key;
        if (*end != ',')
            return !*end;
    }
    return false;
}

static const char *value_of(const char *assignment, const char *name)
{
    size_t length = strlen(name);
    return !strncmp(assignment, name, length) && assignment[length] == '=' ? assignment + length + 1
                                                                           : NULL;
}

static bool parse(struct settings *settings, const char *assignment)
{
#define TRY_WHOLE(field, variable, value, least, most)                                             \
    if (value_of(assignment, variable))                                                            \
        return parse_whole(value_of(assignment, variable), least, most, &settings->field);
#define TRY_REAL(field, variable, most)                                                            \
    if (value_of(assignment, variable))                                                            \
        return parse_real(value_of(assignment, variable), most, &settings->field);
    WHOLE_SETTINGS(TRY_WHOLE)
    REAL_SETTINGS(TRY_REAL)
#define TRY_QUIRK(name)                                                                            \
    if (!strcmp(assignment, "QUIRK=" #name))                                                       \
        return (settings->quirk = QUIRK_##name);
    QUIRKS(TRY_QUIRK)
    if (value_of(assignment, "PKEYS"))
        return parse_pkeys(value_of(assignment, "PKEYS"), settings);
    const char *link = value_of(assignment, "LINK");
    if (!link)
        return value_of(assignment, "DIR") || value_of(assignment, "COUNTS");
    settings->roce = !strcmp(link, "roce");
    return settings->roce || !strcmp(link, "infiniband");
}

bool settings_apply(struct settings *settings, const char *assignment)
{
    if (strncmp(assignment, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
        return true;
    if (parse(settings, assignment + strlen(VARIABLE_PREFIX)) &&
        !(settings->mtu & (settings->mtu - 1)) && syndrome_of_status(settings->fail_status))
        return true;
    fprintf(stderr, "mlx5-model: %s: unknown name or bad value; see docs/testing.md\n", assignment);
    return false;
}
