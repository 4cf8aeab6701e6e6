#include "tests/dpu/fuzz_plans.h"

#include "engine/reduce.h"
#include "host/base/base.h"

enum { FIRST_KEY = 0x70000001, EXTENT = 1 << 18, MOST_STEPS = 8, IDS = 3 };

struct upload {
    struct wire_pair pair;
    struct schedule_step steps[MOST_STEPS];
};

static uint64_t address_of(uint32_t key)
{
    return (uint64_t)(key + 1) << 32;
}

bool fuzz_plans_allow(const struct transport_operation *operation)
{
    const uint32_t key = operation->key - FIRST_KEY;
    const uint64_t offset = operation->remote - address_of(key);
    return key >= SCHEDULE_KEYS || (offset <= EXTENT && operation->length <= EXTENT - offset &&
                                    (key != SCHEDULE_INPUT || operation->kind == TRANSPORT_READ));
}

/* Rounds of an exchange, a reduction and a copy. Two ranks with one shape fit each other. */
static uint32_t draw_steps(unsigned shape, uint32_t peer, struct schedule_step *steps)
{
    const struct schedule_place input = {.key = SCHEDULE_INPUT}, output = {.key = SCHEDULE_OUTPUT},
                                scratch = {.key = SCHEDULE_SCRATCH};
    const uint64_t lengths[] = {0, 8, 40000, EXTENT}, length = lengths[shape % COUNT_OF(lengths)];
    const uint32_t count = 1 + shape / COUNT_OF(lengths) % MOST_STEPS;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t action = i % SCHEDULE_ACTIONS;
        steps[i] = (struct schedule_step){.action = action,
                                          .peer = peer,
                                          .threshold = action == SCHEDULE_RECEIVE ? i - 1 : i,
                                          .length = length,
                                          .to = action == SCHEDULE_RECEIVE ? scratch : output,
                                          .from = action == SCHEDULE_COPY ? scratch : input,
                                          .with = scratch};
    }
    return count;
}

/* Now and then one byte is wrong. The extents are the client's own word, so they stay. */
static void define(const struct fuzz_stage *stage, unsigned player, unsigned other, uint32_t id,
                   unsigned shape)
{
    const unsigned manners = stage->take(), fault = stage->take();
    struct upload upload = {
        {other + 1, other, .daemon = manners % 4 ? FUZZ_DAEMON : 1 + manners / 4 % 4}, {{0}}};
    const uint32_t count = draw_steps(shape, other, upload.steps);
    struct wire_plan head = {
        {player, FUZZ_RANKS, count, 1, REDUCE_SUM, REDUCE_UINT64, 8, {EXTENT, EXTENT, EXTENT}},
        1,
        manners == 255};
    const size_t length = sizeof upload.pair + count * sizeof *upload.steps;
    if (fault < 8)
        ((uint8_t *)&head)[stage->take() % offsetof(struct schedule, extents)] = stage->take();
    else if (fault < 48)
        ((uint8_t *)&upload)[((size_t)stage->take() * 4 + fault % 4) % length] = stage->take();
    const size_t first = manners & 16 ? length : 1 + manners % (length - 1);
    const union wire_header piece = {.type = PLAN_PIECE, .id = id};
    stage->say(player, (union wire_header){.type = PLAN_DEFINE, .id = id}, &head, sizeof head);
    stage->say(player, piece, &upload, first);
    if (first < length)
        stage->say(player, piece, (char *)&upload + first, length - first);
}

static void start(const struct fuzz_stage *stage, unsigned player, uint32_t id)
{
    struct wire_buffer buffers[SCHEDULE_KEYS];
    for (uint32_t key = 0; key < SCHEDULE_KEYS; key++)
        buffers[key] = (struct wire_buffer){address_of(key), .key = FIRST_KEY + key};
    stage->say(player, (union wire_header){.type = PLAN_START, .id = id, .tag = id}, buffers,
               sizeof buffers);
}

/* As another daemon would, if the player has not said hello. */
static void speak_for_a_rank(const struct fuzz_stage *stage, unsigned player, unsigned to,
                             uint32_t id)
{
    const unsigned a = stage->take(), b = stage->take(), from = (to + 1 + a % 2) % FUZZ_RANKS;
    const union wire_header header = {.type = RUN_HELLO + a / 2 % 4, .flags = a / 64, .tag = id};
    struct wire_note note = {to + 1, from + 1, to, from, {{0, 1 + b % 2, 1 + b / 2 % 2}}};
    if (header.type == RUN_ABORT) {
        note.ending = (struct wire_ending){-(int)(b % 16), b / 16 % 8, .rank = b / 64};
    } else if (header.type != RUN_HELLO) {
        note.message.address = b == 255 ? UINT64_MAX : 0;
        note.message.length = b % 2 ? 40000 : 8;
        note.message.key = 1;
        note.message.step = b / 2 % (MOST_STEPS + 1);
    }
    stage->say(player, header, &note, sizeof note);
}

void fuzz_plans_move(const struct fuzz_stage *stage, unsigned player)
{
    const unsigned choice = stage->take(), detail = stage->take();
    const unsigned other = (player + 1 + choice % 2) % FUZZ_RANKS, kind = choice / 2 % 16;
    const uint32_t id = 1 + choice / 32 % IDS;
    const union wire_header forget = {.type = PLAN_FORGET, .id = id};
    if (kind < 4) {
        for (unsigned turn = 0; turn <= (kind > 0); turn++) {
            const unsigned own = turn ? other : player, peer = turn ? player : other;
            stage->open_route(own, peer);
            stage->say(own, forget, NULL, 0);
            define(stage, own, peer, id, detail + (turn && kind == 1));
            start(stage, own, id);
        }
    } else if (kind == 4) {
        define(stage, player, other, id, detail);
    } else if (kind == 5) {
        start(stage, player, id);
    } else if (kind == 6) {
        stage->say(player, forget, NULL, 0);
    } else if (kind < 13) {
        const uint8_t type = kind == 7 ? PLAN_ABORT : kind < 11 ? PLAN_ON_HOST : PLAN_STEP_ENDED;
        const union wire_header header = {.type = type,
                                          .flags = detail / 128,
                                          .id = id,
                                          .tag = type == PLAN_ON_HOST ? other : detail % 2,
                                          .data = detail % 4 ? 0 : detail / 4 % 16};
        stage->say(player, header, NULL, 0);
    } else {
        speak_for_a_rank(stage, player, other, id);
    }
}
