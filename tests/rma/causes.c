/* What a rank is told when a fence fails or takes long, and what must not fail it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/rma/patience.h"
#include "tests/rma/suite.h"
#include "tests/support/address_space.h"

#define LAST (me.ranks - 1)
#define SAYS(text) REQUIRE(strstr(weir_last_error(), text))

/* The launcher's numbers are neither the window's nor the endpoint's. */
static void be_launched(void)
{
    char number[16];
    snprintf(number, sizeof number, "%u", 70 + me.rank);
    setenv("OMPI_COMM_WORLD_RANK", number, 1);
}

static void read_from(weir_window *window, uint32_t rank)
{
    char byte;
    OK(weir_get(window, rank, 0, &byte, 1));
    OK(weir_flush(window, rank));
}

/* The last rank has reached one other. The room that is left suits a sanitizer, and no peer. */
static void out_of_address_space(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    int result = WEIR_OK;
    if (me.rank == LAST) {
        read_from(window, 0);
        REQUIRE(limit_address_space(256 << 10));
        result = weir_fence(window, 0);
        REQUIRE(limit_address_space(RLIM_INFINITY));
        SAYS("cannot end on rank 75 ");
    }
    meet();
    if (me.rank != LAST) {
        result = weir_fence(window, 0);
        SAYS("rank 75 (5 in the window) reports");
    }
    REQUIRE(result < 0);
    SAYS("cannot connect to rank 7");
    SAYS("ulimit -v");
}

static void freed_by_name(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    if (me.rank == LAST) {
        OK(weir_window_free(window));
        return;
    }
    EXPECT(weir_fence(window, 0), WEIR_EACCESS);
    SAYS("rank 75 (5 in the window) has freed");
}

static void dead_by_name(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    meet();
    if (me.rank == LAST)
        die();
    EXPECT(weir_fence(window, 0), WEIR_EPEER);
    SAYS("rank 5 of the window has ended");
}

/* Returns once the sleeper has stopped itself, and in the sleeper once it may go on. */
static void stop(uint32_t sleeper)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", (int)me.boards[sleeper].place);
    if (me.rank == sleeper)
        raise(SIGSTOP);
    while (me.rank != sleeper && state != 'T') {
        FILE *file = fopen(path, "r");
        REQUIRE(file && fscanf(file, "%*s %*s %c", &state) == 1);
        fclose(file);
        usleep(1000);
    }
}

static void wake(uint32_t sleeper)
{
    OK(kill((pid_t)me.boards[sleeper].place, SIGCONT));
}

static weir_window *window_of_two(uint32_t first, uint32_t second)
{
    void *base;
    weir_window *window = NULL;
    if (me.rank == first || me.rank == second)
        OK(weir_window_allocate(me.endpoint, 8, 0, &base, &window));
    join(window, (const uint32_t[]){first, second}, 2);
    if (window)
        EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    return window;
}

/*
 * The sleeper has sent only its first round, which lets two ranks finish the fence but not the
 * third. One of the two frees the window and is killed, and the third sees that.
 */
static void death_after_free(void)
{
    enum { WAITING, FINISHING, SLEEPER, DYING };
    void *base;
    weir_window *window = shared_window(8, &base), *pair = window_of_two(WAITING, DYING);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    me.boards[me.rank].place = (uint64_t)getpid();
    meet();
    if (me.rank == SLEEPER)
        OK(weir_fence_begin(window, 0));
    stop(SLEEPER);
    if (me.rank != SLEEPER)
        OK(weir_fence_begin(window, 0));
    if (me.rank == WAITING) {
        EXPECT(weir_fence(pair, 0), WEIR_EPEER);
        wake(SLEEPER);
    }
    EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    if (me.rank == DYING) {
        OK(weir_window_free(window));
        die();
    }
    EXPECT(weir_fence(window, 0), WEIR_EACCESS);
}

static void death_of_a_stranger(void)
{
    void *base;
    weir_window *all = shared_window(8, &base), *pair = window_of_two(0, 1);
    EXPECT(weir_fence(all, 0), WEIR_FENCE_DONE);
    meet();
    if (me.rank == 2)
        die();
    EXPECT(weir_fence(all, 0), WEIR_EPEER);
    OK(weir_put(pair, !me.rank, 0, "!", 1));
    EXPECT(weir_fence(pair, 0), WEIR_FENCE_DONE);
    char byte = 0;
    OK(weir_get(pair, me.rank, 0, &byte, 1));
    EXPECT(byte, '!');
}

/* Fences that wait for nobody must not carry the epoch round, past the one that failed. */
static void failure_outlasts_the_epochs(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    if (me.rank) {
        OK(weir_window_free(window));
        return;
    }
    EXPECT(weir_fence(window, 0), WEIR_EACCESS);
    int passed = 0;
    for (int i = 0; i < 300; i++)
        passed += weir_fence(window, WEIR_NOPRECEDE) == WEIR_FENCE_DONE;
    REQUIRE(passed < 32);
    EXPECT(weir_fence(window, 0), WEIR_EACCESS);
}

/* Rank 1's keys come round to the short form of one that it has freed, and rank 0 still has. */
static void short_keys_wrap(void)
{
    void *base;
    weir_window *stale = shared_window(8, &base);
    if (me.rank)
        OK(weir_window_free(stale));
    for (int i = 1; me.rank && i < 256; i++) {
        weir_region *region;
        OK(weir_region_open(me.endpoint, &base, 1, 0, &region, &(uint64_t){0}));
        OK(weir_region_close(region));
    }
    weir_window *fresh = shared_window(8, &base);
    if (!me.rank) {
        OK(weir_put(stale, 1, 0, "!", 1));
        EXPECT(weir_fence(stale, 0), WEIR_EACCESS);
    }
    meet();
    EXPECT(weir_fence(fresh, 0), WEIR_FENCE_DONE);
}

static int warnings;
static char warning[512];

static void keep_warning(void *context, int level, const char *text)
{
    (void)context;
    if (level == WEIR_LOG_WARNING && strstr(text, "has waited")) {
        snprintf(warning, sizeof warning, "%s", text);
        warnings++;
        me.boards[me.rank].value = 1;
    }
}

/*
 * The sleeper holds keys of one rank, which frees its window, and shares a fence with another. It
 * is stopped until a while after both have said so.
 */
static void stopped_rank(void)
{
    enum { FREEING, FENCING, SLEEPER, WAKER };
    void *base;
    weir_window *keyed = shared_window(8, &base), *fenced = window_of_two(FENCING, SLEEPER);
    if (me.rank == SLEEPER)
        read_from(keyed, FREEING);
    weir_set_log(keep_warning, NULL);
    me.boards[me.rank].place = (uint64_t)getpid();
    meet();
    stop(SLEEPER);
    if (me.rank == WAKER) {
        while (!me.boards[FREEING].value || !me.boards[FENCING].value)
            usleep(1000);
        usleep(300 * 1000);
        me.boards[WAKER].value = 1;
        wake(SLEEPER);
    } else if (me.rank == FREEING) {
        OK(weir_window_free(keyed));
    } else {
        EXPECT(weir_fence(fenced, 0), WEIR_FENCE_DONE);
    }
    REQUIRE(me.boards[WAKER].value);
    EXPECT(warnings, me.rank < SLEEPER);
    REQUIRE(!warnings || strstr(warning, " for rank 72 ("));
}

/* With time shrunk, every fence is long. A fifth warning would take a wait of over six seconds. */
static void long_waits_are_no_stream(void)
{
    void *base;
    weir_window *window = shared_window(8, &base);
    set_patience(window, 5 * MILLISECOND);
    weir_set_log(keep_warning, NULL);
    for (int i = 0; i < 12; i++) {
        do
            usleep(me.rank ? 30 * 1000 : 0);
        while (me.rank && !me.boards[0].value);
        EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    }
    REQUIRE(warnings <= 4);
    REQUIRE(me.rank || strstr(warning, "a fence has waited") == warning);
    REQUIRE(me.rank || strstr(warning, " for rank 71 (1 in the window),"));
}

const struct rma_case cause_cases[] = {
    CASE("local-cause-address-space", out_of_address_space, 6, .prepare = be_launched),
    CASE("cause-freed", freed_by_name, 6, .prepare = be_launched),
    CASE("cause-dead", dead_by_name, 6),
    CASE("local-cause-death-after-free", death_after_free, 4),
    CASE("cause-death-of-a-stranger", death_of_a_stranger, 3),
    CASE("local-cause-long-waits", long_waits_are_no_stream, 2, .prepare = be_launched),
    CASE("local-wrap-epochs", failure_outlasts_the_epochs, 2),
    CASE("local-wrap-short-keys", short_keys_wrap, 2),
    CASE("firehose-stopped-rank", stopped_rank, 4, .prepare = be_launched),
    {0},
};
