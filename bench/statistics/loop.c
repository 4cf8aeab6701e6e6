/*
 * loop [ROUNDS]: one rank sends 8 bytes to itself again and again, and prints the mean nanoseconds
 * of a round. A mean includes all that other threads take from its core, and with no second core
 * involved, it is steady enough to show a percent.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 5000000;
    long received = -1;
    const double start = MPI_Wtime();
    for (long i = 0; i < rounds; i++) {
        MPI_Request request;
        MPI_Irecv(&received, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&i, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    printf("%.2f\n", (MPI_Wtime() - start) * 1e9 / (double)rounds);
    MPI_Finalize();
    return received != rounds - 1;
}
