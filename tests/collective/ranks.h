/* For the tests of collectives, on the host and in weir-dpu: a job's team, and its processes. */
#ifndef WEIR_TESTS_COLLECTIVE_RANKS_H
#define WEIR_TESTS_COLLECTIVE_RANKS_H

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <weir_coll.h>

#include "tests/conformance/runner.h"

/* Of the first `ranks` ranks. */
static inline weir_team *team_of(struct rank *rank, int ranks, uint32_t number)
{
    const struct weir_team_options options = {
        .size = sizeof options, .peers = rank->peers, .ranks = (uint32_t)ranks, .number = number};
    weir_team *team = NULL;
    CHECK_OK(weir_team_create(rank->endpoint, &options, &team));
    return team;
}

static inline bool is_stopped(pid_t process)
{
    char path[300], line[512];
    snprintf(path, sizeof path, "/proc/%d/task", (int)process);
    DIR *threads = opendir(path);
    CHECK_THAT(threads);
    bool stopped = true;
    for (const struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/stat", (int)process, thread->d_name);
        FILE *file = thread->d_name[0] == '.' ? NULL : fopen(path, "re");
        stopped &= !file || (fgets(line, sizeof line, file) && strstr(line, ") T "));
        if (file)
            fclose(file);
    }
    closedir(threads);
    return stopped;
}

static inline bool can_attach(pid_t process)
{
    static char byte;
    const struct iovec one = {&byte, 1};
    return process_vm_readv(process, &one, 1, &one, 1, 0) == 1;
}

#endif
