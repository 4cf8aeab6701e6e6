/* For programs in which a rank is killed. */
#ifndef WEIR_TESTS_MPI_DEATH_H
#define WEIR_TESTS_MPI_DEATH_H

#include "common.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { NOTICE_MS = 1200 }; /* ample for Weir to notice a death */

/*
 * A launcher that sees a rank die kills the others before Weir can tell them. So each rank runs in
 * a child, and the launcher's own process lingers until so many ranks have exited by themselves.
 */
static inline void hide_from_launcher(int survivors)
{
    /* A launcher that is told to abort may drop the last of the output. */
    int status, output = open("output", O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    pid_t child = fork();
    if (child == 0)
        return;
    const int tally = open("exits", O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (waitpid(child, &status, 0) == child && WIFEXITED(status) && write(tally, "", 1) != 1)
        _exit(1);
    if (WIFSIGNALED(status))
        raise_flag("killed");
    struct stat exits;
    if (fstat(tally, &exits) == 0 && exits.st_size >= survivors)
        raise_flag("survived");
    _exit(!await_flag("survived", PATIENCE_MS));
}

#endif
