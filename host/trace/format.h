/*
 * A trace file: a header, then 32-bit words in the order in which the endpoint matched. All is
 * little-endian, and texts end with a zero byte. tests/size/format-1 has a sample.
 *
 * A rank's files are rank-RANK.N.trace, where N counts its endpoints, and those of a process with
 * no launcher process-HOST-PID.N.trace. Readers go by the headers, and refuse a higher format.
 */
#ifndef WEIR_TRACE_FORMAT_H
#define WEIR_TRACE_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define TRACE_MAGIC "WEIRTRAC"
#define TRACE_SUFFIX ".trace"

enum { TRACE_FORMAT = 1 };

struct trace_header {
    char magic[8];
    uint32_t format;
    uint32_t header_bytes; /* where the words start; a multiple of four */
    int32_t rank;          /* -1 without a launcher */
    int32_t ranks;         /* zero if unknown */
    int32_t pid;
    uint32_t engine;             /* 0 embedded, 1 dpu, 2 rtl */
    uint32_t posted, unexpected; /* the capacities of the recorded run */
    uint64_t source;             /* what other files call this endpoint */
    uint64_t start_ns;           /* since 1970 */
    char job[48];                /* empty without a launcher */
    char host[72];
    char program[16];
};

_Static_assert(sizeof(struct trace_header) == 192 && offsetof(struct trace_header, job) == 56,
               "the header has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are stored as they are");

/*
 * An event is one word, written after all that it depends on, so a cut never leaves half of one.
 *
 *   bits  0-2  kind      3-11  the key's slot      12-16  size class      17-31  nanoseconds
 *
 * Its time is the sum of all steps and waits so far. Slots start as zeros. A key's numbers have 64
 * bits, low word first, and its source is zero for any. A probe that repeats is recorded once.
 */
enum trace_kind {
    TRACE_CONTROL, /* bits 3-11 an enum trace_control, bits 12-31 the words that follow */
    TRACE_POST,
    TRACE_ARRIVAL,
    TRACE_PROBE,
    TRACE_CLAIM,
    TRACE_CANCEL,
    TRACE_KEY,  /* fills a slot: source, tag and, if bit 12 is set, ignore mask follow */
    TRACE_WAIT, /* bits 3-31: so many times TRACE_LONGEST_STEP nanoseconds pass */
};

/* A reader skips the words of one that it does not know. */
enum trace_control {
    TRACE_UNWRITTEN, /* the recorder got no further */
    TRACE_CLOSED,
    TRACE_DISTANCE, /* one word: the next cancel names the receive so many posts before the last */
    /* Three words: its kind, with the longer buffer's size class; its ranks; those under way. */
    TRACE_COLLECTIVE,
};

enum trace_collective {
    TRACE_BARRIER,
    TRACE_BROADCAST,
    TRACE_REDUCE,
    TRACE_ALLREDUCE,
    TRACE_GATHER,
    TRACE_SCATTER,
    TRACE_ALLGATHER,
    TRACE_ALLTOALL,
    TRACE_REDUCE_SCATTER,
    TRACE_NEIGHBOUR_ALLGATHER,
    TRACE_NEIGHBOUR_ALLTOALL,
    TRACE_COLLECTIVES,
};

enum {
    TRACE_SLOT_SHIFT = 3,
    TRACE_SLOT_BITS = 9,
    TRACE_SLOTS = 1 << TRACE_SLOT_BITS,
    TRACE_SIZE_SHIFT = 12,
    TRACE_SIZE_CLASSES = 32, /* class c holds the lengths of c binary digits; the last, all more */
    TRACE_STEP_SHIFT = 17,
    TRACE_LONGEST_STEP = 1 << (32 - TRACE_STEP_SHIFT),
};

#endif
