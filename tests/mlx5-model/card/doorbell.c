/* Doorbell registers and records.
 *
 * A register here is plain memory, so one doorbell may overwrite another before the card looks.
 * Whenever a register was rung, the card therefore reads the record of each queue pair on it. */
#include "card.h"

/* As the driver deals them: the last few to one queue pair each, the rest shared. Register 0 has
 * no BlueFlame, and stays unused. */
enum { SHARED_REGISTERS = STATIC_REGISTERS - 4 };

static void attach(struct queue_pair *pair, struct doorbell_register *chosen)
{
    pair->doorbell = chosen;
    chosen->users++;
    LIST_INSERT_HEAD(&chosen->queue_pairs, pair, on_doorbell);
}

/* The pair waits on the page's first register, until a doorbell shows which of the two it uses. */
bool doorbell_attach_to_page(struct queue_pair *pair, uint32_t page_id)
{
    size_t page = page_id - FIRST_PAGE_ID;
    if (page >= REGISTERS / 2 || !(pair->context->dynamic_pages >> page & 1))
        return false;
    attach(pair, &pair->context->registers[2 * page]);
    pair->either_register = true;
    return true;
}

uint32_t doorbell_attach(struct queue_pair *pair)
{
    struct doorbell_register *registers = pair->context->registers;
    unsigned chosen = 1;
    for (unsigned index = 2; index < SHARED_REGISTERS; index++)
        if (registers[index].users < registers[chosen].users)
            chosen = index;
    for (unsigned index = SHARED_REGISTERS; index < STATIC_REGISTERS; index++)
        if (!registers[index].users)
            chosen = index;
    attach(pair, &registers[chosen]);
    return chosen / 2 * 4 + chosen % 2; /* the library counts four registers to a page */
}

void doorbell_detach(struct queue_pair *pair)
{
    if (!pair->doorbell)
        return;
    pair->doorbell->users--;
    pair->doorbell->unknown[0] = pair->doorbell->unknown[1] = true;
    LIST_REMOVE(pair, on_doorbell);
}

static void misuse(struct queue_pair *pair, const char *what)
{
    violation(pair->creator, "queue pair %#x: %s", pair->number, what);
    if (pair->state == IBV_QPS_RESET || pair->state == IBV_QPS_ERR)
        return;
    queue_pair_event(pair, IBV_EVENT_QP_FATAL);
    queue_pair_fail(pair);
}

/* Returns how many blocks are new. */
static uint16_t read_record(struct queue_pair *pair)
{
    struct send_queue *send = &pair->send;
    uint32_t record;
    if (pair->state < IBV_QPS_RTS || !memory_read_record(pair->context, send->record, &record))
        return 0;
    uint16_t added = (uint16_t)(record - send->posted);
    if (added + (uint32_t)(uint16_t)(send->posted - send->done) > send->blocks) {
        misuse(pair, "the doorbell record went back, or past a full send queue");
        return 0;
    }
    for (uint16_t i = 0; send->posted_at && i < added; i++)
        send->posted_at[(send->posted + i) & (send->blocks - 1)] = now_ns();
    send->posted += added;
    if (added)
        requester_activate(pair);
    return added;
}

/* A doorbell is the first eight bytes of the newest entry. */
struct doorbell {
    uint32_t number;
    uint16_t index, segments, blocks;
};

static struct doorbell decode(uint64_t word)
{
    word = be64toh(word);
    return (struct doorbell){.number = word >> 8 & NUMBER_MASK,
                             .index = (uint16_t)(word >> 40),
                             .segments = word & 0x3f,
                             .blocks = howmany(word & 0x3f, MLX5_SEND_WQE_BB / SEGMENT_BYTES)};
}

static struct doorbell_register *first_on_page(struct context *context,
                                               const struct doorbell_register *one)
{
    return &context->registers[(one - context->registers) & ~1];
}

/* Returns the queue pair that a doorbell names, if the doorbell is in order. */
static struct queue_pair *check_doorbell(struct context *context, struct doorbell_register *owner,
                                         struct doorbell bell)
{
    struct queue_pair *pair = number_find(&context->host->queue_pairs, bell.number);
    count(context->process, COUNT_doorbells, 1);
    if (context->gone)
        return NULL;
    if (pair && pair->either_register && pair->doorbell == first_on_page(context, owner)) {
        pair->either_register = false;
        pair->doorbell->users--;
        LIST_REMOVE(pair, on_doorbell);
        attach(pair, owner);
    }
    if (!pair || pair->doorbell != owner)
        violation(context->process,
                  "a doorbell names queue pair %#x, which is not on that register", bell.number);
    else if (pair->state < IBV_QPS_RTS)
        misuse(pair, "a doorbell before the queue pair is ready to send");
    else if ((uint16_t)(pair->send.posted - bell.index - 1) >= 0x8000 && pair->state != IBV_QPS_ERR)
        misuse(pair, "a doorbell for an entry that the doorbell record does not cover");
    else
        return pair;
    return NULL;
}

/* A card may execute either a BlueFlame copy or the entry in memory, so they must be equal.
 *
 * The copy may still be under way, and stale words may be left from copies that the card did not
 * see whole. So a word is wrong only if the half was known to be clear, and the word is neither
 * clear nor from this entry or the last. */
static void check_copy(struct queue_pair *pair, int half, struct doorbell bell,
                       const uint64_t *copy)
{
    struct doorbell_register *owner = pair->doorbell;
    const uint8_t *entry = request_fetch(pair, bell.index);
    size_t words = bell.blocks * MLX5_SEND_WQE_BB / sizeof *copy;
    bool was_known = !owner->unknown[half], whole = true, wrong = false;
    owner->unknown[half] = true;
    if (!entry || words > HALF_WORDS)
        return;
    for (size_t i = 1; i < words; i++) {
        uint64_t word;
        memcpy(&word, entry + i * sizeof word, sizeof word);
        whole &= copy[i] == word;
        wrong |= i * sizeof word < bell.segments * (size_t)SEGMENT_BYTES && copy[i] &&
                 copy[i] != word && copy[i] != owner->last_entry[half][i];
        owner->last_entry[half][i] = word;
    }
    owner->unknown[half] = !whole;
    if (whole)
        count(pair->creator, COUNT_blueflames, 1);
    if (wrong && was_known)
        misuse(pair, "a BlueFlame copy differs from the entry in the send queue");
}

static uint64_t take(_Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed) ? atomic_exchange(word, 0) : 0;
}

static uint16_t read_if_rung(struct queue_pair *pair, uint64_t first, uint64_t second)
{
    bool named = decode(first).number == pair->number || decode(second).number == pair->number;
    return named || !pair->settings.named_doorbells ? read_record(pair) : 0;
}

static bool take_register(struct context *context, int index)
{
    struct doorbell_register *owner = &context->registers[index];
    uint64_t copies[2][HALF_WORDS];
    for (int half = 0; half < 2; half++) {
        _Atomic uint64_t *words = register_half(context->bells, index, half);
        copies[half][0] = take(words);
        for (int i = 1; copies[half][0] && i < HALF_WORDS; i++)
            copies[half][i] = take(words + i);
    }
    if (!copies[0][0] && !copies[1][0])
        return false;

    unsigned added = 0;
    struct queue_pair *pair;
    LIST_FOREACH (pair, &owner->queue_pairs, on_doorbell)
        added += read_if_rung(pair, copies[0][0], copies[1][0]);
    if (index % 2)
        LIST_FOREACH (pair, &first_on_page(context, owner)->queue_pairs, on_doorbell)
            added += pair->either_register ? read_if_rung(pair, copies[0][0], copies[1][0]) : 0;
    for (int half = 0; half < 2; half++) {
        if (!copies[half][0])
            continue;
        struct doorbell bell = decode(copies[half][0]);
        pair = check_doorbell(context, owner, bell);
        /* Only if this entry alone is new can nothing else have been written to the register. */
        if (pair && !copies[!half][0] && added == bell.blocks &&
            (uint16_t)(bell.index + bell.blocks) == pair->send.posted)
            check_copy(pair, half, bell, copies[half]);
        else
            owner->unknown[0] = owner->unknown[1] = true;
    }
    return true;
}

bool doorbells_take(struct context *context)
{
    if (!context->process || context->was_reset)
        return false;
    bool rung = take(arm_register(context->bells));
    if (rung)
        completion_queues_arm(context);
    for (int index = 0; index < REGISTERS; index++)
        if (context->registers[index].users || context->registers[index & ~1].users)
            rung |= take_register(context, index);
    return rung;
}
