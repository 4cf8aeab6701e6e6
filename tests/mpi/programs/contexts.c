/* Open MPI gives a new communicator the context of one that was freed, but not its messages. */
#include "common.h"

enum { ROUNDS = 100, OLD = 1, NEW = 2 };

static MPI_Comm make(int round)
{
    MPI_Comm made;
    MPI_Request request;
    if (round % 3 == 0) {
        MPI_Comm_dup(WORLD, &made);
    } else if (round % 3 == 1) {
        MPI_Comm_split(WORLD, 0, rank, &made);
    } else {
        MPI_Comm_idup(WORLD, &made, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return made;
}

/* The old messages arrive before the communicator is freed in even rounds, and after it in odd. */
static void reused(void)
{
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm communicator = make(round);
        MPI_Status status;
        int got = -1, flag;
        MPI_Send(&round, 1, MPI_INT, next, NEW, communicator);
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, communicator, &status);
        CHECK(got == round && status.MPI_TAG == NEW && status.MPI_SOURCE == previous);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator, &flag, &status);
        CHECK(!flag);
        got = rank == 0 ? round : -1;
        MPI_Bcast(&got, 1, MPI_INT, 0, communicator);
        CHECK(got == round);
        MPI_Barrier(WORLD);

        const bool frees_first = round % 2 && rank % 2;
        if (frees_first)
            MPI_Comm_free(&communicator);
        MPI_Barrier(WORLD);
        for (int i = 0; !frees_first && i < 3; i++)
            MPI_Send(&round, 1, MPI_INT, next, OLD, communicator);
        /* A broadcast that only its root joins leaves messages with a negative tag. */
        got = -1;
        if (rank == 0)
            MPI_Bcast(&got, 1, MPI_INT, 0, communicator);
        for (int other = 0; other < size; other++)
            MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + other) % size, 0, NULL, 0, MPI_BYTE,
                         (rank + size - other) % size, 0, WORLD, MPI_STATUS_IGNORE);
        if (!frees_first)
            MPI_Comm_free(&communicator);
    }
}

/* A family of communicators, each made from an earlier one, all live at once and none mixes. */
static void apart(void)
{
    MPI_Comm family[ROUNDS] = {WORLD};
    MPI_Request sends[ROUNDS];
    int keys[ROUNDS];
    for (int i = 1; i < ROUNDS; i++) {
        MPI_Comm parent = family[i % 2 ? i / 32 * 9 : i / 2];
        if (i % 9)
            MPI_Comm_dup(parent, &family[i]);
        else
            MPI_Comm_split(parent, 0, 0, &family[i]);
        keys[i] = i;
        MPI_Isend(&keys[i], 1, MPI_INT, (rank + 1) % size, NEW, family[i], &sends[i]);
    }
    for (int i = ROUNDS - 1; i > 0; i--) {
        int got = -1;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, family[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        MPI_Comm_free(&family[i]);
    }
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {{"apart", apart}, {"reused", reused}};
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
