/* Exchanges whose receives are posted before their sends, so that TupleQ should take them all. */
#include "common.h"

enum { STEPS = 100, FACES = 6, LENGTH = 16 << 10 };

static char incoming[2][FACES][LENGTH], outgoing[FACES][LENGTH];
static MPI_Request receives[2][FACES];

static int neighbour(int face, int direction)
{
    return (rank + size + (face % 2 ? direction : -direction)) % size;
}

static void post(int step, bool one_tag)
{
    for (int face = 0; face < FACES; face++)
        MPI_Irecv(incoming[step % 2][face], LENGTH, MPI_BYTE, neighbour(face, -1),
                  one_tag ? 0 : face, WORLD, &receives[step % 2][face]);
}

static void exchange(int step, bool one_tag)
{
    MPI_Request sends[FACES];
    for (int face = 0; face < FACES; face++)
        MPI_Isend(fill(outgoing[face], LENGTH, step * FACES + face), LENGTH, MPI_BYTE,
                  neighbour(face, 1), one_tag ? 0 : face, WORLD, &sends[face]);
    MPI_Waitall(FACES, sends, MPI_STATUSES_IGNORE);
    MPI_Waitall(FACES, receives[step % 2], MPI_STATUSES_IGNORE);
    for (int face = 0; face < FACES; face++)
        CHECK(filled(incoming[step % 2][face], LENGTH, step * FACES + face));
}

/* With no barrier, a rank posts a step ahead: its messages then show that it has. */
static void post_ahead(bool one_tag)
{
    post(0, one_tag);
    for (int step = 0; step < STEPS; step++) {
        if (step + 1 < STEPS)
            post(step + 1, one_tag);
        exchange(step, one_tag);
    }
}

static void halo(void)
{
    post_ahead(false);
}

static void same_tag(void)
{
    post_ahead(true);
}

static void barrier(void)
{
    for (int step = 0; step < STEPS; step++) {
        post(step, step >= STEPS / 2);
        MPI_Barrier(WORLD);
        exchange(step, step >= STEPS / 2);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test tests[] = {
        {"halo", halo}, {"same-tag", same_tag}, {"barrier", barrier}};
    return run_named(tests, COUNT_OF(tests), argv);
}
