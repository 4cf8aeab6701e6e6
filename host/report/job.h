/* What the launcher tells a process about its job. */
#ifndef WEIR_REPORT_JOB_H
#define WEIR_REPORT_JOB_H

#include <stdbool.h>
#include <stdint.h>

enum { JOB_NAME_SIZE = 48, HOST_NAME_SIZE = 72, MOST_RANKS = 1 << 24, NO_RANK = -1 };

struct job_name {
    char text[JOB_NAME_SIZE];
};

/* A process, as the statistics name it. */
struct origin {
    int32_t rank; /* or NO_RANK */
    int32_t pid;
    char host[HOST_NAME_SIZE]; /* needs no quoting */
};

struct job {
    struct origin self;
    int32_t size;         /* the number of ranks; zero if unknown */
    struct job_name name; /* the same in all ranks, and another in every other job */
    bool launched;        /* if not, the name is that of this process */
    bool spans_hosts;     /* false if unknown */
    uint16_t world;       /* a hash that also tells a spawned world from its parent */
};

void job_identify(struct job *job);

/* Whether a process of this host is running. */
bool process_lives(int32_t pid);

/* Whether `name` is that of a process of this host, and it still runs. */
bool job_founder_lives(const struct job_name *name);

#endif
