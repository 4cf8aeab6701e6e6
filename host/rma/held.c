/* Keeps a message out of a window until its epoch starts. */
#include <stdlib.h>

#include "host/rma/window.h"

ASIDE bool window_hold(struct weir_window *window, struct peer *peer,
                       const union rma_header *header, const void *payload, size_t length)
{
    /* A failure's own epoch does start. It only cannot end. */
    if (window_has_failed(window, (uint8_t)(header->epoch - 1))) {
        failure_answer(window, peer); /* the cause, ahead of the refusal */
        return false;
    }
    struct held_message *held = malloc(sizeof *held + length);
    if (!held) {
        channel_out_of_memory(peer, "out of memory for accesses that came before their epoch");
        return true;
    }
    *held = (struct held_message){NULL, peer, *header, length};
    copy_bytes(held->payload, payload, length);
    if (!window->held) {
        window->held_end = &window->held;
        window->held_outdated = false;
    }
    *window->held_end = held;
    window->held_end = &held->next;
    return true;
}

struct held_message *window_take_held(struct weir_window *window)
{
    struct held_message *first = window->held;
    window->held = NULL;
    return first;
}
