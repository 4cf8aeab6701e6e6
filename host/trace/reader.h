/* Reads one trace file, in fixed memory. It trusts nothing in the file. */
#ifndef WEIR_TRACE_READER_H
#define WEIR_TRACE_READER_H

#include "engine/table.h"
#include "host/trace/format.h"

struct trace_event {
    struct match_entry key; /* the cookie: a post's serial number, or the one that a cancel names */
    uint64_t time;          /* nanoseconds since the endpoint opened */
    uint32_t kind;          /* from TRACE_POST to TRACE_CANCEL */
    uint32_t size_class;
};

enum trace_ending {
    TRACE_GOES_ON,
    TRACE_WHOLE,
    TRACE_CUT,
    TRACE_DAMAGED,
    TRACE_UNREADABLE, /* the system reported an error */
};

/* Collectives are not replayed, so the reader only counts them. */
struct collective_tally {
    uint64_t calls[TRACE_COLLECTIVES][TRACE_SIZE_CLASSES];
    uint32_t most_ranks[TRACE_COLLECTIVES];
    uint32_t most_in_flight;
};

enum { READER_WORDS = 16384 };

struct trace_reader {
    struct trace_header header; /* its texts are terminated and printable */
    enum trace_ending ending;
    int file;
    uint32_t next, end; /* in `words` */
    uint32_t posts, distance;
    uint64_t offset; /* in the file, of the word after `end` */
    uint64_t time;
    struct collective_tally collectives; /* so far */
    struct match_entry slots[TRACE_SLOTS];
    uint32_t words[READER_WORDS];
};

/*
 * WEIR_EVERSION if the format is newer, WEIR_EINVAL if this is no trace. The error text continues a
 * sentence that starts with the file's name.
 */
int trace_read_header(int file, struct trace_header *header);

/* The same, and gets ready for the first event. The caller closes the file. */
int trace_reader_start(struct trace_reader *reader, int file);

/* Returns zero once `ending` says why there are no more. */
size_t trace_read(struct trace_reader *reader, struct trace_event *events, size_t most);

#endif
