#include "parked.h"

#include "completion.h"

#include <stdio.h>
#include <stdlib.h>

#define PATIENCE (10 * SECOND)

enum { POLLS_BETWEEN_CLOCK_READS = 1024 };

struct parked_receive {
    void *context;
    uint32_t flags;
};

struct parked {
    uint64_t remind_at; /* zero once it is done */
    unsigned polls;
    char reminder[REASON_SIZE];
    size_t count, capacity;
    struct parked_receive receives[];
};

bool parked_add(struct endpoint *endpoint, uint32_t flags, void *context, const char *reason)
{
    struct parked *parked = endpoint->parked;
    if (!parked || parked->count == parked->capacity) {
        size_t capacity = parked ? 2 * parked->capacity : 8;
        parked = realloc(parked, sizeof *parked + capacity * sizeof parked->receives[0]);
        if (!parked)
            return false;
        if (!endpoint->parked) {
            *parked = (struct parked){.remind_at = now_ns() + PATIENCE};
            snprintf(parked->reminder, sizeof parked->reminder,
                     "a posted receive can never complete, and waiting for it would hang: %.400s",
                     reason ? reason : weir_strerror(WEIR_ECLOSED));
        }
        parked->capacity = capacity;
        endpoint->parked = parked;
    }
    parked->receives[parked->count++] = (struct parked_receive){context, flags};
    return true;
}

bool parked_cancel(struct endpoint *endpoint, void *context)
{
    struct parked *parked = endpoint->parked;
    for (size_t i = 0; parked && i < parked->count; i++) {
        if (parked->receives[i].context != context)
            continue;
        completion_deliver(endpoint, &(struct weir_completion){.status = WEIR_ECANCELLED,
                                                               .flags = parked->receives[i].flags,
                                                               .context = context,
                                                               .peer = NO_PEER});
        parked->receives[i] = parked->receives[--parked->count];
        if (parked->count == 0)
            parked_free(endpoint);
        return true;
    }
    return false;
}

void parked_remind(struct endpoint *endpoint)
{
    struct parked *parked = endpoint->parked;
    if (parked->remind_at && ++parked->polls % POLLS_BETWEEN_CLOCK_READS == 0 &&
        now_ns() >= parked->remind_at) {
        parked->remind_at = 0;
        plugin_log(WEIR_LOG_WARNING, "%s", parked->reminder);
    }
}

void parked_free(struct endpoint *endpoint)
{
    free(endpoint->parked);
    endpoint->parked = NULL;
}
