/* All the lcores, as the main thread sees them. It reaches them only by notes. */
#ifndef WEIR_DPU_LCORES_H
#define WEIR_DPU_LCORES_H

#include "dpu/lcore.h"

struct lcores {
    struct quotas quotas;
    struct lcore *each;
    unsigned count;
    struct notes replies;
    unsigned unanswered;
    bool draining;
    const char *last_word;
    uint64_t last_choice;
    struct lcore_report total; /* as of the last census */
};

int lcores_open(struct lcores *lcores, const struct options *options);
int lcores_start(struct lcores *lcores);
/* Waits for a report from each, which so shows that it is running. */
void lcores_census(struct lcores *lcores);
/* The service for the next endpoint: only its transports' contacts and names may be read. */
const struct service *lcores_choose(struct lcores *lcores, uint64_t now);
void lcores_drain(struct lcores *lcores);
/* The remaining clients are given the reason. The process must then exit. */
void lcores_stop(struct lcores *lcores, const char *reason);

#endif
