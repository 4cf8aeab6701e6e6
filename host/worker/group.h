/* Groups of peers, which say whose death concerns a wildcard receive. They take no part in a match.
 */
#ifndef WEIR_WORKER_GROUP_H
#define WEIR_WORKER_GROUP_H

#include <stdbool.h>
#include <weir.h>

/* Groups are numbered from here, and peers stay below. */
#define FIRST_GROUP (UINT32_C(1) << 31)

struct group {
    weir_peer *members; /* sorted; NULL if the number is free */
    uint32_t size;      /* if it is free: the next free one, from one */
};

struct groups {
    struct group *all;
    uint32_t count, first_free;
};

/* Whether the number stands for a wildcard. */
static inline bool group_exists(const struct groups *groups, weir_peer number)
{
    return number >= WEIR_ANY_IN_JOB ||
           (number - FIRST_GROUP < groups->count && groups->all[number - FIRST_GROUP].members);
}

int group_open(struct groups *groups, const weir_peer *peers, size_t count, weir_peer *number);
int group_close(struct groups *groups, weir_peer number);
bool group_contains(const struct groups *groups, weir_peer number, weir_peer peer, bool in_our_job);
void groups_destroy(struct groups *groups);

#endif
