/* Shares the connection between the two roles, and gives each its frames. */
#include <string.h>

#include "host/transport/emulation/roles.h"

enum { FRAMES_PER_CALL = 16 };

void emulation_init(struct emulation *emulation, const struct emulation_hooks *hooks)
{
    ASSERT(hooks->piece >= TRANSPORT_MAX_INLINE);
    /* The answers are written before they are read, so their pages can stay untouched. */
    memset(emulation, 0, offsetof(struct emulation, target.answers));
    emulation->hooks = hooks;
}

void emulation_submit(struct emulation *emulation, struct transport_operation *operation)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    operation->next = NULL;
    if (initiator->first)
        initiator->last->next = operation;
    else
        initiator->first = operation;
    initiator->last = operation;
    if (!initiator->unsent)
        initiator->unsent = operation;
}

static bool may_send(const struct emulation *emulation)
{
    return !emulation->status && !emulation->borrowed;
}

int emulation_issue(struct emulation *emulation)
{
    int count = 0;
    while (count < FRAMES_PER_CALL && may_send(emulation) && initiator_step(emulation))
        count++;
    return count;
}

bool emulation_has_work(const struct emulation *emulation)
{
    return may_send(emulation) && (emulation->target.count || initiator_is_ready(emulation) ||
                                   initiator_may_finish(emulation));
}

/* The roles take turns, so that a long read by the peer does not hold up this side's requests. */
static bool step(struct emulation *emulation)
{
    const bool answers =
        emulation->target.count && (emulation->answers_next || !initiator_is_ready(emulation));
    if (!(answers ? target_step(emulation) : initiator_step(emulation)))
        return false;
    emulation->answers_next = !answers;
    return true;
}

int emulation_progress(struct emulation *emulation)
{
    int count = 0;
    while (count < FRAMES_PER_CALL && may_send(emulation) && step(emulation))
        count++;
    return count + initiator_finish_fills(emulation);
}

void emulation_give_back(struct emulation *emulation)
{
    const enum role role = emulation->borrowed;
    emulation->borrowed = NOBODY;
    if (emulation->status)
        return;
    ASSERT(role != NOBODY);
    if (role == INITIATOR)
        initiator_sent(emulation, emulation->borrowed_bytes);
    else
        target_sent(emulation, emulation->borrowed_bytes);
    initiator_finish_fills(emulation);
}

void emulation_begin(struct emulation *emulation, const struct transport_header *frame,
                     size_t length)
{
    ASSERT(!emulation->arriving_bytes);
    emulation->arriving = frame_kind(frame) < FRAME_ACK ? TARGET : INITIATOR;
    emulation->arriving_bytes = length;
    if (emulation->status)
        return;
    if (!(emulation->arriving == TARGET ? target_begin : initiator_begin)(emulation, frame, length))
        emulation->status = WEIR_EPEER;
    else if (!length)
        emulation_placed(emulation, 0);
}

void *emulation_place(struct emulation *emulation)
{
    ASSERT(emulation->arriving_bytes);
    if (emulation->status)
        return NULL;
    return emulation->arriving == TARGET ? target_place(emulation) : initiator_place(emulation);
}

void emulation_placed(struct emulation *emulation, size_t length)
{
    ASSERT(length <= emulation->arriving_bytes);
    emulation->arriving_bytes -= length;
    if (!emulation->status)
        (emulation->arriving == TARGET ? target_placed : initiator_placed)(emulation, length);
}

void emulation_receive(struct emulation *emulation, const struct transport_header *frame,
                       const void *data, size_t length)
{
    emulation_begin(emulation, frame, length);
    if (!length)
        return;
    void *place = emulation_place(emulation);
    if (place)
        memcpy(place, data, length);
    emulation_placed(emulation, length);
}

const char *emulation_reason(const struct emulation *emulation)
{
    return emulation->status == WEIR_EACCESS
               ? "took part in a transfer that named unmapped memory, a wrong key or an address "
                 "out of bounds; check the buffers and their lengths"
               : "sent a malformed frame; check that every host runs the same release of Weir";
}

void emulation_abandon(struct emulation *emulation, int status)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    ASSERT(status < 0);
    if (!emulation->status)
        emulation->status = status;
    for (struct transport_operation *operation; (operation = initiator->first);) {
        initiator->first = initiator->unsent = operation->next;
        operation->done(operation, status);
    }
}
