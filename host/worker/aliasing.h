/* The host's part in moving payloads in one step: it exports regions to the daemon on its card. */
#ifndef WEIR_WORKER_ALIASING_H
#define WEIR_WORKER_ALIASING_H

#include "host/wire/alias.h"
#include "host/worker/link.h"

void link_export(struct link *link, const struct transport_region *region, bool as_target);

/*
 * Must come before every command that names a region of memory_acquire() to a daemon, since keys
 * come back and the daemon may know another region by this one's.
 */
static inline void link_offer(struct link *link, const struct transport_region *region,
                              bool as_target)
{
    if (link->aliasing.reader)
        link_export(link, region, as_target);
}

/* False if the message is not about alias keys. */
bool aliasing_on_message(struct link *link, const union wire_header *header, const void *payload,
                         size_t length);
/* Tells the daemons of exports that have ended. Call it now and then. */
void aliasing_tidy(struct link *link);
/* On return the daemon can touch no memory by an alias or a lane. */
void aliasing_end(struct link *link);

#endif
