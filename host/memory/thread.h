/* Threads that stay out of the application's way. */
#ifndef WEIR_MEMORY_THREAD_H
#define WEIR_MEMORY_THREAD_H

#include <pthread.h>
#include <signal.h>

/* The thread takes no signal. Returns an error number, or zero. */
static inline int thread_start(pthread_t *thread, const char *name, void *(*run)(void *))
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

#endif
