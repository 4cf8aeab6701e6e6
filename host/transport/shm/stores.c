/*
 * How a payload is stored in a ring. Ordinary stores take each line back from the reader's cache
 * before they write it, which is quick between cores that share a cache. Between two dies a line is
 * as far away as memory, and then streaming stores halve the time: they wait for no line, and the
 * reader gets the payload from memory as soon as it would from us.
 *
 * Nothing tells a guest where its cores are, and they may move. So now and then a sender times the
 * load of a line that its reader has written. Only AMD's processors are known to gain by this.
 */
#include "host/transport/shm/stores.h"

/* In a row, since an interrupt or a prefetch can decide one. */
enum { PROBES_TO_CHANGE = 3 };
enum { CALLS_PER_PROBE = 8 };

void stores_judge(struct shm_stores *stores, struct shm_latencies latencies)
{
    /* Measured: a fifth of the way from our cache to memory within a die, and all of it beyond. */
    const bool is_distant = 2 * latencies.peer > latencies.own + latencies.memory;
    stores->dissent = is_distant == stores->streams ? 0 : stores->dissent + 1;
    if (stores->dissent == PROBES_TO_CHANGE) {
        stores->streams = is_distant;
        stores->dissent = 0;
    }
    stores->until_probe = stores->dissent ? 0 : SHM_BYTES_PER_PROBE;
}

bool shm_is_distant(const struct connection *base)
{
    const struct shm_connection *connection = (const struct shm_connection *)base;
    return connection->in && atomic_load_explicit(&connection->in->distant, memory_order_relaxed);
}

bool shm_would_stream(struct connection *base)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    stores_count(connection, SHM_BYTES_PER_PROBE / CALLS_PER_PROBE);
    return connection->stores.streams;
}

#if defined(__x86_64__)
#include <x86intrin.h>

enum { BYTES_PER_RETRY = 32 * 1024 };

static uint64_t time_load(_Atomic uint32_t *word, uint32_t *value)
{
    _mm_mfence();
    _mm_lfence();
    const uint64_t start = __rdtsc();
    _mm_lfence();
    *value = atomic_load_explicit(word, memory_order_relaxed);
    _mm_lfence();
    return __rdtsc() - start;
}

ASIDE void stores_probe(struct shm_connection *connection)
{
    struct shm_stores *stores = &connection->stores;
    _Atomic uint32_t *beacon = &connection->out->beacon;
    const uint32_t before = stores->beacon;
    struct shm_latencies latencies;
    if (!__builtin_cpu_is("amd")) {
        stores->until_probe = UINT32_MAX;
        return;
    }
    stores->until_probe = BYTES_PER_RETRY;
    latencies.peer = time_load(beacon, &stores->beacon);
    if (stores->beacon == before)
        return; /* the line was still ours */
    _Alignas(CACHE_LINE) _Atomic uint32_t own[CACHE_LINE / sizeof(uint32_t)] = {0};
    uint32_t unused;
    latencies.own = time_load(own, &unused);
    _mm_clflush((void *)own);
    latencies.memory = time_load(own, &unused);
    const bool streamed = stores->streams;
    stores_judge(stores, latencies);
    if (stores->streams != streamed)
        atomic_store_explicit(&connection->out->distant, stores->streams, memory_order_relaxed);
}

static inline void stream_line(char *to, const char *from)
{
    for (size_t i = 0; i < CACHE_LINE / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i *)from + i));
}

ASIDE void stores_stream(void *to, size_t length, shm_packer *pack, const void *source)
{
    ASSERT((uintptr_t)to % CACHE_LINE == 0 && length <= TRANSPORT_MAX_PAYLOAD);
    _Alignas(CACHE_LINE) char packed[TRANSPORT_MAX_PAYLOAD];
    if (pack)
        pack((void *)source, packed, length);
    const char *from = pack ? packed : source;
    const size_t whole = length - length % CACHE_LINE;
    for (size_t line = 0; line < whole; line += CACHE_LINE)
        stream_line((char *)to + line, from + line);
    if (whole < length) {
        char last[CACHE_LINE] = {0};
        stream_line((char *)to + whole, memcpy(last, from + whole, length - whole));
    }
    _mm_sfence(); /* a release does not order streaming stores */
}
#else
/* Other processors have no store that is sure to pass the caches by. */
void stores_probe(struct shm_connection *connection)
{
    connection->stores.until_probe = UINT32_MAX;
}

void stores_stream(void *to, size_t length, shm_packer *pack, const void *source)
{
    if (pack)
        pack((void *)source, to, length);
    else
        memcpy(to, source, length);
}
#endif
