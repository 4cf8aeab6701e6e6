/* One lcore's life: when it spins, when it sleeps, and what it tells the main thread. */
#ifndef WEIR_DPU_LCORE_H
#define WEIR_DPU_LCORE_H

#include "dpu/notes.h"
#include "dpu/service.h"

struct lcore_report {
    struct service_counts counts;
    uint64_t attaches, posted, unexpected;
    const char *failure; /* of a device */
};

struct lcore {
    _Alignas(2 * CACHE_LINE) struct service service;
    struct notes notes;
    const char *last_word; /* set by a note, which so stops it */
    /* The lcore's while it has been asked for one, and otherwise the main thread's. */
    _Alignas(2 * CACHE_LINE) struct lcore_report report;
    /* The main thread's. */
    struct lcores *all;
    uint64_t expected; /* the attaches, once those whom it has sent here have come */
};

/* Opens the service and its transports. */
int lcore_open(struct lcore *lcore, struct quotas *quotas);
/* It closes the service before it returns. */
void lcore_run(struct lcore *lcore);

#endif
