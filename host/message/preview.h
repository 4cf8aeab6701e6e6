/* A probe may report a message that is still in its ring (fast.h). */
#ifndef WEIR_MESSAGE_PREVIEW_H
#define WEIR_MESSAGE_PREVIEW_H

#include "host/message/messenger.h"

/* Before whatever could tell that a message which a probe has reported is not waiting yet. */
static inline void messenger_catch_up(struct messenger *messenger)
{
    if (UNLIKELY(messenger->previewed))
        messenger_progress(messenger);
}

#endif
