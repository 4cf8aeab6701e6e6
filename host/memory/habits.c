#include "host/memory/habits.h"

#include "host/memory/helper.h"
#include "host/memory/pool.h"

enum {
    WORTHWHILE_COSTS = 8, /* a gap is worth unpinning for if it lasts this many registrations */
    MOST_PATIENCE = 64,   /* in worthwhile gaps */
    FORGETTING = 64,      /* each use takes this fraction off the patience or the slack */
    CONTEXT = 16,         /* the most bursts that are compared to find a precedent */
    PRECEDENTS = 8,       /* the most that are consulted for the length of a gap */
    MOST_PLANNED = 64,    /* entries, at the beginning of one burst */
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
    return worthwhile_gap(entry) + entry->habit.patience;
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

/*
 * The age of the newest burst among those whose past is most like the present; zero if none is.
 * `gap` is the shortest time that their successor took to follow, since early costs less than late.
 */
static size_t find_precedent(const struct history *history, uint64_t *gap)
{
    size_t known = smaller(history->length, HISTORY_SIZE), best = 0, best_run = 0, consulted = 0;
    for (size_t age = 1; age < known && (best_run < CONTEXT || consulted < PRECEDENTS); age++) {
        size_t run = likeness(history, age, known);
        if (run > best_run) {
            best = age;
            best_run = run;
            *gap = gap_after(history, age);
            consulted = 1;
        } else if (run > 0 && run == best_run && consulted < PRECEDENTS &&
                   entry_at(history, age - 1) == entry_at(history, best - 1)) {
            *gap = smaller(*gap, gap_after(history, age));
            consulted++;
        }
    }
    return best;
}

static uint64_t lead_for(const struct entry *entry)
{
    return WAKING_TIME + 2 * pool_cost(entry);
}

static void plan(struct entry *entry, uint64_t delay, uint64_t lead, uint64_t now)
{
    uint64_t from = now + delay - smaller(delay, delay / 8 + lead);
    entry->wanted_from = from;
    entry->wanted_until = now + 2 * delay + GRACE;
    helper_remind(from);
}

void habits_expect(const struct history *history, struct entry *entry, uint64_t delay, uint64_t now)
{
    plan(entry, delay, lead_for(entry) + (history ? history->slack : 0), now);
}

/*
 * Plans the successor, and those that follow it too closely to be planned in their turn. Looking
 * further would pin them all whenever the application pauses.
 */
static void plan_successors(const struct history *history, uint64_t now)
{
    uint64_t delay = 0, lead = WAKING_TIME + history->slack;
    size_t age = find_precedent(history, &delay);
    for (size_t planned = 0; age > 0 && planned < MOST_PLANNED; planned++, age--) {
        struct entry *next = entry_at(history, age - 1);
        if (planned > 0 && gap_after(history, age) > (next ? lead_for(next) : WAKING_TIME))
            break;
        if (next) {
            lead += 2 * pool_cost(next);
            plan(next, delay, lead, now);
        }
    }
}

static void begin_burst(struct history *history, struct entry *entry, uint64_t now)
{
    struct habit *habit = &entry->habit;
    habit->irregular = habit->bursts > 1 && habit->uses != habit->usual_uses;
    habit->usual_uses = habit->bursts > 0 ? habit->uses : 1;
    habit->uses = 0;
    habit->bursts++;
    habit->burst_began = now;
    history->entries[history->length % HISTORY_SIZE] = entry;
    history->times[history->length++ % HISTORY_SIZE] = now;
    history->slack -= history->slack / FORGETTING;
    plan_successors(history, now);
}

/* A late helper starts earlier from now on. A buffer that keeps surprising us ends up pinned. */
static void learn_from_miss(struct history *history, struct entry *entry, uint64_t now)
{
    struct habit *habit = &entry->habit;
    if (entry->wanted_until > now)
        history->slack = smaller(2 * history->slack + WAKING_TIME, MOST_SLACK);
    else if (habit->bursts > 1)
        habit->patience =
            smaller(habit->patience + burst_gap(entry), MOST_PATIENCE * worthwhile_gap(entry));
}

void habits_acquired(struct history *history, struct entry *entry, bool missed, uint64_t now)
{
    struct habit *habit = &entry->habit;
    bool rested =
        entry->state < 2 * (uint64_t)ENTRY_USER && now - entry->used_at >= burst_gap(entry);
    if (missed)
        learn_from_miss(history, entry, now);
    else
        habit->patience -= habit->patience / FORGETTING;
    if (rested) {
        entry->wanted_until = 0;
        begin_burst(history, entry, now);
    } else if (entry->wanted_from <= now) {
        entry->wanted_until = 0;
    }
    habit->uses++;
}

uint64_t habits_unpin_time(const struct entry *entry, uint64_t now)
{
    const struct habit *habit = &entry->habit;
    if (habit->uses == habit->usual_uses && !habit->irregular &&
        habit->patience < worthwhile_gap(entry))
        return habit->bursts > 1 ? now : now + pool_cost(entry);
    /* The longer a buffer has been busy, the less often the helper wakes to look at it. */
    return now + larger(burst_gap(entry), smaller((now - habit->burst_began) / 8, SECOND));
}

void habits_bequeath(struct history *history, const struct entry *entry, struct entry *heir)
{
    if (heir && entry->used_at >= heir->used_at) {
        heir->habit = entry->habit;
        heir->used_at = entry->used_at;
    }
    for (size_t i = 0; entry->habit.bursts > 0 && i < HISTORY_SIZE; i++)
        if (history->entries[i] == entry)
            history->entries[i] = heir;
}
