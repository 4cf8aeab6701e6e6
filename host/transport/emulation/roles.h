/* The two roles that each end plays. emulation.c calls them, and they never call each other. */
#ifndef WEIR_TRANSPORT_EMULATION_ROLES_H
#define WEIR_TRANSPORT_EMULATION_ROLES_H

#include <weir.h>

#include "host/base/base.h"
#include "host/transport/emulation/emulation.h"
#include "host/transport/emulation/frame.h"

enum role { NOBODY, INITIATOR, TARGET };

/* Returns what the hook did, and remembers whose data it has borrowed. */
static inline int send_frame(struct emulation *emulation, enum role role,
                             const struct transport_header *frame, const void *data, size_t length)
{
    const int status = emulation->hooks->send(emulation, frame, data, length);
    if (status == EMULATION_BORROWED) {
        ASSERT(length > TRANSPORT_MAX_INLINE);
        emulation->borrowed = role;
        emulation->borrowed_bytes = length;
    }
    return status;
}

/*
 * step() sends one frame if it can, and sent() counts data that has left. begin() says whether a
 * frame makes sense. placed() follows each part of its data, or comes once if it has none.
 */
bool initiator_is_ready(const struct emulation *emulation);
/* Whether the oldest operation is a fill that has left. The second completes all such. */
bool initiator_may_finish(const struct emulation *emulation);
int initiator_finish_fills(struct emulation *emulation);
bool initiator_step(struct emulation *emulation);
void initiator_sent(struct emulation *emulation, size_t length);
bool initiator_begin(struct emulation *emulation, const struct transport_header *frame,
                     size_t length);
void *initiator_place(struct emulation *emulation);
void initiator_placed(struct emulation *emulation, size_t length);

bool target_step(struct emulation *emulation);
void target_sent(struct emulation *emulation, size_t length);
bool target_begin(struct emulation *emulation, const struct transport_header *frame, size_t length);
void *target_place(struct emulation *emulation);
void target_placed(struct emulation *emulation, size_t length);

#endif
