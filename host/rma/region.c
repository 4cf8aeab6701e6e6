/* The memory that peers may reach, and the check of every access that a message brings. */
#include "host/rma/region.h"

int region_open(struct rma *rma, struct weir_region *region, void *base, size_t length,
                uint32_t flags)
{
    if (!base && length)
        return FAIL(WEIR_EINVAL, "the memory is at NULL, and its length is %zu", length);
    if ((uintptr_t)base + length < length)
        return FAIL(WEIR_EINVAL, "%zu bytes at %p run past the last address", length, base);
    if (rma->regions.used == UINT32_C(1) << REGION_ID_BITS)
        return FAIL(WEIR_ELIMIT, "an endpoint has at most %u regions and windows; close some",
                    UINT32_C(1) << REGION_ID_BITS);
    uint32_t id;
    if (!id_table_add(&rma->regions, region, &id))
        return FAIL(WEIR_ENOMEM, "out of memory for the table of regions");
    if (checker_is_present && flags & WEIR_WRITABLE)
        checker_define(base, length); /* it will not see peers write */
    *region = (struct weir_region){.rma = rma,
                                   .base = base,
                                   .length = length,
                                   .key = ++rma->serial << REGION_ID_BITS | id,
                                   .flags = flags};
    return WEIR_OK;
}

void region_close(struct weir_region *region)
{
    ASSERT(region->retired && !region->moving);
    id_table_remove(&region->rma->regions, region->key % (UINT32_C(1) << REGION_ID_BITS));
}

enum refusal region_locate(const struct weir_region *region, uint64_t offset, uint64_t length,
                           uint32_t rights, char **place)
{
    if (!region)
        return REFUSED_KEY;
    if (rights & ~region->flags)
        return REFUSED_RIGHTS;
    if (UNLIKELY(region->attached)) {
        *place = (char *)(uintptr_t)offset;
        return attached_covers(region->attached, offset, length) ? ACCEPTED : REFUSED_BOUNDS;
    }
    if (region->flags & WEIR_BY_ADDRESS)
        offset -= (uintptr_t)region->base;
    if (offset > region->length || length > region->length - offset)
        return REFUSED_BOUNDS;
    *place = offset ? region->base + offset : region->base;
    return ACCEPTED;
}
