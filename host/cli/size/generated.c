/* A pattern's events for a sample of its ranks, as a workload. */
#include <stdio.h>
#include <stdlib.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/cli/size/patterns.h"

enum {
    USUAL_EVENTS = 400000,
    LEAST_SAMPLE = 3,
    MOST_EVENTS = 64 << 20, /* a gibibyte */
    SIZE_CLASS = 13,        /* 4 KiB */
};

struct brief_event {
    uint64_t time;
    uint32_t sender;
    uint16_t tag, kind;
};

struct generated {
    struct workload workload;
    struct member **member_of_rank; /* NULL outside the sample */
    struct brief_event *events;     /* `room` for each member */
    size_t room;
    const struct brief_event *next, *end;
    uint32_t posts;
};

static struct brief_event *events_of(const struct generated *generated, const struct member *member)
{
    return generated->events + (size_t)(member - generated->workload.members) * generated->room;
}

bool generated_samples(const struct generated *generated, uint32_t rank)
{
    return generated->member_of_rank[rank] != NULL;
}

void generated_add(struct generated *generated, uint32_t rank, enum trace_kind kind, uint64_t time,
                   uint32_t sender, uint32_t tag)
{
    struct member *member = generated->member_of_rank[rank];
    if (member)
        events_of(generated, member)[member->events++] =
            (struct brief_event){time, sender, (uint16_t)tag, (uint16_t)kind};
}

static void rewind_rank(struct workload *workload, size_t member)
{
    struct generated *generated = CONTAINER_OF(workload, struct generated, workload);
    generated->next = events_of(generated, &workload->members[member]);
    generated->end = generated->next + workload->members[member].events;
    generated->posts = 0;
}

static size_t read_rank(struct workload *workload, struct trace_event *events, size_t most)
{
    struct generated *generated = CONTAINER_OF(workload, struct generated, workload);
    const size_t count = smaller(most, (size_t)(generated->end - generated->next));
    for (size_t i = 0; i < count; i++) {
        const struct brief_event brief = *generated->next++;
        generated->posts += brief.kind == TRACE_POST;
        events[i] = (struct trace_event){
            {brief.tag, 0, brief.sender + 1, generated->posts}, brief.time, brief.kind, SIZE_CLASS};
    }
    return count;
}

static struct member find_source(const struct workload *workload, uint64_t source)
{
    (void)workload;
    struct member member = {.source = source, .rank = (int32_t)(source - 1)};
    snprintf(member.label.text, sizeof member.label.text, "rank %d", member.rank);
    return member;
}

static void destroy(struct workload *workload)
{
    struct generated *generated = CONTAINER_OF(workload, struct generated, workload);
    free(generated->member_of_rank);
    free(generated->events);
    free(generated);
}

static int by_time(const void *first, const void *second)
{
    const struct brief_event *a = first, *b = second;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->kind != b->kind ? a->kind - b->kind : (int)a->sender - (int)b->sender;
}

/* Steps by the golden ratio, which spreads evenly and keeps in time with no row of a grid. */
static void choose_sample(struct generated *generated, uint32_t receivers)
{
    struct workload *workload = &generated->workload;
    for (uint32_t i = 0; i < workload->count; i++) {
        uint32_t rank = workload->count == receivers
                            ? i
                            : (uint32_t)((uint64_t)(i * UINT32_C(0x9e3779b9)) * receivers >> 32);
        while (generated->member_of_rank[rank])
            rank = (rank + 1) % receivers;
        workload->members[i] = find_source(workload, rank + 1);
        generated->member_of_rank[rank] = &workload->members[i];
    }
}

struct workload *generated_open(const struct pattern_row *row, const struct scenario *scenario)
{
    const uint32_t receivers = row->receivers(scenario->ranks);
    const size_t room = row->events(scenario->ranks);
    const size_t count = smaller(
        receivers, scenario->sample ? scenario->sample : larger(USUAL_EVENTS / room, LEAST_SAMPLE));
    if (count * room > MOST_EVENTS) {
        complain("--sample: the events of so many ranks do not fit in memory; give at most %zu",
                 MOST_EVENTS / room);
        return NULL;
    }
    struct generated *generated = allocated(calloc(1, sizeof *generated));
    generated->workload = (struct workload){
        .title = text_printf("%s", row->name),
        .simulated = true,
        .ranks = scenario->ranks,
        .members = allocated(calloc(count, sizeof(struct member))),
        .count = count,
        .rewind = rewind_rank,
        .read = read_rank,
        .find_source = find_source,
        .destroy = destroy,
    };
    generated->member_of_rank = allocated(calloc(scenario->ranks, sizeof(struct member *)));
    generated->events = allocated(calloc(count * room, sizeof *generated->events));
    generated->room = room;
    choose_sample(generated, receivers);
    row->generate(generated, scenario);
    for (size_t i = 0; i < count; i++)
        qsort(generated->events + i * room, generated->workload.members[i].events,
              sizeof *generated->events, by_time);
    return &generated->workload;
}
