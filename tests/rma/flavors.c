/* A team's windows: their memory, their life, and the calls that they refuse. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/rma/team.h"

static bool is_zero(const char *bytes, size_t length)
{
    return !length || (!*bytes && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static struct weir_window_part part_of(weir_window *window, uint32_t rank)
{
    struct weir_window_part part = {.size = sizeof part};
    OK(weir_window_query(window, rank, &part));
    return part;
}

static weir_window *open_with(weir_team *team, struct weir_window_options options)
{
    weir_window *window;
    options.size = sizeof options;
    OK(weir_window_open(team, &options, &window));
    return window;
}

static void refuse_wrong_calls(struct opened *opened)
{
    weir_window *window = opened->window;
    const uint32_t other = !me.rank, twice[] = {other, other};
    const uint64_t start = opened->starts[other], zero = 0, one = 1;
    EXPECT(weir_put(window, other, start, &one, 8), WEIR_ESYNC);
    EXPECT(weir_flush(window, other), WEIR_ESYNC);
    EXPECT(weir_flush_local(window, WEIR_ALL_RANKS), WEIR_ESYNC);
    EXPECT(weir_unlock(window, other), WEIR_ESYNC);
    EXPECT(weir_unlock(window, WEIR_ALL_RANKS), WEIR_ESYNC);
    EXPECT(weir_window_complete(window), WEIR_ESYNC);
    EXPECT(weir_window_wait(window), WEIR_ESYNC);
    EXPECT(weir_window_test(window), WEIR_ESYNC);
    EXPECT(weir_lock(window, 2, 0), WEIR_EINVAL);
    EXPECT(weir_lock(window, WEIR_ALL_RANKS, WEIR_EXCLUSIVE), WEIR_EINVAL);
    EXPECT(weir_window_post(window, twice, 2, 0), WEIR_EINVAL);
    EXPECT(weir_window_start(window, &(uint32_t){2}, 1, 0), WEIR_EINVAL);

    OK(weir_lock(window, me.rank, 0));
    EXPECT(weir_put(window, other, start, &one, 8), WEIR_ESYNC);
    EXPECT(weir_flush(window, other), WEIR_ESYNC);
    EXPECT(weir_lock(window, me.rank, 0), WEIR_ESYNC);
    EXPECT(weir_lock(window, WEIR_ALL_RANKS, 0), WEIR_ESYNC);
    EXPECT(weir_unlock(window, WEIR_ALL_RANKS), WEIR_ESYNC);
    EXPECT(weir_fence(window, 0), WEIR_ESYNC);
    EXPECT(weir_window_start(window, &other, 1, 0), WEIR_ESYNC);
    EXPECT(weir_window_close(window), WEIR_ESYNC);
    OK(weir_lock(window, other, 0));
    OK(weir_put(window, other, start, &zero, 8));
    OK(weir_unlock(window, other));
    EXPECT(weir_put(window, other, start, &one, 8), WEIR_ESYNC);
    OK(weir_unlock(window, me.rank));

    OK(weir_lock(window, WEIR_ALL_RANKS, 0));
    EXPECT(weir_lock(window, other, 0), WEIR_ESYNC);
    EXPECT(weir_unlock(window, other), WEIR_ESYNC);
    OK(weir_unlock(window, WEIR_ALL_RANKS));

    OK(weir_window_post(window, &me.rank, 1, 0));
    EXPECT(weir_window_post(window, &other, 1, 0), WEIR_ESYNC);
    EXPECT(weir_fence(window, 0), WEIR_ESYNC);
    EXPECT(weir_window_close(window), WEIR_ESYNC);
    OK(weir_window_start(window, &me.rank, 1, 0));
    EXPECT(weir_put(window, other, start, &one, 8), WEIR_ESYNC);
    EXPECT(weir_lock(window, other, 0), WEIR_ESYNC);
    EXPECT(weir_window_test(window), 0);
    OK(weir_window_complete(window));
    EXPECT(weir_window_test(window), 1);

    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    OK(weir_put(window, other, start, &zero, 8));
    EXPECT(weir_lock(window, other, 0), WEIR_ESYNC);
    EXPECT(weir_window_post(window, &other, 1, 0), WEIR_ESYNC);
    EXPECT(weir_flush(window, other), WEIR_ESYNC);
    EXPECT(weir_fence(window, WEIR_NOPRECEDE), WEIR_ESYNC);
    EXPECT(weir_window_close(window), WEIR_ESYNC);
    OK(weir_fence_begin(window, WEIR_NOSUCCEED));
    EXPECT(weir_lock(window, other, 0), WEIR_ESYNC);
    EXPECT(weir_fence_end(window), WEIR_FENCE_DONE);
    EXPECT(weir_put(window, other, start, &one, 8), WEIR_ESYNC);
    REQUIRE(is_zero(opened->base, 8));
    EXPECT(weir_window_detach(window, &one),
           opened->flavor == WEIR_DYNAMIC ? WEIR_ENOTFOUND : WEIR_EFLAVOR);
}

static void wrong_calls(void)
{
    for_each_flavor(refuse_wrong_calls, 8);
}

enum { PART = 100000 };

static void expect_out_of_range(weir_window *window, const struct weir_transfer *transfer)
{
    const int status = weir_window_access(window, transfer);
    EXPECT(status ? status : weir_flush(window, transfer->rank), WEIR_ERANGE);
    OK(weir_flush(window, transfer->rank));
}

/* Each misses by its last or first byte, and most would take several messages. */
static void refuse_ranges(struct opened *opened)
{
    static char bytes[PART + 1];
    static const struct {
        uint64_t offset;
        size_t length, block;
        int64_t stride;
    } misses[] = {{PART, 1, 0, 0},          {PART - 7, 8, 0, 0},
                  {0, PART + 1, 0, 0},      {UINT64_MAX, 2, 0, 0},
                  {9, PART / 2, 8, 16},     {PART - 17, PART / 2, 8, -16},
                  {1, 60000, 20000, 40000}, {0, 16, 8, INT64_C(1) << 59}};
    memset(bytes, 1, sizeof bytes);
    OK(weir_lock(opened->window, WEIR_ALL_RANKS, 0));
    for (size_t i = 0; i < COUNT_OF(misses) * 3 * me.ranks; i++) {
        const size_t miss = i % COUNT_OF(misses), rest = i / COUNT_OF(misses);
        struct weir_transfer transfer = {.size = sizeof transfer,
                                         .kind = (uint16_t)(WEIR_WRITE + rest % 3),
                                         .operation = WEIR_SUM,
                                         .type = WEIR_UINT8,
                                         .rank = (uint32_t)rest / 3,
                                         .offset = opened->starts[rest / 3] + misses[miss].offset,
                                         .length = misses[miss].length,
                                         .origin = bytes,
                                         .result = bytes};
        const struct weir_layout_item item = {
            .size = sizeof item, .count = 1, .length = misses[miss].block};
        if (item.length)
            OK(weir_layout_create(&item, 1, misses[miss].stride, &transfer.target_layout));
        expect_out_of_range(opened->window, &transfer);
        if (!item.length) {
            const int status = rest % 2 ? weir_put(opened->window, transfer.rank, transfer.offset,
                                                   bytes, transfer.length)
                                        : weir_get(opened->window, transfer.rank, transfer.offset,
                                                   bytes, transfer.length);
            EXPECT(status ? status : weir_flush(opened->window, transfer.rank), WEIR_ERANGE);
        }
        weir_layout_free(transfer.target_layout);
    }
    OK(weir_unlock(opened->window, WEIR_ALL_RANKS));
    meet();
    REQUIRE(is_zero(opened->base, PART) && !memchr(bytes, 0, sizeof bytes));
}

static void ranges(void)
{
    for_each_flavor(refuse_ranges, PART);
}

/* Every other word of rank 1 is attached, and then the words between. */
static void attachments(void)
{
    enum { WORDS = 600 };
    static uint64_t words[WORDS], values[WORDS];
    struct opened opened = open_flavor(WEIR_DYNAMIC, 8);
    weir_window *window = opened.window;
    const struct weir_layout_item item = {.size = sizeof item, .count = 1, .length = 8};
    struct weir_transfer transfer = {.size = sizeof transfer,
                                     .kind = WEIR_WRITE,
                                     .rank = !me.rank,
                                     .offset = (uintptr_t)words, /* the ranks are forked */
                                     .length = sizeof words / 2,
                                     .origin = values};
    weir_layout *alternate;
    OK(weir_layout_create(&item, 1, 16, &alternate));
    for (size_t i = 0; i < WORDS; i++)
        values[i] = i + 1;
    OK(weir_lock(window, WEIR_ALL_RANKS, 0));
    for (size_t i = WORDS; i; i -= 2)
        OK(weir_window_attach(window, &words[i - 2], 8));
    meet();
    expect_out_of_range(window, &transfer);
    transfer.target_layout = alternate;
    OK(weir_window_access(window, &transfer));
    OK(weir_flush(window, transfer.rank));
    meet();
    for (size_t i = 0; i < WORDS; i++) {
        EXPECT(words[i], i % 2 ? 0 : i / 2 + 1);
        if (i % 2)
            OK(weir_window_attach(window, &words[i], i + 1 < WORDS ? 12 : 8));
    }
    meet();
    OK(weir_put(window, transfer.rank, transfer.offset, values, sizeof values));
    OK(weir_flush(window, transfer.rank));
    meet();
    REQUIRE(memcmp(words, values, sizeof words) == 0);
    OK(weir_window_detach(window, &words[100]));
    meet();
    expect_out_of_range(window, &transfer);
    OK(weir_unlock(window, WEIR_ALL_RANKS));
    weir_layout_free(alternate);
    close_opened(&opened);
}

/* Rank r has r words, and a unit of r + 1 bytes. */
static void shared_parts(void)
{
    weir_team *team = team_of(NULL, me.ranks);
    for (uint32_t apart = 0; apart <= me.ranks; apart += me.ranks / 2) {
        weir_window *window = open_with(
            team, (struct weir_window_options){.flavor = WEIR_SHARED,
                                               .flags = me.rank < apart ? WEIR_NONCONTIGUOUS : 0,
                                               .length = 8 * (size_t)me.rank,
                                               .unit = me.rank + 1});
        fill(part_of(window, me.rank).base, 8 * (size_t)me.rank, me.rank);
        EXPECT(weir_fence(window, WEIR_NOPRECEDE), WEIR_FENCE_DONE);
        const char *next = part_of(window, WEIR_ALL_RANKS).base;
        for (uint32_t rank = 1; rank < me.ranks; rank++) {
            const struct weir_window_part part = part_of(window, rank);
            REQUIRE(part.length == 8 * (size_t)rank && part.unit == rank + 1);
            REQUIRE(holds(part.base, part.length, rank));
            REQUIRE(apart == me.ranks ? (uintptr_t)part.base % 4096 == 0 : part.base == next);
            next += part.length;
            char got;
            OK(weir_get(window, rank, 3, &got, 1));
            EXPECT(got, ((char *)part.base)[3 * part.unit]);
            EXPECT(weir_get(window, rank, 8, &got, 1), WEIR_ERANGE);
        }
        EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
        OK(weir_window_close(window));
    }
}

/* How often the word occurs in the arenas that this process has mapped, and how many those are. */
static size_t mapped_copies(uint64_t word, size_t *segments)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    REQUIRE(maps);
    size_t copies = 0;
    *segments = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest;
        const uintptr_t from = strtoull(line, &rest, 16), to = strtoull(rest + 1, NULL, 16);
        if (!strstr(line, "/SYSV") || (to - from) % MIB)
            continue;
        ++*segments;
        for (const uint64_t *at = (uint64_t *)from; word && at < (uint64_t *)to; at++)
            copies += *at == word;
    }
    fclose(maps);
    return copies;
}

/* Rank 0 alternates between windows with rank 1 and with rank 2. */
static void reuse(void)
{
    const uint64_t secret = UINT64_C(0x5ec2e75ec2e7);
    size_t segments, earlier = 0;
    weir_team *teams[3] = {NULL};
    for (uint32_t other = 1; other < 3; other++)
        if (!me.rank || me.rank == other)
            teams[other] = team_of((uint32_t[]){0, other}, 2);
    for (uint32_t round = 0; round < 60; round++) {
        const uint32_t other = 1 + round % 2;
        const size_t length = round == 21 ? 20 * MIB : 8 * (size_t)(1 + round * 997 % 20000);
        weir_window *window =
            teams[other]
                ? open_with(teams[other],
                            (struct weir_window_options){.flavor = WEIR_ALLOCATED + round / 2 % 2,
                                                         .length = length})
                : NULL;
        if (window) {
            uint64_t *words = part_of(window, me.rank > 0).base;
            REQUIRE(is_zero((char *)words, length));
            words[0] = words[length / 8 - 1] = secret + other;
        }
        meet();
        if (round % 28 < 4 && (!window || round / 2 % 2)) /* over a network, only shared ones map */
            EXPECT(mapped_copies(secret + other, &segments) > 0, window != NULL);
        if (window)
            OK(weir_window_close(window));
        mapped_copies(0, round == 10 ? &earlier : &segments);
    }
    REQUIRE(segments <= earlier + 2);
}

/* More than a node has segments for, closed in an order that leaves gaps. */
static void many_windows(void)
{
    enum { MOST = 5000 };
    static weir_window *windows[MOST];
    const size_t count = light ? 200 : MOST;
    size_t segments;
    weir_team *team = team_of(NULL, me.ranks);
    for (size_t step = 1; step <= 3; step++) {
        for (size_t i = 0; i < count; i += step) {
            const size_t length = 8 * (1 + (i * step * 7) % 90);
            if (windows[i])
                OK(weir_window_close(windows[i]));
            windows[i] = open_with(
                team, (struct weir_window_options){.flavor = WEIR_ALLOCATED, .length = length});
            fill(part_of(windows[i], me.rank).base, length, i);
        }
    }
    mapped_copies(0, &segments);
    REQUIRE(segments < 20);
    for (size_t i = 0; i < count; i++) {
        const struct weir_window_part part = part_of(windows[i], me.rank);
        REQUIRE(holds(part.base, part.length, i));
        OK(weir_window_close(windows[i]));
    }
}

static void opening_fails_everywhere(void)
{
    weir_team *team = team_of(NULL, me.ranks);
    weir_window *window = NULL;
    for (uint32_t flavor = WEIR_ALLOCATED; flavor <= WEIR_SHARED; flavor++) {
        const struct weir_window_options options = {
            .size = sizeof options, .flavor = flavor, .length = me.rank == 1 ? SIZE_MAX / 16 : 8};
        EXPECT(weir_window_open(team, &options, &window), WEIR_ENOMEM);
        const bool witness = me.rank == (flavor == WEIR_ALLOCATED);
        REQUIRE(strstr(weir_last_error(), witness ? "ask for less" : "of the team"));
    }
    struct weir_window_options options = {.size = sizeof options, .flavor = 1 + me.rank};
    EXPECT(weir_window_open(team, &options, &window), WEIR_EINVAL);
    options.flavor = WEIR_CREATED;
    EXPECT(weir_window_open(team, me.rank ? &options : NULL, &window), WEIR_EINVAL);
    REQUIRE(!window);
    OK(weir_window_close(open_with(team, options)));
}

static void count_call(void *context)
{
    OK(weir_poll(me.endpoint, NULL, 0));
    ++*(_Atomic uint64_t *)context;
}

/* Rank 1 goes on only when rank 0's hook has run: in a wait, and then in a row of syncs. */
static void hook(void)
{
    _Atomic uint64_t *calls = &me.boards[me.rank].value;
    weir_window *window = open_with(
        team_of(NULL, 2), (struct weir_window_options){
                              .flavor = WEIR_ALLOCATED, .idle = count_call, .context = calls});
    while (me.rank && !me.boards[0].value)
        usleep(100);
    EXPECT(weir_fence(window, 0), WEIR_FENCE_DONE);
    const uint64_t before = *calls;
    for (int i = 0; i < 1000; i++)
        OK(weir_window_sync(window));
    REQUIRE(*calls > before);
    OK(weir_window_close(window));
}

/* A rank that goes without the others leaves neither a lock nor a way into its memory behind. */
static void freed_alone(void)
{
    struct opened opened = open_flavor(WEIR_CREATED, 8);
    OK(weir_lock(opened.window, !me.rank, WEIR_EXCLUSIVE));
    meet();
    if (me.rank)
        OK(weir_window_free(opened.window));
    meet();
    if (!me.rank) {
        const int status = weir_put(opened.window, 1, 0, &(uint64_t){1}, 8);
        EXPECT(weir_unlock(opened.window, 1) + status, WEIR_EACCESS);
        OK(weir_lock(opened.window, 0, WEIR_EXCLUSIVE));
        OK(weir_unlock(opened.window, 0));
        EXPECT(weir_window_close(opened.window), WEIR_EACCESS);
    }
    meet();
    REQUIRE(is_zero(opened.base, 8));
    free(opened.base);
}

const struct rma_case flavor_cases[] = {
    CASE("team-wrong-calls", wrong_calls, 2),
    CASE("team-ranges", ranges, 2),
    CASE("team-attachments", attachments, 2),
    CASE("team-shared-parts", shared_parts, 4),
    CASE("team-reuse", reuse, 3),
    CASE("team-many", many_windows, 2),
    CASE("team-opening-fails", opening_fails_everywhere, 3),
    CASE("team-hook", hook, 2),
    CASE("team-freed-alone", freed_alone, 2),
    {0},
};
