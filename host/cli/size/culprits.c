/* Who fills a queue. */
#include <stdlib.h>

#include "host/cli/complain.h"
#include "host/cli/size/profile.h"
#include "host/report/job.h"

void culprits_add(struct culprits *culprits, struct culprit culprit)
{
    if (!culprit.count)
        return;
    culprits->distinct++;
    size_t place = culprits->count;
    for (; place > 0 && culprits->rows[place - 1].count < culprit.count; place--)
        if (place < CULPRITS)
            culprits->rows[place] = culprits->rows[place - 1];
    if (place < CULPRITS)
        culprits->rows[place] = culprit;
    culprits->count = smaller(culprits->count + 1, CULPRITS);
}

struct member source_of(const struct workload *workload, const struct culprit *source)
{
    return source->any ? (struct member){.rank = NO_RANK, .label = {"any"}}
                       : workload->find_source(workload, source->value);
}

static int by_value(const void *first, const void *second)
{
    const struct culprit *a = first, *b = second;
    return a->any != b->any ? a->any - b->any : (a->value > b->value) - (a->value < b->value);
}

static void add_groups(struct culprits *culprits, struct culprit *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, by_value);
    for (size_t first = 0, next; first < count; first = next) {
        for (next = first; next < count && by_value(&entries[first], &entries[next]) == 0;)
            next++;
        entries[first].count = (uint32_t)(next - first);
        culprits_add(culprits, entries[first]);
    }
}

void culprits_of_list(struct queue_profile *queue, const struct hashed *list)
{
    struct culprit *sources = allocated(calloc(list->count + 1, sizeof *sources));
    struct culprit *tags = allocated(calloc(list->count + 1, sizeof *tags));
    size_t count = 0;
    for (uint32_t slot = hashed_oldest(list); slot; slot = list->nodes[slot].newer, count++) {
        const struct match_entry *key = &list->nodes[slot].entry;
        sources[count] = (struct culprit){key->source, key->source == MATCH_ANY_SOURCE, 0};
        tags[count] = (struct culprit){takes_any_tag(key) ? 0 : key->tag, takes_any_tag(key), 0};
    }
    add_groups(&queue->sources, sources, count);
    add_groups(&queue->tags, tags, count);
    free(sources);
    free(tags);
}
