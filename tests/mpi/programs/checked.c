/*
 * For memory checkers, on two ranks. With no argument it is correct: it receives into fresh memory,
 * branches on every byte, and sends padding that is not initialised. With a kind and a size, rank 0
 * receives that many bytes into a block that has only half of them.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 256 * 1024, BLOCK = 1024, MARK = 7 };

static int rank;

static char *marked(size_t size)
{
    return memset(malloc(size), MARK, size);
}

static void inspect(const char *bytes, size_t size, int value)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != value)
            MPI_Abort(MPI_COMM_WORLD, 3);
}

/* Rank 0 makes no call until rank 1 is through, so that rank 1 does the writing. */
static void stay_away(MPI_Request *request)
{
    while (rank == 0 && unlink("through") != 0)
        usleep(1000);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    FILE *sign = rank == 1 ? fopen("through", "w") : NULL;
    if (sign)
        fclose(sign);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void pass(void *in, int count, MPI_Datatype type, const void *out, int bytes)
{
    MPI_Request request;
    if (rank == 0)
        MPI_Irecv(in, count, type, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Isend(out, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    stay_away(&request);
}

static void messages(int size)
{
    char *out = marked((size_t)size), *in = malloc((size_t)size), *padding = malloc((size_t)size);
    pass(in, size, MPI_BYTE, out, size);
    inspect(in, rank == 0 ? (size_t)size : 0, MARK);
    free(in);
    in = malloc((size_t)size);
    MPI_Sendrecv(out, size, MPI_BYTE, !rank, 1, in, size, MPI_BYTE, !rank, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    inspect(in, (size_t)size, MARK);
    pass(in, size, MPI_BYTE, padding, size);
    free(padding);
    free(in);
    free(out);
}

static void strided(void)
{
    MPI_Datatype rows;
    MPI_Type_vector(LARGE / BLOCK, BLOCK, 2 * BLOCK, MPI_BYTE, &rows);
    MPI_Type_commit(&rows);
    char *out = marked(LARGE), *in = malloc((size_t)2 * LARGE);
    pass(in, 1, rows, out, LARGE);
    for (size_t row = 0; rank == 0 && row < LARGE / BLOCK; row++)
        inspect(in + 2 * row * BLOCK, BLOCK, MARK);
    MPI_Type_free(&rows);
    free(in);
    free(out);
}

static void collectives(int size)
{
    for (int kind = 0; kind < 3; kind++) {
        char *out = marked(2 * (size_t)size), *in = malloc(2 * (size_t)size);
        MPI_Request request;
        if (kind == 0)
            MPI_Iallreduce(out, in, 2 * size, MPI_SIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD, &request);
        else if (kind == 1)
            MPI_Ialltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD, &request);
        else
            MPI_Ibcast(rank ? memset(in, MARK, 2 * (size_t)size) : in, 2 * size, MPI_BYTE, 1,
                       MPI_COMM_WORLD, &request);
        stay_away(&request);
        inspect(in, 2 * (size_t)size, MARK);
        free(in);
        free(out);
    }
}

static void windows(bool allocated)
{
    MPI_Win window;
    char *out = marked(LARGE), *in = malloc(LARGE), *padding = malloc(LARGE),
         *memory = allocated ? NULL : malloc(LARGE);
    if (allocated)
        MPI_Win_allocate(LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    else
        MPI_Win_create(memory, LARGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    memcpy(memory, padding, LARGE);
    MPI_Win_fence(0, window);
    MPI_Put(out, LARGE, MPI_BYTE, !rank, 0, LARGE, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    inspect(memory, LARGE, MARK);
    MPI_Get(in, LARGE, MPI_BYTE, !rank, 0, LARGE, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    inspect(in, LARGE, MARK);

    memcpy(memory, padding, LARGE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, window);
    MPI_Put(padding, LARGE, MPI_BYTE, !rank, 0, LARGE, MPI_BYTE, window);
    MPI_Win_flush(!rank, window);
    MPI_Put(out, LARGE, MPI_BYTE, !rank, 0, LARGE, MPI_BYTE, window);
    MPI_Win_unlock(!rank, window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    inspect(memory, LARGE, MARK);
    MPI_Win_unlock(rank, window);
    MPI_Win_free(&window);
    if (!allocated)
        free(memory);
    free(padding);
    free(in);
    free(out);
}

static void overrun(const char *kind, int size)
{
    char *out = marked((size_t)size), *in = malloc((size_t)size / 2);
    if (strcmp(kind, "broadcast") == 0)
        MPI_Bcast(rank ? out : in, size, MPI_BYTE, 1, MPI_COMM_WORLD);
    else if (strcmp(kind, "away") == 0)
        pass(in, size, MPI_BYTE, out, size);
    else if (rank == 0)
        MPI_Recv(in, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    free(in);
    free(out);
}

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (count == 3) {
        overrun(words[1], (int)strtol(words[2], NULL, 10));
    } else {
        for (int size = 8; size <= LARGE; size *= 32) {
            messages(size);
            collectives(size);
        }
        strided();
        windows(false);
        windows(true);
        if (rank == 0)
            puts("ok");
    }
    return MPI_Finalize();
}
