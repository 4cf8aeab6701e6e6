/* The trace of one job: a folder with a file for each endpoint. */
#ifndef WEIR_TRACE_FOLDER_H
#define WEIR_TRACE_FOLDER_H

#include "host/report/job.h"
#include "host/trace/reader.h"

struct trace_file {
    char *name;
    struct trace_header header;
    uint64_t bytes;
    uint64_t written_ns; /* since 1970 */
};

struct trace_folder {
    int descriptor;
    struct trace_file *files; /* by rank */
    size_t count;
    uint32_t ranks; /* as the launcher said; without one, the processes */
};

/* Skips what it can, and tells `warn`. Close the folder after an error too. */
int trace_folder_open(struct trace_folder *folder, const char *path,
                      void (*warn)(void *context, const char *text), void *context);
void trace_folder_close(struct trace_folder *folder);

/* A descriptor, or -1 with errno set. */
int trace_folder_file(const struct trace_folder *folder, const char *name);

/* Makes the folder for a new trace. Fails if it holds one already, unless that is of `job`. */
int trace_folder_prepare(const char *path, const struct job *job);

#endif
