/*
 * The applications' memory. It is blank except while Weir has it, so that a late write shows in the
 * buffer, and a late read in the payload.
 */
#include "tests/simulation/world.h"
#include "tests/support/seed.h"

enum { BLANK = 0xa5, GUARD = 16, ARENA_BYTES = 12 << 20, PAYLOAD_STEP = 13 };

static char arena[ARENA_BYTES + MOST_CALLS * 4 * GUARD];
static size_t used;

void buffers_reset(void)
{
    used = 0;
}

static const char *payload_of(const struct call *send)
{
    static uint64_t noise[(2 * STAGING_BYTES + MOST_CALLS * PAYLOAD_STEP) / sizeof(uint64_t)];
    for (uint64_t i = noise[0] ? COUNT_OF(noise) : 0, state = 0; i < COUNT_OF(noise); i++)
        noise[i] = random_next(&state);
    return (const char *)noise + (size_t)number_of(send) * PAYLOAD_STEP;
}

static char *block_at(const struct call *call, size_t offset)
{
    return call->bytes + offset / call->block * call->stride;
}

void buffer_prepare(struct call *call, size_t length, bool may_call_back)
{
    call->shape = !one_in(world.shape_odds)    ? CONTIGUOUS
                  : may_call_back && one_in(2) ? CALLBACKS
                                               : STRIDED;
    if (used + 2 * length + 8192 > ARENA_BYTES)
        length = 0;
    call->length = length;
    call->block = call->stride = larger(length, 1);
    if (call->shape == STRIDED && length) {
        call->block = length < 2048 ? ONE_OF(3, 8, 256) : ONE_OF(96, 256, 1000, 4096);
        call->stride = call->block + 1 + below(call->block / 2);
    }
    call->bytes = arena + used + GUARD;
    call->extent = length ? (length + call->block - 1) / call->block * call->stride : 0;
    memset(arena + used, BLANK, call->extent + 2 * (size_t)GUARD);
    used += call->extent + 2 * (size_t)GUARD;
    for (size_t at = 0; call->kind == WEIR_SEND && at < length; at += call->block)
        memcpy(block_at(call, at), payload_of(call) + at, smaller(call->block, length - at));
    call->flags |= call->shape == CONTIGUOUS ? 0 : WEIR_DESCRIBED;
    call->opened = world_stamp();
}

static char *called_back(const struct call *call, size_t offset, size_t length)
{
    DEMAND(!call->ended && offset + length <= call->length);
    DEMAND(world.running == call->rank && !worker_of(call->rank)->in_service);
    return call->bytes + offset;
}

static void pack(void *call, size_t offset, void *packed, size_t length)
{
    memcpy(packed, called_back(call, offset, length), length);
}

static void unpack(void *call, size_t offset, const void *packed, size_t length)
{
    memcpy(called_back(call, offset, length), packed, length);
}

void *buffer_argument(struct call *call, struct weir_buffer *description)
{
    const struct weir_layout_item item = {sizeof item, .count = 1, .length = call->block};
    *description = (struct weir_buffer){sizeof *description, .base = call->bytes};
    if (call->shape == STRIDED)
        DEMAND(!weir_layout_create(&item, 1, (int64_t)call->stride, &description->layout));
    else if (call->shape == CALLBACKS)
        *description = (struct weir_buffer){sizeof *description, call, NULL, pack, unpack};
    return call->shape == CONTIGUOUS ? (void *)call->bytes : description;
}

void buffer_take_back(struct call *call, size_t valid, size_t changed)
{
    const struct call *send = call->kind == WEIR_SEND ? call : call->message;
    for (size_t at = 0; at < changed; at += call->block) {
        if (at < valid && memcmp(block_at(call, at), payload_of(send) + at,
                                 smaller(call->block, valid - at)) != 0)
            world_fail("call %d has not the bytes of send %d", number_of(call), number_of(send));
        memset(block_at(call, at), BLANK, smaller(call->block, changed - at));
    }
}

void buffer_check_blank(const struct call *call)
{
    const char *start = call->bytes - GUARD;
    if (*start != (char)BLANK ||
        memcmp(start, start + 1, call->extent + 2 * (size_t)GUARD - 1) != 0)
        world_fail("the buffer of call %d was written to, outside its message or after its end",
                   number_of(call));
}
