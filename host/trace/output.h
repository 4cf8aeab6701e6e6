/*
 * A file that is written through a sliding chunk. Where it is safe, the chunk is a shared mapping
 * of the file, so a crash loses nothing. Elsewhere a store could raise SIGBUS on a full disk, or be
 * slow, so the chunk is private memory and output_flush() writes it out.
 */
#ifndef WEIR_TRACE_OUTPUT_H
#define WEIR_TRACE_OUTPUT_H

#include <stdbool.h>
#include <stdint.h>

struct output {
    uint32_t *next, *end; /* equal once the chunk is full, and for ever after an error */
    uint32_t *chunk;
    uint64_t offset;  /* of the chunk, in the file */
    uint64_t flushed; /* bytes of the chunk */
    int file;
    int error;    /* an errno */
    int shortage; /* the same, for when this chunk is full: it got only part of its room */
    bool mapped;
};

/* Makes a folder and those above it. False, with errno set, if it is not there afterwards. */
bool output_make_folder(const char *path);

/* Whether this file's system overwrites in place, and so never runs out of room under a store. */
bool output_may_map(int file);

/* Takes over an empty file that is open to read and write. */
void output_open(struct output *output, int file, bool mapped);

/* These do nothing after an error. */
void output_put(struct output *output, uint32_t word);
void output_flush(struct output *output);

void output_close(struct output *output);

#endif
