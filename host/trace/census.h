/*
 * What an endpoint has pending, for `weir queues`. The watcher makes a System V segment of this
 * layout, and puts its id in the endpoint's `struct live`. The endpoint fills it in at its next
 * refresh. So a job that nobody asks pays nothing.
 */
#ifndef WEIR_TRACE_CENSUS_H
#define WEIR_TRACE_CENSUS_H

#include <stdatomic.h>

#include "host/base/base.h"

/* The last byte is the version of this layout. */
#define CENSUS_MAGIC UINT64_C(0x3151435249455777)

enum census_list {
    CENSUS_POSTED,
    CENSUS_UNEXPECTED,
    CENSUS_SENDS,
    CENSUS_COLLECTIVES,
    CENSUS_LISTS,
};

enum {
    CENSUS_MOST = 10000, /* entries of each list; any more are only counted */
    CENSUS_ANY = -1,
    CENSUS_UNKNOWN = -2,
};

struct census_entry {
    int32_t rank;       /* in the communicator; CENSUS_ANY or CENSUS_UNKNOWN. A collective's own */
    int32_t world_rank; /* the same in this job */
    uint64_t tag, ignore;
    uint64_t length;
    uint32_t kind, ranks; /* of a collective, whose `tag` has the team's number in its upper half */
};

struct census {
    uint64_t magic;
    _Atomic uint32_t is_taken; /* releases the rest to the watcher */
    uint64_t counts[CENSUS_LISTS];
    struct census_entry entries[CENSUS_LISTS][CENSUS_MOST];
};

static inline size_t census_listed(const struct census *census, enum census_list list)
{
    return smaller(census->counts[list], CENSUS_MOST);
}

#endif
