#include "host/buffer/checked.h"

void span_note_written(struct span span, size_t length)
{
    for (size_t done = 0; done < length;) {
        struct iovec blocks[64];
        size_t count = COUNT_OF(blocks);
        done += span_blocks(span_after(span, done), length - done, blocks, &count);
        for (size_t i = 0; i < count; i++) {
            checker_check_write(blocks[i].iov_base, blocks[i].iov_len);
            checker_define(blocks[i].iov_base, blocks[i].iov_len);
        }
    }
}
