/* Peers that sleep, die, or finalise early. */
#include "common.h"
#include "death.h"

/*
 * Rank 1 starts a receive and rank 2 a send, as their first calls, and then both stay out of MPI
 * until rank 0's blocking calls have returned.
 */
static void first_contact(void)
{
    if (rank == 0) {
        CHECK(await_flag("asleep-1", PATIENCE_MS) && await_flag("asleep-2", PATIENCE_MS));
        send_filled(1, 0, LARGE, 1);
        receive_filled(2, 0, LARGE, 2);
        raise_flag("returned");
        return;
    }
    MPI_Request request;
    char *buffer = allocate(LARGE, 1);
    if (rank == 1)
        MPI_Irecv(buffer, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
    else
        MPI_Isend(fill(buffer, LARGE, 2), LARGE, MPI_BYTE, 0, 0, WORLD, &request);
    raise_flag(rank == 1 ? "asleep-1" : "asleep-2");
    CHECK(await_flag("returned", PATIENCE_MS));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(filled(buffer, LARGE, rank));
    free(buffer);
}

/* Rank 1 is killed after a random number of messages. Rank 0 must hear of it, not hang. */
static void outlive(bool sending)
{
    char *buffer = allocate(LARGE, 1);
    printf("pid %d\n", (int)getpid());
    fflush(stdout);
    MPI_Barrier(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int error = MPI_SUCCESS;
    for (int left = 1 + below(20); error == MPI_SUCCESS; left--) {
        if (rank == 1 && left == 0)
            raise(SIGKILL);
        if ((rank == 0) == sending)
            error = MPI_Send(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD);
        else
            error = MPI_Recv(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(rank == 0);
    puts("the error was returned");
    fflush(stdout);
    exit(0);
}

static void dead_sender(void)
{
    outlive(false);
}

static void dead_receiver(void)
{
    outlive(true);
}

/*
 * Rank 2 of 4 is killed. It is the first that rank 0 talks to, and is no member of the communicator
 * on which ranks 1 and 3 have wildcards pending, if `bystanders`.
 */
static void lose_rank_2(bool bystanders)
{
    MPI_Comm half;
    MPI_Request request;
    if (rank % 2 == 0)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 2 - rank, 0, NULL, 0, MPI_BYTE, 2 - rank, 0, WORLD,
                     MPI_STATUS_IGNORE);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    if (rank % 2 && bystanders)
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, half, &request);
    for (int other = 1; other < size; other++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + other) % size, 0, NULL, 0, MPI_BYTE,
                     (rank + size - other) % size, 0, WORLD, MPI_STATUS_IGNORE);
    raise_flag((const char *[]){"met-0", "met-1", "met-2", "met-3"}[rank]);
    if (rank == 2 && await_flag("met-0", PATIENCE_MS) && await_flag("met-1", PATIENCE_MS) &&
        await_flag("met-3", PATIENCE_MS))
        raise(SIGKILL);
    CHECK(await_flag("killed", PATIENCE_MS));
    if (rank == 0) {
        MPI_Comm_set_errhandler(half, MPI_ERRORS_RETURN);
        CHECK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, half, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    } else if (bystanders) {
        for (int flag, i = 0; i < NOTICE_MS; i++, usleep(1000))
            MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, rank == 1, 0, half);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Barrier(half);
        puts("unharmed");
    }
    exit(0);
}

static void dead_rank(void)
{
    lose_rank_2(false);
}

static void dead_outsider(void)
{
    lose_rank_2(true);
}

/* Sloppy, but it works on stock MPI: receives that nothing matches, and an unreceived send. */
static void leftovers(void)
{
    static int never[2];
    MPI_Request forgotten, cancelled;
    MPI_Status status;
    int flag;
    MPI_Irecv(&never[0], 1, MPI_INT, 1 - rank, 1, WORLD, &forgotten);
    MPI_Request_free(&forgotten);
    if (rank == 1) {
        MPI_Barrier(WORLD);
        return;
    }
    MPI_Irecv(&never[1], 1, MPI_INT, 1, 2, WORLD, &cancelled);
    MPI_Barrier(WORLD);
    /* Open MPI's ranks close together. MPICH's rank 1 closes meanwhile. */
    for (int i = 0; i < 300; i++) {
        usleep(1000);
        MPI_Test(&cancelled, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
    }
    MPI_Iprobe(1, 2, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    send_filled(1, 3, TINY, 0);
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"first-contact", first_contact}, {"dead-sender", dead_sender},
        {"dead-receiver", dead_receiver}, {"dead-rank", dead_rank},
        {"dead-outsider", dead_outsider}, {"leftovers", leftovers}};
    const char *name = count > 1 ? arguments[1] : "";
    if (strcmp(name, "dead-rank") == 0 || strcmp(name, "dead-outsider") == 0)
        hide_from_launcher(3);
    else if (strncmp(name, "dead-", 5) == 0)
        hide_from_launcher(1);
    return run_named(tests, COUNT_OF(tests), arguments);
}
