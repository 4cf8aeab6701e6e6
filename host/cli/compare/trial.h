/* One timed run of the user's command, with or without Weir. */
#ifndef WEIR_CLI_COMPARE_TRIAL_H
#define WEIR_CLI_COMPARE_TRIAL_H

#include "host/cli/child.h"
#include "host/cli/compare/input.h"

/* What all runs share. */
struct subject {
    char **words;
    struct input input;
    int output; /* a file that keeps the latest run's output; -1 to show it */
};

struct trial {
    struct child child;
    double seconds;
    bool used_weir;
};

/* On a terminal, `label` and the time so far are shown meanwhile. False after a complaint. */
bool trial_run(struct trial *trial, struct subject *subject, bool with_weir, const char *label);

/* Both copy from the latest run's output to standard error. */
void subject_show_ending(const struct subject *subject);
void subject_show_complaints(const struct subject *subject);

#endif
