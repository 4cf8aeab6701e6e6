/*
 * Makes calls whose statistics are known. In each phase, rank 0 waits in one kind of call until
 * rank 1 sees that in stats.json. Then rank 0 sleeps through a receive and a collective.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

static char in[2 * LARGE], out[2 * LARGE];
static int rank;

/* Rank 1 waits for a counter of rank 0's, and rank 0 for one of either. */
static void await_counter(const char *prefix)
{
    for (bool found = false; !found; usleep(10 * 1000)) {
        char line[8192];
        FILE *file = fopen("stats.json", "r");
        while (file && fgets(line, sizeof line, file))
            found |= strstr(line, "{\"rank\": ") && strstr(line, prefix) &&
                     (rank == 0 || strstr(line, "{\"rank\": 0,"));
        if (file)
            fclose(file);
    }
}

static void come_late(const char *counter)
{
    if (rank == 1)
        await_counter(counter);
}

static void wait_for_messages(void)
{
    MPI_Request request;
    come_late("wait_send_ns");
    if (rank == 0)
        MPI_Ssend(out, 64, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(in, 64, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    come_late("wait_receive_ns");
    if (rank == 0)
        MPI_Recv(in, 8, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(out, 8, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    come_late("wait_request_ns");
    if (rank == 0)
        MPI_Irecv(in, 65, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Isend(out, 65, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void wait_for_collectives(void)
{
    come_late("wait_barrier_ns");
    MPI_Barrier(MPI_COMM_WORLD);
    come_late("wait_reduction_ns");
    MPI_Allreduce(out, in, 1000, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    come_late("wait_alltoall_ns");
    MPI_Alltoall(out, 8192, MPI_BYTE, in, 8192, MPI_BYTE, MPI_COMM_WORLD);
    come_late("wait_collective_ns");
    MPI_Bcast(in, 100000, MPI_BYTE, 1, MPI_COMM_WORLD);
}

static void wait_for_a_fence(void)
{
    MPI_Win window;
    MPI_Win_create(in, 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    come_late("wait_window_ns");
    MPI_Put(out, 8, MPI_BYTE, !rank, 0, 8, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

/* Rank 0 learns from the statistics when to come back, which takes no call. */
static void stay_away(MPI_Request *request, const char *counter)
{
    if (rank == 0)
        await_counter(counter);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void move_in_the_background(void)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Irecv(in, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        MPI_Send(out, 0, MPI_BYTE, 1, 2, MPI_COMM_WORLD);
    } else {
        MPI_Recv(in, 0, MPI_BYTE, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Isend(out, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &request);
    }
    stay_away(&request, "background_received_bytes");
    come_late("collectives_to_2mib");
    MPI_Iallreduce(out, in, LARGE / sizeof(int), MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    stay_away(&request, "background_collective");
}

static void keep_first(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)count, (void)type;
    *(int *)to = *(int *)from;
}

static void reduce_by_own_operation(void)
{
    MPI_Op operation;
    int first;
    MPI_Op_create(keep_first, 0, &operation);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, operation, MPI_COMM_WORLD);
    MPI_Op_free(&operation);
}

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    wait_for_messages();
    wait_for_collectives();
    wait_for_a_fence();
    move_in_the_background();
    reduce_by_own_operation();
    return MPI_Finalize();
}
