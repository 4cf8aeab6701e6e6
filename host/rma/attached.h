/* What is attached to a dynamic window: a table by address, which peers of the node copy. */
#ifndef WEIR_RMA_ATTACHED_H
#define WEIR_RMA_ATTACHED_H

#include "host/buffer/span.h"
#include "host/wire/rma.h"

/* It starts as zeros. */
struct attached {
    struct rma_attachment *entries;
    size_t count, capacity;
    uint64_t version; /* of a copy */
};

/* Both tell peers through `control`. */
int attached_add(struct attached *attached, struct rma_control *control, uintptr_t base,
                 size_t length);
int attached_remove(struct attached *attached, struct rma_control *control, uintptr_t base);
int attached_reserve(struct attached *attached, size_t count);

bool attached_covers(const struct attached *attached, uint64_t address, uint64_t length);
bool attached_covers_span(const struct attached *attached, struct span span, size_t length);

#endif
