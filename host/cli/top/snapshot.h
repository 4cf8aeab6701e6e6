/* The live figures of all the user's endpoints and daemons on this host, at one moment. */
#ifndef WEIR_CLI_TOP_SNAPSHOT_H
#define WEIR_CLI_TOP_SNAPSHOT_H

#include "host/trace/live.h"

struct sighting {
    int segment;
    struct live_identity identity; /* its texts are terminated and printable */
    uint64_t figures[LIVE_FIGURES];
};

/* Daemons first, and then by job and rank. The caller frees `sightings`. */
struct snapshot {
    struct sighting *sightings;
    size_t count;
};

/* False, after a complaint, if the system does not list its segments. */
bool snapshot_take(struct snapshot *snapshot);

/* The same endpoint in another snapshot, or NULL. */
const struct sighting *snapshot_find(const struct snapshot *snapshot,
                                     const struct sighting *sighting);

#endif
