/* Running the user's command so that it seems to have run by itself. */
#ifndef WEIR_CLI_CHILD_H
#define WEIR_CLI_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

struct child {
    pid_t pid;
    int signals; /* readable when child_attend() has work */
    int status;  /* as from waitpid(), once it has ended */
    int stop;    /* a signal that has asked this process to end, or zero */
};

/* Replaces this process. If that fails, it complains and exits with 126 or 127, as a shell does. */
_Noreturn void become(char *const *words);

/* From here on, signals for this process wait for the next child. */
void child_hold_signals(void);

/* From here on, signals for this process go to the child. False after a complaint. */
bool child_start(struct child *child, char *const *words);

/* The same, but it returns like fork(), for a child that has more to do before become(). */
pid_t child_fork(struct child *child, const char *name);

/* Passes on the signals that have come. Returns false once the child has ended. */
bool child_attend(struct child *child);

/* A signal that asks this process to end, and has come since the last child ended; or zero. */
int child_pending_stop(void);

/* Ends this process by a signal. If that does not, it returns the status that a shell would give.
 */
int end_by_signal(int number);

/* Whether its status is the one for a command that could not be run. */
bool child_never_ran(const struct child *child);

/* Returns the child's exit status, or ends this process by the signal that ended the child. */
int child_pass_on_status(const struct child *child);

/* For a forked helper, which must not keep the job's pipes open. */
void close_all_but(int first, int second);

#endif
