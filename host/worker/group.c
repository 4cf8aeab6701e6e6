#include "host/worker/group.h"

#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"

static int ascending(const void *a, const void *b)
{
    const weir_peer left = *(const weir_peer *)a, right = *(const weir_peer *)b;
    return (left > right) - (left < right);
}

static bool add_number(struct groups *groups)
{
    const size_t count = groups->count;
    if ((count & (count - 1)) == 0) {
        struct group *all =
            count < FIRST_GROUP / 2 ? realloc(groups->all, (2 * count + 1) * sizeof *all) : NULL;
        if (!all)
            return false;
        groups->all = all;
    }
    groups->all[count] = (struct group){0};
    groups->first_free = ++groups->count;
    return true;
}

int group_open(struct groups *groups, const weir_peer *peers, size_t count, weir_peer *number)
{
    weir_peer *members = count < FIRST_GROUP ? calloc(count + 1, sizeof *members) : NULL;
    if (!members || (!groups->first_free && !add_number(groups))) {
        free(members);
        return FAIL(WEIR_ENOMEM, "out of memory for a group of %zu peers; close some", count);
    }
    if (count)
        memcpy(members, peers, count * sizeof *members);
    qsort(members, count, sizeof *members, ascending);
    struct group *group = &groups->all[groups->first_free - 1];
    *number = FIRST_GROUP + groups->first_free - 1;
    groups->first_free = group->size;
    *group = (struct group){members, (uint32_t)count};
    return WEIR_OK;
}

int group_close(struct groups *groups, weir_peer number)
{
    if (number >= WEIR_ANY_IN_JOB || !group_exists(groups, number))
        return FAIL(WEIR_EINVAL, "there is no group %u; pass what weir_group_open() gave, once",
                    number);
    struct group *group = &groups->all[number - FIRST_GROUP];
    free(group->members);
    *group = (struct group){NULL, groups->first_free};
    groups->first_free = number - FIRST_GROUP + 1;
    return WEIR_OK;
}

bool group_contains(const struct groups *groups, weir_peer number, weir_peer peer, bool in_our_job)
{
    if (number == WEIR_ANY_IN_JOB)
        return in_our_job;
    if (number == WEIR_ANY_PEER || !group_exists(groups, number))
        return true;
    const struct group *group = &groups->all[number - FIRST_GROUP];
    return bsearch(&peer, group->members, group->size, sizeof peer, ascending) != NULL;
}

void groups_destroy(struct groups *groups)
{
    for (uint32_t i = 0; i < groups->count; i++)
        free(groups->all[i].members);
    free(groups->all);
}
