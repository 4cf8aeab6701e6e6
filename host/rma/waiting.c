/* No wait gives up on a live rank. A long one says, once, whom it is waiting for. */
#include <inttypes.h>

#include "host/rma/window.h"

/*
 * In some programs the ranks always wait long for each other. So each warning makes the next take a
 * longer wait: ten waited / SECOND, a minute, six minutes, and so on.
 */
#define FIRST_PATIENCE_NS (10 * SECOND)
#define REPORTED UINT64_MAX
enum { PATIENCE_GROWTH = 6 };

/* The time that it has taken if the wait is to be reported now, and otherwise zero. */
static uint64_t overdue(struct weir_region *region)
{
    struct rma *rma = region->rma;
    if (region->waiting_since == REPORTED)
        return 0;
    const uint64_t now = now_ns(), patience = rma->patience ? rma->patience : FIRST_PATIENCE_NS;
    if (!region->waiting_since)
        region->waiting_since = now;
    const uint64_t waited = now - region->waiting_since;
    if (waited < patience)
        return 0;
    region->waiting_since = REPORTED;
    rma->patience = PATIENCE_GROWTH * patience;
    return waited;
}

/* NULL if the wait is for a rank that has yet to make itself known. */
static const struct member *awaited(struct weir_window *window, uint32_t rank)
{
    if (rank != WEIR_ALL_RANKS)
        return &window->members[rank];
    const struct member *sender = fence_awaited(window);
    for (rank = 0; rank < window->ranks && !sender; rank++) {
        const struct member *member = &window->members[rank];
        if (member->pending || (window->region.retired && member->has_terms))
            return member;
    }
    return sender;
}

ASIDE void window_note_wait(struct weir_window *window, const char *call, uint32_t rank)
{
    const uint64_t waited = overdue(&window->region);
    if (!waited)
        return;
    const struct member *member = awaited(window, rank);
    const bool relayed = window->ranks > 2 && (window->fence.phase == FENCE_COUNTING ||
                                               window->fence.phase == FENCE_CLOSING);
    log_line(WEIR_LOG_WARNING,
             "%s has waited %" PRIu64 " s for %s%s, and goes on waiting; if that is unexpected, "
             "see whether that rank is stopped or stuck",
             call, waited / SECOND,
             member ? member_name(member).text : "a rank that has accessed this one",
             relayed ? " or a rank behind it" : "");
}

ASIDE void region_note_wait(struct weir_region *region)
{
    const uint64_t waited = overdue(region);
    if (waited)
        log_line(WEIR_LOG_WARNING,
                 "closing a region has waited %" PRIu64 " s for %u accesses to it, and goes on "
                 "waiting; see whether a peer that uses it is stopped",
                 waited / SECOND, region->moving);
}
