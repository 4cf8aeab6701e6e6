/* A study for programs. docs/commands.md lists the keys, which are kept for ever. */
#include <inttypes.h>

#include "host/cli/json.h"
#include "host/cli/size/collectives.h"
#include "host/cli/size/study.h"

enum { JSON_FORMAT = 1 };

static void put_capacity(struct json *json, struct capacity capacity)
{
    json_integer(json, "posted", capacity.posted);
    json_integer(json, "unexpected", capacity.unexpected);
    json_integer(json, "memory_bytes", tables_bytes(capacity));
}

static void put_culprit(struct json *json, const struct workload *workload,
                        const struct queue_profile *queue, const struct culprits *list, size_t row)
{
    const struct culprit *culprit = &list->rows[row];
    char tag[24];
    snprintf(tag, sizeof tag, "0x%" PRIx64, culprit->value);
    json_open(json, NULL, '{');
    if (list == &queue->tags) {
        json_text(json, "tag", culprit->any ? "any" : tag);
    } else {
        const struct member member = list == &queue->members ? workload->members[culprit->value]
                                                             : source_of(workload, culprit);
        json_rank(json, "rank", member.rank);
        json_text(json, "name", member.label.text);
    }
    json_integer(json, "entries", culprit->count);
    json_close(json, '}');
}

static void put_queue(struct json *json, const struct study *study, enum queue which)
{
    static const char *const names[] = {"deepest", "sources", "tags"};
    const struct queue_profile *queue = &study->profile.queues[which];
    const struct culprits *lists[] = {&queue->members, &queue->sources, &queue->tags};
    json_open(json, queue_names[which], '{');
    json_integer(json, "median", queue->median);
    json_integer(json, "p99", queue->p99);
    json_integer(json, "peak", queue->peak);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        json_open(json, names[list], '[');
        for (size_t row = 0; row < lists[list]->count; row++)
            put_culprit(json, study->workload, queue, lists[list], row);
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void put_sweep(struct json *json, const struct study *study)
{
    const struct costs *costs = &study->question.costs;
    json_open(json, "costs", '{');
    json_integer(json, "engine_ns", costs->engine_ns);
    json_integer(json, "host_ns", costs->host_ns);
    json_integer(json, "link_ns", costs->link_ns);
    json_close(json, '}');
    json_open(json, "sweep", '[');
    for (size_t i = 0; i < study->point_count; i++) {
        json_open(json, NULL, '{');
        put_capacity(json, study->points[i].capacity);
        for (enum model model = 0; model < MODELS; model++) {
            const struct outcome *outcome = &study->points[i].outcomes[model];
            json_open(json, model_names[model], '{');
            json_real(json, "engine_share", share_of(outcome));
            json_integer(json, "matched_engine", outcome->matched_engine);
            json_integer(json, "matched_host", outcome->matched_host);
            json_real(json, "matching_ns", matching_ns(outcome, costs));
            json_real(json, "host_ns", host_ns(outcome, costs));
            json_close(json, '}');
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put_choices(struct json *json, const struct study *study)
{
    json_text(json, "engine", model_names[study->question.model]);
    json_open(json, "recommended", '{');
    put_capacity(json, study->recommended);
    json_real(json, "engine_share", share_of(&study->best));
    json_close(json, '}');
    json_literal(json, "defaults_suffice", study->defaults_suffice ? "true" : "false");
    json_open(json, "sufficient", '{');
    put_capacity(json, study->sufficient);
    json_close(json, '}');
    json_open(json, "smallest", '{');
    for (size_t i = 0; i < TARGETS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%u", study->targets[i].percent);
        if (!study->targets[i].reachable) {
            json_literal(json, name, "null");
            continue;
        }
        json_open(json, name, '{');
        put_capacity(json, study->targets[i].capacity);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_cards(struct json *json, const struct profile *profile)
{
    static const char *const cards[CARDS] = {"every_size", "from_1kib"};
    static const char *const fates[FATES] = {"matched", "early", "any_source",
                                             "small",   "full",  "behind"};
    json_open(json, "card", '{');
    for (enum card card = 0; card < CARDS; card++) {
        json_open(json, cards[card], '{');
        for (enum fate fate = 0; fate < FATES; fate++)
            json_integer(json, fates[fate], profile->fates[card][fate]);
        json_close(json, '}');
    }
    json_close(json, '}');
}

static void put_totals(struct json *json, const struct profile *profile)
{
    json_integer(json, "duration_ns", profile->duration);
    json_integer(json, "events", profile->events);
    json_integer(json, "receives", profile->counts[TRACE_POST]);
    json_integer(json, "arrivals", profile->counts[TRACE_ARRIVAL]);
    json_integer(json, "probes", profile->counts[TRACE_PROBE] + profile->counts[TRACE_CLAIM]);
    json_integer(json, "cancels", profile->counts[TRACE_CANCEL]);
    json_integer(json, "matches", profile->matches);
    json_integer(json, "any_source", profile->any_source);
    json_integer(json, "any_tag", profile->any_tag);
    json_integer(json, "peak_posted", profile->queues[QUEUE_POSTED].peak);
    json_integer(json, "peak_unexpected", profile->queues[QUEUE_UNEXPECTED].peak);
    json_integer(json, "queue_pairs", profile->peers);
    json_integer(json, "connection_bytes", connection_bytes(profile->peers));
}

void print_json(FILE *file, const struct study *study)
{
    const struct workload *workload = study->workload;
    struct json *json = &(struct json){.file = file};
    json_open(json, NULL, '{');
    json_integer(json, "format", JSON_FORMAT);
    json_text(json, "name", workload->title);
    json_literal(json, "simulated", workload->simulated ? "true" : "false");
    json_integer(json, "ranks", workload->ranks);
    json_integer(json, "endpoints", workload->count);
    json_open(json, "warnings", '[');
    for (size_t i = 0; i < MOST_WARNINGS && workload->warnings[i]; i++)
        json_text(json, NULL, workload->warnings[i]);
    json_close(json, ']');
    put_totals(json, &study->profile);
    put_choices(json, study);
    json_open(json, "queues", '{');
    for (enum queue queue = 0; queue < QUEUES; queue++)
        put_queue(json, study, queue);
    json_close(json, '}');
    collectives_put(json, &workload->collectives);
    put_cards(json, &study->profile);
    put_sweep(json, study);
    json_close(json, '}');
}
