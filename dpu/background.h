/* A thread that makes an lcore's slow calls, in the order of asking, so that the lcore never waits.
 */
#ifndef WEIR_DPU_BACKGROUND_H
#define WEIR_DPU_BACKGROUND_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

struct job {
    int (*run)(struct job *job); /* on the thread; it may set the error text */
    /* On the lcore, afterwards. The reason is valid during the call. */
    void (*finish)(struct job *job, int status, const char *reason);
    int status;
    char *reason;
    STAILQ_ENTRY(job) link;
};
STAILQ_HEAD(jobs, job);

struct background {
    pthread_t thread;
    pthread_mutex_t lock; /* of all below */
    pthread_cond_t asked;
    struct jobs waiting, ended;
    atomic_bool has_ended; /* a hint, which spares an idle lcore the lock */
    bool stopping;
};

int background_start(struct background *background);
/* Once every job has finished. */
void background_stop(struct background *background);

void background_ask(struct background *background, struct job *job, int (*run)(struct job *job),
                    void (*finish)(struct job *job, int status, const char *reason));
/* Finishes the jobs that have run, and returns their number. */
int background_collect(struct background *background);

#endif
