/*
 * Receives from a peer that has closed. Weir fails them, but MPI programs leave receives posted
 * when their peers finalise, and an error would abort them. So they wait here for fi_cancel().
 */
#ifndef WEIR_OFI_PARKED_H
#define WEIR_OFI_PARKED_H

#include "endpoint.h"

/* Returns false if out of memory. */
bool parked_add(struct endpoint *endpoint, uint32_t flags, void *context, const char *reason);

/* Completes the receive as cancelled, if it is here. The receive side must have room. */
bool parked_cancel(struct endpoint *endpoint, void *context);

/* Warns, once, a program that still polls long after: it may be waiting for such a receive. */
void parked_remind(struct endpoint *endpoint);

void parked_free(struct endpoint *endpoint);

#endif
