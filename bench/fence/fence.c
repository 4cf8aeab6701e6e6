/*
 * Compares the designs of a fence. Latency: every rank puts 8 bytes to its targets, and fences.
 * Overlap: rank 0 puts 1 MiB to each of its targets, and computes before it fences.
 */
#include <stdio.h>
#include <stdlib.h>

#include "bench/fence/designs.h"
#include "bench/fence/median.h"

enum { TRIALS = 21, EPOCHS = 200, MOST_TARGETS = 3 };
#define LARGE MIB

static const struct pattern {
    const char *name;
    uint32_t ranks, targets;
    uint32_t distances[MOST_TARGETS];
} patterns[] =
    {
        {"neighbour", 2, 1, {1}},
        {"halo", 4, 2, {1, 3}},
        {"all-to-all", 4, 3, {1, 2, 3}},
},
  *pattern;

static char *base, *source;
static uint64_t stamp;

/* Epochs alternate between two places, so that the check races with no put. */
static size_t place(uint32_t target, size_t length)
{
    return (stamp % 2 * MOST_TARGETS + target) * length;
}

static void put_all(const struct design *design, size_t length)
{
    for (uint32_t i = 0; i < pattern->targets; i++)
        design->put((me.rank + pattern->distances[i]) % me.ranks, place(i, length), source, length);
}

static double epoch_ns(const struct design *design)
{
    const uint64_t start = now_ns();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        fill(source, sizeof stamp, ++stamp);
        put_all(design, sizeof stamp);
        design->fence();
        for (uint32_t i = 0; i < pattern->targets; i++)
            REQUIRE(holds(base + place(i, sizeof stamp), sizeof stamp, stamp));
    }
    return (double)(now_ns() - start) / EPOCHS;
}

/* The time that rank 0 spends in the calls. */
static double exposed_ns(const struct design *design, double busy)
{
    fill(source + LARGE - sizeof stamp, sizeof stamp, ++stamp);
    design->fence();
    const uint64_t start = now_ns();
    if (!me.rank)
        put_all(design, LARGE);
    const uint64_t computing = now_ns();
    uint64_t computed = computing;
    while (!me.rank && (double)(computed - computing) < busy)
        computed = now_ns();
    design->fence();
    const uint64_t end = now_ns();
    for (uint32_t i = 0; i < pattern->targets; i++)
        if (me.rank == pattern->distances[i])
            REQUIRE(holds(base + place(i, LARGE) + LARGE - sizeof stamp, sizeof stamp, stamp));
    return (double)(end - start - (computed - computing));
}

/* The designs take turns within each trial, so that all meet the same machine. */
static void measure(void)
{
    double latency[DESIGNS][TRIALS], alone[DESIGNS][TRIALS], exposed[DESIGNS][TRIALS];
    base = designs_open(2 * LARGE * MOST_TARGETS);
    REQUIRE((source = calloc(1, LARGE)));
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int i = 0; i < DESIGNS; i++) {
            meet();
            latency[i][trial] = epoch_ns(&designs[i]);
            alone[i][trial] = exposed_ns(&designs[i], 0);
            exposed[i][trial] = exposed_ns(&designs[i], 4 * alone[i][trial]);
        }
    }
    for (int i = 0; !me.rank && i < DESIGNS; i++) {
        const double hidden = 1 - median(exposed[i], TRIALS) / median(alone[i], TRIALS);
        printf("%-10s %5u  %-13s %10.0f %8.0f\n", pattern->name, me.ranks, designs[i].name,
               median(latency[i], TRIALS), hidden > 0 ? 100 * hidden : 0);
    }
    free(source);
}

int main(int argc, char **argv)
{
    static char *const usual[] = {"transport=shm"};
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: bench-fence [SETTINGS]   (by default transport=shm)\n", stderr);
        return 2;
    }
    printf("%-10s %5s  %-13s %10s %8s\n", "pattern", "ranks", "design", "epoch/ns", "overlap%");
    for (pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++)
        if (!job_run(&(struct job){.run = measure,
                                   .ranks = pattern->ranks,
                                   .settings = argc == 2 ? argv + 1 : usual,
                                   .settings_count = 1}))
            return 1;
    return 0;
}
