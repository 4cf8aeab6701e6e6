/* An engine with no room leaves both whole queues on the host, where they can be looked at. */
#include "host/cli/size/profile.h"

#include <stdlib.h>
#include <string.h>

#include "host/cli/complain.h"
#include "host/match/map.h"

const char *const queue_names[QUEUES] = {"posted", "unexpected"};

enum { KIBIBYTE_CLASS = 11 };

struct histogram {
    uint64_t *counts; /* by depth */
    size_t size;
};

struct card_state {
    uint32_t listed, in_software;
};

/* The state of one member's pass. */
struct pass {
    struct profile *profile;
    struct matcher matcher;
    struct counters counters;
    struct card_state cards[CARDS];
    struct hashed *senders;
    uint64_t last_sender;
    struct hints hints;
};

/* A receive in software keeps later ones off the card, or they could overtake it. */
static enum fate card_admit(struct card_state *state, enum card card,
                            const struct trace_event *post)
{
    enum fate fate = FATE_CARD;
    if (post->key.source == MATCH_ANY_SOURCE)
        fate = FATE_WILDCARD;
    else if (card == CARD_FROM_1KIB && post->size_class < KIBIBYTE_CLASS)
        fate = FATE_SMALL;
    else if (state->listed == CARD_ENTRIES)
        fate = FATE_FULL;
    else if (state->in_software)
        fate = FATE_BEHIND;
    ++*(fate == FATE_CARD ? &state->listed : &state->in_software);
    return fate;
}

/* A pending receive's cookie holds its fate on each card, above its serial number. */
static unsigned fate_shift(enum card card)
{
    return 32 + 8 * card;
}

static void end_receive(struct pass *pass, uint64_t cookie, bool matched)
{
    for (enum card card = 0; card < CARDS; card++) {
        const enum fate fate = (uint8_t)(cookie >> fate_shift(card));
        --*(fate == FATE_CARD ? &pass->cards[card].listed : &pass->cards[card].in_software);
        pass->profile->fates[card][fate] += matched;
    }
}

static void take_early(struct pass *pass)
{
    for (enum card card = 0; card < CARDS; card++)
        pass->profile->fates[card][FATE_EARLY]++;
}

static void post(struct pass *pass, const struct trace_event *event)
{
    struct match_entry header;
    uint32_t *hint = hint_for(&pass->hints, event);
    pass->profile->any_source += event->key.source == MATCH_ANY_SOURCE;
    pass->profile->any_tag += takes_any_tag(&event->key);
    if (replay_check(matcher_receive(&pass->matcher, &event->key, &header, hint))) {
        take_early(pass);
        return;
    }
    for (enum card card = 0; card < CARDS; card++)
        pass->matcher.held->nodes[*hint].entry.cookie |=
            (uint64_t)card_admit(&pass->cards[card], card, event) << fate_shift(card);
}

static void arrive(struct pass *pass, const struct match_entry *header)
{
    struct match_entry receive;
    uint64_t known;
    if (header->source != pass->last_sender && !map_get(pass->senders, header->source, &known))
        replay_check(map_put(&pass->senders, header->source, 0));
    pass->last_sender = header->source;
    if (matcher_arrive(&pass->matcher, header, &receive))
        end_receive(pass, receive.cookie, true);
    else
        replay_check(matcher_keep(&pass->matcher, header));
}

static void cancel(struct pass *pass, uint32_t serial)
{
    const uint32_t slot = hints_find(&pass->hints, pass->matcher.held, serial);
    if (slot == HASHED_NONE)
        return;
    const struct match_entry key = pass->matcher.held->nodes[slot].entry;
    end_receive(pass, key.cookie, false);
    matcher_cancel(&pass->matcher, &key, slot);
}

static void apply(struct pass *pass, const struct trace_event *event)
{
    struct match_entry header;
    pass->profile->counts[event->kind]++;
    if (event->kind == TRACE_POST)
        post(pass, event);
    else if (event->kind == TRACE_ARRIVAL)
        arrive(pass, &event->key);
    else if (event->kind == TRACE_CANCEL)
        cancel(pass, (uint32_t)event->key.cookie);
    else if (event->kind == TRACE_CLAIM &&
             matcher_probe(&pass->matcher, &event->key, true, &header))
        take_early(pass);
}

static const struct hashed *list_of(const struct pass *pass, enum queue queue)
{
    return queue == QUEUE_POSTED ? pass->matcher.held : pass->matcher.forwarded;
}

static struct pass *pass_start(struct profile *profile)
{
    struct pass *pass = allocated(calloc(1, sizeof *pass));
    const struct match_list none = {0};
    pass->profile = profile;
    pass->senders = allocated(map_create());
    replay_check(matcher_init(&pass->matcher, none, none, &pass->counters));
    return pass;
}

static void pass_end(struct pass *pass)
{
    matcher_destroy(&pass->matcher);
    table_destroy(pass->senders);
    free(pass);
}

static void histogram_add(struct histogram *histogram, uint32_t depth)
{
    if (UNLIKELY(depth >= histogram->size)) {
        const size_t size = 2 * (size_t)depth + 64;
        histogram->counts = allocated(reallocarray(histogram->counts, size, sizeof(uint64_t)));
        memset(histogram->counts + histogram->size, 0, (size - histogram->size) * sizeof(uint64_t));
        histogram->size = size;
    }
    histogram->counts[depth]++;
}

static uint32_t percentile(const struct histogram *histogram, uint64_t total, unsigned percent)
{
    uint64_t seen = 0;
    for (uint32_t depth = 0; depth < histogram->size; depth++)
        if ((seen += histogram->counts[depth]) * 100 >= total * percent)
            return depth;
    return 0;
}

/* The length is not known beforehand, so the timeline's steps double whenever it is too short. */
static size_t moment_of(struct profile *profile, uint64_t time, size_t *last)
{
    for (; time >= profile->moment_ns * MOMENTS; profile->moment_ns *= 2, *last /= 2) {
        for (enum queue queue = 0; queue < QUEUES; queue++) {
            uint32_t *depths = profile->queues[queue].timeline;
            for (size_t i = 0; i < MOMENTS; i++)
                depths[i] =
                    2 * i < MOMENTS ? (uint32_t)larger(depths[2 * i], depths[2 * i + 1]) : 0;
        }
    }
    return time >> __builtin_ctzll(profile->moment_ns);
}

static void mark_moment(const struct pass *pass, size_t moment)
{
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        uint32_t *depth = &pass->profile->queues[queue].timeline[moment];
        *depth = (uint32_t)larger(*depth, list_of(pass, queue)->count);
    }
}

static void measure_member(struct profile *profile, struct workload *workload, size_t member,
                           struct histogram histograms[QUEUES])
{
    struct pass *pass = pass_start(profile);
    struct walk walk;
    size_t last = 0;
    for (walk_start(&walk, workload, member); walk_next(&walk);) {
        for (const struct trace_event *event = walk.events; event < walk.events + walk.count;
             event++) {
            const uint64_t time = workload->members[member].start + event->time;
            for (const size_t moment = moment_of(profile, time, &last); last < moment;)
                mark_moment(pass, ++last);
            apply(pass, event);
            mark_moment(pass, last);
            profile->duration = larger(profile->duration, time);
            for (enum queue queue = 0; event->kind <= TRACE_ARRIVAL && queue < QUEUES; queue++)
                histogram_add(&histograms[queue], list_of(pass, queue)->count);
        }
    }
    profile->events += walk.done;
    profile->matches += pass->counters.matched_host;
    profile->peers = (uint32_t)larger(profile->peers, pass->senders->count);
    culprits_add(&profile->queues[QUEUE_POSTED].members,
                 (struct culprit){member, false, (uint32_t)pass->counters.peak_posted});
    culprits_add(&profile->queues[QUEUE_UNEXPECTED].members,
                 (struct culprit){member, false, (uint32_t)pass->counters.peak_unexpected});
    pass_end(pass);
}

/* Replays the member with the deepest queue as far as its peak. */
static void look_at_peak(struct queue_profile *result, struct workload *workload, enum queue queue)
{
    struct profile scratch = {0};
    struct pass *pass = pass_start(&scratch);
    struct walk walk;
    walk_start(&walk, workload, result->members.rows[0].value);
    while (list_of(pass, queue)->count < result->peak && walk_next(&walk))
        for (size_t i = 0; i < walk.count && list_of(pass, queue)->count < result->peak; i++)
            apply(pass, &walk.events[i]);
    culprits_of_list(result, list_of(pass, queue));
    pass_end(pass);
}

void profile_make(struct profile *profile, struct workload *workload)
{
    struct histogram histograms[QUEUES] = {0};
    *profile = (struct profile){.moment_ns = 1};
    progress_stage("measuring the queues");
    for (size_t member = 0; member < workload->count; member++)
        measure_member(profile, workload, member, histograms);
    const uint64_t samples = profile->counts[TRACE_POST] + profile->counts[TRACE_ARRIVAL];
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        struct queue_profile *result = &profile->queues[queue];
        result->median = percentile(&histograms[queue], samples, 50);
        result->p99 = percentile(&histograms[queue], samples, 99);
        result->peak = result->members.rows[0].count;
        free(histograms[queue].counts);
        progress_stage("finding the %s queue's peak", queue_names[queue]);
        look_at_peak(result, workload, queue);
    }
}
