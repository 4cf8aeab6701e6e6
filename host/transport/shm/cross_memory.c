/* Copies between this process and a peer by cross-memory attach, following the layouts of both. */
#include <errno.h>
#include <stdlib.h>

#include "host/base/checker.h"
#include "host/transport/shm/internal.h"

enum { BLOCKS_PER_CALL = 256 };

/* Returns the bytes that it has copied. If those are too few, errno says why. */
static size_t copy_some(pid_t pid, bool outward, struct span here, struct span there, size_t length)
{
    size_t done = 0;
    while (done < length) {
        struct iovec local[BLOCKS_PER_CALL], remote[BLOCKS_PER_CALL];
        size_t locals = BLOCKS_PER_CALL, remotes = BLOCKS_PER_CALL;
        const size_t listed = span_blocks(span_after(here, done), length - done, local, &locals);
        span_blocks(span_after(there, done), listed, remote, &remotes);
        checker_mute(true);
        const ssize_t moved = (outward ? process_vm_writev : process_vm_readv)(pid, local, locals,
                                                                               remote, remotes, 0);
        checker_mute(false);
        if (!moved)
            errno = EFAULT;
        if (moved <= 0)
            break;
        done += (size_t)moved;
    }
    return done;
}

static uint32_t copy(pid_t pid, bool outward, struct span here, struct span there, size_t length)
{
    if (copy_some(pid, outward, here, there, length) == length)
        return 0;
    return errno == EFAULT ? CHUNK_FAILED : CHUNK_REFUSED;
}

static uint32_t fetch(pid_t pid, void *to, const void *from, size_t length)
{
    return copy(pid, false, (struct span){.base = (uintptr_t)to},
                (struct span){.base = (uintptr_t)from}, length);
}

uint32_t cross_memory_copy(pid_t pid, bool outward, struct span here, struct span there,
                           size_t length)
{
    if (LIKELY(!there.layout))
        return copy(pid, outward, here, there, length);
    struct weir_layout start;
    uint32_t trouble = fetch(pid, &start, there.layout, sizeof start);
    if (trouble || !start.node_count || start.node_count > WEIR_LAYOUT_ITEMS + 1)
        return trouble ? trouble : CHUNK_FAILED;
    struct weir_layout *layout = malloc(layout_bytes(start.node_count));
    trouble =
        layout ? fetch(pid, layout, there.layout, layout_bytes(start.node_count)) : CHUNK_REFUSED;
    there.layout = layout;
    if (!trouble)
        trouble = copy(pid, outward, here, there, length);
    free(layout);
    return trouble;
}

int shm_reach(struct connection *base, bool outward, struct span here, struct span there,
              size_t length)
{
    struct shm_connection *connection = (struct shm_connection *)base;
    if (!connection->pid || !connection->out ||
        atomic_load_explicit(&connection->out->refused, memory_order_relaxed) & 1u << SENDER ||
        !connection_confirm_alive(connection, now_ns()))
        return WEIR_EUNREACHABLE;
    const size_t done = copy_some(connection->pid, outward, here, there, length);
    if (done == length)
        return WEIR_OK;
    return errno == EFAULT ? WEIR_EACCESS : outward && done ? WEIR_ESYSTEM : WEIR_EUNREACHABLE;
}
