/*
 * incast [BYTES [MESSAGES]]: every other rank sends its messages to rank 0, which takes them from
 * any source and then from each rank in turn. Prints the milliseconds of each of the two.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int bytes = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 128 * 1024;
    const int each = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 50;
    char *buffer = malloc((size_t)bytes + 1);
    if (!buffer)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    memset(buffer, rank, (size_t)bytes);
    for (int in_turn = 0; in_turn < 2; in_turn++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int i = 0; rank && i < each; i++)
            MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        for (int i = 0; !rank && i < each * (size - 1); i++)
            MPI_Recv(buffer, bytes, MPI_BYTE, in_turn ? 1 + i % (size - 1) : MPI_ANY_SOURCE, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!rank)
            printf("%.1f%c", (MPI_Wtime() - start) * 1e3, in_turn ? '\n' : ' ');
    }
    free(buffer);
    MPI_Finalize();
    return 0;
}
