/* Chance, and the coroutines. */
#include "tests/simulation/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/seed.h"

struct world world;
struct coverage coverage;

bool verbose;

static ucontext_t scheduler;

static void list_calls(void)
{
    FOR_EACH_RANK (rank)
        printf("rank %td: fate %d, attaches %d, node %u, gone %d\n", rank - world.ranks, rank->fate,
               rank->attaches, rank->node, rank->gone);
    FOR_EACH_CALL (call)
        printf("call %d: rank %td, kind %d, peer %td, tag %" PRIx64 "/%" PRIx64
               ", flags %x, shape %d, length %zu, at %" PRIu64 ", cancelled %" PRIu64
               ", ended %" PRIu64 " with %d, met %d\n",
               number_of(call), call->rank - world.ranks, call->kind,
               call->peer ? call->peer - world.ranks : -1, call->tag, call->ignore, call->flags,
               call->shape, call->length, call->placed, call->cancelled, call->ended, call->status,
               call->message ? number_of(call->message)
               : call->taker ? number_of(call->taker)
                             : -1);
}

void world_fail(const char *format, ...)
{
    if (verbose)
        list_calls();
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "episode %" PRIu64 " of %s is wrong: ", world.episode, world.scenario->name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

uint64_t below(uint64_t bound)
{
    return random_below(&world.random, bound);
}

bool one_in(unsigned odds)
{
    return odds && !below(odds);
}

uint64_t world_stamp(void)
{
    world.activity++;
    return ++world.stamps;
}

void rank_start(struct rank *rank, void (*program)(void))
{
    static char stacks[MOST_RANKS][128 * 1024];
    getcontext(&rank->context);
    rank->context.uc_stack = (stack_t){stacks[rank - world.ranks], 0, sizeof stacks[0]};
    rank->context.uc_link = &scheduler;
    makecontext(&rank->context, program, 0);
}

void rank_resume(struct rank *rank)
{
    world.running = rank;
    swapcontext(&scheduler, &rank->context);
    world.running = NULL;
}

void world_yield(void)
{
    swapcontext(&world.running->context, &scheduler);
}
