#include "host/cli/top/near_miss.h"

#include <stdlib.h>
#include <string.h>
#include <weir_coll.h>

#include "host/cli/complain.h"

/* Of each list, which keeps the comparison of all pairs quick. */
enum { MOST_COMPARED = 1000 };

#define FOR_EACH_ENTRY(entry, census, list)                                                        \
    for (const struct census_entry *(entry) = (census)->entries[list];                             \
         (entry) < (census)->entries[list] + smaller((census)->counts[list], MOST_COMPARED);       \
         (entry)++)

const char *collective_name(uint32_t kind)
{
    static const char *const names[] = {
        [WEIR_BARRIER] = "barrier",
        [WEIR_BROADCAST] = "broadcast",
        [WEIR_REDUCE] = "reduce",
        [WEIR_ALLREDUCE] = "allreduce",
        [WEIR_GATHER] = "gather",
        [WEIR_SCATTER] = "scatter",
        [WEIR_ALLGATHER] = "allgather",
        [WEIR_ALLTOALL] = "alltoall",
        [WEIR_REDUCE_SCATTER] = "reduce-scatter",
        [WEIR_NEIGHBOR_ALLGATHER] = "neighbor-allgather",
        [WEIR_NEIGHBOR_ALLTOALL] = "neighbor-alltoall",
    };
    return kind < COUNT_OF(names) && names[kind] ? names[kind] : "collective";
}

static void remark(struct remarks *remarks, char *text)
{
    bool wanted = remarks->count < MOST_REMARKS;
    for (size_t i = 0; wanted && i < remarks->count; i++)
        wanted = strcmp(remarks->texts[i], text) != 0;
    if (wanted)
        remarks->texts[remarks->count++] = text;
    else
        free(text);
}

static char *words_for(const char *noun, int32_t number)
{
    return number == CENSUS_ANY       ? text_printf("any %s", noun)
           : number == CENSUS_UNKNOWN ? text_printf("another job")
                                      : text_printf("%s %d", noun, number);
}

/* NULL unless the two differ in just one respect. */
static char *difference(const struct census_entry *receive, const struct census_entry *message)
{
    const bool by_tag = (uint32_t)((receive->tag ^ message->tag) & ~receive->ignore) != 0;
    const bool by_source =
        receive->world_rank != CENSUS_ANY && receive->world_rank != message->world_rank;
    const bool by_communicator = entry_communicator(receive) != entry_communicator(message);
    if (by_tag + by_source + by_communicator != 1)
        return NULL;
    if (by_tag)
        return text_printf("tag %d", entry_tag(message));
    if (by_communicator)
        return text_printf("it on communicator %u, not %u", entry_communicator(message),
                           entry_communicator(receive));
    char *source = words_for("rank", message->world_rank),
         *text = text_printf("it from %s", source);
    free(source);
    return text;
}

static void find_wrong_receives(const struct answer *answer, struct remarks *remarks)
{
    FOR_EACH_ENTRY (receive, answer->census, CENSUS_POSTED) {
        FOR_EACH_ENTRY (message, answer->census, CENSUS_UNEXPECTED) {
            /* Negative tags are the MPI library's own. */
            char *held =
                (int32_t)(receive->tag | message->tag) < 0 ? NULL : difference(receive, message);
            if (!held)
                continue;
            char *tag = words_for("tag", entry_tag(receive));
            char *source = words_for("rank", receive->world_rank);
            remark(remarks, text_printf("rank %d waits for %s from %s, and holds %s",
                                        answer->identity->rank, tag, source, held));
            free(tag);
            free(source);
            free(held);
            break;
        }
    }
}

static bool sends_without_receiving(const struct answer *from, const struct answer *to)
{
    FOR_EACH_ENTRY (send, from->census, CENSUS_SENDS)
        if (send->world_rank == to->identity->rank)
            return !from->census->counts[CENSUS_POSTED];
    return false;
}

/* Several under way may be meant; one of each kind cannot be. */
static void compare_collectives(const struct answer *ours, const struct answer *theirs,
                                struct remarks *remarks)
{
    const struct census_entry *a = ours->census->entries[CENSUS_COLLECTIVES];
    const struct census_entry *b = theirs->census->entries[CENSUS_COLLECTIVES];
    if (ours->census->counts[CENSUS_COLLECTIVES] == 1 &&
        theirs->census->counts[CENSUS_COLLECTIVES] == 1 && a->tag == b->tag &&
        a->ranks == b->ranks && a->rank != b->rank && a->kind != b->kind)
        remark(remarks, text_printf("rank %d is in %s, and rank %d in %s", ours->identity->rank,
                                    collective_name(a->kind), theirs->identity->rank,
                                    collective_name(b->kind)));
}

struct remarks near_misses(const struct answers *answers, const struct answer *answer)
{
    struct remarks remarks = {0};
    if (!answer->census)
        return remarks;
    find_wrong_receives(answer, &remarks);
    for (const struct answer *other = answer + 1; other < answers->each + answers->count; other++) {
        if (!other->census || strcmp(other->identity->job, answer->identity->job) != 0)
            continue;
        if (sends_without_receiving(answer, other) && sends_without_receiving(other, answer))
            remark(&remarks, text_printf("ranks %d and %d send to each other, and neither has "
                                         "posted a receive",
                                         answer->identity->rank, other->identity->rank));
        compare_collectives(answer, other, &remarks);
    }
    return remarks;
}
