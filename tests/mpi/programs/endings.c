/* Ranks that finalise while their messages, or their peers, are still under way. */
#include "common.h"

#include <signal.h>

enum { MESSAGES = 3000, LENGTH = 4000, SMALLEST_RENDEZVOUS = 32769 };

static void send_many(int to, MPI_Comm communicator)
{
    char buffer[LENGTH];
    for (int i = 0; i < MESSAGES; i++)
        MPI_Send(fill(buffer, LENGTH, i), LENGTH, MPI_BYTE, to, 0, communicator);
}

static void receive_many(int from)
{
    for (int i = 0; i < MESSAGES; i++)
        receive_filled(from, 0, LENGTH, i);
}

/* The buffer must outlast MPI_Finalize(), so it is never freed. */
static void send_and_forget(int to, int tag, int length, MPI_Comm communicator)
{
    MPI_Request request;
    MPI_Isend(fill(allocate(length, 1), length, tag), length, MPI_BYTE, to, tag, communicator,
              &request);
    MPI_Request_free(&request);
}

static void send_forgotten(int to, MPI_Comm communicator)
{
    send_and_forget(to, 1, SMALLEST_RENDEZVOUS, communicator);
    send_and_forget(to, 2, LARGE, communicator);
}

static void receive_forgotten(int from)
{
    receive_filled(from, 1, SMALLEST_RENDEZVOUS, 1);
    receive_filled(from, 2, LARGE, 2);
}

/* One receiver computes and one is stopped, for longer than any timer would wait. */
static void late_receivers(void)
{
    enum { BUSY, STOPPED, TO_BUSY, TO_STOPPED, SECONDS = 13 };
    int processes[4], own = getpid();
    CHECK(size == 4);
    MPI_Allgather(&own, 1, MPI_INT, processes, 1, MPI_INT, WORLD);
    if (rank == TO_BUSY || rank == TO_STOPPED) {
        CHECK(await_flag("stopped", PATIENCE_MS));
        send_many(rank - TO_BUSY, WORLD);
        send_forgotten(rank - TO_BUSY, WORLD);
        return;
    }
    if (rank == BUSY) {
        CHECK(await_flag("ready", PATIENCE_MS) && kill(processes[STOPPED], SIGSTOP) == 0);
        raise_flag("stopped");
        sleep(SECONDS);
        CHECK(kill(processes[STOPPED], SIGCONT) == 0);
        raise_flag("continued");
    } else {
        raise_flag("ready");
        CHECK(await_flag("continued", PATIENCE_MS));
    }
    receive_many(rank + TO_BUSY);
    receive_forgotten(rank + TO_BUSY);
}

/* The receiver starts only when the sender is well into MPI_Finalize(). */
static void freed_sends(void)
{
    if (rank == 1) {
        send_forgotten(0, WORLD);
        raise_flag("sent");
        return;
    }
    CHECK(await_flag("sent", PATIENCE_MS));
    usleep(300000);
    receive_forgotten(1);
}

/* Far less than the budget for unexpected messages, but more than any ring holds. */
static void unexpected(void)
{
    if (rank == 1) {
        send_many(0, WORLD);
        raise_flag("all-sent");
        return;
    }
    CHECK(await_flag("all-sent", PATIENCE_MS));
    receive_many(1);
}

/* Neither side receives anything, and one is still busy with MPI when the other finalises. */
static void unreceived(void)
{
    MPI_Comm kept; /* MPICH aborts if it frees one that has messages, and it frees the world */
    MPI_Comm_dup(WORLD, &kept);
    send_many(1 - rank, kept);
    send_forgotten(1 - rank, kept);
    raise_flag(rank ? "sent-1" : "sent-0");
    CHECK(await_flag(rank ? "sent-0" : "sent-1", PATIENCE_MS));
    for (int i = 0, flag; i < rank * 300; i++, usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {{"late-receivers", late_receivers},
                                        {"freed-sends", freed_sends},
                                        {"unexpected", unexpected},
                                        {"unreceived", unreceived}};
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
