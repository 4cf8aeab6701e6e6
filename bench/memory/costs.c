/* What the cache itself costs, over a transport whose registrations are free. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <weir.h>

#include "host/base/base.h"
#include "host/memory/memory.h"

enum { BUFFERS = 1000, BUFFER_BYTES = 4096, ROUNDS = 7 };

static struct memory_domain *domain;
static char *bytes;

static int register_nothing(struct transport *transport, void *address, size_t length,
                            unsigned access, struct transport_region **region)
{
    static struct transport_region any = {.key = 1};
    (void)transport, (void)address, (void)length, (void)access;
    *region = &any;
    return WEIR_OK;
}

static void deregister_nothing(struct transport *transport, struct transport_region *region)
{
    (void)transport, (void)region;
}

static void must(int status)
{
    if (status == WEIR_OK)
        return;
    fprintf(stderr, "%s\n", weir_last_error());
    exit(1);
}

static void use(size_t buffer)
{
    const struct transport_region *region;
    must(memory_acquire(domain, bytes + buffer * BUFFER_BYTES, BUFFER_BYTES, 0, &region));
    memory_release(domain, region);
}

static void discard(size_t buffer)
{
    madvise(bytes + buffer * BUFFER_BYTES, BUFFER_BYTES, MADV_DONTNEED);
}

static void time_it(const char *what, void (*act)(size_t buffer))
{
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t began = now_ns();
        for (size_t i = 0; i < BUFFERS; i++)
            act(i * 7 % BUFFERS);
        best = smaller(best, now_ns() - began);
    }
    printf("%-50s %6llu ns\n", what, (unsigned long long)(best / BUFFERS));
}

int main(void)
{
    static const struct transport_ops ops = {.register_memory = register_nothing,
                                             .deregister_memory = deregister_nothing};
    struct transport transport = {.ops = &ops, .pins = true};
    bytes = mmap(NULL, (size_t)BUFFERS * BUFFER_BYTES, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return 1;
    time_it("madvise of memory that is not watched", discard);
    must(memory_open(&transport, &(struct memory_config){.helper_core = -1}, &domain));
    time_it("a hit and its release, among 1,000 buffers", use);
    time_it("madvise of watched memory", discard);
    memory_close(domain);
    return 0;
}
