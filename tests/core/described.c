/* Messages between buffers of every shape: plain, in small blocks, in large ones, and callbacks. */
#include <string.h>

#include "tests/core/trade.h"
#include "tests/core/workloads.h"

enum shape { PLAIN, SMALL_BLOCKS, LARGE_BLOCKS, CALLBACKS, SHAPES };
enum { LONGEST = 300000, GAP = 8 };

/* Callbacks follow blocks too, so that one function finds the bytes of every shape. */
static const size_t BLOCK[SHAPES] = {LONGEST, 8, 16384, 100};

struct shaped {
    enum shape shape;
    uint8_t bytes[2 * LONGEST];
};

struct exchange {
    struct trade trade;
    weir_layout *layouts[SHAPES];
    struct shaped out, in;
    uint8_t packed[LONGEST];
};

static uint8_t *byte_of(struct shaped *shaped, size_t offset)
{
    return &shaped->bytes[offset + offset / BLOCK[shaped->shape] * GAP];
}

static void pack(void *base, size_t offset, void *packed, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)packed)[i] = *byte_of(base, offset + i);
}

static void unpack(void *base, size_t offset, const void *packed, size_t length)
{
    for (size_t i = 0; i < length; i++)
        *byte_of(base, offset + i) = ((const uint8_t *)packed)[i];
}

static bool create_layout(struct exchange *exchange, enum shape shape)
{
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = BLOCK[shape]};
    return trade_succeeds(
        &exchange->trade,
        weir_layout_create(&item, 1, (int64_t)BLOCK[shape] + GAP, &exchange->layouts[shape]));
}

static bool start(struct exchange *exchange, struct shaped *shaped, size_t length, uint64_t tag)
{
    const struct rank *rank = exchange->trade.rank;
    struct weir_buffer described = {sizeof described, shaped->bytes,
                                    .layout = exchange->layouts[shaped->shape]};
    if (shaped->shape == CALLBACKS)
        described = (struct weir_buffer){sizeof described, shaped, NULL, pack, unpack};
    void *buffer = shaped->shape == PLAIN ? (void *)shaped->bytes : &described;
    const uint32_t flags = shaped->shape == PLAIN ? 0 : WEIR_DESCRIBED;
    const weir_peer peer = rank->peers[!rank->index];
    return trade_succeeds(
        &exchange->trade,
        shaped == &exchange->out
            ? weir_send(rank->endpoint, peer, buffer, length, tag, 0, flags, NULL)
            : weir_receive(rank->endpoint, peer, buffer, length, tag, 0, flags, NULL));
}

static bool await_message(struct trade *trade, uint64_t tag)
{
    const struct rank *rank = trade->rank;
    struct weir_completion found = {.size = sizeof found};
    int status;
    while (!(status = weir_probe(rank->endpoint, rank->peers[!rank->index], tag, 0, 0, &found)))
        nap_if_idle(trade, false);
    return trade_succeeds(trade, status);
}

/* A message each way. Those with an odd tag wait for their receives. */
static bool swap(struct exchange *exchange, size_t length, uint64_t tag)
{
    pattern_fill(exchange->packed, length, tag);
    unpack(&exchange->out, 0, exchange->packed, length);
    memset(exchange->in.bytes, 0, sizeof exchange->in.bytes);
    const bool started = tag % 2 ? start(exchange, &exchange->out, length, tag) &&
                                       await_message(&exchange->trade, tag) &&
                                       start(exchange, &exchange->in, length, tag)
                                 : start(exchange, &exchange->in, length, tag) &&
                                       start(exchange, &exchange->out, length, tag);
    if (!started || !trade_complete(&exchange->trade, 2))
        return false;
    pack(&exchange->in, 0, exchange->packed, length);
    pattern_check(exchange->packed, length, tag);
    return true;
}

bool trade_described(struct rank *rank, struct notices *notices)
{
    static const size_t lengths[] = {200, 20000, LONGEST};
    static struct exchange exchange;
    (void)notices;
    exchange.trade = (struct trade){.rank = rank};
    bool goes_on = trade_open_both(&exchange.trade) && create_layout(&exchange, SMALL_BLOCKS) &&
                   create_layout(&exchange, LARGE_BLOCKS);
    for (size_t tag = 0; goes_on && tag < COUNT_OF(lengths) * SHAPES * SHAPES; tag++) {
        const size_t pair = tag / COUNT_OF(lengths);
        exchange.out.shape = pair / SHAPES;
        exchange.in.shape = pair % SHAPES;
        goes_on = swap(&exchange, lengths[tag % COUNT_OF(lengths)], tag);
    }
    for (size_t shape = 0; shape < SHAPES; shape++)
        weir_layout_free(exchange.layouts[shape]);
    trade_close(&exchange.trade);
    return exchange.trade.status;
}
