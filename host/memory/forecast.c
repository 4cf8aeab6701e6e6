#include "host/memory/forecast.h"

#include "host/memory/helper.h"
#include "host/memory/pool.h"

enum {
    WORTHWHILE_COSTS = 8, /* a gap is worth unpinning for if it lasts this many registrations */
    MOST_PATIENCE = 64,   /* in worthwhile gaps */
    FORGETTING = 64,      /* each use takes this fraction off the patience or the slack */
    CONTEXT = 16,         /* the most bursts that are compared to find a precedent */
    PRECEDENTS = 8,       /* the most that are consulted */
    STUMBLE = 4,          /* a pause this many times longer ends no burst, if no other has begun */
};

#define LEAST_GAP MILLISECOND
#define WAKING_TIME (250 * MICROSECOND)
#define MOST_SLACK (16 * MILLISECOND)
#define GRACE (100 * MILLISECOND) /* how much longer than twice its delay a use is waited for */

static uint64_t worthwhile_gap(const struct entry *entry)
{
    return larger(LEAST_GAP, WORTHWHILE_COSTS * pool_cost(entry));
}

static uint64_t burst_gap(const struct entry *entry)
{
    return worthwhile_gap(entry) + entry->usage.patience;
}

/* Bursts are named by their age: 0 is the newest. */
static size_t place(const struct history *history, size_t age)
{
    return (history->length - 1 - age) % HISTORY_SIZE;
}

static struct entry *entry_at(const struct history *history, size_t age)
{
    return history->entries[place(history, age)];
}

static uint64_t gap_after(const struct history *history, size_t age)
{
    return history->times[place(history, age - 1)] - history->times[place(history, age)];
}

/* For how many bursts the past that leads up to `age` resembles the past that leads up to now. */
static size_t likeness(const struct history *history, size_t age, size_t known)
{
    size_t run = 0;
    while (run < CONTEXT && age + run < known &&
           entry_at(history, age + run) == entry_at(history, run))
        run++;
    return run;
}

/* The ages of the newest bursts among those whose past is most like the present. */
static size_t find_precedents(const struct history *history, size_t ages[PRECEDENTS])
{
    size_t known = smaller(history->length, HISTORY_SIZE), best_run = 1, count = 0;
    for (size_t age = 1; age < known && (best_run < CONTEXT || count < PRECEDENTS); age++) {
        size_t run = likeness(history, age, known);
        if (run > best_run) {
            best_run = run;
            count = 0;
        }
        if (run == best_run && count < PRECEDENTS)
            ages[count++] = age;
    }
    return count;
}

/*
 * The age of a precedent with the commonest successor; zero if there is none. `gap` is the shortest
 * time that this successor took to follow, since early costs less than late.
 */
static size_t choose_precedent(const struct history *history, uint64_t *gap)
{
    size_t ages[PRECEDENTS], count = find_precedents(history, ages), chosen = 0, most_votes = 0;
    for (size_t i = 0; i < count; i++) {
        size_t votes = 0;
        uint64_t shortest = NEVER;
        for (size_t j = i; j < count; j++) {
            if (entry_at(history, ages[j] - 1) != entry_at(history, ages[i] - 1))
                continue;
            votes++;
            shortest = smaller(shortest, gap_after(history, ages[j]));
        }
        if (votes > most_votes) {
            most_votes = votes;
            chosen = ages[i];
            *gap = shortest;
        }
    }
    return chosen;
}

static uint64_t lead_for(const struct entry *entry)
{
    return WAKING_TIME + 2 * pool_cost(entry);
}

static void plan(struct entry *entry, uint64_t delay, uint64_t lead, uint64_t now)
{
    uint64_t from = now + delay - smaller(delay, delay / 8 + lead);
    entry->usage.expected_at = now + delay;
    entry->wanted_from = from;
    entry->wanted_until = now + 2 * delay + GRACE;
    helper_remind(from);
}

void forecast_expect(const struct history *history, struct entry *entry, uint64_t delay,
                     uint64_t now)
{
    plan(entry, delay, lead_for(entry) + (history ? history->slack : 0), now);
}

/*
 * Plans the successor, and those that follow it too closely to be planned in their turn. Looking
 * further would pin them all whenever the application pauses.
 */
static void plan_successors(struct history *history, uint64_t now)
{
    uint64_t delay = 0, lead = WAKING_TIME + history->slack;
    size_t age = choose_precedent(history, &delay);
    for (size_t planned = 0; age > 0 && planned < MOST_PLANNED; planned++, age--) {
        struct entry *next = entry_at(history, age - 1);
        if (planned > 0 && gap_after(history, age) > (next ? lead_for(next) : WAKING_TIME))
            break;
        if (next) {
            lead += 2 * pool_cost(next);
            plan(next, delay, lead, now);
            ASSERT(history->planned_count < MOST_PLANNED);
            history->planned[history->planned_count++] = next;
        }
    }
}

/* The application has moved on. What the last burst was kept for, or led us to expect, lapses. */
static void expire_plans(struct history *history)
{
    struct entry *last = history->length > 0 ? entry_at(history, 0) : NULL;
    if (last && last->usage.uses < last->usage.usual_uses) {
        last->unpin_at = smaller(last->unpin_at, last->used_at + burst_gap(last));
        helper_remind(last->unpin_at);
    }
    while (history->planned_count > 0) {
        struct entry *entry = history->planned[--history->planned_count];
        if (!entry || !entry->wanted_until)
            continue;
        entry->wanted_until = entry->usage.expected_at + burst_gap(entry);
        helper_remind(entry->wanted_until);
    }
}

/* It must not wrap: with no bursts, an entry is taken to have no place in the history. */
static void count_up(uint32_t *counter)
{
    *counter += *counter < UINT32_MAX;
}

static void begin_burst(struct history *history, struct entry *entry, uint64_t now)
{
    struct usage *usage = &entry->usage;
    expire_plans(history);
    usage->usual_uses = (uint32_t)larger(larger(usage->uses, usage->last_uses), 1);
    usage->last_uses = usage->uses;
    usage->uses = 0;
    count_up(&usage->bursts);
    usage->burst_began = now;
    history->entries[history->length % HISTORY_SIZE] = entry;
    history->times[history->length++ % HISTORY_SIZE] = now;
    history->slack -= history->slack / FORGETTING;
    plan_successors(history, now);
}

/* A late helper starts earlier from now on. A buffer that keeps surprising us ends up pinned. */
static void learn_from_miss(struct history *history, struct entry *entry, uint64_t now)
{
    struct usage *usage = &entry->usage;
    if (entry->wanted_until > now)
        history->slack = smaller(2 * history->slack + WAKING_TIME, MOST_SLACK);
    else if (usage->bursts > 1)
        usage->patience =
            smaller(usage->patience + burst_gap(entry), MOST_PATIENCE * worthwhile_gap(entry));
}

static bool is_newest(const struct history *history, const struct entry *entry)
{
    return history->length > 0 && entry_at(history, 0) == entry;
}

static uint64_t pause_that_ends_burst(const struct history *history, const struct entry *entry)
{
    return burst_gap(entry) +
           (is_newest(history, entry) ? (STUMBLE - 1) * worthwhile_gap(entry) : 0);
}

void forecast_acquired(struct history *history, struct entry *entry, bool missed, uint64_t now)
{
    struct usage *usage = &entry->usage;
    bool rested = entry->state < 2 * (uint64_t)ENTRY_USER &&
                  now - entry->used_at >= pause_that_ends_burst(history, entry);
    if (missed)
        learn_from_miss(history, entry, now);
    else
        usage->patience -= usage->patience / FORGETTING;
    if (rested) {
        entry->wanted_until = 0;
        begin_burst(history, entry, now);
    } else if (entry->wanted_from <= now) {
        entry->wanted_until = 0;
    }
    count_up(&usage->uses);
}

uint64_t forecast_unpin_time(const struct history *history, const struct entry *entry, uint64_t now)
{
    const struct usage *usage = &entry->usage;
    if (usage->uses < usage->usual_uses)
        return now + pause_that_ends_burst(history, entry);
    if (usage->uses == usage->usual_uses && usage->patience < worthwhile_gap(entry))
        return usage->bursts > 1 ? now : now + pool_cost(entry);
    /* The longer a buffer has been busy, the less often the helper wakes to look at it. */
    return now + larger(burst_gap(entry), smaller((now - usage->burst_began) / 8, SECOND));
}

void forecast_replace(struct history *history, const struct entry *entry, struct entry *replacement)
{
    if (replacement && entry->used_at >= replacement->used_at) {
        replacement->usage = entry->usage;
        replacement->used_at = entry->used_at;
    }
    for (size_t i = 0; i < history->planned_count; i++)
        if (history->planned[i] == entry)
            history->planned[i] = NULL;
    for (size_t i = 0; entry->usage.bursts > 0 && i < HISTORY_SIZE; i++)
        if (history->entries[i] == entry)
            history->entries[i] = replacement;
}
