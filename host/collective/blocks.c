#include "host/collective/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"
#include "host/base/reduction.h"
#include "host/buffer/layout.h"

/* No address space is larger, and sums of a few such numbers cannot overflow. */
#define FARTHEST (INT64_C(1) << 60)

enum amount { NONE, ONE, BY_RANK, BY_NEIGHBOR };
enum { INPUT_AT_ROOT = 1, OUTPUT_AT_ROOT = 2, ROOTED = 4, REDUCES = 8, MAY_BE_IN_PLACE = 16 };

static const struct kind {
    uint8_t input, output, traits;
} KINDS[] = {
    [WEIR_BARRIER] = {NONE, NONE, 0},
    [WEIR_BROADCAST] = {NONE, ONE, ROOTED},
    [WEIR_REDUCE] = {ONE, ONE, ROOTED | OUTPUT_AT_ROOT | REDUCES | MAY_BE_IN_PLACE},
    [WEIR_ALLREDUCE] = {ONE, ONE, REDUCES | MAY_BE_IN_PLACE},
    [WEIR_GATHER] = {ONE, BY_RANK, ROOTED | OUTPUT_AT_ROOT | MAY_BE_IN_PLACE},
    [WEIR_SCATTER] = {BY_RANK, ONE, ROOTED | INPUT_AT_ROOT | MAY_BE_IN_PLACE},
    [WEIR_ALLGATHER] = {ONE, BY_RANK, MAY_BE_IN_PLACE},
    [WEIR_ALLTOALL] = {BY_RANK, BY_RANK, MAY_BE_IN_PLACE},
    [WEIR_REDUCE_SCATTER] = {BY_RANK, ONE, REDUCES | MAY_BE_IN_PLACE},
    [WEIR_NEIGHBOR_ALLGATHER] = {ONE, BY_NEIGHBOR, 0},
    [WEIR_NEIGHBOR_ALLTOALL] = {BY_NEIGHBOR, BY_NEIGHBOR, 0},
};

static bool has_neighbors(uint32_t kind)
{
    return KINDS[kind].output == BY_NEIGHBOR;
}

static int out_of_memory(void)
{
    return FAIL(WEIR_ENOMEM, "out of memory for the description of a collective");
}

static int check_neighbors(const uint32_t *neighbors, uint32_t count, uint32_t ranks)
{
    if (count && !neighbors)
        return FAIL(WEIR_EINVAL, "the array of %u neighbours is NULL", count);
    for (uint32_t i = 0; i < count; i++)
        if (neighbors[i] >= ranks && neighbors[i] != WEIR_NO_RANK)
            return FAIL(WEIR_EINVAL, "the neighbour %u is not one of the team's %u ranks",
                        neighbors[i], ranks);
    return WEIR_OK;
}

static int check(const struct weir_collective *given, uint32_t rank, uint32_t ranks)
{
    if (!given->kind || given->kind >= COUNT_OF(KINDS))
        return FAIL(WEIR_EINVAL, "there is no collective of kind %u; weir_coll.h lists them",
                    given->kind);
    const struct kind *kind = &KINDS[given->kind];
    const bool rooted = kind->traits & ROOTED;
    uint32_t allowed = kind->input > ONE || kind->output > ONE ? WEIR_VARYING : 0;
    if (kind->traits & MAY_BE_IN_PLACE && (!rooted || given->root == rank))
        allowed |= WEIR_IN_PLACE;
    if (rooted && given->root >= ranks)
        return FAIL(WEIR_EINVAL, "the root %u is not one of the team's %u ranks", given->root,
                    ranks);
    if (given->flags & ~allowed)
        return FAIL(WEIR_EINVAL,
                    "this collective does not take the flags %#x on this rank; weir_coll.h says "
                    "which do",
                    given->flags & ~allowed);
    if (kind->traits & REDUCES && !reduction_element(given->operation, given->type))
        return FAIL(WEIR_EINVAL,
                    "the reduction %u is not defined on the type %u; ask weir_reduction_element()",
                    given->operation, given->type);
    if (!has_neighbors(given->kind))
        return WEIR_OK;
    const int status = check_neighbors(given->sources, given->source_count, ranks);
    return status ? status : check_neighbors(given->destinations, given->destination_count, ranks);
}

static bool uses_arrays(const struct weir_collective *given, enum amount amount)
{
    return given->flags & WEIR_VARYING && amount > ONE;
}

static void *copy_of(const void *array, size_t count, size_t size, bool *failed)
{
    void *copy = array && count ? malloc(count * size) : NULL;
    *failed |= array && count && !copy;
    return copy ? memcpy(copy, array, count * size) : NULL;
}

static void hold_blocks(struct weir_blocks *blocks, uint32_t count, bool arrays, bool *failed)
{
    const size_t entries = arrays ? count : 0;
    blocks->lengths = copy_of(blocks->lengths, entries, sizeof(size_t), failed);
    blocks->displacements = copy_of(blocks->displacements, entries, sizeof(int64_t), failed);
    blocks->layouts = copy_of(blocks->layouts, entries, sizeof(void *), failed);
    for (uint32_t i = 0; blocks->layouts && i < count; i++)
        if (blocks->layouts[i])
            layout_retain(blocks->layouts[i]);
    if (count && blocks->layout)
        layout_retain(blocks->layout);
}

static void release_blocks(const struct weir_blocks *blocks, uint32_t count)
{
    for (uint32_t i = 0; blocks->layouts && i < count; i++)
        weir_layout_free(blocks->layouts[i]);
    if (count)
        weir_layout_free(blocks->layout);
    free((void *)blocks->lengths);
    free((void *)blocks->displacements);
    free((void *)blocks->layouts);
}

static uint32_t count_of(enum amount amount, uint32_t ranks, uint32_t neighbors)
{
    return amount == BY_RANK ? ranks : amount == BY_NEIGHBOR ? neighbors : amount == ONE;
}

static int hold(struct call *call, const struct weir_collective *given, uint32_t rank,
                uint32_t ranks)
{
    const struct kind *kind = &KINDS[given->kind];
    struct weir_collective *own = &call->given;
    const bool away_from_root = rank != given->root, in_place = given->flags & WEIR_IN_PLACE;
    const bool scatters = given->kind == WEIR_SCATTER || given->kind == WEIR_REDUCE_SCATTER;
    bool failed = false;
    *own = *given;
    if (!has_neighbors(given->kind))
        own->source_count = own->destination_count = 0;
    if (!(kind->traits & INPUT_AT_ROOT && away_from_root) && !(in_place && !scatters))
        call->blocks[0] = count_of(kind->input, ranks, own->destination_count);
    if (!(kind->traits & OUTPUT_AT_ROOT && away_from_root) && !(in_place && scatters))
        call->blocks[1] = count_of(kind->output, ranks, own->source_count);
    call->has_arrays = given->flags & WEIR_VARYING || has_neighbors(given->kind);
    hold_blocks(&own->input, call->blocks[0], uses_arrays(given, kind->input), &failed);
    hold_blocks(&own->output, call->blocks[1], uses_arrays(given, kind->output), &failed);
    own->sources = copy_of(own->sources, own->source_count, sizeof(uint32_t), &failed);
    own->destinations =
        copy_of(own->destinations, own->destination_count, sizeof(uint32_t), &failed);
    return failed ? out_of_memory() : WEIR_OK;
}

void call_close(struct call *call)
{
    release_blocks(&call->given.input, call->blocks[0]);
    release_blocks(&call->given.output, call->blocks[1]);
    free((void *)call->given.sources);
    free((void *)call->given.destinations);
    for (size_t key = 0; key < COUNT_OF(call->bindings); key++) {
        free(call->bindings[key].packed);
        free(call->bindings[key].numbers);
    }
}

static bool is_same_array(const void *own, const void *given, size_t count, size_t size)
{
    return !count || (own && given ? memcmp(own, given, count * size) == 0 : own == given);
}

static bool have_same_arrays(const struct weir_blocks *own, const struct weir_blocks *given,
                             size_t count)
{
    return is_same_array(own->lengths, given->lengths, count, sizeof(size_t)) &&
           is_same_array(own->displacements, given->displacements, count, sizeof(int64_t)) &&
           is_same_array(own->layouts, given->layouts, count, sizeof(void *));
}

ASIDE bool call_has_same_arrays(const struct call *call, const struct weir_collective *given)
{
    const struct weir_collective *own = &call->given;
    const struct kind *kind = &KINDS[own->kind];
    if (has_neighbors(own->kind) &&
        (own->source_count != given->source_count ||
         own->destination_count != given->destination_count ||
         !is_same_array(own->sources, given->sources, own->source_count, sizeof(uint32_t)) ||
         !is_same_array(own->destinations, given->destinations, own->destination_count,
                        sizeof(uint32_t))))
        return false;
    return have_same_arrays(&own->input, &given->input,
                            uses_arrays(own, kind->input) ? call->blocks[0] : 0) &&
           have_same_arrays(&own->output, &given->output,
                            uses_arrays(own, kind->output) ? call->blocks[1] : 0);
}

/* What is asked of one side. */
struct wish {
    struct weir_blocks blocks;
    uint32_t count, element;
    const uint32_t *neighbors; /* by block, or NULL */
    bool end_to_end;
};

static bool is_near(int64_t distance)
{
    return distance > -FARTHEST && distance < FARTHEST;
}

/* `before`: the bytes of the earlier blocks. A layout that has no gaps is dropped. */
static int locate(const struct wish *wish, uint32_t index, uint64_t before,
                  struct packed_block *block)
{
    const struct weir_blocks *blocks = &wish->blocks;
    const bool absent = wish->neighbors && wish->neighbors[index] == WEIR_NO_RANK;
    const uint64_t length = blocks->lengths ? blocks->lengths[index] : blocks->length;
    const weir_layout *layout = blocks->layouts ? blocks->layouts[index] : blocks->layout;
    int64_t start = (int64_t)before, reach = 0;
    bool overflows = length >= (uint64_t)FARTHEST - before;
    if (blocks->displacements)
        start = blocks->displacements[index];
    else if (!blocks->lengths && blocks->stride)
        overflows |= __builtin_mul_overflow(blocks->stride, index, &start);
    if (!length || absent)
        layout = NULL;
    if (layout && !layout->node_count)
        return FAIL(WEIR_EINVAL, "the layout has no bytes, and the length is %zu", (size_t)length);
    if (layout)
        overflows |= !is_near(layout->nodes->displacement) ||
                     __builtin_mul_overflow((length - 1) / layout->nodes->length,
                                            layout->nodes->stride, &reach);
    if (overflows || !is_near(start) || !is_near(reach))
        return FAIL(WEIR_EINVAL, "block %u of the collective reaches beyond any address space",
                    index);
    if (wish->element && length % wish->element)
        return FAIL(WEIR_EINVAL, "%zu bytes are not a whole number of elements of %u bytes",
                    (size_t)length, wish->element);
    if (layout && layout_is_dense(layout, length)) {
        start += layout->nodes->displacement;
        layout = NULL;
    }
    *block = (struct packed_block){start, layout, before, length, absent ? 0 : length};
    return WEIR_OK;
}

/* A packed side is left with every block both read and written. */
static int open_side(struct binding *binding, const struct wish *wish, struct side *side)
{
    const uint32_t count = binding->count = side->count = wish->count;
    if (!count)
        return WEIR_OK;
    struct packed_block *blocks = binding->packed = calloc(count, sizeof *blocks);
    uint64_t *lengths = binding->numbers = calloc(2 * (size_t)count, sizeof *lengths);
    if (!blocks || !lengths)
        return out_of_memory();
    uint64_t *offsets = lengths + count, total = 0;
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    bool has_layouts = false, end_to_end = true, has_absent = false;
    for (uint32_t i = 0; i < count; i++) {
        struct packed_block *block = &blocks[i];
        const int status = locate(wish, i, total, block);
        if (status)
            return status;
        total += lengths[i] = block->read;
        has_absent |= block->read != block->written;
        if (!(block->read = block->written))
            continue;
        has_layouts |= block->layout != NULL;
        end_to_end &= block->displacement - (int64_t)block->offset == blocks->displacement;
        if (block->displacement < lowest)
            lowest = block->displacement;
        if (block->displacement + (int64_t)lengths[i] > highest)
            highest = block->displacement + (int64_t)lengths[i];
    }
    const bool packs = has_layouts || (wish->end_to_end && !end_to_end);
    const bool in_order = packs || (end_to_end && !has_absent);
    for (uint32_t i = 0; i < count; i++)
        offsets[i] = in_order         ? blocks[i].offset
                     : blocks[i].read ? (uint64_t)(blocks[i].displacement - lowest)
                                      : 0;
    binding->shift = lowest < highest ? lowest : 0;
    binding->extent = in_order ? total : lowest < highest ? (uint64_t)(highest - lowest) : 0;
    side->length = wish->blocks.length;
    if (!in_order || wish->blocks.lengths) {
        side->lengths = lengths;
        side->offsets = offsets;
    }
    if (!packs) {
        free(blocks);
        binding->packed = NULL;
    }
    return WEIR_OK;
}

static void keep_only(struct binding *binding, bool reads, bool writes)
{
    for (uint32_t i = 0; binding->packed && i < binding->count; i++) {
        binding->packed[i].read *= reads;
        binding->packed[i].written *= writes;
    }
}

static struct side one_block_of(const struct binding *binding, uint32_t length_of,
                                uint32_t start_of)
{
    return (struct side){SCHEDULE_OUTPUT, 1, binding->numbers[length_of],
                         &binding->numbers[length_of],
                         &binding->numbers[binding->count + start_of]};
}

static void arrange_in_place(struct call *call, struct problem *problem)
{
    struct binding *output = &call->bindings[SCHEDULE_OUTPUT];
    const uint32_t rank = problem->rank;
    if (problem->kind == WEIR_GATHER || problem->kind == WEIR_ALLGATHER) {
        problem->input = one_block_of(output, rank, rank);
        for (uint32_t i = 0; output->packed && i < output->count; i++)
            *(i == rank ? &output->packed[i].written : &output->packed[i].read) = 0;
    } else if (problem->kind != WEIR_SCATTER) {
        problem->input = problem->output;
    }
    if (problem->kind != WEIR_REDUCE_SCATTER)
        return;
    problem->output = one_block_of(output, rank, 0);
    for (uint32_t i = 0; output->packed && i < output->count; i++) {
        struct packed_block *block = &output->packed[i];
        const uint64_t result = problem->output.length;
        block->written =
            block->offset < result ? smaller(block->written, result - block->offset) : 0;
    }
}

static void shorten(struct side *side, struct binding *binding, uint32_t block, uint64_t length)
{
    side->lengths = binding->numbers;
    side->offsets = binding->numbers + binding->count;
    binding->numbers[block] = length;
    if (side->count == 1)
        side->length = length;
}

static void reconcile(struct call *call, struct problem *problem, uint32_t from, uint32_t to)
{
    const uint64_t sent = side_length(&problem->input, from),
                   received = side_length(&problem->output, to);
    if (sent == received)
        return;
    call->disagrees = true;
    if (sent < received)
        shorten(&problem->output, &call->bindings[SCHEDULE_OUTPUT], to, sent);
    else
        shorten(&problem->input, &call->bindings[SCHEDULE_INPUT], from, received);
}

static uint32_t next_self(const uint32_t *neighbors, uint32_t count, uint32_t rank, uint32_t from)
{
    while (from < count && neighbors[from] != rank)
        from++;
    return from;
}

/* What a rank passes to itself must have one length on both sides. */
static int reconcile_own(struct call *call, struct problem *p)
{
    const struct kind *kind = &KINDS[p->kind];
    if (!has_neighbors(p->kind)) {
        if (call->blocks[0] && call->blocks[1])
            reconcile(call, p, kind->input == ONE ? 0 : p->rank, kind->output == ONE ? 0 : p->rank);
        return WEIR_OK;
    }
    for (uint32_t from = 0, to = 0;; from++, to++) {
        from = next_self(p->destinations, p->destination_count, p->rank, from);
        to = next_self(p->sources, p->source_count, p->rank, to);
        if ((from == p->destination_count) != (to == p->source_count))
            return FAIL(WEIR_EINVAL,
                        "a rank must be its own source as often as its own destination");
        if (to == p->source_count)
            return WEIR_OK;
        reconcile(call, p, kind->input == ONE ? 0 : from, to);
    }
}

/* Without WEIR_VARYING. The blocks stay where they are. */
static uint64_t agree_on_length(struct call *call, struct wish *input, struct wish *output)
{
    const size_t length = smaller(input->count ? input->blocks.length : SIZE_MAX,
                                  output->count ? output->blocks.length : SIZE_MAX);
    struct wish *longer = input->blocks.length > output->blocks.length ? input : output;
    if (input->count && output->count && longer->blocks.length != length) {
        call->disagrees = true;
        if (!longer->blocks.stride)
            longer->blocks.stride = (int64_t)longer->blocks.length;
        longer->blocks.length = length;
    }
    return input->count || output->count ? length : 0;
}

static bool works_in_input(const struct weir_collective *given)
{
    return given->kind == WEIR_REDUCE_SCATTER && given->flags & WEIR_IN_PLACE;
}

int call_open(struct call *call, const struct weir_collective *given, uint32_t rank, uint32_t ranks,
              struct problem *problem)
{
    int status = check(given, rank, ranks);
    if (status || (status = hold(call, given, rank, ranks)))
        return status;
    const struct weir_collective *own = &call->given;
    const struct kind *kind = &KINDS[own->kind];
    *problem = (struct problem){
        .kind = own->kind,
        .rank = rank,
        .ranks = ranks,
        .root = kind->traits & ROOTED ? own->root : 0,
        .in_place = own->flags & WEIR_IN_PLACE,
        .varying = call->has_arrays,
        .element =
            kind->traits & REDUCES ? (uint32_t)reduction_element(own->operation, own->type) : 0,
        .input.key = SCHEDULE_INPUT,
        .output.key = SCHEDULE_OUTPUT,
        .sources = own->sources,
        .destinations = own->destinations,
        .source_count = own->source_count,
        .destination_count = own->destination_count,
    };
    struct wish input = {own->input, call->blocks[0], problem->element,
                         kind->input == BY_NEIGHBOR ? own->destinations : NULL, false};
    struct wish output = {own->output, call->blocks[1], problem->element, own->sources, false};
    if (works_in_input(own)) {
        output = input;
        output.end_to_end = true;
        input.count = 0;
    }
    if (!problem->varying)
        problem->block = agree_on_length(call, &input, &output);
    if ((status = open_side(&call->bindings[SCHEDULE_INPUT], &input, &problem->input)) ||
        (status = open_side(&call->bindings[SCHEDULE_OUTPUT], &output, &problem->output)))
        return status;
    const bool broadcasts = own->kind == WEIR_BROADCAST && rank == own->root;
    keep_only(&call->bindings[SCHEDULE_OUTPUT], problem->in_place || broadcasts, !broadcasts);
    if (problem->in_place)
        arrange_in_place(call, problem);
    return reconcile_own(call, problem);
}

int call_bind(struct call *call, const struct weir_collective *given)
{
    call->bindings[SCHEDULE_INPUT].base = given->input.base;
    call->bindings[SCHEDULE_OUTPUT].base =
        works_in_input(given) ? given->input.base : given->output.base;
    /* With no base, the displacements or the layouts may still be addresses. */
    for (size_t key = 0; key < COUNT_OF(call->bindings); key++) {
        const struct binding *binding = &call->bindings[key];
        if (UNLIKELY(!binding->base) && binding->extent && !binding->shift && !binding->packed)
            return FAIL(WEIR_EINVAL, "a buffer of the collective is NULL, and has %zu bytes",
                        (size_t)binding->extent);
    }
    return WEIR_OK;
}

void binding_pack(const struct binding *binding, char *packed)
{
    for (const struct packed_block *block = binding->packed;
         block < binding->packed + binding->count; block++) {
        const uintptr_t start = (uintptr_t)binding->base + (uintptr_t)block->displacement;
        if (block->read && block->layout)
            layout_pack(block->layout, start, 0, packed + block->offset, block->read);
        else if (block->read)
            memcpy(packed + block->offset, (const void *)start, block->read);
    }
}

ASIDE void binding_unpack(const struct binding *binding, const char *packed)
{
    for (const struct packed_block *block = binding->packed;
         block < binding->packed + binding->count; block++) {
        const uintptr_t start = (uintptr_t)binding->base + (uintptr_t)block->displacement;
        if (block->written && block->layout)
            layout_unpack(block->layout, start, 0, packed + block->offset, block->written);
        else if (block->written)
            memcpy((void *)start, packed + block->offset, block->written);
    }
}
