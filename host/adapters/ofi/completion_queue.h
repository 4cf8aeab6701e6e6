/* Completion queues. Entries normally go from Weir straight to the reader; the rest wait. */
#ifndef WEIR_OFI_COMPLETION_QUEUE_H
#define WEIR_OFI_COMPLETION_QUEUE_H

#include "queue_entries.h"

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **result,
               void *context);

/* To be called when an endpoint that is bound to the queue is enabled or closed. */
void queue_review(struct completion_queue *queue);

#endif
