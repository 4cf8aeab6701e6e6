/* The self-test on cards that break one assumption each: it must name that one, and no other. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/selftest/parts.h"

struct oddity {
    const char *setting, *value; /* of the model */
    const char *finding;         /* how its line begins */
    bool spreads;                /* other checks may notice it too */
};

typedef void group(const struct rdma_config *config, const char *subject,
                   struct findings *findings);

static char lines[8192];

static void collect(void *context, const char *text)
{
    (void)context;
    const size_t used = strlen(lines);
    snprintf(lines + used, sizeof lines - used, "%s\n", text);
}

static bool is_named(group *check, const struct oddity *oddity)
{
    char variable[64];
    snprintf(variable, sizeof variable, "MLX5_MODEL_%s", oddity->setting);
    setenv(variable, oddity->value, 1);
    struct rdma_config config = RDMA_CONFIG_DEFAULT;
    config.kind = RDMA_MLX5;
    config.retry_timeout = CHECK_RETRY_TIMEOUT;
    struct findings findings = {.line = collect};
    check(&config, "card", &findings);
    const int others = findings.counts[VERDICT_SKIPPED] + findings.counts[VERDICT_MISSING] +
                       findings.counts[VERDICT_FAILED] - 1;
    if (strstr(lines, oddity->finding) && (!others || oddity->spreads))
        return true;
    fprintf(stderr, "%s=%s should give \"%s\", but gives:\n%s", variable, oddity->value,
            oddity->finding, lines);
    return false;
}

/* The checks mostly wait, so each card has a process, and all run at once. */
static void check_all(group *check, const struct oddity *oddities, size_t count)
{
    fflush(NULL);
    for (size_t index = 0; index < count; index++) {
        const pid_t child = fork();
        assert_true(child >= 0);
        if (!child)
            _exit(!is_named(check, &oddities[index]));
    }
    int failed = 0;
    for (int status; wait(&status) > 0;)
        failed += status != 0;
    assert_int_equal(failed, 0);
}

static void faults_of_the_data_path_are_named(void **state)
{
    static const struct oddity oddities[] = {
        {"QUIRK", "torn_entry", "burst: FAILED: a message arrived changed", false},
        {"QUIRK", "stale_data", "write: FAILED: the data is not in place", true},
        {"QUIRK", "no_fence", "fence: FAILED: a write passed the read", false},
        {"FAIL_REQUEST", "100", "send: FAILED: ", false},
    };
    (void)state;
    check_all(check_paths, oddities, COUNT_OF(oddities));
}

static void odd_errors_and_events_are_named(void **state)
{
    static const struct oddity oddities[] = {
        {"QUIRK", "wrong_arrival", "arrival: FAILED: an arrival does not name", false},
        {"QUIRK", "impatient", "empty queue: FAILED: the card gives up", true},
        {"QUIRK", "runs_on", "refusal: FAILED: the card executes work behind", false},
        {"QUIRK", "ignores_queue", "lost queue: FAILED: the card does not refuse", false},
        {"QUIRK", "failed_accepts", "silence: FAILED: a queue pair in the error state", false},
        {"QUIRK", "hasty", "silence: FAILED: the card gives up on a silent peer sooner", false},
        {"QUIRK", "no_last_event", "flush event: MISSING: ", false},
        {"QUIRK", "no_limit_event", "queue event: MISSING: ", false},
        {"FLUSH_US", "900000", "flush: FAILED: ", true},
    };
    (void)state;
    check_all(check_card, oddities, COUNT_OF(oddities));
}

static void odd_alias_keys_are_named(void **state)
{
    static const struct oddity oddities[] = {
        {"DEVX", "0", "alias keys: MISSING: mlx5_0 gives this process no DEVX", false},
        {"ALIAS_BITS", "0", "alias keys: MISSING: the firmware of mlx5_0 has no alias", false},
        {"ALIAS_EXPORT", "0", "MISSING: the firmware of mlx5_0 refuses to export", false},
        {"ALIAS_IMPORT", "0", "MISSING: the firmware of mlx5_0 refuses to import", false},
        {"ALIAS_USE", "0", "alias read: MISSING: the card refuses to read into", false},
        {"ALIAS_HOLDS", "1", "alias revocation: MISSING: the card refuses to end", false},
        {"COPY_ENGINE", "0", "alias copy: skipped: ", false},
        {"QUIRK", "bad_copy", "alias copy: FAILED: the data is not in place", false},
        {"QUIRK", "any_secret", "alias secret: FAILED: ", false},
        {"QUIRK", "stale_alias", "alias revocation: FAILED: an alias outlives", false},
        {"QUIRK", "fatal_key", "alias revocation: FAILED: a dead alias stops", false},
    };
    /* The model holds back one write at a time, which any other process would land. */
    static const struct oddity alone = {"QUIRK", "read_passes",
                                        "alias read: FAILED: the data is not in place", false};
    (void)state;
    check_all(check_aliases, oddities, COUNT_OF(oddities));
    check_all(check_aliases, &alone, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_of_the_data_path_are_named),
        cmocka_unit_test(odd_errors_and_events_are_named),
        cmocka_unit_test(odd_alias_keys_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
