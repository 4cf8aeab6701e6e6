/* Turns Weir's completions into queue entries and counts. The caller holds the domain's lock. */
#ifndef WEIR_OFI_COMPLETION_H
#define WEIR_OFI_COMPLETION_H

#include "completion_queue.h"
#include "endpoint_state.h"

static inline struct fi_cq_tagged_entry completion_entry(const struct weir_completion *completion)
{
    uint64_t flags = (completion->flags & ~STATE_MARKS) >> STATE_SHIFT;
    bool has_data = (flags & FI_RECV) && completion->data != NO_DATA;
    return (struct fi_cq_tagged_entry){.op_context = completion->context,
                                       .flags = flags | (has_data ? FI_REMOTE_CQ_DATA : 0),
                                       .len = completion->length,
                                       .buf = completion->buffer,
                                       .data = completion->data,
                                       .tag = completion->tag};
}

/* Room is secured before Weir is called, so that a completion is never lost for lack of memory. */
static inline bool completion_has_room(const struct side *side, size_t entries)
{
    return !side->queue || queue_reserve(side->queue, entries);
}

/* Whether a send that has failed counts as done. */
bool completion_forgives(const struct endpoint *endpoint, int status, size_t length, uint32_t flags,
                         const char *reason);

/* Sorts one completion into its queue and its counter. Its side must have room. */
void completion_deliver(struct endpoint *endpoint, struct weir_completion *completion);

/* Queues the answer to a peek, which is no receive and so is not counted. */
void completion_report_peek(struct endpoint *endpoint, const struct weir_completion *found);

/* What follows each poll. Returns a positive number if another poll is due at once, or an error. */
int completion_follow_up(struct endpoint *endpoint);

/* Gathers from each endpoint that is bound to a queue or counter. Returns zero or an error. */
int completion_gather_for(struct domain *domain, const struct fid *object);

/* An error entry that a sound program meets: a truncation, a cancel, or a peek that missed. */
static inline bool completion_is_routine(int status)
{
    return status == WEIR_ETRUNCATED || status == WEIR_ECANCELLED || status == WEIR_ENOTFOUND;
}

#endif
