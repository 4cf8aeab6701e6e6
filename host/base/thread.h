#ifndef WEIR_BASE_THREAD_H
#define WEIR_BASE_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the application's signals. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

#endif
