#include "host/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/report/courier.h"
#include "host/report/stats_file.h"

/* One for each `weir run` that surrounds the process. */
enum { MOST_COLLECTORS = 4 };

/* The time that each event of progress gets, so that a job of any size causes the same load. */
static const uint64_t COLLECTOR_TURN = MILLISECOND;
static const uint64_t FILE_TURN = 100 * MILLISECOND;

struct report {
    struct job job;
    struct event event;
    unsigned log;
    char *path; /* of the statistics, where the ranks write them themselves */
    struct courier couriers[MOST_COLLECTORS];
    size_t courier_count;
    bool collectors_want_progress;
    bool undelivered; /* the counters in `event` have not arrived */
    uint64_t progress_due;
};

static void start_couriers(struct report *report, const char *contacts)
{
    while (*contacts && report->courier_count < MOST_COLLECTORS) {
        size_t length = strcspn(contacts, "+");
        if (courier_start(&report->couriers[report->courier_count], contacts, length))
            report->courier_count++;
        contacts += length + (contacts[length] == '+');
    }
}

/* A contact is all hexadecimal digits and punctuation, so it never holds this word. */
static bool want_progress(const char *contacts)
{
    return contacts && strstr(contacts, PROGRESS_WANTED);
}

bool report_is_wanted(const struct settings *settings)
{
    return *settings->stats || want_progress(secure_getenv(COLLECTOR_VARIABLE));
}

static void publish(struct report *report)
{
    for (size_t i = 0; i < report->courier_count; i++)
        if (!courier_deliver(&report->couriers[i], &report->event) && report->log >= WEIR_LOG_INFO)
            log_line(WEIR_LOG_INFO, "weir run cannot be reached, and will lack these counters");
    if (report->path && stats_file_update(report->path, &report->job, &report->event) < 0) {
        if (report->log >= WEIR_LOG_WARNING)
            log_line(WEIR_LOG_WARNING, "%s", weir_last_error());
        free(report->path);
        report->path = NULL;
    }
}

/* When the ranks have had so many turns. */
static uint64_t after_turns(const struct report *report, int32_t turns)
{
    return now_ns() +
           (uint64_t)(turns > 0 ? turns : 1) * (report->path ? FILE_TURN : COLLECTOR_TURN);
}

struct report *report_open(const struct settings *settings, uint64_t identity, enum adapter adapter)
{
    const char *contacts = secure_getenv(COLLECTOR_VARIABLE);
    if (!contacts && !*settings->stats)
        return NULL;
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    job_identify(&report->job);
    report->event = (struct event){.identity = identity,
                                   .origin = report->job.self,
                                   .size = report->job.size,
                                   .adapter = adapter};
    report->log = settings->log;
    /* The application may change its directory before it closes the endpoint. */
    report->path = *settings->stats ? absolute_path(settings->stats) : NULL;
    start_couriers(report, contacts ? contacts : "");
    report->collectors_want_progress = want_progress(contacts);
    publish(report);
    report->progress_due = after_turns(report, report->job.self.rank);
    return report;
}

void report_progress(struct report *report, const struct counters *counters)
{
    if (!report || !(report->path || report->collectors_want_progress) ||
        now_ns() < report->progress_due)
        return;
    /* A mean can fall again, and the totals keep the largest that they have seen. */
    struct counters current = *counters;
    current.registered_mean_bytes = 0;
    if (!report->undelivered && memcmp(&current, &report->event.counters, sizeof current) == 0)
        return;
    report->event.counters = current;
    report->event.sequence++;
    report->undelivered =
        report->path && stats_file_update(report->path, &report->job, &report->event) < 0;
    for (size_t i = 0; report->collectors_want_progress && i < report->courier_count; i++)
        report->undelivered |= !courier_deliver(&report->couriers[i], &report->event);
    report->progress_due = after_turns(report, report->job.size);
}

void report_close(struct report *report, const struct counters *counters)
{
    if (!report)
        return;
    /* A forked child holds a copy of its parent's counters. */
    if (getpid() == report->job.self.pid) {
        report->event.closed = true;
        report->event.counters = *counters;
        publish(report);
    }
    for (size_t i = 0; i < report->courier_count; i++)
        courier_stop(&report->couriers[i]);
    free(report->path);
    free(report);
}
