/*
 * reporter [STEP...]: a rank with known counters. It opens a report, takes the steps, and closes
 * it with matched_engine = 10 and peak_posted = the `posted` setting + its rank.
 *
 *   die-in-1  rank 1 is killed        wait   prints "open", and waits for the end of its input
 *   fork      a child closes it too   chdir  leaves the working directory
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir.h>

#include "host/cli/command.h"
#include "host/report/job.h"
#include "host/report/report.h"

static void take_step(const char *step, int32_t rank)
{
    if (strcmp(step, "die-in-1") == 0 && rank == 1)
        raise(SIGKILL);
    if (strcmp(step, "fork") == 0 && fork() > 0)
        wait(NULL);
    if (strcmp(step, "chdir") == 0 && chdir("/") != 0)
        exit(EXIT_FAILURE);
    if (strcmp(step, "wait") == 0) {
        dprintf(STDOUT_FILENO, "open\n");
        while (getchar() != EOF)
            continue;
    }
}

int main(int count, char **words)
{
    weir_set_log(complain_of_log, NULL);
    struct settings settings;
    if (settings_load(&settings, NULL) < 0) {
        complain("%s", weir_last_error());
        return EXIT_FAILURE;
    }
    struct job job;
    job_identify(&job);
    int32_t rank = job.self.rank == NO_RANK ? 0 : job.self.rank;
    struct report *report =
        report_open(&settings, 1, rank == 1 ? ADAPTER_COMPONENTS : ADAPTER_PROVIDER);
    for (int i = 1; i < count; i++)
        take_step(words[i], rank);
    report_close(report, &(struct counters){.matched_engine = 10,
                                            .peak_posted = settings.posted + (uint64_t)rank});
    return EXIT_SUCCESS;
}
