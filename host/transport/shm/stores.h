/* Streaming stores into a ring, and the choice between them and ordinary ones. */
#ifndef WEIR_SHM_STORES_H
#define WEIR_SHM_STORES_H

#include "host/transport/shm/internal.h"

enum { SHM_BYTES_PER_PROBE = 1 << 20 };

/* Of a load, by where its line is. In any one unit. */
struct shm_latencies {
    uint64_t own, peer, memory;
};

typedef void shm_packer(void *context, void *to, size_t length);

/* Writes the whole of the last line. With no `pack`, `source` is the payload. */
void stores_stream(void *to, size_t length, shm_packer *pack, const void *source);
void stores_probe(struct shm_connection *connection);
void stores_judge(struct shm_stores *stores, struct shm_latencies latencies);

/* Notes bytes on their way to the peer that streaming stores could serve. */
static inline void stores_count(struct shm_connection *connection, uint64_t bytes)
{
    if (LIKELY(bytes < connection->stores.until_probe))
        connection->stores.until_probe -= (uint32_t)bytes;
    else
        stores_probe(connection);
}

#endif
