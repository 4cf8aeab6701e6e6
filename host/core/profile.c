/* What the statistics say of the application's calls, and of the work that went on between them. */
#include "host/core/endpoint.h"
#include "host/report/sampler.h"

void profile_gather(weir_endpoint *endpoint)
{
    struct worker *worker = &endpoint->messenger.worker;
    worker->counters.sent_eager += worker->sent_in_one_cell;
    if (worker->observed)
        worker->counters.messages_to_64b += worker->sent_in_one_cell;
    worker->sent_in_one_cell = 0;
    sampler_read(endpoint->sampler, &worker->counters);
}

struct background profile_begin_background(const weir_endpoint *endpoint)
{
    const struct worker *worker = &endpoint->messenger.worker;
    return (struct background){worker->requests.first_done ? worker->requests.last_done : NULL,
                               worker->counters.background_received_bytes};
}

/* Only the application takes completions, so those behind the last of before are this run's. */
void profile_end_background(weir_endpoint *endpoint, struct background before)
{
    struct worker *worker = &endpoint->messenger.worker;
    struct counters *counters = &worker->counters;
    if (!worker->observed)
        return;
    uint64_t received = before.received_bytes;
    for (const struct request *request = before.last_done ? before.last_done->next
                                                          : worker->requests.first_done;
         request; request = request->next) {
        const size_t bytes = request->length > SMALLEST_CLASS_BYTES ? request->length : 0;
        received += request->operation == WEIR_RECEIVE ? bytes : 0;
        counters->background_sent_bytes += request->operation == WEIR_SEND ? bytes : 0;
        counters->background_collectives += request->operation == WEIR_COLLECTIVE;
    }
    /* What senders have written was counted as it matched, and is among these too. */
    counter_raise(&counters->background_received_bytes, received);
}
