/* A circular list whose links lie inside its items. The head is a link of its own. */
#ifndef WEIR_RMA_RING_H
#define WEIR_RMA_RING_H

#include <stdbool.h>

struct ring {
    struct ring *next, *previous;
};

static inline void ring_init(struct ring *head)
{
    head->next = head->previous = head;
}

static inline bool ring_is_empty(const struct ring *head)
{
    return head->next == head;
}

static inline void ring_append(struct ring *head, struct ring *link)
{
    *link = (struct ring){head, head->previous};
    head->previous->next = link;
    head->previous = link;
}

static inline void ring_remove(struct ring *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

static inline void ring_move_to_end(struct ring *head, struct ring *link)
{
    ring_remove(link);
    ring_append(head, link);
}

#endif
