/* Random types of every combiner: what Weir moves is what the library would pack. */
#include "common.h"

enum { MOST = 4 };

static MPI_Datatype predefined(void)
{
    const MPI_Datatype types[] = {MPI_CHAR,      MPI_INT,        MPI_DOUBLE,
                                  MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_C_DOUBLE_COMPLEX};
    MPI_Datatype type = types[below(COUNT_OF(types))];
    MPI_Type_dup(type, &type);
    return type;
}

static MPI_Datatype array_of(MPI_Datatype part, bool distributed)
{
    const int axes = 1 + below(3), order = below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[3], lengths[3], starts[3], ways[3], runs[3], grid[3], ranks = 1;
    for (int i = 0; i < axes; i++) {
        sizes[i] = 1 + below(7);
        lengths[i] = 1 + below(sizes[i]);
        starts[i] = below(sizes[i] - lengths[i] + 1);
        ways[i] =
            (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE}[below(3)];
        ranks *= grid[i] =
            ways[i] == MPI_DISTRIBUTE_NONE ? 1 : 1 + below(sizes[i] < 3 ? sizes[i] : 3);
        runs[i] =
            ways[i] == MPI_DISTRIBUTE_CYCLIC && below(2) ? 1 + below(2) : MPI_DISTRIBUTE_DFLT_DARG;
    }
    MPI_Datatype type;
    const int position = below(ranks);
#if MPI_VERSION >= 4
    MPI_Count wide[3][3];
    for (int i = 0; i < axes; i++)
        wide[0][i] = sizes[i], wide[1][i] = lengths[i], wide[2][i] = starts[i];
    if (below(2)) {
        if (distributed)
            MPI_Type_create_darray_c(ranks, position, axes, wide[0], ways, runs, grid, order, part,
                                     &type);
        else
            MPI_Type_create_subarray_c(axes, wide[0], wide[1], wide[2], order, part, &type);
        return type;
    }
#endif
    if (distributed)
        MPI_Type_create_darray(ranks, position, axes, sizes, ways, runs, grid, order, part, &type);
    else
        MPI_Type_create_subarray(axes, sizes, lengths, starts, order, part, &type);
    return type;
}

/* No two of its bytes coincide, and its lower bound is zero. */
static MPI_Datatype random_type(int depth)
{
    if (!depth)
        return predefined();
    MPI_Datatype part = random_type(depth - 1), other = predefined(), parts[MOST], type;
    MPI_Aint low, extent, bytes[MOST];
    MPI_Type_get_extent(part, &low, &extent);
    const int count = 1 + below(MOST), length = 1 + below(2), turn = below(count);
    int lengths[MOST], places[MOST];
    for (int i = 0; i < count; i++) {
        lengths[i] = i ? below(3) : 1;
        places[i] = (i + turn) % count * 3;
        /* Open MPI 5 packs a complex number from the wrong place unless it is aligned so. */
        bytes[i] = places[i] * ((extent + 47) / 16 * 16);
        parts[i] = below(2) ? part : other;
    }
    const int combiner = below(depth == 1 ? 11 : 10);
    if (combiner == 0)
        MPI_Type_contiguous(count, part, &type);
    else if (combiner == 1)
        MPI_Type_vector(count, length, length + below(2), part, &type);
    else if (combiner == 2)
        MPI_Type_create_hvector(count, length, length * extent + 16 * below(2), part, &type);
    else if (combiner == 3)
        MPI_Type_indexed(count, lengths, places, part, &type);
    else if (combiner == 4)
        MPI_Type_create_hindexed(count, lengths, bytes, part, &type);
    else if (combiner == 5)
        MPI_Type_create_indexed_block(count, length, places, part, &type);
    else if (combiner == 6)
        MPI_Type_create_hindexed_block(count, length, bytes, part, &type);
    else if (combiner == 7)
        MPI_Type_create_struct(count, lengths, bytes, parts, &type);
#if MPI_VERSION >= 4
    else if (combiner == 8)
        MPI_Type_vector_c(count, length, length + 1, part, &type);
#endif
    else
        type = array_of(part, combiner == 10);
    MPI_Type_free(&part);
    MPI_Type_free(&other);
    int bytes_held;
    MPI_Type_size(type, &bytes_held);
    MPI_Type_get_true_extent(type, &low, &extent);
    if (!bytes_held) /* Open MPI's bounds of an empty type mean nothing */
        low = extent = 0;
    MPI_Type_create_resized(type, 0, (low + extent + 15) / 16 * 16, &part);
    MPI_Type_free(&type);
    return part;
}

/* Sends it to itself as bytes, by a broadcast, and back into the type. */
static void compare(MPI_Datatype type, int count)
{
    MPI_Aint low, extent;
    int each, position = 0;
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &low, &extent);
    MPI_Type_size(type, &each);
    const size_t span = (size_t)extent * count;
    const int length = each * count;
    char *memory = fill(allocate(span, 1), span, 1), *packed = allocate(length, 1);
    char *got = allocate(length, 1), *unpacked = allocate(span, 1), *received = allocate(span, 1);
    MPI_Pack(memory, count, type, packed, length, &position, WORLD);
    position = 0;
    MPI_Unpack(packed, length, &position, unpacked, count, type, WORLD);
    MPI_Sendrecv(memory, count, type, rank, 0, got, length, MPI_PACKED, rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(memcmp(got, packed, length) == 0);
    MPI_Sendrecv(packed, length, MPI_PACKED, rank, 0, received, count, type, rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(memcmp(received, unpacked, span) == 0);
    MPI_Sendrecv_replace(received, count, type, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(memcmp(received, unpacked, span) == 0);
    memset(received, 0, span);
    MPI_Allgather(memory, count, type, received, count, type, MPI_COMM_SELF);
    CHECK(memcmp(received, unpacked, span) == 0);
    MPI_Type_free(&type);
    free(memory), free(packed), free(got), free(unpacked), free(received);
}

/* Past the limits of a layout: in its depth, and then in its items. */
static void compare_extremes(void)
{
    enum { BLOCKS = 150000 };
    MPI_Datatype type, part;
    MPI_Type_vector(2, 1, 2, MPI_CHAR, &type);
    for (int depth = 0; depth < 18; depth++) {
        MPI_Type_vector(2, 1, 1, part = type, &type);
        MPI_Type_free(&part);
    }
    compare(type, 1);
    int *lengths = allocate(BLOCKS, sizeof(int)), *places = allocate(BLOCKS, sizeof(int));
    for (int i = 0; i < BLOCKS; i++)
        lengths[i] = 1 + i % 2, places[i] = 4 * i;
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_CHAR, &type);
    compare(type, 2);
    free(lengths), free(places);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    for (int round = 0; round < 500; round++)
        compare(random_type(1 + round % 3), 1 + below(3));
    compare_extremes();
    return finish();
}
