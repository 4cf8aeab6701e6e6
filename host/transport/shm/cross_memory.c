/* Copies between this process and a peer by cross-memory attach, following the layouts of both. */
#include <errno.h>
#include <stdlib.h>

#include "host/transport/shm/internal.h"

enum { BLOCKS_PER_CALL = 256 };

static size_t list_blocks(struct span span, size_t done, size_t length, struct iovec *blocks,
                          size_t *count)
{
    if (span.layout)
        return layout_blocks(span.layout, span.base, span.offset + done, length, blocks, count);
    *blocks = (struct iovec){pointer_to(span.base + span.offset + done), length};
    *count = 1;
    return length;
}

static uint32_t copy(pid_t pid, bool outward, struct span here, struct span there, size_t length)
{
    for (size_t done = 0; done < length;) {
        struct iovec local[BLOCKS_PER_CALL], remote[BLOCKS_PER_CALL];
        size_t locals = BLOCKS_PER_CALL, remotes = BLOCKS_PER_CALL;
        list_blocks(there, done, list_blocks(here, done, length - done, local, &locals), remote,
                    &remotes);
        const ssize_t moved = (outward ? process_vm_writev : process_vm_readv)(pid, local, locals,
                                                                               remote, remotes, 0);
        if (moved <= 0)
            return moved < 0 && errno != EFAULT ? CHUNK_REFUSED : CHUNK_FAILED;
        done += (size_t)moved;
    }
    return 0;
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

void span_copy(struct span to, struct span from, size_t length)
{
    if (!to.layout && !from.layout) {
        memmove(pointer_to(to.base + to.offset), pointer_to(from.base + from.offset), length);
        return;
    }
    for (size_t done = 0; done < length;) {
        struct iovec blocks[BLOCKS_PER_CALL];
        size_t count = BLOCKS_PER_CALL;
        list_blocks(to.layout ? from : to, done, length - done, blocks, &count);
        for (size_t i = 0; i < count; done += blocks[i++].iov_len)
            if (to.layout)
                layout_unpack(to.layout, to.base, to.offset + done, blocks[i].iov_base,
                              blocks[i].iov_len);
            else
                layout_pack(from.layout, from.base, from.offset + done, blocks[i].iov_base,
                            blocks[i].iov_len);
    }
}
