/* The ranks of a window: what people call them, and which one a message comes from. */
#include "host/rma/window.h"

#include <stdio.h>

struct rank_name member_name(const struct member *member)
{
    struct rank_name name;
    const uint32_t rank = member_rank(member);
    if (member->job_rank == NO_RANK)
        snprintf(name.text, sizeof name.text, "rank %u of the window", rank);
    else if ((uint32_t)member->job_rank == rank)
        snprintf(name.text, sizeof name.text, "rank %u", rank);
    else
        snprintf(name.text, sizeof name.text, "rank %d (%u in the window)", member->job_rank, rank);
    return name;
}

void member_note_error(const struct member *member, int status, const char *reason)
{
    struct weir_window *window = member->window;
    if (window->status)
        return;
    window->status = status;
    snprintf(window->reason, sizeof window->reason, "an access to %s failed: %s",
             member_name(member).text, reason);
}

/* Only an answer from a window that is gone, or was never joined, lacks the sender's rank. */
struct member *window_sender(struct weir_window *window, const struct peer *peer,
                             const union rma_header *header)
{
    if (!window)
        return NULL;
    struct member *member = header->id < window->ranks ? &window->members[header->id] : NULL;
    if (member && member->peer == peer && member->key == header->offset)
        return member;
    for (member = NULL; (member = next_membership(peer, member));)
        if (member->window == window && member->key == header->offset)
            break;
    return member;
}

struct member *next_membership(const struct peer *peer, const struct member *previous)
{
    const struct rma_peer *state = peer->rma;
    if (!state)
        return NULL;
    struct ring *link = previous ? previous->link.next : state->memberships.next;
    return link == &state->memberships ? NULL : CONTAINER_OF(link, struct member, link);
}
