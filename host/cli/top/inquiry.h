/* Asks the user's endpoints on this host what they have pending. */
#ifndef WEIR_CLI_TOP_INQUIRY_H
#define WEIR_CLI_TOP_INQUIRY_H

#include "host/cli/top/snapshot.h"
#include "host/trace/census.h"

struct answer {
    const struct live_identity *identity;
    struct census *census; /* NULL if the process gave none */
};

/* In the snapshot's order, whose identities they point to. */
struct answers {
    struct answer *each;
    size_t count;
};

/* False, after a complaint, if the question cannot be put. */
bool inquiry_make(const struct snapshot *snapshot, struct answers *answers);
void answers_free(struct answers *answers);

/* An entry in MPI's terms. */
static inline uint32_t entry_communicator(const struct census_entry *entry)
{
    return (uint32_t)(entry->tag >> 32);
}

static inline int32_t entry_tag(const struct census_entry *entry)
{
    return entry->ignore & 1 ? CENSUS_ANY : (int32_t)entry->tag;
}

#endif
