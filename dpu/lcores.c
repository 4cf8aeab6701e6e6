#include "dpu/lcores.h"

#include <poll.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include "dpu/arena.h"

/* After so long, a caller that has not attached was only asking. */
#define ATTACH_NS SECOND

int lcores_open(struct lcores *lcores, const struct options *options)
{
    lcores->count = rte_lcore_count() - 1;
    quotas_open(&lcores->quotas, options);
    int status = notes_open(&lcores->replies, lcores->count);
    if (!status && !(lcores->each = arena_map(lcores->count * sizeof *lcores->each)))
        status = WEIR_ENOMEM;
    for (unsigned i = 0; i < lcores->count && !status; i++) {
        lcores->each[i].all = lcores;
        status = lcore_open(&lcores->each[i], &lcores->quotas);
    }
    return status;
}

static void count_answer(void *lcores)
{
    ((struct lcores *)lcores)->unanswered--;
}

static int run(void *argument)
{
    struct lcore *lcore = argument;
    lcore_run(lcore);
    notes_post(&lcore->all->replies, count_answer, lcore->all);
    return 0;
}

int lcores_start(struct lcores *lcores)
{
    for (unsigned i = 0; i < lcores->count; i++)
        if (rte_eal_remote_launch(run, &lcores->each[i], i + 1))
            return FAIL(WEIR_ESYSTEM, "cannot start lcore %u; lower --lcores", i + 1);
    return WEIR_OK;
}

/* Returns false if no answer has come for so many milliseconds. */
static bool await_answers(struct lcores *lcores, int patience)
{
    for (lcores->unanswered = lcores->count; lcores->unanswered; notes_run(&lcores->replies))
        if (poll(&(struct pollfd){lcores->replies.bell, POLLIN, 0}, 1, patience) == 0)
            return false;
    return true;
}

static void tell_all(struct lcores *lcores, void (*call)(void *lcore))
{
    for (unsigned i = 0; i < lcores->count; i++)
        notes_post(&lcores->each[i].notes, call, &lcores->each[i]);
}

static void add_report(void *argument)
{
    const struct lcore *lcore = argument;
    struct lcore_report *total = &lcore->all->total;
#define ADD(name) total->counts.name += lcore->report.counts.name;
    SERVICE_COUNTS(ADD)
#undef ADD
    total->posted += lcore->report.posted;
    total->unexpected += lcore->report.unexpected;
    if (lcore->report.failure)
        total->failure = lcore->report.failure;
    count_answer(lcore->all);
}

static void make_report(void *argument)
{
    struct lcore *lcore = argument;
    struct lcore_report *report = &lcore->report;
    report->counts = lcore->service.counts;
    report->attaches = lcore->service.attaches;
    report->failure = service_failure(&lcore->service);
    service_depths(&lcore->service, &report->posted, &report->unexpected);
    notes_post(&lcore->all->replies, add_report, lcore);
}

void lcores_census(struct lcores *lcores)
{
    lcores->total = (struct lcore_report){0};
    tell_all(lcores, make_report);
    await_answers(lcores, -1);
}

/* Its endpoints, with those that are on their way; and then without them, to break a tie. */
static uint64_t load_of(const struct lcore *lcore)
{
    const uint64_t endpoints = lcore->report.counts.endpoints;
    return (endpoints + lcore->expected - lcore->report.attaches) << 32 | endpoints;
}

const struct service *lcores_choose(struct lcores *lcores, uint64_t now)
{
    struct lcore *best = lcores->each;
    for (struct lcore *lcore = best; lcore < lcores->each + lcores->count; lcore++) {
        if (now - lcores->last_choice > ATTACH_NS || lcore->expected < lcore->report.attaches)
            lcore->expected = lcore->report.attaches;
        if (load_of(lcore) < load_of(best))
            best = lcore;
    }
    lcores->last_choice = now;
    best->expected++;
    return &best->service;
}

static void drain(void *lcore)
{
    ((struct lcore *)lcore)->service.draining = true;
}

void lcores_drain(struct lcores *lcores)
{
    lcores->draining = true;
    tell_all(lcores, drain);
}

static void stop(void *argument)
{
    struct lcore *lcore = argument;
    lcore->last_word = lcore->all->last_word;
}

void lcores_stop(struct lcores *lcores, const char *reason)
{
    lcores->last_word = reason;
    tell_all(lcores, stop);
    if (!await_answers(lcores, LONG_WAIT_NS / MILLISECOND)) {
        log_line(WEIR_LOG_WARNING, "stopping, though a client has yet to take its last messages");
        return;
    }
    rte_eal_mp_wait_lcore();
    for (unsigned i = 0; i < lcores->count; i++)
        notes_close(&lcores->each[i].notes);
    notes_close(&lcores->replies);
    quotas_close(&lcores->quotas);
    arena_unmap(lcores->each, lcores->count * sizeof *lcores->each);
}
