/* Registration, of the caller's memory and of the transport's own. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/transport/rdma/parts.h"

struct region {
    struct transport_region visible;
    struct ibv_mr *registration; /* NULL if it is empty */
};

static _Atomic size_t pinned_bytes;       /* a statistic: it orders nothing */
static void (*_Atomic growth_hook)(void); /* its load pairs with its store */

size_t rdma_pinned_bytes(void)
{
    return atomic_load_explicit(&pinned_bytes, memory_order_relaxed);
}

void rdma_on_growth(void (*hook)(void))
{
    atomic_store(&growth_hook, hook);
}

static void count_growth(size_t size)
{
    atomic_fetch_add_explicit(&pinned_bytes, size, memory_order_relaxed);
    void (*hook)(void) = atomic_load(&growth_hook);
    if (hook)
        hook();
}

static size_t whole_pages(size_t size)
{
    return round_up(size, (size_t)sysconf(_SC_PAGESIZE));
}

void rdma_count_queue(size_t *total, size_t entries, size_t entry_size)
{
    size_t size = whole_pages(1);
    while (size < entries * entry_size)
        size *= 2;
    *total += size;
    count_growth(size);
}

void rdma_count_pages(size_t *total, size_t bytes)
{
    *total += whole_pages(bytes);
    count_growth(whole_pages(bytes));
}

void rdma_uncount(size_t total)
{
    atomic_fetch_sub_explicit(&pinned_bytes, total, memory_order_relaxed);
}

/*
 * Since Linux 5.12, fork() gives the child its own copy of pinned pages. Before that, the parent
 * keeps its pages only if they are hidden from the child, which costs the child their contents.
 */
static void protect_from_fork(void)
{
    struct utsname system;
    if (ibv_is_fork_initialized() != IBV_FORK_DISABLED || uname(&system) ||
        strverscmp(system.release, "5.12") >= 0)
        return;
    if (ibv_fork_init())
        log_line(WEIR_LOG_WARNING,
                 "on Linux %s, fork() may corrupt RDMA transfers: set "
                 "RDMAV_FORK_SAFE=1",
                 system.release);
}

void rdma_prepare_for_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, protect_from_fork);
}

int rdma_block_open(struct rdma *rdma, size_t size, unsigned access, struct rdma_block *block)
{
    size_t mapped = whole_pages(size);
    char *memory = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return FAIL(WEIR_ENOMEM, "out of memory for %zu bytes of RDMA buffers", mapped);
    madvise(memory, mapped, MADV_DONTFORK); /* spares fork() the copy */
    count_growth(mapped);
    struct ibv_mr *registration =
        ibv_reg_mr(rdma->protection, memory, size, access | IBV_ACCESS_LOCAL_WRITE);
    if (!registration) {
        int status = rdma_port_error(&rdma->port, "pin its buffers");
        munmap(memory, mapped);
        rdma_uncount(mapped);
        return status;
    }
    *block = (struct rdma_block){memory, mapped, registration};
    return WEIR_OK;
}

void rdma_block_close(struct rdma_block *block)
{
    if (!block->memory)
        return;
    ibv_dereg_mr(block->registration);
    munmap(block->memory, block->size);
    rdma_uncount(block->size);
    *block = (struct rdma_block){0};
}

static unsigned verbs_access(const struct rdma *rdma, unsigned access)
{
    unsigned flags = 0;
    if (access & (TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE | TRANSPORT_REMOTE_ATOMIC))
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if (access & TRANSPORT_REMOTE_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    if (access & TRANSPORT_REMOTE_WRITE)
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if ((access & TRANSPORT_REMOTE_ATOMIC) && rdma->port.limits.atomic_cap != IBV_ATOMIC_NONE)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    if (access & TRANSPORT_ANY_ORDER)
        flags |= IBV_ACCESS_RELAXED_ORDERING;
    return flags;
}

static int pin(struct rdma *rdma, unsigned access, struct region *region)
{
    struct transport_region *visible = &region->visible;
    if (visible->length > rdma->port.limits.max_mr_size)
        return FAIL(WEIR_ELIMIT, "%s registers at most %llu bytes at once", rdma->port.device,
                    (unsigned long long)rdma->port.limits.max_mr_size);
    region->registration =
        ibv_reg_mr(rdma->protection, visible->address, visible->length, verbs_access(rdma, access));
    if (!region->registration && errno == EFAULT)
        return FAIL(WEIR_EACCESS, "cannot register %zu bytes at %p: they are unmapped or read-only",
                    visible->length, visible->address);
    if (!region->registration)
        return rdma_port_error(&rdma->port, "register memory");
    visible->local_key = region->registration->lkey;
    /* Soft-RoCE gives no remote key to a region without remote access. */
    if (region->registration->rkey)
        visible->key = region->registration->rkey;
    return WEIR_OK;
}

int rdma_register(struct transport *transport, void *address, size_t length, unsigned access,
                  struct transport_region **region)
{
    struct region *made = malloc(sizeof *made);
    if (!made)
        return FAIL(WEIR_ENOMEM, "out of memory for a registration");
    *made = (struct region){.visible = {address, length, .key = UINT32_MAX}};
    int status = length ? pin(rdma_of(transport), access, made) : WEIR_OK;
    if (status)
        free(made);
    else
        *region = &made->visible;
    return status;
}

void rdma_deregister(struct transport *transport, struct transport_region *region)
{
    struct rdma_observer *observer = rdma_of(transport)->observer;
    struct region *own = CONTAINER_OF(region, struct region, visible);
    if (own->registration && observer)
        observer->deregistering(observer, region->key);
    if (own->registration)
        ibv_dereg_mr(own->registration);
    free(own);
}
