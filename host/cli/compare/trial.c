#include "host/cli/compare/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/cli/collector.h"
#include "host/cli/complain.h"
#include "host/cli/environment.h"
#include "host/cli/reach.h"
#include "host/report/courier.h"

enum { ENDING_BYTES = 4096, ENDING_LINES = 20, MOST_COMPLAINTS = 5 };

static _Noreturn void become_weir_run(char **words)
{
    size_t count = 0;
    while (words[count])
        count++;
    char *front[] = {allocated(realpath("/proc/self/exe", NULL)), "run", "--"};
    char **whole = allocated(calloc(COUNT_OF(front) + count + 1, sizeof *whole));
    memcpy(mempcpy(whole, front, sizeof front), words, count * sizeof *words);
    become(whole);
}

static _Noreturn void become_job(const struct subject *subject, bool with_weir, int input,
                                 const char *contact)
{
    dup2(input, STDIN_FILENO);
    if (subject->output >= 0) {
        dup2(subject->output, STDOUT_FILENO);
        dup2(subject->output, STDERR_FILENO);
    }
    environment_prepend(COLLECTOR_VARIABLE, contact, '+');
    if (with_weir)
        become_weir_run(subject->words);
    become(subject->words);
}

static void await_end(struct trial *trial, struct collector *collector, const char *label,
                      uint64_t start)
{
    for (uint64_t shown = UINT64_MAX; child_attend(&trial->child);) {
        const uint64_t seconds = (now_ns() - start) / SECOND;
        if (label && seconds != shown)
            fprintf(stderr, "\r%s: %.0f s\033[K", label, (double)(shown = seconds));
        collector_serve(collector, trial->child.signals, label ? 1000 : -1);
    }
    trial->seconds = (double)(now_ns() - start) / (double)SECOND;
    if (label)
        fputs("\r\033[K", stderr);
    collector_drain(collector);
    const struct tally *tally = collector_tally(collector);
    trial->used_weir = tally->endpoints > 0 || tally->open_count > 0;
}

bool trial_run(struct trial *trial, struct subject *subject, bool with_weir, const char *label)
{
    *trial = (struct trial){0};
    if (subject->output >= 0 && ftruncate(subject->output, 0) != 0) {
        complain("cannot empty the file for the job's output: %m");
        return false;
    }
    struct collector *collector = collector_open(command_reach(subject->words) != REACH_THIS_HOST);
    if (!collector)
        return false;
    const int input = input_begin(&subject->input);
    const uint64_t start = now_ns();
    const pid_t pid = input < 0 ? -1 : child_fork(&trial->child, subject->words[0]);
    if (pid == 0)
        become_job(subject, with_weir, input, collector_contact(collector));
    if (input >= 0)
        close(input);
    const bool live = isatty(STDERR_FILENO) && subject->output >= 0;
    if (pid > 0)
        await_end(trial, collector, live ? label : NULL, start);
    if (pid > 0 && !live && !trial->child.stop)
        fprintf(stderr, "%s: %.3f s\n", label, trial->seconds);
    collector_close(collector);
    return input_end(&subject->input) && pid > 0;
}

void subject_show_ending(const struct subject *subject)
{
    char text[ENDING_BYTES];
    const off_t size = subject->output < 0 ? 0 : lseek(subject->output, 0, SEEK_END);
    const ssize_t length =
        pread(subject->output, text, sizeof text, size > ENDING_BYTES ? size - ENDING_BYTES : 0);
    if (length <= 0)
        return;
    ssize_t start = length - 1;
    for (int lines = 0; start > 0; start--)
        if (text[start - 1] == '\n' && ++lines == ENDING_LINES)
            break;
    complain("the end of the job's output:");
    fwrite(text + start, 1, (size_t)(length - start), stderr);
    if (text[length - 1] != '\n')
        fputc('\n', stderr);
}

void subject_show_complaints(const struct subject *subject)
{
    FILE *output = subject->output < 0 ? NULL : fdopen(dup(subject->output), "r");
    if (!output)
        return;
    fseek(output, 0, SEEK_SET);
    char line[1024];
    for (int shown = 0; shown < MOST_COMPLAINTS && fgets(line, sizeof line, output);) {
        if (strncmp(line, "weir: ", strlen("weir: ")) == 0) {
            fprintf(stderr, "%.*s\n", (int)strcspn(line, "\n"), line);
            shown++;
        }
    }
    fclose(output);
}
