#include "tests/core/trade.h"

#include <string.h>
#include <unistd.h>

enum { KINDS = 7, SYNCHRONOUS = 1, INJECTED = 2, WILDCARD = 3, CLAIMED = 4 };

static size_t length_of(size_t number)
{
    static const size_t lengths[KINDS] = {0, 16, 1000, 20000, 50000, 300000, 40000};
    return number < KINDS ? lengths[number] : number % 50;
}

static uint64_t tag_of(uint64_t round, int sender, size_t number)
{
    return round << 32 | (uint64_t)sender << 16 | number;
}

void trade_note_error(struct trade *trade, int status, const char *reason)
{
    CHECK(reason && strlen(reason) > 10, "status %d came with no cause", status);
    CHECK(status != WEIR_EINVAL && status != WEIR_EFORKED && status != WEIR_ECANCELLED, "%s: %s",
          weir_strerror(status), reason);
    if (!trade->status)
        trade->status = status;
}

bool trade_succeeds(struct trade *trade, int status)
{
    if (status < 0)
        trade_note_error(trade, status, weir_last_error());
    return status >= 0;
}

bool trade_open_both(struct trade *trade)
{
    struct rank *rank = trade->rank;
    return trade_succeeds(trade, rank_open(rank)) && rank->peers[!rank->index] != WEIR_ANY_PEER;
}

void nap_if_idle(struct trade *trade, bool has_moved)
{
    if (has_moved || !trade->idle_since)
        trade->idle_since = now_ns();
    else if (now_ns() - trade->idle_since > 5 * MILLISECOND)
        usleep(1000);
}

int trade_progress(struct trade *trade)
{
    const int count = try_progress(trade->rank);
    nap_if_idle(trade, count);
    return count;
}

bool trade_complete(struct trade *trade, int count)
{
    while (count) {
        struct weir_completion completion = {.size = sizeof completion};
        const int found = weir_poll(trade->rank->endpoint, &completion, 1);
        if (!trade_succeeds(trade, found))
            return false;
        if (found && completion.status) {
            trade_note_error(trade, completion.status, completion.reason);
            return false;
        }
        count -= found;
        nap_if_idle(trade, found);
    }
    return true;
}

static bool goes_on(const struct trade *trade)
{
    return !trade->status && !(trade->abandoned && *trade->abandoned);
}

static void track(struct trade *trade, int status, struct traded traded)
{
    if (trade_succeeds(trade, status) && !(traded.operation->flags & WEIR_INJECT))
        trade->operations[trade->count++] = traded;
    else
        operation_free(traded.operation);
}

static void send_one(struct trade *trade, uint64_t round, int to, size_t number)
{
    const uint64_t tag = tag_of(round, trade->rank->index, number);
    const uint32_t flags = number == SYNCHRONOUS                                  ? WEIR_SYNCHRONOUS
                           : number == INJECTED || (number > KINDS && number % 2) ? WEIR_INJECT
                                                                                  : 0;
    struct operation *send = operation_new(NULL, length_of(number), flags);
    pattern_fill(send->buffer, send->length, tag);
    track(trade, try_send(trade->rank, send, to, tag, tag),
          (struct traded){send, to, false, send->length, tag});
}

static void receive_one(struct trade *trade, uint64_t round, int from, size_t number)
{
    weir_endpoint *endpoint = trade->rank->endpoint;
    const uint64_t tag = tag_of(round, from, number);
    struct operation *receive = operation_new(NULL, length_of(number), 0);
    struct weir_completion found = {.size = sizeof found};
    int status = 0;
    if (number == WILDCARD)
        from = ANY_RANK;
    if (number != CLAIMED)
        status = try_receive(trade->rank, receive, from, tag, 0);
    while (number == CLAIMED && !status) {
        if (!goes_on(trade)) {
            operation_free(receive);
            return;
        }
        status = weir_probe(endpoint, peer_of(trade->rank, from), tag, 0, WEIR_CLAIM, &found);
    }
    if (status == 1)
        status = weir_receive_claimed(endpoint, found.message, receive->buffer, receive->length, 0,
                                      receive);
    track(trade, status, (struct traded){receive, from, true, receive->length, tag});
}

static void collect(struct trade *trade)
{
    for (size_t i = trade->count; i-- > 0;) {
        const struct traded traded = trade->operations[i];
        const struct weir_completion *completion = &traded.operation->completion;
        if (!traded.operation->done)
            continue;
        if (completion->status) {
            trade_note_error(trade, completion->status, completion->reason);
        } else if (traded.is_receive) {
            CHECK_EQUAL(completion->data, traded.data);
            CHECK_EQUAL(completion->message_length, traded.length);
            check_payload(traded.operation);
        }
        operation_free(traded.operation);
        trade->operations[i] = trade->operations[--trade->count];
    }
}

/* Of each rank's messages, the odd ones find their receive and the even ones wait for it. */
bool trade_round(struct trade *trade, uint64_t round, int without)
{
    enum { EARLY, SEND, LATE, PHASES };
    const struct rank *rank = trade->rank;
    for (int phase = EARLY; phase < PHASES; phase++)
        for (int other = 0; other < rank->count; other++)
            for (size_t i = 0; i < KINDS + trade->depth && goes_on(trade); i++)
                if (other == rank->index || other == without)
                    break;
                else if (phase == SEND)
                    send_one(trade, round, other, i);
                else if ((phase == EARLY) == i % 2)
                    receive_one(trade, round, other, i);
    while (goes_on(trade) && trade->count && trade_succeeds(trade, trade_progress(trade)))
        collect(trade);
    return goes_on(trade);
}

void trade_await(struct trade *trade, int other)
{
    for (size_t i = 0; i < trade->count; i++)
        while (trade->operations[i].other == other && !trade->operations[i].operation->done)
            CHECK(trade_progress(trade) >= 0 || trade->operations[i].operation->done,
                  "an operation never completed: %s", weir_last_error());
    collect(trade);
}

void trade_close(struct trade *trade)
{
    if (trade->rank->endpoint)
        trade_succeeds(trade, weir_close(trade->rank->endpoint));
    trade->rank->endpoint = NULL;
    while (trade->count)
        operation_free(trade->operations[--trade->count].operation);
}
