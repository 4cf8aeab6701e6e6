/* weir report */
#include <stdlib.h>
#include <sys/stat.h>

#include "host/cli/command.h"
#include "host/cli/explain/sections.h"
#include "host/cli/explain/waits.h"
#include "host/cli/result_file.h"

enum { OPTION_HTML };

static void explain(struct sheet *sheet, const struct statistics *statistics)
{
    char *title = text_printf("Weir's report on %s%s", *statistics->job.text ? "job " : "a job",
                              statistics->job.text);
    sheet_begin(sheet, title);
    free(title);
    explain_job(sheet, statistics);
    explain_advice(sheet, statistics);
    explain_waits(sheet, statistics);
    explain_topics(sheet, statistics);
    explain_ranks(sheet, statistics);
    explain_counters(sheet, statistics);
    sheet_end(sheet);
}

static bool same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static int write_both(const struct statistics *statistics, const char *path)
{
    FILE *page = path ? result_file_open(path) : NULL;
    if (path && !page) {
        complain("--html: cannot write %s: %m", path);
        return EXIT_USAGE;
    }
    explain(&(struct sheet){.file = stdout}, statistics);
    if (!page)
        return EXIT_SUCCESS;
    fflush(stdout);
    explain(&(struct sheet){.file = page, .html = true}, statistics);
    return result_file_close(page, "--html", path) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int report(struct invocation *invocation)
{
    const char *path = invocation->operands[0], *page = invocation->values[OPTION_HTML];
    if (!path || invocation->operands[1]) {
        complain("report needs one file, from `weir run --stats FILE`");
        return EXIT_USAGE;
    }
    if (page && same_file(path, page)) {
        complain("--html: the page would replace the statistics in %s; name another file", path);
        return EXIT_USAGE;
    }
    struct statistics statistics;
    const int status =
        statistics_load(&statistics, path) ? write_both(&statistics, page) : EXIT_FAILURE;
    statistics_free(&statistics);
    return status;
}

const struct command report_command = {
    .name = "report",
    .operands = "FILE",
    .summary = "explain a job's statistics, and say what to change",
    .description = "Explains the statistics in FILE, from weir run --stats FILE, in plain words. "
                   "It names at most three things to change, or says that the defaults suffice. A "
                   "FILE of - is standard input.",
    .options = {[OPTION_HTML] = {"html", "FILE", "also write one self-contained page, with plots"}},
    .run = report,
};
