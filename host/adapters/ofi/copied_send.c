#include "copied_send.h"

#include "wait.h"

#include <stdlib.h>
#include <string.h>

int copied_send_post(struct endpoint *endpoint, weir_peer peer, const void *buffer, size_t length,
                     uint64_t tag, uint64_t data, uint32_t flags)
{
    ASSERT(peer < endpoint->map.contacts_size);
    struct contact *contact = &endpoint->map.contacts[peer];
    void *copy = contact->copy ? NULL : malloc(length + 1);
    if (!copy)
        return WEIR_EAGAIN;
    if (length)
        memcpy(copy, buffer, length);
    const int status = weir_send(endpoint->weir, peer, copy, length, tag, data,
                                 (flags & WEIR_UNTAGGED) | WEIR_BUFFERED | STATE_COPIED, copy);
    if (status < 0) {
        free(copy);
        return status;
    }
    contact->copy = copy;
    endpoint->copied_sends++;
    return WEIR_OK;
}

void copied_send_finish(struct endpoint *endpoint, const struct weir_completion *completion)
{
    struct contact *contact = &endpoint->map.contacts[completion->peer];
    ASSERT(contact->copy == completion->context && endpoint->copied_sends);
    if (completion->status < 0 && completion->status != WEIR_ECLOSED)
        plugin_log(WEIR_LOG_ERROR, "%s",
                   errors_text(completion->status, completion->reason, NULL, 0));
    free(contact->copy);
    contact->copy = NULL;
    endpoint->copied_sends--;
}

void copied_send_flush(struct endpoint *endpoint)
{
    const struct wait wait = wait_begin(-1);
    struct weir_completion completion = {.size = sizeof completion};
    for (int count;
         endpoint->copied_sends && (count = weir_poll(endpoint->weir, &completion, 1)) >= 0;) {
        if (count == 0)
            wait_pause(&wait);
        else if (completion.flags & STATE_COPIED)
            copied_send_finish(endpoint, &completion);
    }
}

void copied_send_free(struct endpoint *endpoint)
{
    for (size_t peer = 0; peer < endpoint->map.contacts_size; peer++)
        free(endpoint->map.contacts[peer].copy);
}
