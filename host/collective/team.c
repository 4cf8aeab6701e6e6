/* A team is a list of peers and a tag, which every rank works out by itself. */
#include "host/collective/team.h"

#include <stdlib.h>

#include "host/collective/failure.h"

/* It wraps in every test. Tags carry it, so it must be the same with and without assertions. */
#define FIRST_CALL (UINT32_MAX - 2)

static int out_of_memory(uint32_t ranks)
{
    return FAIL(WEIR_ENOMEM, "out of memory for a team of %u ranks", ranks);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static int enlist(struct weir_team *team, const struct weir_team_options *options, uint8_t *seen)
{
    const struct worker *worker = worker_of(team);
    uint64_t members = 0;
    for (uint32_t rank = 0; rank < team->ranks; rank++) {
        const weir_peer index = options->peers[rank];
        if (index >= worker->peer_count || !worker->peers[index]->addressed)
            return FAIL(WEIR_EINVAL, "there is no peer %u; pass what weir_peer_add() gave", index);
        if (seen[index / 8] & 1 << index % 8)
            return FAIL(WEIR_EINVAL, "peer %u is in the team twice; list each once", index);
        seen[index / 8] |= 1 << index % 8;
        team->peers[rank] = worker->peers[index];
        members = mix(members, team->peers[rank]->identity);
        if (team->peers[rank]->identity == worker->address.identity)
            team->rank = rank;
    }
    /* With the members in it, what a dead team left behind never meets a team of its survivors. */
    team->tag = (members + options->number) << TAG_TEAM_SHIFT;
    return team->rank == WEIR_NO_RANK
               ? FAIL(WEIR_EINVAL, "this endpoint is not in the team; add its own address as a "
                                   "peer, and list that too")
               : WEIR_OK;
}

int team_create(struct collectives *collectives, const struct weir_team_options *options,
                struct weir_team **result)
{
    const uint32_t peers = collectives->messenger->worker.peer_count;
    if (!options->peers || !options->ranks || options->ranks > peers)
        return FAIL(WEIR_EINVAL, "a team needs from 1 to %u peers, which are all that were added",
                    peers);
    struct weir_team *team = malloc(sizeof *team + options->ranks * sizeof(void *));
    uint8_t *seen = calloc(peers / 8 + 1, 1);
    if (team)
        *team = (struct weir_team){.collectives = collectives,
                                   .rank = WEIR_NO_RANK,
                                   .ranks = options->ranks,
                                   .number = options->number,
                                   .calls = FIRST_CALL,
                                   .persistent_plans = FIRST_CALL,
                                   .idle = options->idle,
                                   .context = options->context,
                                   .references = 1};
    const int status = team && seen ? enlist(team, options, seen) : out_of_memory(options->ranks);
    free(seen);
    if (status) {
        free(team);
        return status;
    }
    team->failure = failure_of(collectives, team->tag);
    LIST_INSERT_HEAD(&collectives->teams, team, link);
    *result = team;
    return WEIR_OK;
}

void team_release(struct weir_team *team)
{
    if (--team->references)
        return;
    LIST_REMOVE(team, link);
    free((void *)team->map.node_of);
    free(team);
}

static int compare_words(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Gives each rank the lowest rank of its node. One that shares no memory is a node by itself. */
static void find_leaders(const struct weir_team *team, uint64_t *words, uint32_t *leader)
{
    size_t count = 0;
    for (uint32_t rank = 0; rank < team->ranks; rank++) {
        const struct address address = peer_address(team->peers[rank]);
        leader[rank] = rank;
        if (address.has_path[PATH_LOCAL])
            words[count++] = (uint64_t)address.node << 32 | rank;
    }
    qsort(words, count, sizeof *words, compare_words);
    for (size_t i = 1; i < count; i++)
        if (words[i] >> 32 == words[i - 1] >> 32)
            leader[(uint32_t)words[i]] = leader[(uint32_t)words[i - 1]];
}

int team_find_nodes(struct weir_team *team)
{
    const size_t ranks = team->ranks;
    if (team->map.node_of)
        return WEIR_OK;
    uint64_t *words = malloc(ranks * sizeof *words);
    uint32_t *node_of = words ? calloc(3 * ranks + 2, sizeof *node_of) : NULL, nodes = 0;
    if (!node_of) {
        free(words);
        return out_of_memory(team->ranks);
    }
    uint32_t *members = node_of + ranks, *first = members + ranks;
    find_leaders(team, words, node_of);
    free(words);
    /* A counting sort. Each entry of `first` is one place too high until it has been used. */
    for (uint32_t rank = 0; rank < ranks; rank++) {
        node_of[rank] = node_of[rank] == rank ? nodes++ : node_of[node_of[rank]];
        first[node_of[rank] + 2]++;
    }
    for (uint32_t node = 0; node < nodes; node++)
        first[node + 2] += first[node + 1];
    for (uint32_t rank = 0; rank < ranks; rank++)
        members[first[node_of[rank] + 1]++] = rank;
    team->map = (struct node_map){nodes, node_of, members, first};
    return WEIR_OK;
}
