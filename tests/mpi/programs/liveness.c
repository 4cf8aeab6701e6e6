/* Peers that sleep, die, or finalise early. */
#include "common.h"

#include <signal.h>
#include <sys/wait.h>

enum { PATIENCE_MS = 60000 };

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
 * A launcher that sees a rank die kills the others before Weir can tell them. So each rank runs in
 * a child, and the launcher's own process lingers until the survivor is done.
 */
static void hide_from_launcher(void)
{
    /* A launcher that is told to abort may drop the last of the output. */
    int status, output = open("output", O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    pid_t child = fork();
    if (child == 0)
        return;
    if (waitpid(child, &status, 0) == child && WIFEXITED(status))
        raise_flag("survived");
    _exit(!await_flag("survived", PATIENCE_MS));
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
    static const struct test tests[] = {{"first-contact", first_contact},
                                        {"dead-sender", dead_sender},
                                        {"dead-receiver", dead_receiver},
                                        {"leftovers", leftovers}};
    if (count > 1 && strncmp(arguments[1], "dead-", 5) == 0)
        hide_from_launcher();
    return run_named(tests, COUNT_OF(tests), arguments);
}
