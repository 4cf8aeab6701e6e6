/* Two ranks get stuck over a wrong tag, and one of them asks ./weir why. */
#include "common.h"

static void wrong_tag(void)
{
    MPI_Comm reversed;
    MPI_Request requests[2], barrier;
    int word = 0, any = 0;
    char *large = allocate(LARGE, 1);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    printf("rank %d is process %d\n", rank, (int)getpid());
    fflush(stdout);
    if (rank == 1) {
        MPI_Isend(large, LARGE, MPI_BYTE, 1, 7, reversed, &requests[0]);
        MPI_Ibarrier(WORLD, &barrier);
        MPI_Send(&word, 1, MPI_INT, 0, 41, WORLD);
        MPI_Recv(&word, 1, MPI_INT, 1, 8, reversed, MPI_STATUS_IGNORE);
        MPI_Send(&word, 1, MPI_INT, 0, 42, WORLD);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
        MPI_Comm self;
        MPI_Comm_dup(MPI_COMM_SELF, &self);
        MPI_Irecv(&word, 1, MPI_INT, 1, 42, WORLD, &requests[0]);
        MPI_Irecv(&any, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, self, &requests[1]);
        MPI_Probe(1, 41, WORLD, MPI_STATUS_IGNORE);
        /* NOLINTNEXTLINE(cert-env33-c): a fixed command */
        CHECK(system("./weir queues --json >queues.json && ./weir queues >queues.txt") == 0);
        MPI_Ibarrier(WORLD, &barrier);
        MPI_Send(&rank, 1, MPI_INT, 0, 8, reversed);
        MPI_Send(&rank, 1, MPI_INT, 0, 0, self);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 1, 41, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(large, LARGE, MPI_BYTE, 0, 7, reversed, MPI_STATUS_IGNORE);
        MPI_Comm_free(&self);
    }
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
    free(large);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {{"wrong-tag", wrong_tag}};
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
