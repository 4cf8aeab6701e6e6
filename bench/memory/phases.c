/*
 * phases [ITERATIONS [MICROSECONDS [BYTES [PHASES]]]]: an iterative program for pairs of ranks.
 * Each phase computes for a while, and then sends its own buffer there and back, at a
 * length between 70% and all of it. Every word that arrives is checked.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PHASES = 64 };

static long argument(int argc, char **argv, int position, long otherwise)
{
    return position < argc ? strtol(argv[position], NULL, 10) : otherwise;
}

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "phases: %s\n", why);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void compute(double seconds)
{
    for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until;)
        ;
}

static void send_words(uint64_t *words, int count, int partner, uint64_t stamp)
{
    for (int i = 0; i < count; i++)
        words[i] = stamp + (uint64_t)i;
    MPI_Send(words, count, MPI_UINT64_T, partner, 0, MPI_COMM_WORLD);
}

static void receive_words(uint64_t *words, int count, int partner, uint64_t stamp)
{
    MPI_Recv(words, count, MPI_UINT64_T, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        if (words[i] != stamp + (uint64_t)i)
            give_up("wrong data arrived");
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long iterations = argument(argc, argv, 1, 200), microseconds = argument(argc, argv, 2, 5000);
    long words = argument(argc, argv, 3, 4 << 20) / (long)sizeof(uint64_t);
    long phases = argument(argc, argv, 4, 6);
    if (ranks % 2 || phases < 1 || phases > MOST_PHASES || iterations < 1 || words < 1 ||
        words > INT32_MAX)
        give_up("needs an even number of ranks, and: [ITERATIONS [MICROSECONDS [BYTES [PHASES]]]]");
    uint64_t *buffers[MOST_PHASES];
    for (int phase = 0; phase < phases; phase++)
        if (!(buffers[phase] = malloc((size_t)words * sizeof(uint64_t))))
            give_up("out of memory");

    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    uint64_t stamp = 1; /* the same sequence on every rank */
    for (long step = 0; step < iterations * phases; step++) {
        stamp = stamp * 6364136223846793005U + 1442695040888963407U;
        int count = (int)(words - words * (long)((stamp >> 33) % 301) / 1000);
        uint64_t *buffer = buffers[step % phases];
        compute((double)microseconds * 1e-6);
        (rank % 2 ? receive_words : send_words)(buffer, count, rank ^ 1, stamp);
        (rank % 2 ? send_words : receive_words)(buffer, count, rank ^ 1, ~stamp);
    }
    if (rank == 0)
        printf("ok: %ld iterations in %.3f s\n", iterations, MPI_Wtime() - began);
    for (int phase = 0; phase < phases; phase++)
        free(buffers[phase]);
    MPI_Finalize();
    return 0;
}
