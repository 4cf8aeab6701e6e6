/* The statistics file. It holds a whole tally, so ranks with no collector can build it in turn. */
#ifndef WEIR_REPORT_STATS_FILE_H
#define WEIR_REPORT_STATS_FILE_H

#include "host/report/stats_text.h"

/* Replaces all that a regular file holds. False with errno set. */
bool stats_file_save(int file, const struct tally *tally);

/*
 * Under the file's lock: adds an event, which may be NULL, to the tally of this job. Another job's
 * tally is replaced, but only by an opening: a later event comes from the older job, and is
 * dropped. A process without a launcher joins the tally of others that are still running, and takes
 * over its name in `job`. An event of progress does not wait for the lock.
 */
int stats_file_update(const char *path, struct job *job, const struct event *event);

/* `path` as seen from the working directory. The caller frees it. NULL on failure. */
char *absolute_path(const char *path);

#endif
