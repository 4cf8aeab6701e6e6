/*
 * A collective drawn from a seed, with every rank's input, and its output as plain loops give it.
 * It says nothing of where the blocks lie in memory.
 */
#ifndef WEIR_TESTS_COLLECTIVE_EXAMPLE_H
#define WEIR_TESTS_COLLECTIVE_EXAMPLE_H

#include <stdbool.h>
#include <weir_coll.h>

enum { KINDS = WEIR_NEIGHBOR_ALLTOALL };

enum direction { INPUT, OUTPUT };

struct example {
    uint32_t kind, ranks, root;
    bool varying, in_place;
    uint16_t operation, type;
    uint32_t element; /* one where there is no reduction */
    bool rounds;      /* a sum whose last bits depend on its order */
    size_t block;     /* if varying, the mean */
    uint64_t seed;
    /* By direction: the sender and the receiver of each edge. One of them may be WEIR_NO_RANK. */
    uint32_t (*edges)[2], edge_count;
};

/* Whatever the arguments leave open is drawn. `block` is rounded up to whole elements. */
struct example example_draw(uint64_t *random, uint32_t kind, uint32_t ranks, size_t block);
void example_free(struct example *example);

/* For a message, valid until the thread's next call. */
const char *example_name(const struct example *example);

bool example_in_place(const struct example *example, uint32_t rank);
/* The blocks of a side, as if it were not in place. */
uint32_t example_blocks(const struct example *example, uint32_t rank, enum direction direction);
size_t example_length(const struct example *example, uint32_t rank, enum direction direction,
                      uint32_t block);
/* The destinations for INPUT, the sources for OUTPUT. The caller frees them. */
uint32_t *example_neighbors(const struct example *example, uint32_t rank, enum direction direction,
                            uint32_t *count);

/* A broadcast's root has its data as input block 0. */
void example_fill(const struct example *example, uint32_t rank, uint32_t block, uint8_t *bytes);
/* `blank` is what the block held before, and still must if no neighbour is there. */
bool example_is_right(const struct example *example, uint32_t rank, uint32_t block,
                      const uint8_t *bytes, uint8_t blank);

#endif
