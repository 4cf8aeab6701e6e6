/*
 * Weir: collectives. docs/api.md is the manual, and the conventions are those of weir.h.
 *
 * All ranks of a team call weir_collective_run(), weir_collective_start() and weir_plan_create() in
 * one order. The first two may be mixed, but a plan meets only plans. Any number may be under way.
 * Their messages never match the application's, and they go on while it makes no call.
 */
#ifndef WEIR_COLL_H
#define WEIR_COLL_H

#include <weir_rma.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weir_plan weir_plan; /* a persistent collective */

#define WEIR_NO_RANK UINT32_MAX /* a neighbour that is not there; its block is left alone */

/* A further value of a completion's `operation`. Only its status, reason, flags and context count.
 */
enum weir_collective_completion { WEIR_COLLECTIVE = 7 };

/* Beside each kind: the blocks of its input, and those of its output. */
enum weir_collective_kind {
    WEIR_BARRIER = 1,             /* none; none */
    WEIR_BROADCAST = 2,           /* none; one, which the root only reads */
    WEIR_REDUCE = 3,              /* one; one at the root */
    WEIR_ALLREDUCE = 4,           /* one; one */
    WEIR_GATHER = 5,              /* one; one for each rank, at the root */
    WEIR_SCATTER = 6,             /* one for each rank, at the root; one */
    WEIR_ALLGATHER = 7,           /* one; one for each rank */
    WEIR_ALLTOALL = 8,            /* one for each rank; one for each rank */
    WEIR_REDUCE_SCATTER = 9,      /* one for each rank; one */
    WEIR_NEIGHBOR_ALLGATHER = 10, /* one; one for each source */
    WEIR_NEIGHBOR_ALLTOALL = 11,  /* one for each destination; one for each source */
};

/*
 * A reduction takes WEIR_MIN to WEIR_BIT_XOR on an enum weir_type, or these two on the pairs below.
 * Of equal values, the lower index wins.
 */
enum weir_pair_operation { WEIR_MIN_LOCATION = 20, WEIR_MAX_LOCATION = 21 };

/* Each is a struct of that value and an int32_t index, with the padding that C gives it. */
enum weir_pair_type {
    WEIR_INT16_PAIR = 15,
    WEIR_INT32_PAIR = 16,
    WEIR_INT64_PAIR = 17,
    WEIR_FLOAT_PAIR = 18,
    WEIR_DOUBLE_PAIR = 19,
    WEIR_TWO_FLOATS = 20, /* in this and the next, the index has the value's type */
    WEIR_TWO_DOUBLES = 21,
    WEIR_LONG_DOUBLE_PAIR = 22,
};

/*
 * As MPI_IN_PLACE. A rooted collective takes it only at the root.
 *  - reduce, allreduce, all-to-all: the output is also the input, and `input` is ignored;
 *  - gather, allgather: this rank's block is in the output already, and `input` is ignored;
 *  - scatter: the root's block stays in the input, and `output` is ignored;
 *  - reduce-scatter: the result overwrites the input from its start, and `output` is ignored. The
 *    rest stays as it was, unless blocks differ in length and have more than 4 MiB in all.
 */
#define WEIR_IN_PLACE 0x01u
/*
 * The `v` form: blocks may differ in length. All ranks set it alike, also those that have no array
 * to give. For gather, scatter, allgather, all-to-all, reduce-scatter and the neighbourhood kinds.
 */
#define WEIR_VARYING 0x02u

/*
 * The blocks of one side. Lengths count bytes as a message has them, so ranks may differ in their
 * layouts. A side that has one block uses `base`, `length` and `layout` alone.
 */
struct weir_blocks {
    void *base;
    size_t length;       /* of each block */
    int64_t stride;      /* block i starts at base + i * stride; zero stands for `length` */
    weir_layout *layout; /* of each block, from its start; NULL if it is contiguous */
    /* With WEIR_VARYING, each of these that is not NULL has an entry for each block. */
    const size_t *lengths;
    const int64_t *displacements; /* from `base`. With `lengths` alone, blocks lie end to end */
    weir_layout *const *layouts;  /* an entry may be NULL */
};

/* Fields that a kind does not use are ignored. Arrays are copied before the call returns. */
struct weir_collective {
    size_t size;
    uint32_t kind;  /* an enum weir_collective_kind */
    uint32_t flags; /* WEIR_IN_PLACE, WEIR_VARYING */
    uint32_t root;
    uint16_t operation, type; /* of a reduction; each length is a whole number of elements */
    struct weir_blocks input, output;
    /*
     * The neighbours, as ranks. One may appear several times: the k-th block that a rank has for
     * another goes to the k-th block that the other has from it.
     */
    const uint32_t *sources, *destinations;
    uint32_t source_count, destination_count;
};

struct weir_team_options {
    size_t size;
    const weir_peer *peers; /* by rank, each once, with this endpoint's own among them */
    uint32_t ranks;
    /*
     * The same on all ranks, and unlike that of any other team of the same peers. A rank may use it
     * again once it has freed the team, and the team's collectives have ended there.
     * `weir queues` shows its low 30 bits as the communicator.
     */
    uint32_t number;
    /* May be NULL. weir_collective_run() calls it now and then while it waits. It may call Weir. */
    void (*idle)(void *context);
    void *context;
};

/* Local: it sends nothing, and waits for nobody. */
WEIR_API int weir_team_create(weir_endpoint *endpoint, const struct weir_team_options *options,
                              weir_team **team);

/* Local. Its plans, and its collectives under way, go on. weir_close() frees every team. */
WEIR_API int weir_team_free(weir_team *team);

/* The size of an element, or zero if the reduction is not defined on the type. */
WEIR_API size_t weir_reduction_element(uint32_t operation, uint32_t type);

/*
 * Waits for the end. Messages move meanwhile, and their completions are kept for weir_poll().
 * Lengths that disagree give WEIR_ETRUNCATED. Once a collective has needed a rank that is gone, it
 * and all later ones of the team fail on every rank.
 */
WEIR_API int weir_collective_run(weir_team *team, const struct weir_collective *collective);

/* A start that has succeeded by the time it returns gives WEIR_ENDED, and no completion. */
#define WEIR_MAY_END 0x4000u
enum { WEIR_ENDED = 1 };

/* Never waits, and completes through weir_poll(). Flags: WEIR_QUIET, WEIR_MAY_END. */
WEIR_API int weir_collective_start(weir_team *team, const struct weir_collective *collective,
                                   uint32_t flags, void *context);

/* Local. The plan keeps the buffers' addresses, and touches them only while it is under way. */
WEIR_API int weir_plan_create(weir_team *team, const struct weir_collective *collective,
                              weir_plan **plan);

/*
 * As weir_collective_start(), once the last start has completed. Ranks may start their plans in
 * different orders.
 */
WEIR_API int weir_plan_start(weir_plan *plan, uint32_t flags, void *context);

/* One that is under way still completes. weir_close() frees every plan. */
WEIR_API int weir_plan_free(weir_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
