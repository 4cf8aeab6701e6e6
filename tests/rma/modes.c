/*
 * The random checker of a team's windows: every flavor, kind of epoch, access and layout. All ranks
 * draw one plan, and carry it out on a model of all parts. In an epoch a cell has one use.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/rma/team.h"
#include "tests/support/seed.h"

enum { GROUP = 5, MOST_BLOCKS = 600, MOST_EXPECTED = 1024 };

static const size_t cell_sizes[] = {64, 64, 64, 128, 1024, 9024, 40000, 200000};
enum { CELLS = COUNT_OF(cell_sizes) };

enum mode { BY_FENCE, BY_POST, BY_LOCK, BY_LOCK_ALL, MODES };

/* Blocks of one length at the given places, as a layout and as the model sees them. */
struct side {
    size_t block, count;
    int64_t start; /* what the call gives; blocks may lie below it */
    size_t places[MOST_BLOCKS];
    weir_layout *layout;
};

/* A buffer of this rank, and what it must hold once the epoch is over. */
static struct expected {
    char *buffer, *wanted;
    size_t size;
} expected[MOST_EXPECTED];
static size_t expected_count;

static size_t offsets[CELLS + 1];
static char *model[GROUP];
static uint64_t plan, requests, accesses;
static bool allowed[GROUP][GROUP]; /* by origin, and target */

static size_t draw(uint64_t bound)
{
    return (size_t)random_below(&plan, bound);
}

static weir_layout *layout_of(const struct side *side, bool regular)
{
    static struct weir_layout_item items[MOST_BLOCKS];
    const int64_t stride = side->count > 1 ? (int64_t)(side->places[1] - side->places[0]) : 0;
    for (size_t i = 0; i < side->count; i++)
        items[i] = (struct weir_layout_item){.size = sizeof *items,
                                             .displacement = (int64_t)side->places[i] - side->start,
                                             .count = 1,
                                             .length = side->block};
    weir_layout *layout;
    OK(weir_layout_create(items, regular ? 1 : side->count, stride, &layout));
    return layout;
}

/* `length` bytes within `room`, which is twice as much. A block may split an element. */
static void draw_side(struct side *side, size_t length, size_t room, size_t element)
{
    const size_t style = draw(5), grain = draw(4) ? element : 1;
    if (style < 2) {
        side->block = length;
        side->count = 1;
        side->start = (int64_t)(side->places[0] = draw((room - length) / grain + 1) * grain);
        side->layout = NULL;
        return;
    }
    const size_t least = (length - 1) / MOST_BLOCKS + 1;
    side->block = (least + draw(draw(2) ? 8 : length / 2 + 1) + grain - 1) / grain * grain;
    side->block = smaller(side->block, length);
    REQUIRE(side->block);
    side->count = (length - 1) / side->block + 1;
    REQUIRE(side->count);
    const size_t step = room / side->count;
    for (size_t i = 0; i < side->count; i++)
        side->places[i] = (style == 3 ? side->count - 1 - i : i) * step +
                          (style == 4 ? draw(step - side->block + 1) : 0);
    side->start = (int64_t)draw(room);
    side->layout = layout_of(side, style != 4);
}

static void gather(const struct side *side, const char *memory, char *packed, size_t length)
{
    for (size_t at = 0; at < length; at += side->block)
        memcpy(packed + at, memory + side->places[at / side->block],
               smaller(side->block, length - at));
}

static void scatter(const struct side *side, char *memory, const char *packed, size_t length)
{
    for (size_t at = 0; at < length; at += side->block)
        memcpy(memory + side->places[at / side->block], packed + at,
               smaller(side->block, length - at));
}

/* It holds `packed` by the side, now or after the epoch, and noise elsewhere. */
static char *buffer_for(const struct side *side, size_t room, const char *packed, size_t length,
                        bool now)
{
    REQUIRE(expected_count < MOST_EXPECTED);
    struct expected *each = &expected[expected_count++];
    *each = (struct expected){malloc(room), malloc(room), room};
    REQUIRE(each->buffer && each->wanted);
    fill(each->wanted, room, expected_count);
    memcpy(each->buffer, each->wanted, room);
    scatter(side, each->wanted, packed, length);
    if (now)
        memcpy(each->buffer, each->wanted, room);
    return each->buffer + side->start;
}

static const struct action {
    uint16_t kind;
    uint8_t operation, type, element;
} put = {WEIR_WRITE, WEIR_REPLACE, WEIR_UINT8, 1}, get = {WEIR_READ, WEIR_FETCH, WEIR_UINT8, 1},
  /* The first three commute. */
    atomics[] = {{WEIR_ATOMIC, WEIR_SUM, WEIR_UINT64, 8},
                 {WEIR_ATOMIC, WEIR_BIT_XOR, WEIR_UINT32, 4},
                 {WEIR_ATOMIC, WEIR_MAX_LOCATION, WEIR_INT64_PAIR, 12},
                 {WEIR_ATOMIC, WEIR_MIN_LOCATION, WEIR_INT16_PAIR, 6},
                 {WEIR_ATOMIC, WEIR_SUM, WEIR_UINT16, 2},
                 {WEIR_ATOMIC, WEIR_REPLACE, WEIR_UINT64, 8},
                 {WEIR_ATOMIC, WEIR_FETCH, WEIR_UINT64, 8},
                 {WEIR_ATOMIC, WEIR_SWAP_IF_EQUAL, WEIR_UINT32, 4}};

static int64_t signed_at(const char *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

static void apply(const struct action *action, char *value, const char *operand,
                  const char *compare)
{
    const size_t size = action->element;
    bool takes = action->operation == WEIR_REPLACE;
    if (action->operation == WEIR_SUM || action->operation == WEIR_BIT_XOR) {
        const uint64_t a = (uint64_t)signed_at(value, size), b = (uint64_t)signed_at(operand, size);
        memcpy(value, &(uint64_t){action->operation == WEIR_SUM ? a + b : a ^ b}, size);
    } else if (action->operation == WEIR_SWAP_IF_EQUAL) {
        takes = memcmp(value, compare, size) == 0;
    } else if (action->operation >= WEIR_MIN_LOCATION) {
        const int64_t a = signed_at(value, size - 4), b = signed_at(operand, size - 4);
        takes = a == b ? signed_at(operand + size - 4, 4) < signed_at(value + size - 4, 4)
                       : (b > a) == (action->operation == WEIR_MAX_LOCATION);
    }
    if (takes)
        memcpy(value, operand, size);
}

struct aim {
    struct opened *opened;
    uint32_t target;
    size_t cell, length;
    struct side side;
};

static int start(weir_window *window, const struct weir_transfer *call)
{
    if (call->kind == WEIR_ATOMIC || call->flags || call->target_layout)
        return weir_window_access(window, call);
    if (call->kind == WEIR_WRITE && !call->origin_layout)
        return weir_put(window, call->rank, call->offset, call->origin, call->length);
    if (call->kind == WEIR_READ && !call->result_layout)
        return weir_get(window, call->rank, call->offset, call->result, call->length);
    return weir_window_access(window, call);
}

static void act(const struct aim *aim, const struct action *action, uint32_t origin, bool fetches)
{
    static struct side source, result;
    static char old[100000], values[sizeof old], operands[sizeof old], compares[sizeof old];
    const size_t length = aim->length, room = 2 * length;
    char *cell = model[aim->target] + offsets[aim->cell];
    const bool request = !draw(4);
    if (!allowed[origin][aim->target])
        return;
    draw_side(&source, length, room, action->element);
    draw_side(&result, length, room, action->element);
    gather(&aim->side, cell, old, length);
    fill(operands, length, random_next(&plan));
    memcpy(compares, old, length);
    const size_t spoiled = draw(length);
    ((unsigned char *)compares)[spoiled] ^= (unsigned char)draw(2);
    memcpy(values, old, length);
    for (size_t at = 0; at < length; at += action->element)
        apply(action, values + at, operands + at, compares + at);
    scatter(&aim->side, cell, values, length);
    if (origin == me.rank) {
        const struct side whole = {.block = length};
        fetches |= action->operation == WEIR_FETCH;
        const struct weir_transfer transfer = {
            .size = sizeof transfer,
            .kind = action->kind,
            .operation = action->operation,
            .type = action->type,
            .flags = request ? WEIR_REQUEST : 0,
            .rank = aim->target,
            .offset =
                aim->opened->starts[aim->target] + offsets[aim->cell] + (size_t)aim->side.start,
            .length = length,
            .origin = buffer_for(&source, room, operands, length, true),
            .compare = buffer_for(&whole, length, compares, length, true),
            .result = fetches ? buffer_for(&result, room, old, length, false) : NULL,
            .target_layout = aim->side.layout,
            .origin_layout = source.layout,
            .result_layout = fetches ? result.layout : NULL,
            .context = &requests};
        OK(start(aim->opened->window, &transfer));
        requests += request;
        accesses++;
    }
    weir_layout_free(source.layout);
    weir_layout_free(result.layout);
}

static uint32_t anyone(void)
{
    return (uint32_t)draw(me.ranks);
}

static void use_cell(struct opened *opened, uint32_t target, size_t cell)
{
    static struct aim aim;
    const size_t use = draw(4), half = cell_sizes[cell] / 2;
    const struct action *action = use == 0 ? &put : use == 1 ? &get : &atomics[draw(3)];
    /* A row of one origin's atomics takes any of them, so its length must suit all. */
    const size_t element = use == 3 ? 24 : action->element;
    aim.opened = opened;
    aim.target = target;
    aim.cell = cell;
    aim.length = draw(3) ? (1 + draw(half / element)) * element : element;
    draw_side(&aim.side, aim.length, 2 * half, element);
    const uint32_t origin = anyone();
    for (size_t left = use ? 1 + draw(3) : 1; left; left--) {
        if (use == 3)
            act(&aim, &atomics[draw(COUNT_OF(atomics))], origin, draw(2));
        else
            act(&aim, action, anyone(), false);
    }
    weir_layout_free(aim.side.layout);
}

static void use_locally(const struct opened *opened, uint32_t target, size_t cell)
{
    const size_t size = cell_sizes[cell];
    char *modelled = model[target] + offsets[cell];
    REQUIRE(target != me.rank || memcmp(opened->base + offsets[cell], modelled, size) == 0);
    if (draw(2))
        return;
    fill(modelled, size, random_next(&plan));
    if (target == me.rank)
        memcpy(opened->base + offsets[cell], modelled, size);
}

static void check_buffers(void)
{
    for (; requests; requests--) {
        const struct weir_completion completion = next_completion();
        REQUIRE(!completion.status && completion.context == &requests);
    }
    for (; expected_count; expected_count--) {
        struct expected *each = &expected[expected_count - 1];
        REQUIRE(memcmp(each->buffer, each->wanted, each->size) == 0);
        free(each->buffer);
        free(each->wanted);
    }
}

static void post_and_start(weir_window *window)
{
    uint32_t origins[GROUP], targets[GROUP], origin_count = 0, target_count = 0;
    for (uint32_t rank = 0; rank < me.ranks; rank++) {
        if (allowed[rank][me.rank])
            origins[origin_count++] = rank;
        if (allowed[me.rank][rank])
            targets[target_count++] = rank;
    }
    OK(weir_window_post(window, origins, origin_count, 0));
    OK(weir_window_start(window, targets, target_count, 0));
}

static void use_target(struct opened *opened, enum mode mode, uint32_t target, const bool *accessed)
{
    const bool unchecked = !draw(6), exclusive = (draw(2) + me.rank) % 2;
    const bool flushes = !draw(3), locally = draw(2);
    if (mode == BY_LOCK)
        OK(weir_lock(opened->window, target,
                     unchecked   ? WEIR_NOCHECK
                     : exclusive ? WEIR_EXCLUSIVE
                                 : 0));
    for (size_t cell = 0; cell < CELLS; cell++)
        if (accessed[cell])
            use_cell(opened, target, cell);
    if (mode >= BY_LOCK && flushes) {
        OK((locally ? weir_flush_local : weir_flush)(opened->window,
                                                     exclusive ? target : WEIR_ALL_RANKS));
        if (!exclusive || mode == BY_LOCK)
            check_buffers();
    }
    if (mode == BY_LOCK)
        OK(weir_unlock(opened->window, target));
}

static void be_late_sometimes(void)
{
    if (draw(6 * (uint64_t)me.ranks) == me.rank)
        usleep(2000);
}

static void run_epoch(struct opened *opened, enum mode mode)
{
    weir_window *window = opened->window;
    bool accessed[GROUP][CELLS] = {{false}};
    be_late_sometimes();
    for (uint32_t target = 0; target < me.ranks; target++) {
        for (uint32_t origin = 0; origin < me.ranks; origin++)
            allowed[origin][target] = mode != BY_POST || draw(4);
        for (size_t cell = 0; cell < CELLS; cell++)
            if (!(accessed[target][cell] = draw(cell_sizes[cell] > 10000 ? 8 : 3) < 2))
                use_locally(opened, target, cell);
    }
    if (mode == BY_POST)
        post_and_start(window);
    if (mode == BY_LOCK_ALL)
        OK(weir_lock(window, WEIR_ALL_RANKS, draw(2) ? 0 : WEIR_NOCHECK));
    for (uint32_t target = 0; target < me.ranks; target++)
        use_target(opened, mode, target, accessed[target]);
    be_late_sometimes();
    const bool tests = draw(2);
    if (mode == BY_FENCE)
        EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    if (mode == BY_LOCK_ALL)
        OK(weir_unlock(window, WEIR_ALL_RANKS));
    if (mode == BY_POST) {
        int ended = 0;
        OK(weir_window_complete(window));
        while (tests && !ended)
            ended = weir_window_test(window);
        EXPECT(tests ? ended : weir_window_wait(window) + 1, 1);
    }
    check_buffers();
    if (mode >= BY_LOCK)
        meet();
}

/* Only a post and then a lock need a meeting between them: a lock does not wait for its target. */
static void check_flavor(struct opened *opened)
{
    enum mode mode = BY_LOCK;
    for (uint32_t rank = 0; rank < me.ranks; rank++)
        REQUIRE((model[rank] = calloc(1, offsets[CELLS])));
    for (int epoch = 0; epoch < (light ? 12 : 60); epoch++) {
        const enum mode last = mode;
        mode = epoch < MODES ? (enum mode)epoch : draw(2) ? mode : (enum mode)draw(MODES);
        if (mode == BY_FENCE && last != BY_FENCE)
            EXPECT(weir_fence(opened->window, draw(2) ? WEIR_NOPRECEDE : 0), WEIR_FENCE_DONE);
        if (mode >= BY_LOCK && last == BY_POST)
            meet();
        run_epoch(opened, mode);
    }
    for (uint32_t rank = 0; rank < me.ranks; rank++) {
        for (size_t cell = 0; cell < CELLS; cell++)
            use_locally(opened, rank, cell);
        free(model[rank]);
    }
}

static void check_modes(void)
{
    plan = test_seed() + me.ranks;
    for (size_t cell = 0; cell < CELLS; cell++)
        offsets[cell + 1] = offsets[cell] + cell_sizes[cell];
    for_each_flavor(check_flavor, offsets[CELLS]);
    EXPECT(counter("window_accesses"), accesses);
}

const struct rma_case mode_cases[] = {
    CASE("modes-1", check_modes, 1),
    CASE("modes-2", check_modes, 2),
    CASE("modes-3", check_modes, 3),
    CASE("modes-4", check_modes, 4),
    CASE("modes-5", check_modes, 5),
    CASE("firehose-modes-3", check_modes, 3, .extra = "registration_limit=256KiB"),
    {0},
};
