#include "dpu/reducer.h"

#include <stdlib.h>
#include <unistd.h>

#include "engine/reduce.h"

struct access {
    struct transport_operation operation;
    struct lane *lane;
};

struct lane {
    struct reducer *reducer;
    char *left, *right;
    struct reduction reduction;
    struct access accesses[2];
    uint32_t under_way;
    int status;
};

struct reducer {
    struct client *client;
    char *buffers;
    struct transport_region *region; /* NULL if the transport pins nothing */
    struct lane lanes[REDUCER_LANES];
};

struct reducer *reducer_open(struct client *client)
{
    struct transport *transport = client->transport;
    struct reducer *reducer = calloc(1, sizeof *reducer);
    char *buffers = aligned_alloc((size_t)getpagesize(), REDUCER_BYTES);
    if (!reducer || !buffers ||
        (transport->pins &&
         transport->ops->register_memory(transport, buffers, REDUCER_BYTES, TRANSPORT_LOCAL_WRITE,
                                         &reducer->region))) {
        free(buffers);
        free(reducer);
        return NULL;
    }
    reducer->client = client;
    reducer->buffers = buffers;
    for (size_t i = 0; i < REDUCER_LANES; i++) {
        char *left = buffers + 2 * i * REDUCER_CHUNK;
        reducer->lanes[i] = (struct lane){reducer, left, .right = left + REDUCER_CHUNK};
    }
    return reducer;
}

void reducer_close(struct reducer *reducer)
{
    struct transport *transport = reducer->client->transport;
    if (reducer->region)
        transport->ops->deregister_memory(transport, reducer->region);
    free(reducer->buffers);
    free(reducer);
}

static void submit(struct lane *lane, size_t which, enum transport_kind kind, struct operand place,
                   void (*done)(struct transport_operation *operation, int status))
{
    const struct client *client = lane->reducer->client;
    struct access *access = &lane->accesses[which];
    *access = (struct access){{.done = done,
                               .kind = kind,
                               .local = which ? lane->right : lane->left,
                               .region = lane->reducer->region,
                               .length = lane->reduction.length,
                               .remote = place.address,
                               .key = place.key},
                              lane};
    client->transport->ops->submit(client->connection, &access->operation);
}

static void finish(struct transport_operation *operation, int status)
{
    struct lane *lane = ((struct access *)operation)->lane;
    ASSERT(lane->under_way == 1);
    lane->under_way = 0;
    lane->reduction.done(lane->reduction.context, lane->reduction.number, status);
}

/* A buffer that was not filled holds what the daemon had there before, and must not be written. */
static void on_read(struct transport_operation *operation, int status)
{
    struct lane *lane = ((struct access *)operation)->lane;
    const struct reduction *reduction = &lane->reduction;
    if (!lane->status)
        lane->status = status ? status : lane->reducer->client->status;
    if (lane->under_way == 2) {
        lane->under_way = 1;
    } else if (lane->status) {
        finish(operation, lane->status);
    } else {
        reduce_apply(reduction->operation, reduction->type, lane->left, lane->left, lane->right,
                     reduction->length);
        submit(lane, 0, TRANSPORT_WRITE, reduction->to, finish);
    }
}

bool reducer_submit(struct reducer *reducer, const struct reduction *reduction)
{
    ASSERT(!reducer->client->status && reduction->length && reduction->length <= REDUCER_CHUNK);
    for (struct lane *lane = reducer->lanes; lane < reducer->lanes + REDUCER_LANES; lane++) {
        if (lane->under_way)
            continue;
        lane->reduction = *reduction;
        lane->under_way = 2;
        lane->status = WEIR_OK;
        submit(lane, 0, TRANSPORT_READ, reduction->left, on_read);
        submit(lane, 1, TRANSPORT_READ, reduction->right, on_read);
        return true;
    }
    return false;
}
