#include "host/worker/outbox.h"

#include <stdlib.h>

#include "host/base/base.h"
#include "host/base/copy.h"
#include "host/base/error.h"

struct stored {
    struct outgoing outgoing;
    union wire_header header;
    uint32_t length, flags;
    char payload[];
};

static int send_stored(struct outgoing *item, struct outbox *outbox)
{
    struct stored *stored = (struct stored *)item;
    const int status = connection_send(outbox->connection, &stored->header, stored->payload,
                                       stored->length, stored->flags);
    if (!status)
        free(stored);
    return status;
}

static void drop_stored(struct outgoing *item, int status)
{
    (void)status;
    free(item);
}

static int flush_again(struct task *task)
{
    struct outbox *outbox = CONTAINER_OF(task, struct outbox, flush);
    const int count = outbox_flush(outbox);
    if (outbox->first && outbox->connection)
        task_schedule(outbox->tasks, task);
    return count;
}

void outbox_init(struct outbox *outbox, struct task **tasks)
{
    *outbox = (struct outbox){.flush.run = flush_again, .tasks = tasks};
}

void outbox_append(struct outbox *outbox, struct outgoing *item)
{
    item->next = NULL;
    *(outbox->first ? &outbox->last->next : &outbox->first) = item;
    outbox->last = item;
    outbox->count++;
    task_schedule(outbox->tasks, &outbox->flush);
}

void outbox_remove(struct outbox *outbox, struct outgoing *item)
{
    struct outgoing *before = NULL, **link = &outbox->first;
    for (; *link != item; link = &before->next)
        before = *link;
    if (!(*link = item->next))
        outbox->last = before;
    outbox->count--;
}

ASIDE int outbox_post(struct outbox *outbox, const union wire_header *header, const void *payload,
                      size_t length, unsigned flags)
{
    static const struct outgoing_kind kind = {send_stored, drop_stored};
    if (!outbox->connection ||
        (!outbox->first &&
         connection_send(outbox->connection, header, payload, length, flags) != WEIR_EAGAIN))
        return WEIR_OK;
    struct stored *stored = malloc(sizeof *stored + length);
    if (!stored)
        return FAIL(WEIR_ENOMEM, "out of memory for a message that waits to be sent");
    *stored = (struct stored){{NULL, &kind}, *header, (uint32_t)length, flags};
    copy_bytes(stored->payload, payload, length);
    outbox_append(outbox, &stored->outgoing);
    return WEIR_OK;
}

int outbox_flush(struct outbox *outbox)
{
    int count = 0;
    /* Sending one item may end any peer. Its outboxes are emptied only later. */
    for (struct outgoing *item; outbox->connection && (item = outbox->first); count++) {
        /* Off the queue first: sending may free the item, or append another. */
        outbox_remove(outbox, item);
        const int result = item->kind->send(item, outbox);
        if (result == WEIR_OK)
            continue;
        if (result == OUTGOING_GIVES_WAY) {
            outbox_append(outbox, item);
        } else {
            if (!(item->next = outbox->first))
                outbox->last = item;
            outbox->first = item;
            outbox->count++;
        }
        return count + (result == OUTGOING_UNFINISHED);
    }
    return count;
}

void outbox_drop_all(struct outbox *outbox, int status)
{
    outbox->connection = NULL;
    task_cancel(&outbox->flush);
    for (struct outgoing *item; (item = outbox->first);) {
        outbox_remove(outbox, item);
        item->kind->drop(item, status);
    }
}
