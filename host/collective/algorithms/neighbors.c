/*
 * The neighbourhood collectives. An empty block makes no message, since a rank that has only such
 * blocks need not call at all.
 */
#include <stdlib.h>

#include "host/collective/algorithms/families.h"

struct edge {
    uint32_t distance; /* from the sender up to the receiver, round the ranks */
    uint32_t block, peer;
    struct span span;
};

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    if (a->distance != b->distance)
        return a->distance < b->distance ? -1 : 1;
    return (a->block > b->block) - (a->block < b->block);
}

/* Both ends of an edge give it the same distance, and the same place among those of that distance.
 */
static uint32_t list_edges(const struct problem *problem, bool outgoing, struct edge *edges)
{
    const uint32_t *peers = outgoing ? problem->destinations : problem->sources;
    const bool one_block = outgoing && problem->kind == WEIR_NEIGHBOR_ALLGATHER;
    const uint64_t me = problem->rank, ranks = problem->ranks;
    uint32_t count = 0;
    for (uint32_t i = 0; i < (outgoing ? problem->destination_count : problem->source_count); i++) {
        const struct span span =
            side_span(outgoing ? &problem->input : &problem->output, one_block ? 0 : i);
        if (peers[i] != WEIR_NO_RANK && span.length)
            edges[count++] = (struct edge){
                (uint32_t)((outgoing ? ranks + peers[i] - me : ranks + me - peers[i]) % ranks), i,
                peers[i], span};
    }
    qsort(edges, count, sizeof *edges, compare_edges);
    edges[count].distance = UINT32_MAX;
    return count;
}

void build_neighbors(const struct problem *problem, struct draft *draft)
{
    struct edge *edges = draft_allocate(
        draft, (size_t)problem->destination_count + problem->source_count + 2, sizeof *edges);
    if (!edges)
        return;
    struct edge *incoming = edges + list_edges(problem, true, edges) + 1;
    list_edges(problem, false, incoming);
    const struct edge *out = edges, *in = incoming;
    while (!out->distance)
        out++;
    while (!in->distance)
        in++;
    draft->disagrees = out - edges != in - incoming;
    for (uint64_t distance; (distance = smaller(out->distance, in->distance)) != UINT32_MAX;) {
        draft_throttle(draft);
        if (out->distance == distance) {
            draft_send(draft, out->peer, out->span);
            out++;
        }
        if (in->distance == distance) {
            draft_receive(draft, in->peer, in->span);
            in++;
        }
    }
    for (out = edges, in = incoming; !out->distance && !in->distance; out++, in++) {
        if (out->span.length == in->span.length)
            draft_copy(draft, in->span, out->span);
        else
            draft->disagrees = true;
    }
    free(edges);
}
