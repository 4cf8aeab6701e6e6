/* Ranks that die, close or free a window while the others still count on them. */
#include <string.h>
#include <unistd.h>

#include "tests/rma/suite.h"
#include "tests/support/seed.h"

#define LAST (me.ranks - 1)

static char buffer[200 * KIB];

static int busy_epoch(weir_window *window)
{
    const uint32_t next = (me.rank + 1) % me.ranks;
    int status = weir_put(window, LAST, 8 * (uint64_t)me.rank, buffer, 8);
    if (!status)
        status = weir_get(window, next, KIB, buffer + KIB, 50 * KIB);
    if (!status)
        status = weir_put(window, next, 100 * KIB, buffer + 100 * KIB, 100 * KIB);
    return status ? status : weir_fence_begin(window, 0);
}

/* Before the first contact, a network cannot tell a death from a close or from a missing path. */
static bool tells_of_death(int status, uint64_t epoch)
{
    return status == WEIR_EPEER ||
           (!epoch && (status == WEIR_ECLOSED || status == WEIR_EUNREACHABLE));
}

/* Most ranks of six are no neighbour of the dead one in any round. */
static void death(void)
{
    void *base;
    uint64_t random = test_seed();
    const uint64_t fatal = random_below(&random, 4), polls = random_below(&random, 30);
    weir_window *window = shared_window(sizeof buffer, &base);
    int result = WEIR_FENCE_DONE;
    for (uint64_t epoch = 0; result == WEIR_FENCE_DONE; epoch++) {
        result = busy_epoch(window);
        for (uint64_t i = 0; me.rank == LAST && epoch == fatal; i++)
            if (i == polls || weir_poll(me.endpoint, NULL, 0))
                die();
        result = result ? result : weir_fence_end(window);
    }
    REQUIRE(tells_of_death(result, fatal));
    REQUIRE(tells_of_death(weir_fence(window, 0), fatal));
    REQUIRE(strlen(weir_last_error()) > 20);
    meet();
    result = weir_window_free(window);
    REQUIRE(!result || tells_of_death(result, fatal) || result == WEIR_EACCESS);
}

static void death_of_a_region(void)
{
    weir_region *region;
    if (me.rank)
        OK(weir_region_open(me.endpoint, buffer, sizeof buffer, WEIR_WRITABLE, &region,
                            &me.boards[1].key));
    meet();
    if (me.rank) {
        while (!me.boards[0].value)
            OK(weir_poll(me.endpoint, NULL, 0));
        die();
    }
    int status = WEIR_OK, under_way = 0;
    while (!status) {
        for (; under_way < 3 && !status; under_way += !status)
            status = weir_write(me.endpoint, 1, me.boards[1].key, 0, buffer, sizeof buffer,
                                WEIR_ORDERED, NULL);
        if (!status) {
            status = next_completion().status;
            under_way--;
        }
        me.boards[0].value = 1;
    }
    EXPECT(status, WEIR_EPEER);
    for (; under_way; under_way--) {
        status = next_completion().status;
        REQUIRE(!status || status == WEIR_EPEER);
    }
}

/* The fence that the last rank did finish must still end well everywhere. */
static weir_window *one_epoch(void **base)
{
    weir_window *window = shared_window(sizeof buffer, base);
    OK(busy_epoch(window));
    EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    return window;
}

static void early_close(void)
{
    void *base;
    weir_window *window = one_epoch(&base);
    if (me.rank == LAST)
        leave();
    EXPECT(weir_fence(window, 0), WEIR_ECLOSED);
}

static void early_free(void)
{
    void *base;
    weir_window *window = one_epoch(&base);
    if (me.rank == LAST)
        OK(weir_window_free(window));
    else
        EXPECT(weir_fence(window, 0), WEIR_EACCESS);
}

/* Makes no call until that rank has reached that step. */
static void await_step(uint32_t rank, uint64_t step)
{
    while (me.boards[rank].value < step)
        usleep(200);
}

/*
 * The slow rank has sent only its first round, which lets two ranks finish the fence but not the
 * third. One of the two frees the window, and refuses the other's next epoch.
 */
static void free_beside_a_laggard(void)
{
    enum { WAITING, REFUSED, SLOW, FREEING };
    void *base;
    weir_window *window = one_epoch(&base);
    meet();
    if (me.rank != SLOW)
        await_step(SLOW, 1);
    OK(weir_fence_begin(window, 0));
    int result = 0;
    if (me.rank == SLOW) {
        me.boards[SLOW].value = 1;
        await_step(WAITING, 1);
    } else if (me.rank == WAITING) {
        /* The slow rank's service thread may end it sooner. */
        for (int polls = 0; !result && polls < 1000; polls += me.boards[REFUSED].value == 2)
            result = weir_fence_test(window);
        me.boards[WAITING].value = 1;
    }
    EXPECT(result ? result : weir_fence_end(window), WEIR_FENCE_DONE);
    if (me.rank == FREEING) {
        await_step(REFUSED, 1);
        me.boards[FREEING].value = 1;
        OK(weir_window_free(window));
        return;
    }
    if (me.rank == REFUSED) {
        me.boards[REFUSED].value = 1;
        await_step(FREEING, 1);
        OK(weir_put(window, FREEING, 0, buffer, 8));
    }
    EXPECT(weir_fence(window, 0), WEIR_EACCESS);
    if (me.rank == REFUSED)
        me.boards[REFUSED].value = 2;
}

static void free_before_any_fence(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    if (me.rank == LAST)
        OK(weir_window_free(window));
    else
        EXPECT(weir_fence(window, 0), WEIR_EACCESS);
}

/* The origin holds the target's keys, and makes no call while the target frees its window. */
static void retired_key(void)
{
    static char memory[sizeof buffer];
    weir_window *window;
    OK(weir_window_create(me.endpoint, memory, sizeof memory, 0, &window));
    join(window, NULL, 2);
    fill(buffer, sizeof buffer, 1);
    OK(weir_put(window, !me.rank, 0, buffer, sizeof buffer));
    OK(weir_flush(window, !me.rank));
    meet();
    if (me.rank)
        OK(weir_window_free(window));
    meet_absent();
    fill(buffer, sizeof buffer, 2);
    for (size_t length = 8; !me.rank && length <= sizeof buffer; length *= 128) {
        OK(weir_put(window, 1, 0, buffer, length));
        EXPECT(weir_flush(window, 1), WEIR_EACCESS);
        OK(weir_get(window, 1, 0, buffer, length));
        EXPECT(weir_flush(window, 1), WEIR_EACCESS);
    }
    meet();
    REQUIRE(holds(memory, sizeof memory, 1) && holds(buffer, sizeof buffer, 2));
    void *base;
    one_epoch(&base);
}

/* The free comes while the origin's operations are in flight. */
static void free_under_fire(void)
{
    void *base;
    weir_window *window = shared_window(sizeof buffer, &base);
    int status = WEIR_OK;
    while (me.rank && me.boards[0].value < 3)
        OK(weir_poll(me.endpoint, NULL, 0));
    for (; !me.rank && !status; me.boards[0].value++) {
        for (int i = 0; i < 8; i++)
            OK(weir_put(window, 1, 0, buffer, sizeof buffer));
        status = weir_flush(window, 1);
    }
    EXPECT(status, me.rank ? WEIR_OK : WEIR_EACCESS);
    OK(weir_window_free(window));
    one_epoch(&base);
}

const struct rma_case ending_cases[] = {
    CASE("ending-death-2", death, 2),
    CASE("ending-death-6", death, 6),
    CASE("ending-death-region", death_of_a_region, 2),
    CASE("ending-close-2", early_close, 2),
    CASE("ending-close-6", early_close, 6),
    CASE("ending-free-2", early_free, 2),
    CASE("ending-free-6", early_free, 6),
    CASE("ending-free-laggard", free_beside_a_laggard, 4),
    CASE("ending-free-unfenced", free_before_any_fence, 6),
    CASE("ending-retired-key", retired_key, 2),
    CASE("ending-free-under-fire", free_under_fire, 2),
    CASE("firehose-death", death, 3, .extra = "registration_limit=128KiB"),
    CASE("firehose-retired-key", retired_key, 2, .extra = "registration_limit=128KiB"),
    CASE("firehose-free-under-fire", free_under_fire, 2, .extra = "registration_limit=128KiB"),
    {0},
};
