/* What a client has sent and the daemon has not yet acted on. Its credits bound it. */
#ifndef WEIR_DPU_INBOX_H
#define WEIR_DPU_INBOX_H

#include <string.h>

#include "dpu/arena.h"
#include "host/base/base.h"
#include "host/wire/link.h"

struct record {
    union wire_header header;
    uint64_t due;
    uint64_t length;
    char payload[];
};

_Static_assert(sizeof(struct record) <= LINK_OVERHEAD, "a message pays for its record");

/* A record never wraps: one that starts before LINK_MOST_CREDITS may run on past it. */
enum { INBOX_BYTES = LINK_MOST_CREDITS + LINK_OVERHEAD + TRANSPORT_MAX_PAYLOAD };

struct inbox {
    char *bytes;
    uint32_t read, write, count;
    uint32_t touched; /* bytes that may be resident */
};

static inline uint32_t inbox_after(uint32_t offset, size_t length)
{
    offset += link_cost(length);
    return offset < LINK_MOST_CREDITS ? offset : 0;
}

static inline void inbox_append(struct inbox *inbox, const union wire_header *header,
                                const void *payload, size_t length, uint64_t due)
{
    if (!inbox->count++) /* a light load stays within a few cache lines */
        inbox->read = inbox->write = 0;
    const uint32_t end = inbox->write + link_cost(length);
    ASSERT(end <= INBOX_BYTES);
    ASSERT(inbox->count == 1 || inbox->write > inbox->read || end <= inbox->read);
    inbox->touched = (uint32_t)larger(inbox->touched, end);
    struct record *record = (struct record *)(inbox->bytes + inbox->write);
    *record = (struct record){*header, due, length};
    if (length)
        memcpy(record->payload, payload, length);
    inbox->write = inbox_after(inbox->write, length);
}

static inline const struct record *inbox_first(const struct inbox *inbox)
{
    return inbox->count ? (const struct record *)(inbox->bytes + inbox->read) : NULL;
}

static inline void inbox_remove(struct inbox *inbox, const struct record *first)
{
    ASSERT(inbox->count);
    inbox->read = inbox_after(inbox->read, first->length);
    inbox->count--;
}

/* Gives back the pages that a burst has touched, once it is empty. */
static inline void inbox_trim(struct inbox *inbox)
{
    if (inbox->count || inbox->touched <= LINK_MOST_CREDITS / 8)
        return;
    arena_discard(inbox->bytes, INBOX_BYTES);
    inbox->touched = 0;
}

#endif
