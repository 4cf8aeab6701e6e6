/*
 * The memory of requests. It grows by chunks, and gives back those that a burst has left idle.
 * Under MPI_THREAD_MULTIPLE each thread keeps a few requests, so that it seldom takes the lock.
 */
#ifndef WEIR_OMPI_POOL_H
#define WEIR_OMPI_POOL_H

#include "host/adapters/ompi/request.h"

/* NULL if memory has run out. */
struct request *pool_take(void);
void pool_give(struct request *request);
void pool_destroy(void);

#endif
