#include "host/rma/attached.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"

/* How many begin at or below the address. */
static size_t count_up_to(const struct attached *attached, uint64_t address)
{
    size_t low = 0;
    for (size_t high = attached->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (attached->entries[middle].base <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int attached_reserve(struct attached *attached, size_t count)
{
    if (count <= attached->capacity)
        return WEIR_OK;
    struct rma_attachment *entries = reallocarray(attached->entries, count, 2 * sizeof *entries);
    if (!entries)
        return FAIL(WEIR_ENOMEM, "out of memory for a table of %zu attachments", count);
    attached->entries = entries;
    attached->capacity = 2 * count;
    return WEIR_OK;
}

static void begin_change(struct rma_control *control)
{
    atomic_fetch_add(&control->table_version, 1);
}

static void end_change(struct attached *attached, struct rma_control *control, size_t first)
{
    struct rma_attachment *entries = attached->entries;
    for (size_t i = first; i < attached->count; i++)
        entries[i].farthest = larger(entries[i].end, i ? entries[i - 1].farthest : 0);
    atomic_store_explicit(&control->table, (uintptr_t)entries, memory_order_relaxed);
    atomic_store_explicit(&control->table_count, attached->count, memory_order_relaxed);
    atomic_fetch_add(&control->table_version, 1);
}

int attached_add(struct attached *attached, struct rma_control *control, uintptr_t base,
                 size_t length)
{
    if ((!base && length) || base + length < length)
        return FAIL(WEIR_EINVAL, "there cannot be %zu bytes at %p; attach memory of this process",
                    length, (void *)base);
    const size_t at = count_up_to(attached, base);
    begin_change(control);
    const int status = attached_reserve(attached, attached->count + 1);
    if (!status) {
        struct rma_attachment *entry = &attached->entries[at];
        memmove(entry + 1, entry, (attached->count++ - at) * sizeof *entry);
        *entry = (struct rma_attachment){.base = base, .end = base + length};
    }
    end_change(attached, control, at);
    return status;
}

int attached_remove(struct attached *attached, struct rma_control *control, uintptr_t base)
{
    const size_t after = count_up_to(attached, base);
    if (!after || attached->entries[after - 1].base != base)
        return FAIL(WEIR_ENOTFOUND, "nothing is attached at %p; pass the address that was attached",
                    (void *)base);
    struct rma_attachment *entry = &attached->entries[after - 1];
    begin_change(control);
    memmove(entry, entry + 1, (attached->count-- - after) * sizeof *entry);
    end_change(attached, control, after - 1);
    return WEIR_OK;
}

/* Attachments that touch count as one. */
bool attached_covers(const struct attached *attached, uint64_t address, uint64_t length)
{
    if (address + length < length)
        return false;
    for (const uint64_t end = address + length; address < end;) {
        const size_t count = count_up_to(attached, address);
        if (!count || attached->entries[count - 1].farthest <= address)
            return false;
        address = attached->entries[count - 1].farthest;
    }
    return true;
}

bool attached_covers_span(const struct attached *attached, struct span span, size_t length)
{
    int64_t low, high;
    if (!span.layout)
        return attached_covers(attached, span.base + span.offset, length);
    if (layout_reach(span.layout, span.offset + length, &low, &high) &&
        attached_covers(attached, span.base + (uint64_t)low, (uint64_t)(high - low)))
        return true;
    for (size_t done = 0; done < length;) {
        struct iovec blocks[64];
        size_t count = COUNT_OF(blocks);
        done += span_blocks(span_after(span, done), length - done, blocks, &count);
        for (size_t i = 0; i < count; i++)
            if (!attached_covers(attached, (uintptr_t)blocks[i].iov_base, blocks[i].iov_len))
                return false;
    }
    return true;
}
