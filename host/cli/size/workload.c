#include "host/cli/size/workload.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/cli/complain.h"
#include "host/trace/printable.h"

static struct {
    char stage[64];
    unsigned passes, batches;
    uint64_t next_shown;
    bool on_screen;
} progress;

static void clear_progress(void)
{
    if (progress.on_screen)
        fputs("\r\033[K", stderr);
    progress.on_screen = false;
}

void progress_stage(const char *format, ...)
{
    if (!format) {
        clear_progress();
        return;
    }
    if (!progress.passes++)
        progress.next_shown = isatty(STDERR_FILENO) ? now_ns() + SECOND / 2 : UINT64_MAX;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(progress.stage, sizeof progress.stage, format, arguments);
    va_end(arguments);
}

static void show_progress(const struct walk *walk)
{
    if (!progress.passes || ++progress.batches % 64 || now_ns() < progress.next_shown)
        return;
    const double part = (double)walk->done / (double)walk->workload->members[walk->member].events;
    fprintf(stderr, "\rPass %u, %s: %.0f%%\033[K", progress.passes, progress.stage,
            100 * ((double)walk->member + part) / (double)walk->workload->count);
    progress.on_screen = true;
    progress.next_shown = now_ns() + SECOND / 10;
}

void walk_start(struct walk *walk, struct workload *workload, size_t member)
{
    walk->workload = workload;
    walk->member = member;
    walk->done = 0;
    workload->rewind(workload, member);
}

bool walk_next(struct walk *walk)
{
    const uint64_t left = walk->workload->members[walk->member].events - walk->done;
    walk->count =
        walk->workload->read(walk->workload, walk->events, smaller(left, COUNT_OF(walk->events)));
    walk->done += walk->count;
    if (walk->count)
        show_progress(walk);
    return walk->count > 0;
}

void workload_warn(void *context, const char *text)
{
    struct workload *workload = context;
    if (workload->warning_count > MOST_WARNINGS)
        return;
    clear_progress();
    if (workload->warning_count++ == MOST_WARNINGS) {
        complain("warning: further warnings are not shown");
        return;
    }
    char *copy = workload->warnings[workload->warning_count - 1] = text_printf("%s", text);
    make_printable(copy, strlen(copy) + 1);
    complain("warning: %s", copy);
}

void workload_close(struct workload *workload)
{
    for (size_t i = 0; i < MOST_WARNINGS; i++)
        free(workload->warnings[i]);
    free(workload->title);
    free(workload->members);
    workload->destroy(workload);
}
