#include "host/adapters/coll/neighbours.h"

#include <ompi/mca/topo/base/base.h>
#include <stdlib.h>

static void copy_ranks(uint32_t *to, const int *from, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        to[i] = from[i] == MPI_PROC_NULL ? WEIR_NO_RANK : (uint32_t)from[i];
}

static void list_cartesian(struct neighbours *neighbours, ompi_communicator_t *communicator)
{
    for (uint32_t i = 0; i < neighbours->source_count; i += 2) {
        int sides[2];
        mca_topo_base_cart_shift(communicator, (int)i / 2, 1, &sides[0], &sides[1]);
        copy_ranks(&neighbours->sources[i], sides, 2);
        neighbours->crossed |= sides[0] == sides[1] && sides[0] != MPI_PROC_NULL;
    }
    neighbours->destinations = neighbours->sources;
}

static void list_graph(struct neighbours *neighbours, ompi_communicator_t *communicator)
{
    const mca_topo_base_comm_graph_2_2_0_t *graph = communicator->c_topo->mtc.graph;
    const int rank = ompi_comm_rank(communicator);
    copy_ranks(neighbours->sources, graph->edges + (rank ? graph->index[rank - 1] : 0),
               neighbours->source_count);
    neighbours->destinations = neighbours->sources;
}

static void list_distributed(struct neighbours *neighbours, ompi_communicator_t *communicator)
{
    const mca_topo_base_comm_dist_graph_2_2_0_t *graph = communicator->c_topo->mtc.dist_graph;
    neighbours->destinations = neighbours->sources + neighbours->source_count;
    copy_ranks(neighbours->sources, graph->in, neighbours->source_count);
    copy_ranks(neighbours->destinations, graph->out, neighbours->destination_count);
}

const struct neighbours *neighbours_of(struct module *module)
{
    if (LIKELY(module->neighbours))
        return module->neighbours;
    ompi_communicator_t *communicator = module->communicator;
    int sources = 0, destinations = 0;
    mca_topo_base_neighbor_count(communicator, &sources, &destinations);
    struct neighbours *neighbours =
        calloc(1, sizeof *neighbours + ((size_t)sources + (size_t)destinations) * sizeof(uint32_t));
    if (!neighbours)
        return NULL;
    neighbours->source_count = (uint32_t)sources;
    neighbours->destination_count = (uint32_t)destinations;
    neighbours->sources = neighbours->ranks;
    if (OMPI_COMM_IS_CART(communicator))
        list_cartesian(neighbours, communicator);
    else if (OMPI_COMM_IS_GRAPH(communicator))
        list_graph(neighbours, communicator);
    else if (OMPI_COMM_IS_DIST_GRAPH(communicator))
        list_distributed(neighbours, communicator);
    return module->neighbours = neighbours;
}
