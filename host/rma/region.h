/* The one-sided state of an endpoint, and the memory that it has opened to peers. */
#ifndef WEIR_RMA_REGION_H
#define WEIR_RMA_REGION_H

#include "host/rma/attached.h"
#include "host/rma/channel.h"
#include "host/rma/id_table.h"
#include "host/rma/ring.h"

struct rma {
    struct worker *worker;
    struct id_table regions, accesses;
    struct rma_peer *peers;
    struct ring polled;    /* windows whose fences wait for operations of ours */
    struct task polling;   /* runs while there are any */
    struct ring unsettled; /* windows whose last fence other ranks may still be in */
    struct ring arenas;
    uint64_t serial;
    uint64_t patience; /* how long a wait stays silent; zero until one was reported */
    int32_t job_rank;
    bool identified; /* `job_rank` is set */
};

struct weir_region {
    weir_endpoint *endpoint; /* host/core's own */
    struct rma *rma;
    struct weir_window *window; /* that it is part of, if any */
    char *base;
    size_t length;
    const struct attached *attached; /* if set, it stands for those two */
    uint64_t key;
    uint32_t flags;
    uint32_t moving; /* transport operations that use its memory */
    bool retired;
    uint64_t waiting_since; /* zeroed by each call that may wait for a peer */
};

int region_open(struct rma *rma, struct weir_region *region, void *base, size_t length,
                uint32_t flags);
/* Once it is retired, and nothing is moving. */
void region_close(struct weir_region *region);
/* `rights` are WEIR_READABLE and WEIR_WRITABLE. `region` may be NULL. */
enum refusal region_locate(const struct weir_region *region, uint64_t offset, uint64_t length,
                           uint32_t rights, char **place);

static inline struct weir_region *region_at(const struct rma *rma, uint64_t key)
{
    return id_table_find(&rma->regions, key % (UINT32_C(1) << REGION_ID_BITS));
}

#endif
