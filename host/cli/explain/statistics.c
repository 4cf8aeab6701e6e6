#include "host/cli/explain/statistics.h"

#include <stdlib.h>
#include <string.h>

static const struct reading *find(const struct readings *readings, const char *name, size_t length)
{
    for (size_t i = 0; i < readings->count; i++) {
        const char *text = readings->items[i].name.text;
        if (strncmp(text, name, length) == 0 && !text[length])
            return &readings->items[i];
    }
    return NULL;
}

bool readings_have(const struct readings *readings, const char *name)
{
    return find(readings, name, strlen(name)) != NULL;
}

uint64_t readings_sum(const struct readings *readings, const char *names)
{
    uint64_t sum = 0;
    while (*names) {
        const size_t length = strcspn(names, "+");
        const struct reading *reading = find(readings, names, length);
        if (reading && __builtin_add_overflow(sum, reading->value, &sum))
            return UINT64_MAX;
        names += length + (names[length] == '+');
    }
    return sum;
}

void statistics_free(struct statistics *statistics)
{
    for (size_t i = 0; i < statistics->listed_count; i++)
        free(statistics->by_rank[i].counters.items);
    free(statistics->by_rank);
    free(statistics->missing_ranks);
    free(statistics->totals.items);
}
