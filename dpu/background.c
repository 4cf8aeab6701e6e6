#include "dpu/background.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"
#include "host/base/thread.h"

static void *work(void *argument)
{
    struct background *background = argument;
    pthread_mutex_lock(&background->lock);
    while (!background->stopping) {
        struct job *job = STAILQ_FIRST(&background->waiting);
        if (!job) {
            pthread_cond_wait(&background->asked, &background->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&background->waiting, link);
        pthread_mutex_unlock(&background->lock);
        job->status = job->run(job);
        job->reason = job->status ? strdup(weir_last_error()) : NULL;
        pthread_mutex_lock(&background->lock);
        STAILQ_INSERT_TAIL(&background->ended, job, link);
        atomic_store_explicit(&background->has_ended, true, memory_order_relaxed);
    }
    pthread_mutex_unlock(&background->lock);
    return NULL;
}

int background_start(struct background *background)
{
    *background =
        (struct background){.lock = PTHREAD_MUTEX_INITIALIZER, .asked = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&background->waiting);
    STAILQ_INIT(&background->ended);
    return thread_start(&background->thread, "weir-firmware", work, background);
}

void background_stop(struct background *background)
{
    pthread_mutex_lock(&background->lock);
    background->stopping = true;
    pthread_cond_signal(&background->asked);
    pthread_mutex_unlock(&background->lock);
    pthread_join(background->thread, NULL);
}

void background_ask(struct background *background, struct job *job, int (*run)(struct job *job),
                    void (*finish)(struct job *job, int status, const char *reason))
{
    *job = (struct job){.run = run, .finish = finish};
    pthread_mutex_lock(&background->lock);
    STAILQ_INSERT_TAIL(&background->waiting, job, link);
    pthread_mutex_unlock(&background->lock);
    pthread_cond_signal(&background->asked);
}

int background_collect(struct background *background)
{
    if (!atomic_load_explicit(&background->has_ended, memory_order_relaxed))
        return 0;
    struct jobs ended = STAILQ_HEAD_INITIALIZER(ended);
    pthread_mutex_lock(&background->lock);
    STAILQ_CONCAT(&ended, &background->ended);
    atomic_store_explicit(&background->has_ended, false, memory_order_relaxed);
    pthread_mutex_unlock(&background->lock);
    int count = 0;
    for (struct job *job; (job = STAILQ_FIRST(&ended)); count++) {
        STAILQ_REMOVE_HEAD(&ended, link);
        char *reason = job->reason;
        job->finish(job, job->status, reason ? reason : "out of memory");
        free(reason);
    }
    return count;
}
