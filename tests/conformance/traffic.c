#include "tests/conformance/traffic.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* A tag is the round, above a few bits that receives select by. */
enum { TAG_BITS = 3, TAG_MASK = (1 << TAG_BITS) - 1, LONGEST = 70000, NOBODY = -1 };

struct letter {
    uint64_t tag;
    size_t length;
    long taker; /* the place of the call that got it */
};

/* A receive or a probe, in the order of the calls. */
struct call {
    struct operation *operation; /* NULL for a probe that does not claim */
    int from;
    uint64_t tag, ignore;
    long letter;         /* that it got or saw */
    size_t cancelled_at; /* on the round's clock; zero if it never was */
    size_t ended_at;
};

struct round {
    struct rank *rank;
    uint64_t number, *random;
    size_t each, total;
    struct letter *letters; /* to this rank, by sender and then in the order of sending */
    struct call *calls;
    struct operation **sends;
    size_t call_count, most_calls, sent, taken, oldest_open, open, clock;
};

/* Both ends can work out what a message is. */
static struct letter letter_of(const struct round *round, int from, int to, size_t place)
{
    static const size_t lengths[] = {1, 9, 33, 33, 200, 200, 5000, 20000, LONGEST};
    uint64_t state = round->rank->job->seed + (round->number << 32) + ((uint64_t)from << 26) +
                     ((uint64_t)to << 20) + place;
    const uint64_t tag = round->number << TAG_BITS | random_below(&state, TAG_MASK + 1);
    return (struct letter){
        tag, random_below(&state, lengths[random_below(&state, COUNT_OF(lengths))]), NOBODY};
}

static bool chance(struct round *round, unsigned one_in)
{
    return random_below(round->random, one_in) == 0;
}

static void send_next(struct round *round)
{
    struct rank *rank = round->rank;
    const int to = (int)((round->sent + (size_t)rank->index) % (size_t)rank->count);
    const size_t place = round->sent / (size_t)rank->count;
    const struct letter letter = letter_of(round, rank->index, to, place);
    const uint64_t data = (size_t)rank->index * round->each + place;
    if (letter.length <= WEIR_INJECT_SIZE && chance(round, 3))
        inject(rank, to, letter.length, letter.tag, data);
    else
        round->sends[round->sent] = start_send(rank, to, letter.length, letter.tag, data,
                                               chance(round, 6) ? WEIR_SYNCHRONOUS : 0);
    round->sent++;
}

static struct call choose_key(struct round *round, bool widest)
{
    static const uint64_t masks[] = {0, 0, 0, 0, 1, 2, 4, 3, 6, TAG_MASK, TAG_MASK};
    const uint64_t from = random_below(round->random, (uint64_t)round->rank->count);
    return (struct call){
        .from = widest || chance(round, 4) ? ANY_RANK : (int)from,
        .tag = round->number << TAG_BITS | random_below(round->random, TAG_MASK + 1),
        .ignore = widest ? TAG_MASK : masks[random_below(round->random, COUNT_OF(masks))],
        .letter = NOBODY,
    };
}

static size_t choose_room(struct round *round)
{
    return chance(round, 3) ? LONGEST : random_below(round->random, 6000);
}

static void post(struct round *round, bool widest)
{
    struct call call = choose_key(round, widest);
    call.operation =
        start_receive(round->rank, call.from, choose_room(round), call.tag, call.ignore, 0);
    round->calls[round->call_count++] = call;
    round->open++;
}

static bool accepts(const struct round *round, const struct call *call, size_t letter)
{
    return ((round->letters[letter].tag ^ call->tag) & ~call->ignore) == 0 &&
           (call->from == ANY_RANK || (size_t)call->from == letter / round->each);
}

static void note_letter(struct round *round, struct call *call, const struct weir_completion *seen)
{
    CHECK_THAT(seen->data < round->total && accepts(round, call, seen->data));
    CHECK_EQUAL(seen->peer, round->rank->peers[seen->data / round->each]);
    CHECK_EQUAL(seen->tag, round->letters[seen->data].tag);
    CHECK_EQUAL(seen->message_length, round->letters[seen->data].length);
    CHECK_THAT(call->letter == NOBODY || call->letter == (long)seen->data);
    call->letter = (long)seen->data;
}

static void probe(struct round *round)
{
    struct call call = choose_key(round, false);
    struct weir_completion found = {.size = sizeof found};
    const int status = weir_probe(round->rank->endpoint, peer_of(round->rank, call.from), call.tag,
                                  call.ignore, chance(round, 2) ? WEIR_CLAIM : 0, &found);
    CHECK(status >= 0, "weir_probe: %s", weir_last_error());
    if (!status)
        return;
    note_letter(round, &call, &found);
    if (found.message) {
        call.operation = start_claimed(round->rank, found.message, choose_room(round));
        round->open++;
    }
    round->calls[round->call_count++] = call;
}

static void cancel(struct round *round, struct call *call)
{
    if (!call->operation || call->cancelled_at)
        return;
    const int status = weir_cancel(round->rank->endpoint, call->operation);
    CHECK_THAT(status == WEIR_OK || status == WEIR_ENOTFOUND);
    if (!status)
        call->cancelled_at = ++round->clock;
}

static void collect(struct round *round, struct call *call)
{
    struct operation *operation = call->operation;
    if (operation->completion.status == WEIR_ECANCELLED) {
        CHECK(call->cancelled_at, "a receive was cancelled unasked");
        check_untouched(operation);
    } else {
        check_payload(operation);
        note_letter(round, call, &operation->completion);
        CHECK(round->letters[call->letter].taker == NOBODY, "a message was received twice");
        round->letters[call->letter].taker = call - round->calls;
        round->taken++;
    }
    operation_free(operation);
    call->operation = NULL;
    call->ended_at = ++round->clock;
    round->open--;
}

static void poll_and_collect(struct round *round)
{
    progress(round->rank);
    for (size_t i = round->oldest_open; i < round->call_count; i++)
        if (round->calls[i].operation && round->calls[i].operation->done)
            collect(round, &round->calls[i]);
    while (round->oldest_open < round->call_count && !round->calls[round->oldest_open].operation)
        round->oldest_open++;
}

/* A call gets no message while it accepts an earlier one of that sender that is still there. */
static void check_no_overtaking(const struct round *round, long place)
{
    const struct call *call = &round->calls[place];
    const size_t got = (size_t)call->letter;
    for (size_t letter = got - got % round->each; letter < got; letter++)
        CHECK(!accepts(round, call, letter) || round->letters[letter].taker < place,
              "round %" PRIu64 ": message %zu overtook message %zu at call %ld", round->number, got,
              letter, place);
    CHECK(round->letters[got].taker >= place, "a probe saw a message that an earlier receive got");
}

/* No message goes to a later call past a receive that accepts it and is still waiting. */
static void check_not_passed_over(const struct round *round, long place)
{
    const struct call *call = &round->calls[place];
    for (size_t letter = 0; letter < round->total; letter++) {
        const long taker = round->letters[letter].taker;
        CHECK(taker < place || !accepts(round, call, letter) ||
                  round->calls[taker].ended_at > call->cancelled_at,
              "round %" PRIu64 ": message %zu passed over call %ld", round->number, letter, place);
    }
}

/* Stretches of mostly sending and of mostly receiving make both queues deep in turn. */
static void act_at_random(struct round *round)
{
    const size_t most_calls = round->most_calls - round->total;
    unsigned sending = 0;
    for (size_t step = 0; round->sent < round->total; step++) {
        if (step % 32 == 0)
            sending = 1 + (unsigned)random_below(round->random, 9);
        if (random_below(round->random, 10) < sending)
            send_next(round);
        else if (round->call_count && chance(round, 8))
            cancel(round,
                   &round->calls[round->call_count - 1 -
                                 random_below(round->random, smaller(round->call_count, 8))]);
        else if (round->call_count < most_calls && chance(round, 5))
            probe(round);
        else if (round->call_count < most_calls)
            post(round, false);
        if (chance(round, 4))
            poll_and_collect(round);
    }
}

static void drain(struct round *round)
{
    for (size_t missing = round->total - round->taken; missing > 0; missing--)
        post(round, true);
    while (round->taken < round->total)
        poll_and_collect(round);
    for (size_t i = round->oldest_open; i < round->call_count; i++)
        cancel(round, &round->calls[i]);
    while (round->open)
        poll_and_collect(round);
    for (size_t i = 0; i < round->total; i++)
        if (round->sends[i])
            expect_sent(round->rank, round->sends[i]);
}

void traffic_round(struct rank *rank, uint64_t number, size_t each, uint64_t *random)
{
    const size_t total = each * (size_t)rank->count;
    struct round round = {
        .rank = rank,
        .number = number,
        .random = random,
        .each = each,
        .total = total,
        .letters = allocate(total, sizeof(struct letter)),
        .calls = allocate(3 * total, sizeof(struct call)),
        .sends = allocate(total, sizeof(void *)),
        .most_calls = 3 * total,
    };
    for (size_t i = 0; i < total; i++)
        round.letters[i] = letter_of(&round, (int)(i / each), rank->index, i % each);
    act_at_random(&round);
    drain(&round);
    for (long place = 0; place < (long)round.call_count; place++)
        if (round.calls[place].letter == NOBODY)
            check_not_passed_over(&round, place);
        else
            check_no_overtaking(&round, place);
    free(round.letters);
    free(round.calls);
    free(round.sends);
}

struct worker {
    pthread_t thread;
    struct rank *rank;
    uint64_t first, random;
    size_t rounds, each;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (size_t i = 0; i < worker->rounds; i++)
        traffic_round(worker->rank, worker->first + i, worker->each, &worker->random);
    return NULL;
}

uint64_t traffic_in_threads(struct rank *rank, uint64_t first, size_t rounds, size_t each)
{
    struct worker workers[TRAFFIC_THREADS];
    for (size_t i = 0; i < TRAFFIC_THREADS; i++, first += rounds) {
        workers[i] = (struct worker){0, rank, first, random_next(&rank->random), rounds, each};
        CHECK_OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    for (size_t i = 0; i < TRAFFIC_THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    return first;
}
