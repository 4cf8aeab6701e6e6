/* Passive targets: exclusion, atomicity, fairness, and ranks that are absent or dead. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/rma/team.h"

static int rounds(void)
{
    return light ? 30 : 300;
}

/* Writers keep two words equal, and count in them with no atomic. */
static void count_under_lock(struct opened *opened)
{
    weir_window *window = opened->window;
    for (int round = 0; round < 2 * rounds(); round++) {
        const bool writes = round % 2;
        uint64_t words[2];
        OK(weir_lock(window, 0, writes ? WEIR_EXCLUSIVE : 0));
        for (size_t i = 0; i < 2; i++) {
            OK(weir_get(window, 0, opened->starts[0] + 8 * i, &words[i], 8));
            OK(weir_flush(window, 0));
        }
        EXPECT(words[0], words[1]);
        if (round % 16 == 1)
            usleep(100);
        words[0]++;
        for (size_t i = 0; writes && i < 2; i++)
            OK(weir_put(window, 0, opened->starts[0] + 8 * i, words, 8));
        OK(weir_unlock(window, 0));
    }
    meet();
    REQUIRE(me.rank || *(uint64_t *)opened->base == (uint64_t)me.ranks * (uint64_t)rounds());
}

static void exclusion(void)
{
    for_each_flavor(count_under_lock, 16);
}

enum { VECTOR = 1500 };

/* Single words first go by instructions, and halfway through they meet vectors on the same word. */
static void add_in_every_way(struct opened *opened)
{
    static uint64_t ones[VECTOR];
    const int count = 10 * rounds();
    uint64_t last = 0, vectors = 0;
    for (size_t i = 0; i < VECTOR; i++)
        ones[i] = 1;
    const struct weir_transfer vector = {.size = sizeof vector,
                                         .kind = WEIR_ATOMIC,
                                         .operation = WEIR_SUM,
                                         .type = WEIR_UINT64,
                                         .offset = opened->starts[0],
                                         .length = sizeof ones,
                                         .origin = ones};
    OK(weir_lock(opened->window, WEIR_ALL_RANKS, 0));
    for (int round = 0; round < count; round++) {
        if (round >= count / 2 && round % 5 == 0) {
            OK(weir_window_access(opened->window, &vector));
            vectors++;
        }
        const uint64_t old = update_word(opened, 0, 8 * (size_t)700, WEIR_SUM, 1);
        REQUIRE(old >= last);
        last = old + 1;
    }
    OK(weir_unlock(opened->window, WEIR_ALL_RANKS));
    meet();
    for (size_t i = 0; !me.rank && i < VECTOR; i++)
        EXPECT(((uint64_t *)opened->base)[i],
               me.ranks * (vectors + (i == 700 ? (size_t)count : 0)));
}

static void atomicity(void)
{
    for_each_flavor(add_in_every_way, VECTOR * sizeof(uint64_t));
}

/* Rank 0 makes no call, while the others queue for its lock and send more than any ring holds. */
static void work_on_the_absent(struct opened *opened)
{
    const size_t length = (light ? 1 : 6) * MIB;
    char *bytes = malloc(2 * length);
    REQUIRE(bytes);
    fill(bytes, length, me.rank);
    const struct weir_transfer swap = {.size = sizeof swap,
                                       .kind = WEIR_ATOMIC,
                                       .operation = WEIR_REPLACE,
                                       .type = WEIR_UINT64,
                                       .offset = opened->starts[0],
                                       .length = length,
                                       .origin = bytes};
    if (me.rank) {
        OK(weir_lock(opened->window, 0, WEIR_EXCLUSIVE));
        OK(weir_window_access(opened->window, &swap));
        OK(weir_flush(opened->window, 0));
        OK(weir_get(opened->window, 0, opened->starts[0], bytes + length, length));
        OK(weir_unlock(opened->window, 0));
        REQUIRE(holds(bytes + length, length, me.rank));
    }
    meet_absent();
    free(bytes);
}

static void absent_target(void)
{
    for_each_flavor(work_on_the_absent, 6 * MIB);
}

/* The readers' holdings overlap, and go on until the writer has been in. */
static void read_until_written(struct opened *opened)
{
    weir_window *window = opened->window;
    uint64_t word = 0;
    if (me.rank == me.ranks - 1) {
        usleep(20000);
        OK(weir_lock(window, 0, WEIR_EXCLUSIVE));
        word = 1;
        OK(weir_put(window, 0, opened->starts[0], &word, sizeof word));
        OK(weir_unlock(window, 0));
    }
    for (int round = 0; !word; round++) {
        REQUIRE(round < 200);
        OK(weir_lock(window, 0, 0));
        OK(weir_get(window, 0, opened->starts[0], &word, sizeof word));
        usleep(10000 + 3000 * me.rank);
        OK(weir_unlock(window, 0));
    }
}

static void writer_gets_in(void)
{
    for_each_flavor(read_until_written, 8);
}

/* Rank 0 reads, and will not let go until rank 2 has read too, which comes after a writer. */
static void pass_a_writer(struct opened *opened)
{
    const uint64_t mark = opened->flavor;
    if (me.rank == 0)
        OK(weir_lock(opened->window, 0, 0));
    meet();
    if (me.rank == 2)
        usleep(20000);
    if (me.rank)
        OK(weir_lock(opened->window, 0, me.rank == 1 ? WEIR_EXCLUSIVE : 0));
    if (me.rank == 2)
        me.boards[0].value = mark;
    EXPECT(me.rank != 1 || me.boards[0].value == mark, true);
    while (me.boards[0].value != mark)
        usleep(500);
    OK(weir_unlock(opened->window, 0));
}

static void reader_passes(void)
{
    for_each_flavor(pass_a_writer, 8);
}

static void holder_dies_in(uint32_t flavor)
{
    struct opened opened = open_flavor(flavor, 8);
    const uint32_t last = me.ranks - 1;
    if (me.rank == 1) {
        OK(weir_lock(opened.window, 0, WEIR_EXCLUSIVE));
        OK(weir_lock(opened.window, last, 0));
    } else {
        OK(weir_window_post(opened.window, &(uint32_t){1}, 1, 0));
    }
    meet();
    if (me.rank == 1) {
        usleep(30000);
        die();
    }
    EXPECT(weir_lock(opened.window, 0, me.rank % 2 ? WEIR_EXCLUSIVE : 0), WEIR_EPEER);
    REQUIRE(strstr(weir_last_error(), "rank 1"));
    EXPECT(weir_unlock(opened.window, 0), WEIR_ESYNC);
    EXPECT(weir_lock(opened.window, last, WEIR_EXCLUSIVE), WEIR_EPEER);
    /* A dead reader keeps no reader out. */
    OK(weir_lock(opened.window, last, 0));
    REQUIRE(update_word(&opened, last, 0, WEIR_SUM, 1) < me.ranks);
    OK(weir_unlock(opened.window, last));
    EXPECT(weir_window_wait(opened.window), WEIR_EPEER);
    OK(weir_window_start(opened.window, &(uint32_t){1}, 1, 0));
    EXPECT(weir_window_complete(opened.window), WEIR_EPEER);
    meet();
    EXPECT(weir_window_close(opened.window), WEIR_EPEER);
    if (flavor == WEIR_CREATED)
        free(opened.base);
}

static void holder_dies_allocated(void)
{
    holder_dies_in(WEIR_ALLOCATED);
}

static void holder_dies_created(void)
{
    holder_dies_in(WEIR_CREATED);
}

static void die_by_signal(int number)
{
    (void)number;
    me.boards[me.rank].gone = true;
    raise(SIGKILL);
}

/* Rank 1's operands run into a page that it cannot read. */
static void death_in_an_atomic(void)
{
    const size_t page = (size_t)getpagesize();
    struct opened opened = open_flavor(WEIR_SHARED, 2 * page);
    char *operands = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(operands != MAP_FAILED);
    struct weir_transfer sum = {.size = sizeof sum,
                                .kind = WEIR_ATOMIC,
                                .operation = WEIR_SUM,
                                .type = WEIR_UINT64,
                                .length = 2 * page,
                                .origin = operands};
    OK(weir_lock(opened.window, 0, 0));
    meet();
    if (me.rank == 1) {
        signal(SIGSEGV, die_by_signal);
        OK(mprotect(operands + page, page, PROT_NONE));
        EXPECT(weir_window_access(opened.window, &sum), 1);
    }
    meet();
    EXPECT(weir_window_access(opened.window, &sum), WEIR_EPEER);
    sum.length = 8;
    EXPECT(weir_window_access(opened.window, &sum), WEIR_EPEER);
    OK(weir_unlock(opened.window, 0));
    EXPECT(weir_window_close(opened.window), WEIR_EPEER);
}

static bool is_stopped(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "r");
    REQUIRE(file && fgets(text, sizeof text, file));
    fclose(file);
    return strstr(text, ") T ");
}

/* Not even its service thread runs. */
static void work_on_the_stopped(struct opened *opened)
{
    me.boards[me.rank].value = (uint64_t)getpid();
    meet();
    const pid_t target = (pid_t)me.boards[1].value;
    if (me.rank == 0) {
        uint64_t got = 0;
        OK(kill(target, SIGSTOP));
        while (!is_stopped(target))
            usleep(100);
        OK(weir_lock(opened->window, 1, WEIR_EXCLUSIVE));
        OK(weir_put(opened->window, 1, opened->starts[1], &(uint64_t){40}, 8));
        OK(weir_flush(opened->window, 1));
        EXPECT(update_word(opened, 1, 0, WEIR_SUM, 2), 40);
        OK(weir_get(opened->window, 1, opened->starts[1], &got, 8));
        OK(weir_unlock(opened->window, 1));
        EXPECT(got, 42);
        OK(kill(target, SIGCONT));
    }
    meet();
}

static void stopped_target(void)
{
    for_each_flavor(work_on_the_stopped, 8);
}

/* The put goes by a message that its target has yet to read when the origin leaves the fence. */
static void get_after_fence(void)
{
    uint64_t word = 0, got;
    weir_window *windows[2];
    weir_team *team = team_of(NULL, me.ranks);
    const struct weir_window_options options = {
        .size = sizeof options, .flavor = WEIR_CREATED, .base = &word, .length = sizeof word};
    for (size_t i = 0; i < 2; i++)
        OK(weir_window_open(team, &options, &windows[i]));
    OK(weir_lock(windows[1], WEIR_ALL_RANKS, 0));
    for (uint64_t round = 1; round <= 20; round++) {
        EXPECT(weir_fence(windows[0], 0), WEIR_FENCE_DONE);
        if (me.rank == 0) {
            usleep(300);
            OK(weir_put(windows[0], 1, 0, &round, sizeof round));
        }
        OK(weir_fence_begin(windows[0], round % 2 ? WEIR_NOSUCCEED : 0));
        if (me.rank == 1)
            usleep(3000);
        EXPECT(weir_fence_end(windows[0]), WEIR_FENCE_DONE);
        OK(weir_get(windows[1], 1, 0, &got, sizeof got));
        OK(weir_flush(windows[1], 1));
        EXPECT(got, round);
    }
    OK(weir_unlock(windows[1], WEIR_ALL_RANKS));
    for (size_t i = 0; i < 2; i++)
        OK(weir_window_close(windows[i]));
}

static struct opened *threaded;

static void *add_to_one_rank(void *argument)
{
    const uint32_t rank = *(uint32_t *)argument;
    for (int round = 0; round < rounds(); round++) {
        OK(weir_lock(threaded->window, rank, round % 2 ? WEIR_EXCLUSIVE : 0));
        update_word(threaded, rank, 0, WEIR_SUM, 1);
        OK(weir_unlock(threaded->window, rank));
    }
    return NULL;
}

static void add_from_threads(struct opened *opened)
{
    pthread_t other;
    uint32_t ranks[] = {0, 1};
    threaded = opened;
    OK(pthread_create(&other, NULL, add_to_one_rank, &ranks[0]));
    add_to_one_rank(&ranks[1]);
    OK(pthread_join(other, NULL));
    meet();
    EXPECT(*(uint64_t *)opened->base, 2 * rounds());
}

static void threads(void)
{
    for_each_flavor(add_from_threads, 8);
}

const struct rma_case lock_cases[] = {
    CASE("team-exclusion", exclusion, 3),
    CASE("team-atomicity", atomicity, 3),
    CASE("team-absent-target", absent_target, 3),
    CASE("team-writer-gets-in", writer_gets_in, 4),
    CASE("team-reader-passes", reader_passes, 3),
    CASE("team-holder-dies-allocated", holder_dies_allocated, 4),
    CASE("team-holder-dies-created", holder_dies_created, 3),
    CASE("team-death-in-an-atomic", death_in_an_atomic, 3),
    CASE("local-team-stopped-target", stopped_target, 2),
    CASE("team-get-after-fence-2", get_after_fence, 2),
    CASE("team-get-after-fence-3", get_after_fence, 3),
    CASE("team-threads", threads, 2, .open_flags = WEIR_THREAD_SAFE),
    {0},
};
