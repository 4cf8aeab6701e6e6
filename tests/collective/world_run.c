#include <stdlib.h>
#include <string.h>

#include "host/base/reduction.h"
#include "tests/collective/world.h"
#include "tests/conformance/job.h"

enum {
    MOST_WAITING = 256, /* messages of one rank */
    RACE_WINDOW = 48,   /* a step is compared with so many before it */
};

struct started {
    const struct schedule_step *step;
    uint32_t rank, round;
};

/* A step of one rank's own, or a receive with its send. */
struct event {
    struct started step, send;
};

struct runner {
    _Atomic uint32_t *counters;
    bool *ended;
    uint32_t cursor, round, in_flight;
    struct started waiting[MOST_WAITING]; /* for the peer to start its step */
    uint32_t waiting_count;
};

struct run {
    const struct world *world;
    struct runner *runners;
    struct event *events;
    size_t event_count;
    uint32_t entered;
    struct costs costs;
};

static bool touches(const struct schedule_step *step, struct schedule_place place, uint64_t length)
{
    const struct schedule_place *places[] = {step->action != SCHEDULE_SEND ? &step->to : NULL,
                                             step->action != SCHEDULE_RECEIVE ? &step->from : NULL,
                                             step->action == SCHEDULE_REDUCE ? &step->with : NULL};
    for (size_t i = 0; length && step->length && i < COUNT_OF(places); i++)
        if (places[i] && places[i]->key == place.key && places[i]->offset < place.offset + length &&
            place.offset < places[i]->offset + step->length)
            return true;
    return false;
}

static bool disturbs(const struct schedule_step *writer, const struct schedule_step *other)
{
    return writer->action != SCHEDULE_SEND && touches(other, writer->to, writer->length);
}

static void look_for_race(const struct run *run, uint32_t rank, const struct schedule_step *step)
{
    const struct schedule_step *steps = run->world->members[rank].draft.steps;
    const size_t index = (size_t)(step - steps);
    const size_t window = run->world->example->ranks > 100 ? 2 : RACE_WINDOW;
    for (size_t i = index - smaller(index, window); i < index; i++)
        EXPECT(run->world, run->runners[rank].ended[i] ||
                               (!disturbs(step, &steps[i]) && !disturbs(&steps[i], step)));
}

static void match(struct run *run, struct started mine)
{
    struct runner *own = &run->runners[mine.rank], *peer = &run->runners[mine.step->peer];
    run->costs.in_flight = (uint32_t)larger(run->costs.in_flight, ++own->in_flight);
    for (uint32_t i = 0; i < peer->waiting_count; i++) {
        const struct started theirs = peer->waiting[i];
        if (theirs.step->peer != mine.rank || theirs.step->action == mine.step->action)
            continue;
        EXPECT(run->world, theirs.step->length == mine.step->length);
        memmove(&peer->waiting[i], &peer->waiting[i + 1],
                (--peer->waiting_count - i) * sizeof theirs);
        run->events[run->event_count++] = mine.step->action == SCHEDULE_SEND
                                              ? (struct event){theirs, mine}
                                              : (struct event){mine, theirs};
        return;
    }
    EXPECT(run->world, own->waiting_count < MOST_WAITING);
    own->waiting[own->waiting_count++] = mine;
}

static void advance(struct run *run, uint32_t rank)
{
    const struct member *member = &run->world->members[rank];
    const struct example *example = run->world->example;
    struct runner *runner = &run->runners[rank];
    for (const struct schedule_step *step;
         (step = schedule_next(&member->schedule, member->draft.steps, runner->counters,
                               &runner->cursor));) {
        const struct started started = {step, rank, runner->round};
        look_for_race(run, rank, step);
        if (example->kind == WEIR_BROADCAST && rank == example->root)
            EXPECT(run->world, step->action == SCHEDULE_SEND);
        if (step->action == SCHEDULE_SEND || step->action == SCHEDULE_RECEIVE)
            match(run, started);
        else
            run->events[run->event_count++] = (struct event){.step = started};
    }
    if (example->kind == WEIR_BARRIER && runner->cursor == member->schedule.step_count &&
        !runner->in_flight)
        EXPECT(run->world, run->entered == example->ranks);
}

static void end(struct run *run, struct started started)
{
    struct runner *runner = &run->runners[started.rank];
    runner->ended[started.step - run->world->members[started.rank].draft.steps] = true;
    schedule_end(started.step, runner->counters, started.rank % 2);
    advance(run, started.rank);
}

static uint8_t *address(const struct run *run, uint32_t rank, struct schedule_place place)
{
    return run->world->members[rank].memory[place.key] + place.offset;
}

static void carry_out(struct run *run, struct event event)
{
    const struct schedule_step *step = event.step.step;
    const struct example *example = run->world->example;
    const struct started source = event.send.step ? event.send : event.step;
    const uint32_t rank = event.step.rank;
    uint8_t *to = address(run, rank, step->to),
            *from = address(run, source.rank, source.step->from);
    if (step->action == SCHEDULE_REDUCE)
        reduction_apply(example->operation, example->type, to, from, address(run, rank, step->with),
                        step->length);
    else
        memcpy(to, from, step->length);
    if (event.send.step) {
        struct runner *receiver = &run->runners[rank];
        receiver->round = (uint32_t)larger(receiver->round, event.send.round + 1);
        run->costs.rounds = (uint32_t)larger(run->costs.rounds, receiver->round);
        receiver->in_flight--;
        run->runners[event.send.rank].in_flight--;
        end(run, event.send);
    }
    end(run, event.step);
}

struct costs world_run(uint64_t *random, const struct world *world)
{
    const uint32_t ranks = world->example->ranks;
    struct run run = {.world = world, .runners = allocate(ranks, sizeof *run.runners)};
    size_t steps = 0;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        const struct schedule *schedule = &world->members[rank].schedule;
        run.runners[rank].counters = allocate(schedule->counter_count, sizeof(uint32_t));
        run.runners[rank].ended = allocate(schedule->step_count, sizeof(bool));
        steps += schedule->step_count;
    }
    run.events = allocate(steps, sizeof *run.events);
    /* Ranks enter one by one, and the last only when the others can do no more without it. */
    const uint64_t first = random_below(random, ranks);
    while (run.entered < ranks || run.event_count) {
        if (!run.event_count || (run.entered + 1 < ranks && !random_below(random, 4))) {
            advance(&run, (uint32_t)((first + run.entered++) % ranks));
            continue;
        }
        /* Mostly a recent one, so that some are left for a long time. */
        const size_t choice =
            random_below(random, 16) ? smaller(run.event_count, 8) : run.event_count;
        struct event *chosen = &run.events[run.event_count - 1 - random_below(random, choice)];
        const struct event event = *chosen;
        *chosen = run.events[--run.event_count];
        carry_out(&run, event);
    }
    for (uint32_t rank = 0; rank < ranks; rank++) {
        const struct runner *runner = &run.runners[rank];
        EXPECT(world,
               runner->cursor == world->members[rank].schedule.step_count && !runner->in_flight);
        free((void *)runner->counters);
        free(runner->ended);
    }
    free(run.runners);
    free(run.events);
    return run.costs;
}
