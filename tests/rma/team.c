#include "tests/rma/team.h"

#include <stdlib.h>

weir_team *team_of(const uint32_t *ranks, uint32_t count)
{
    weir_peer peers[MOST_RANKS];
    for (uint32_t i = 0; i < count; i++)
        peers[i] = ranks ? ranks[i] : i;
    weir_team *team;
    const struct weir_team_options options = {
        .size = sizeof options, .peers = peers, .ranks = count};
    OK(weir_team_create(me.endpoint, &options, &team));
    return team;
}

struct opened open_flavor(uint32_t flavor, size_t length)
{
    struct opened opened = {.flavor = flavor};
    if (flavor == WEIR_CREATED || flavor == WEIR_DYNAMIC)
        REQUIRE((opened.base = calloc(1, length)));
    const struct weir_window_options options = {
        .size = sizeof options, .flavor = flavor, .base = opened.base, .length = length};
    weir_team *team = team_of(NULL, me.ranks);
    OK(weir_window_open(team, &options, &opened.window));
    OK(weir_team_free(team));
    struct weir_window_part part = {.size = sizeof part};
    OK(weir_window_query(opened.window, me.rank, &part));
    if (flavor == WEIR_DYNAMIC)
        OK(weir_window_attach(opened.window, opened.base, length));
    else
        opened.base = part.base;
    me.boards[me.rank].place = flavor == WEIR_DYNAMIC ? (uintptr_t)opened.base : 0;
    meet();
    for (uint32_t rank = 0; rank < me.ranks; rank++)
        opened.starts[rank] = me.boards[rank].place;
    meet();
    return opened;
}

void close_opened(struct opened *opened)
{
    OK(weir_window_close(opened->window));
    if (opened->flavor == WEIR_CREATED || opened->flavor == WEIR_DYNAMIC)
        free(opened->base);
}

void for_each_flavor(void (*run)(struct opened *opened), size_t length)
{
    for (uint32_t flavor = WEIR_CREATED; flavor <= WEIR_DYNAMIC; flavor++) {
        struct opened opened = open_flavor(flavor, length);
        run(&opened);
        close_opened(&opened);
    }
}

uint64_t update_word(const struct opened *opened, uint32_t rank, uint64_t offset,
                     uint32_t operation, uint64_t operand)
{
    uint64_t old = 0;
    const struct weir_atomic_request atomic = {.size = sizeof atomic,
                                               .operation = operation,
                                               .type = WEIR_UINT64,
                                               .count = 1,
                                               .operand = &operand,
                                               .result = &old};
    OK(weir_accumulate(opened->window, rank, opened->starts[rank] + offset, &atomic));
    OK(weir_flush(opened->window, rank));
    return old;
}
