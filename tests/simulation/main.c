/*
 * usage: test-simulation EPISODES [SCENARIOS]
 *
 * The episodes are numbered from TEST_SEED on, and take turns among the scenarios whose names fit
 * the pattern. So `TEST_SEED=N test-simulation 1 NAME` repeats one that was wrong, and lists
 * its packets and its calls.
 */
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/simulation/world.h"
#include "tests/support/seed.h"

enum { SHM = TRIES | SCATTERS | SHARES, CARD = PINS | SLOTS };

/* A run of every scenario that is this long must reach every rare path. */
enum { THOROUGH = 4000 };

static const struct scenario scenarios[] = {
    {"shared", {SHM, 0}, false},
    {"tries", {TRIES, 0}, false},
    {"slots", {0, CARD}, false},
    {"pins", {0, PINS}, false},
    {"emulated", {0, EMULATED}, false},
    {"shared-slots", {SHM, CARD}, false},
#ifdef WITH_DAEMON
    {"daemon-shared", {SHM, 0}, true},
    {"daemon-slots", {0, CARD}, true},
    {"daemon-emulated", {0, EMULATED}, true},
    {"daemon-shared-slots", {SHM, CARD}, true},
#endif
};

static bool report_path(const char *name, uint64_t count)
{
    printf("%20s %" PRIu64 "%s\n", name, count, count ? "" : ": never reached");
    return count;
}

__attribute__((unused)) static void on_crash(int signal)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): the process is lost anyway */
    dprintf(2, "signal %d in episode %" PRIu64 " of %s\n", signal, world.episode,
            world.scenario->name);
    raise(signal);
}

#define REPORT_PATH(name) complete &= report_path(#name, coverage.name);

int main(int count, char **arguments)
{
    const struct scenario *chosen[COUNT_OF(scenarios)];
    size_t choices = 0;
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        if (count < 3 || !fnmatch(arguments[2], scenarios[i].name, 0))
            chosen[choices++] = &scenarios[i];
    const uint64_t episodes = count > 1 ? strtoull(arguments[1], NULL, 10) : 0;
    if (!episodes || !choices) {
        fputs("usage: test-simulation EPISODES [SCENARIOS]\n", stderr);
        return 2;
    }
    verbose = episodes == 1;
#ifndef __SANITIZE_ADDRESS__
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_RESETHAND}, NULL);
#endif
    for (uint64_t i = 0; i < episodes; i++)
        episode_run(chosen[i % choices], test_seed() + i);
    printf("%" PRIu64 " calls in %" PRIu64 " episodes\n", coverage.calls, episodes);
    bool complete = true;
    if (episodes >= THOROUGH && choices == COUNT_OF(scenarios)) {
        RARE_PATHS(REPORT_PATH)
#ifdef WITH_DAEMON
        DAEMON_PATHS(REPORT_PATH)
#endif
    }
    return !complete;
}
