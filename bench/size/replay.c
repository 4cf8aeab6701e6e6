/* bench-replay DIR...: events a second, at each capacity of a sweep. Fails below 10 million. */
#include <stdio.h>
#include <stdlib.h>

#include "host/cli/size/study.h"

#define TARGET 10.0
#define LINK_NS (2 * MICROSECOND)

/* Millions a second, reading included, at the best of three. */
static double measure(struct workload *workload, enum model model, uint32_t entries)
{
    const struct capacity capacity = {entries, entries};
    double best = 0;
    for (int trial = 0; trial < 3; trial++) {
        const uint64_t start = now_ns();
        uint64_t events = 0;
        for (size_t member = 0; member < workload->count; member++) {
            if (model == MODEL_EMBEDDED)
                replay_embedded(workload, member, capacity);
            else
                replay_linked(workload, member, capacity, LINK_NS);
            events += workload->members[member].events;
        }
        const double rate = 1e3 * (double)events / (double)(now_ns() - start);
        best = rate > best ? rate : best;
    }
    return best;
}

int main(int count, char **folders)
{
    if (count < 2) {
        fputs("usage: bench-replay DIR...\n", stderr);
        return 2;
    }
    bool met = true;
    while (*++folders) {
        struct workload *workload = recorded_open(*folders);
        if (!workload)
            return EXIT_FAILURE;
        struct study study;
        study_make(&study, workload, &(struct question){.costs.link_ns = LINK_NS});
        for (enum model model = 0; model < MODELS; model++) {
            printf("%s, %s, M events/s at each capacity:", *folders, model_names[model]);
            for (size_t i = 0; i < study.point_count; i++) {
                const double rate = measure(workload, model, study.points[i].capacity.posted);
                printf("  %u: %.0f", study.points[i].capacity.posted, rate);
                met &= rate >= TARGET;
            }
            putchar('\n');
        }
        workload_close(workload);
    }
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
