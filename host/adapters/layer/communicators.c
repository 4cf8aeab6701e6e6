/* The library makes every communicator. One made from a served one is served too. */
#include "host/adapters/layer/communicators.h"

#include <stdlib.h>
#include <string.h>

#include "host/adapters/layer/contexts.h"
#include "host/adapters/layer/lookup.h"
#include "host/adapters/layer/progress.h"

static struct comm *world;

void communicators_start(struct comm *whole_world, struct comm *self)
{
    world = whole_world;
    contexts_start((int)world->rank, (int)world->size);
    world->spare_context = FIRST_CONTEXT;
    comm_open(world, WORLD_CONTEXT, true);
    comm_open(self, SELF_CONTEXT, false);
}

static struct comm *copy_of(const struct comm *parent, MPI_Comm handle)
{
    struct comm *comm = comm_new(handle, (int)parent->rank, (int)parent->size);
    if (comm)
        memcpy(comm->peers, parent->peers, parent->size * sizeof *parent->peers);
    return comm;
}

static struct weir_collective least_of(int32_t *proposal, int32_t *least)
{
    return (struct weir_collective){.size = sizeof(struct weir_collective),
                                    .kind = WEIR_ALLREDUCE,
                                    .operation = WEIR_MIN,
                                    .type = WEIR_INT32,
                                    .input = {proposal, sizeof *proposal},
                                    .output = {least, sizeof *least}};
}

/* This and the next four start outside the gate. `least` comes as this rank's proposal. */
static int agree_in_library(MPI_Comm handle, int32_t *least)
{
    return library.Allreduce(MPI_IN_PLACE, least, 1, MPI_INT, MPI_MIN, handle);
}

/* A duplicate has its parent's ranks, among which Weir is much quicker than the library. */
static int agree_on_duplicate(struct comm *parent, MPI_Comm handle, struct comm **comm,
                              int32_t *least)
{
    if (!(*comm = copy_of(parent, handle)))
        *least = CONTEXT_REFUSED;
    if (!layer.collectives)
        return agree_in_library(handle, least);
    int32_t own = *least;
    layer_enter();
    const int code = comm_leave(parent, comm_need_team(parent));
    const struct weir_collective collective = least_of(&own, least);
    const int status = code ? WEIR_OK : weir_collective_run(parent->team, &collective);
    return status ? fault_raise(fault_of(parent, error_of_call(status))) : code;
}

enum { FEW_RANKS = 256 };

/* One collective does, since it needs no memory that a rank could lack. */
static int meet_few(MPI_Comm handle, int size, struct comm *comm, int32_t *least)
{
    const int32_t own[2] = {(int32_t)world->rank, *least};
    int32_t all[FEW_RANKS][2];
    const int code = library.Allgather(own, 2, MPI_INT, all, 2, MPI_INT, handle);
    for (int i = 0; !code && comm && i < size; i++) {
        comm->peers[i] = world->peers[all[i][0]];
        *least = all[i][1] < *least ? all[i][1] : *least;
    }
    return code;
}

static int agree_on_other(MPI_Comm handle, struct comm **result, int32_t *least)
{
    int rank = 0, size = 1;
    library.Comm_rank(handle, &rank);
    library.Comm_size(handle, &size);
    struct comm *comm = *result = comm_new(handle, rank, size);
    if (!comm)
        *least = CONTEXT_REFUSED;
    if (size <= FEW_RANKS)
        return meet_few(handle, size, comm, least);
    int code = agree_in_library(handle, least);
    if (code || !comm || *least == CONTEXT_REFUSED)
        return code;
    code = library.Allgather(&world->rank, 1, MPI_INT, comm->peers, 1, MPI_INT, handle);
    for (int i = 0; !code && i < size; i++)
        comm->peers[i] = world->peers[comm->peers[i]];
    return code;
}

/* Leaves the gate. */
static int open_duplicate(struct comm *parent, MPI_Comm handle)
{
    const int32_t context = parent->spare_context;
    parent->spare_context = context_after(context);
    struct comm *comm = copy_of(parent, handle);
    if (comm)
        comm_open(comm, (uint32_t)context, comm->size == world->size);
    return comm_leave(parent, comm ? MPI_SUCCESS : error_out_of_memory("a communicator"));
}

/* The library's collectives are the first on the new communicator, so none of the program's can
 * meet them. */
static int adopt(MPI_Comm parent_handle, MPI_Comm handle, bool is_duplicate)
{
    layer_enter();
    struct comm *parent = handle == MPI_COMM_NULL ? NULL : comm_find(parent_handle), *comm;
    if (parent && is_duplicate && parent->spare_context != CONTEXT_REFUSED)
        return open_duplicate(parent, handle);
    const int32_t proposal = parent ? context_propose() : CONTEXT_REFUSED;
    layer_leave();
    if (!parent)
        return MPI_SUCCESS;
    int32_t least = proposal;
    const int code = is_duplicate ? agree_on_duplicate(parent, handle, &comm, &least)
                                  : agree_on_other(handle, &comm, &least);
    layer_enter();
    if (!code && context_settle(proposal, least) && comm) {
        (is_duplicate ? parent : comm)->spare_context = context_after(least);
        comm_open(comm, (uint32_t)least, comm->size == world->size);
    } else {
        free(comm);
    }
    layer_leave();
    return code;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define MAKER(name, is_duplicate, parameters, arguments) \
    ENTRY(name, parameters) \
    { \
        const int code = THEIRS(name) arguments; \
        return code ? code : adopt(comm, *made, is_duplicate); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

MAKER(Comm_dup, true, (MPI_Comm comm, MPI_Comm *made), (comm, made))
MAKER(Comm_dup_with_info, true, (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made))
MAKER(Comm_create, false, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))
MAKER(Comm_create_group, false, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made),
      (comm, group, tag, made))
MAKER(Comm_split, false, (MPI_Comm comm, int colour, int key, MPI_Comm *made),
      (comm, colour, key, made))
MAKER(Comm_split_type, false, (MPI_Comm comm, int kind, int key, MPI_Info info, MPI_Comm *made),
      (comm, kind, key, info, made))
MAKER(Cart_create, false,
      (MPI_Comm comm, int axes, const int *sizes, const int *periods, int reorder, MPI_Comm *made),
      (comm, axes, sizes, periods, reorder, made))
MAKER(Cart_sub, false, (MPI_Comm comm, const int *kept, MPI_Comm *made), (comm, kept, made))
MAKER(Graph_create, false,
      (MPI_Comm comm, int nodes, const int *index, const int *edges, int reorder, MPI_Comm *made),
      (comm, nodes, index, edges, reorder, made))
MAKER(Dist_graph_create, false,
      (MPI_Comm comm, int count, const int *sources, const int *degrees, const int *destinations,
       const int *weights, MPI_Info info, int reorder, MPI_Comm *made),
      (comm, count, sources, degrees, destinations, weights, info, reorder, made))
MAKER(Dist_graph_create_adjacent, false,
      (MPI_Comm comm, int in, const int *sources, const int *in_weights, int out,
       const int *destinations, const int *out_weights, MPI_Info info, int reorder, MPI_Comm *made),
      (comm, in, sources, in_weights, out, destinations, out_weights, info, reorder, made))
/* clang-format on */

/* The agreement on the context of MPI_Comm_idup(). It runs beside the library's request. */
struct agreement {
    struct sequel sequel;
    struct comm *comm;
    int32_t proposal, least;
};

static void settle(struct sequel *sequel, struct request *request)
{
    struct agreement *agreement = CONTAINER_OF(sequel, struct agreement, sequel);
    struct comm *comm = agreement->comm, **link = &unsettled_comms;
    while (*link != comm)
        link = &(*link)->next;
    *link = comm->next;
    if (!request->code && context_settle(agreement->proposal, agreement->least))
        comm_open(comm, (uint32_t)agreement->least, comm->size == world->size);
    else
        free(comm);
    free(agreement);
}

static int start_agreement(struct comm *parent, MPI_Comm handle)
{
    int code = comm_need_team(parent);
    if (code)
        return code;
    struct agreement *agreement = malloc(sizeof *agreement);
    struct comm *comm = copy_of(parent, handle);
    struct request *request = agreement && comm ? request_new(parent, false) : NULL;
    if (!request) {
        free(agreement);
        free(comm);
        return error_out_of_memory("a communicator");
    }
    *agreement = (struct agreement){{settle}, comm, context_propose(), CONTEXT_REFUSED};
    comm->next = unsettled_comms;
    unsettled_comms = comm;
    request->sequel = &agreement->sequel;
    const struct weir_collective least = least_of(&agreement->proposal, &agreement->least);
    const int status = weir_collective_start(parent->team, &least, 0, request);
    if (status)
        code = request_end(request, error_of_call(status));
    request_abandon(request);
    return code;
}

/* Every library gives the handle at once, as its Fortran binding needs. */
static int adopt_later(MPI_Comm parent_handle, MPI_Comm handle)
{
    layer_enter();
    struct comm *parent = comm_find(parent_handle);
    return comm_leave(parent, parent ? start_agreement(parent, handle) : MPI_SUCCESS);
}

ENTRY(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *request))
{
    const int code = THEIRS(Comm_idup)(comm, made, request);
    return code ? code : adopt_later(comm, *made);
}

ENTRY(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request))
{
    const int code = THEIRS(Comm_idup_with_info)(comm, info, made, request);
    return code ? code : adopt_later(comm, *made);
}
