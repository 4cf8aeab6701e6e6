#include "host/cli/size/study.h"

#include <stdlib.h>
#include <string.h>

#include "host/cli/complain.h"
#include "host/settings/settings.h"

const char *const model_names[MODELS] = {"embedded", "dpu"};

enum { LEAST_SWEEP = 8 };

/* A member's replay with room to spare. More room than it used changes nothing. */
struct ample {
    struct outcome outcome;
    struct capacity enough;
};

struct trial {
    struct capacity capacity;
    struct outcome outcome;
};

/* Replays under one model, and remembers the results. */
struct bench {
    const struct study *study;
    enum model model;
    struct ample *members;
    struct capacity enough; /* for all members */
    struct trial *trials;
    size_t trial_count;
};

double share_of(const struct outcome *outcome)
{
    const uint64_t matches = outcome->matched_engine + outcome->matched_host;
    return matches ? (double)outcome->matched_engine / (double)matches : 1;
}

double host_ns(const struct outcome *outcome, const struct costs *costs)
{
    return (double)outcome->host_operations * (double)costs->host_ns;
}

double matching_ns(const struct outcome *outcome, const struct costs *costs)
{
    return (double)outcome->engine_operations * (double)costs->engine_ns + host_ns(outcome, costs) +
           (double)outcome->crossings * (double)costs->link_ns;
}

static uint32_t most_entries(void)
{
    return (uint32_t)setting_find("posted", strlen("posted"))->most;
}

static struct capacity lesser(struct capacity a, struct capacity b)
{
    return (struct capacity){(uint32_t)smaller(a.posted, b.posted),
                             (uint32_t)smaller(a.unexpected, b.unexpected)};
}

static bool covers(struct capacity a, struct capacity b)
{
    return a.posted >= b.posted && a.unexpected >= b.unexpected;
}

static struct outcome replay(const struct bench *bench, size_t member, struct capacity capacity)
{
    struct workload *workload = bench->study->workload;
    return bench->model == MODEL_EMBEDDED
               ? replay_embedded(workload, member, capacity)
               : replay_linked(workload, member, capacity, bench->study->question.costs.link_ns);
}

/* A full engine forwards every header, so it needs one place more than its deepest queue. */
static struct ample find_ample(const struct bench *bench, size_t member)
{
    const struct queue_profile *queues = bench->study->profile.queues;
    const struct capacity most = {most_entries(), most_entries()};
    struct capacity room = {2 * queues[QUEUE_POSTED].peak + 64,
                            2 * queues[QUEUE_UNEXPECTED].peak + 64};
    for (;; room = (struct capacity){8 * room.posted, 8 * room.unexpected}) {
        room = lesser(room, most);
        const struct outcome outcome = replay(bench, member, room);
        const struct capacity used = outcome.used;
        if ((used.posted < room.posted || room.posted == most.posted) &&
            (used.unexpected < room.unexpected || room.unexpected == most.unexpected))
            return (struct ample){
                outcome, lesser((struct capacity){used.posted + 1, used.unexpected}, most)};
    }
}

static struct bench bench_open(const struct study *study, enum model model)
{
    struct bench bench = {.study = study, .model = model};
    bench.members = allocated(calloc(study->workload->count, sizeof *bench.members));
    progress_stage("%s, with room to spare", model_names[model]);
    for (size_t member = 0; member < study->workload->count; member++) {
        const struct capacity enough = (bench.members[member] = find_ample(&bench, member)).enough;
        bench.enough.posted = (uint32_t)larger(bench.enough.posted, enough.posted);
        bench.enough.unexpected = (uint32_t)larger(bench.enough.unexpected, enough.unexpected);
    }
    return bench;
}

static void add_outcome(struct outcome *sum, struct outcome part)
{
    sum->matched_engine += part.matched_engine;
    sum->matched_host += part.matched_host;
    sum->spills += part.spills;
    sum->engine_operations += part.engine_operations;
    sum->host_operations += part.host_operations;
    sum->crossings += part.crossings;
}

static struct outcome try_capacity(struct bench *bench, struct capacity capacity)
{
    for (size_t i = 0; i < bench->trial_count; i++)
        if (covers(capacity, bench->trials[i].capacity) &&
            covers(bench->trials[i].capacity, capacity))
            return bench->trials[i].outcome;
    progress_stage("%s, --posted %u --unexpected %u", model_names[bench->model], capacity.posted,
                   capacity.unexpected);
    struct outcome sum = {0};
    for (size_t member = 0; member < bench->study->workload->count; member++) {
        const struct ample *ample = &bench->members[member];
        add_outcome(&sum, covers(capacity, ample->enough) ? ample->outcome
                                                          : replay(bench, member, capacity));
    }
    bench->trials =
        allocated(reallocarray(bench->trials, bench->trial_count + 1, sizeof *bench->trials));
    bench->trials[bench->trial_count++] = (struct trial){capacity, sum};
    return sum;
}

static bool reaches(struct bench *bench, struct capacity capacity, unsigned percent)
{
    const struct outcome outcome = try_capacity(bench, capacity);
    return outcome.matched_host * 100 <=
           (outcome.matched_engine + outcome.matched_host) * (100 - percent);
}

enum axis { AXIS_POSTED = 1, AXIS_UNEXPECTED = 2, AXIS_BOTH = 3 };

static struct capacity capped(struct capacity capacity, enum axis axis, uint32_t limit)
{
    return lesser(capacity, (struct capacity){axis & AXIS_POSTED ? limit : UINT32_MAX,
                                              axis & AXIS_UNEXPECTED ? limit : UINT32_MAX});
}

/* `good` reaches the target. Answers are mostly at one end, so both ends are tried first. */
static struct capacity shrink(struct bench *bench, struct capacity good, enum axis axis,
                              unsigned percent)
{
    uint32_t low = 0;
    uint32_t high = (uint32_t)larger(axis & AXIS_POSTED ? good.posted : 0,
                                     axis & AXIS_UNEXPECTED ? good.unexpected : 0);
    for (unsigned step = 0; low < high; step++) {
        const uint32_t limit = step < 2 ? high - 1 : step < 4 ? low : low + (high - low) / 2;
        if (reaches(bench, capped(good, axis, limit), percent))
            high = limit;
        else
            low = limit + 1;
    }
    return capped(good, axis, high);
}

/* The least that both lists can be held to, and then each alone as small as it can be. */
static void find_targets(struct study *study, struct bench *bench)
{
    static const unsigned percents[TARGETS] = {90, 99, 100};
    static const enum axis axes[] = {AXIS_BOTH, AXIS_UNEXPECTED, AXIS_POSTED};
    struct capacity start = bench->enough;
    for (size_t i = TARGETS; i-- > 0;) {
        struct target *target = &study->targets[i];
        *target = (struct target){percents[i], reaches(bench, start, percents[i]), start};
        for (size_t step = 0; target->reachable && step < COUNT_OF(axes); step++)
            target->capacity = shrink(bench, target->capacity, axes[step], target->percent);
    }
}

static void sweep(struct study *study, struct bench benches[MODELS])
{
    uint32_t last = LEAST_SWEEP;
    for (enum model model = 0; model < MODELS; model++)
        while (!covers((struct capacity){last, last}, benches[model].enough))
            last *= 2;
    for (uint32_t size = 0; size <= last; size = size ? 2 * size : 1)
        study->points[study->point_count++].capacity = (struct capacity){size, size};
    if (study->question.has_extra)
        study->points[study->point_count++].capacity = study->question.extra;
    for (size_t i = 0; i < study->point_count; i++)
        for (enum model model = 0; model < MODELS; model++)
            study->points[i].outcomes[model] = try_capacity(
                &benches[model], lesser(study->points[i].capacity, benches[model].enough));
}

static uint32_t default_entries(const char *list)
{
    return (uint32_t)strtoul(setting_find(list, strlen(list))->fallback, NULL, 10);
}

/* A DPU's memory is scarce. In a process, less than the defaults only risks spills. */
static void recommend(struct study *study, struct capacity sufficient)
{
    const struct capacity defaults = {default_entries("posted"), default_entries("unexpected")};
    study->sufficient = study->recommended = sufficient;
    study->defaults_suffice = covers(defaults, sufficient);
    if (study->question.model == MODEL_EMBEDDED)
        study->recommended =
            (struct capacity){(uint32_t)larger(sufficient.posted, defaults.posted),
                              (uint32_t)larger(sufficient.unexpected, defaults.unexpected)};
}

void study_make(struct study *study, struct workload *workload, const struct question *question)
{
    *study = (struct study){.workload = workload, .question = *question};
    profile_make(&study->profile, workload);
    struct bench benches[MODELS];
    for (enum model model = 0; model < MODELS; model++)
        benches[model] = bench_open(study, model);
    sweep(study, benches);
    struct bench *chosen = &benches[question->model];
    find_targets(study, chosen);
    recommend(study, chosen->enough);
    study->best = try_capacity(chosen, chosen->enough);
    study->at_limit = larger(chosen->enough.posted, chosen->enough.unexpected) == most_entries();
    for (enum model model = 0; model < MODELS; model++) {
        free(benches[model].members);
        free(benches[model].trials);
    }
    progress_stage(NULL);
    if (!study->profile.matches)
        workload_warn(workload, "no message was matched, so there is nothing to offload");
    if (study->at_limit)
        workload_warn(workload, "a queue is as deep as the largest engine, or deeper");
}
