/* The process's open endpoints: a forked child may not use them, and an exit must finish them. */
#include <stdlib.h>

#include "host/core/endpoint.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static weir_endpoint *endpoints;
static _Atomic int exit_status;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    for (; endpoints; endpoints = endpoints->next)
        gate_shut(&endpoints->gate);
    pthread_mutex_unlock(&lock);
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status;
}

static void watch_process(void)
{
    on_exit(note_exit, NULL);
    pthread_atfork(before_fork, in_parent, in_child);
}

void registry_add(weir_endpoint *endpoint)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_process);
    pthread_mutex_lock(&lock);
    endpoint->next = endpoints;
    endpoints = endpoint;
    pthread_mutex_unlock(&lock);
}

void registry_remove(weir_endpoint *endpoint)
{
    pthread_mutex_lock(&lock);
    weir_endpoint **link = &endpoints;
    while (*link && *link != endpoint)
        link = &(*link)->next;
    if (*link)
        *link = endpoint->next;
    pthread_mutex_unlock(&lock);
}

/* The endpoints stay usable: other threads, and later destructors, may still call them. */
__attribute__((destructor)) static void at_exit(void)
{
    pthread_mutex_lock(&lock);
    for (weir_endpoint *endpoint = endpoints; endpoint; endpoint = endpoint->next) {
        /* exit() may have come from a signal handler that interrupted a call. */
        if (!gate_seize(&endpoint->gate, now_ns() + SECOND / 10))
            continue;
        endpoint->messenger.worker.in_service = true; /* callbacks may lead to what is gone */
        /* A process that has failed must end, so that its launcher ends the job. */
        endpoint_linger(endpoint, false, exit_status ? now_ns() + SECOND : UINT64_MAX);
        endpoint_sign_off(endpoint);
        endpoint->messenger.worker.in_service = false;
        messenger_leave(&endpoint->messenger);
        gate_release(&endpoint->gate);
    }
    pthread_mutex_unlock(&lock);
}
