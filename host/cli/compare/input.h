/*
 * Gives every run the same standard input. A file is rewound, and a terminal gives none. A pipe is
 * recorded as the runs read it, and not beforehand, since it may never end.
 */
#ifndef WEIR_CLI_COMPARE_INPUT_H
#define WEIR_CLI_COMPARE_INPUT_H

#include <stdbool.h>
#include <sys/types.h>

struct input {
    enum { INPUT_NONE, INPUT_FILE, INPUT_STREAM } kind;
    off_t start;  /* of a file */
    int record;   /* what a stream has given so far */
    pid_t feeder; /* copies the record, and then the stream, to the run */
};

/* A file in TMPDIR that has no name, and is appended to. -1 after a complaint. */
int scratch_file(void);

/* Call it before opening anything: standard input may be closed. False after a complaint. */
bool input_open(struct input *input);

/* The descriptor for one run, which the caller closes. -1 after a complaint. */
int input_begin(struct input *input);

/* False, after a complaint, if the run did not get its whole input. */
bool input_end(struct input *input);

#endif
