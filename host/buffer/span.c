#include "host/buffer/span.h"

#include <string.h>

#include "host/base/base.h"

void span_copy(struct span to, struct span from, size_t length)
{
    if (!to.layout && !from.layout) {
        memmove(span_start(to), span_start(from), length);
        return;
    }
    for (size_t done = 0; done < length;) {
        struct iovec blocks[256];
        size_t count = COUNT_OF(blocks);
        span_blocks(span_after(to.layout ? from : to, done), length - done, blocks, &count);
        for (size_t i = 0; i < count; done += blocks[i++].iov_len)
            if (to.layout)
                layout_unpack(to.layout, to.base, to.offset + done, blocks[i].iov_base,
                              blocks[i].iov_len);
            else
                layout_pack(from.layout, from.base, from.offset + done, blocks[i].iov_base,
                            blocks[i].iov_len);
    }
}
