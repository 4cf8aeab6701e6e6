#include "host/adapters/layer/topology.h"

#include <stdlib.h>

#include "host/adapters/collective/kinds.h"

/* Behind the ranks there is room for as many weights. */
static struct neighbours *neighbours_new(int sources, int destinations)
{
    const size_t count = (size_t)sources + (size_t)destinations;
    struct neighbours *neighbours = calloc(1, sizeof *neighbours + 2 * count * sizeof(int));
    if (neighbours)
        *neighbours = (struct neighbours){(uint32_t)sources, (uint32_t)destinations,
                                          neighbours->ranks, neighbours->ranks, false};
    return neighbours;
}

static struct neighbours *in_grid(MPI_Comm handle)
{
    int axes = 0;
    library.Cartdim_get(handle, &axes);
    struct neighbours *neighbours = neighbours_new(2 * axes, 2 * axes);
    for (int axis = 0; neighbours && axis < axes; axis++) {
        int sides[2];
        library.Cart_shift(handle, axis, 1, &sides[0], &sides[1]);
        for (int i = 0; i < 2; i++)
            neighbours->ranks[2 * axis + i] =
                sides[i] == MPI_PROC_NULL ? WEIR_NO_RANK : (uint32_t)sides[i];
        neighbours->crossed |= sides[0] == sides[1] && sides[0] != MPI_PROC_NULL;
    }
    return neighbours;
}

static struct neighbours *in_graph(MPI_Comm handle, int rank)
{
    int count = 0;
    library.Graph_neighbors_count(handle, rank, &count);
    struct neighbours *neighbours = neighbours_new(count, count);
    if (neighbours && count)
        library.Graph_neighbors(handle, rank, count, (int *)neighbours->ranks);
    return neighbours;
}

static struct neighbours *in_distributed_graph(MPI_Comm handle)
{
    int in = 0, out = 0, weighted;
    library.Dist_graph_neighbors_count(handle, &in, &out, &weighted);
    struct neighbours *neighbours = neighbours_new(in, out);
    if (!neighbours)
        return NULL;
    int *ranks = (int *)neighbours->ranks, *weights = ranks + in + out;
    library.Dist_graph_neighbors(handle, in, ranks, weights, out, ranks + in, weights + in);
    neighbours->destinations += in;
    for (int i = 0; i < in + out; i++)
        if (ranks[i] == MPI_PROC_NULL)
            neighbours->ranks[i] = WEIR_NO_RANK;
    return neighbours;
}

int comm_need_neighbours(struct comm *comm)
{
    if (LIKELY(comm->neighbours))
        return MPI_SUCCESS;
    int kind = MPI_UNDEFINED;
    layer_leave();
    library.Topo_test(comm->handle, &kind);
    struct neighbours *neighbours = kind == MPI_CART    ? in_grid(comm->handle)
                                    : kind == MPI_GRAPH ? in_graph(comm->handle, (int)comm->rank)
                                    : kind == MPI_DIST_GRAPH ? in_distributed_graph(comm->handle)
                                                             : NULL;
    layer_enter();
    comm->neighbours = neighbours;
    return neighbours              ? MPI_SUCCESS
           : kind == MPI_UNDEFINED ? FORWARD
                                   : error_out_of_memory("a topology");
}
