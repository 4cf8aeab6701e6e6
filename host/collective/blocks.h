/* From the caller's description of a collective to the contiguous blocks that a schedule knows. */
#ifndef WEIR_COLLECTIVE_BLOCKS_H
#define WEIR_COLLECTIVE_BLOCKS_H

#include "host/base/base.h"
#include "host/collective/algorithms/build.h"

/* One of the caller's blocks, in a side that is packed. */
struct packed_block {
    int64_t displacement;
    const weir_layout *layout;
    uint64_t offset;
    uint64_t read, written; /* the bytes to pack before a run, and to unpack after it */
};

/* What lies behind SCHEDULE_INPUT or SCHEDULE_OUTPUT. */
struct binding {
    void *base;    /* the caller's */
    int64_t shift; /* from there to the lowest block, unless the side is packed */
    uint64_t extent;
    struct packed_block *packed; /* NULL if the schedule works on the caller's memory */
    uint32_t count;
    uint64_t *numbers; /* the arrays of its struct side */
};

/* A description that has been checked. It holds its layouts, and its arrays are its own. */
struct call {
    struct weir_collective given;
    bool has_arrays;
    bool disagrees;             /* this rank's own lengths do, and the lesser are used */
    uint32_t blocks[2];         /* of `given.input` and `given.output` that count */
    struct binding bindings[2]; /* by key */
};

/* `call` starts as zeros, and needs closing even after an error. Fills in all but `problem->map`.
 */
int call_open(struct call *call, const struct weir_collective *given, uint32_t rank, uint32_t ranks,
              struct problem *problem);
void call_close(struct call *call);

bool call_has_same_arrays(const struct call *call, const struct weir_collective *given);

static inline bool blocks_are_alike(const struct weir_blocks *a, const struct weir_blocks *b)
{
    return a->length == b->length && a->stride == b->stride && a->layout == b->layout;
}

/* Whether they differ in nothing but their base addresses. */
static inline bool call_is_like(const struct call *call, const struct weir_collective *given)
{
    const struct weir_collective *own = &call->given;
    return own->kind == given->kind && blocks_are_alike(&own->output, &given->output) &&
           blocks_are_alike(&own->input, &given->input) && own->flags == given->flags &&
           own->root == given->root && own->operation == given->operation &&
           own->type == given->type &&
           (LIKELY(!call->has_arrays) || call_has_same_arrays(call, given));
}

/* Takes the base addresses of a description that is like the call. */
int call_bind(struct call *call, const struct weir_collective *given);

void binding_pack(const struct binding *binding, char *packed);
void binding_unpack(const struct binding *binding, const char *packed);

#endif
