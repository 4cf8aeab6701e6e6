/* Spawned workers that finalise, or are killed, while their parents go on. */
#include "common.h"
#include "death.h"

enum { WORKERS = 3 };

static MPI_Comm spawn(char **arguments, int count)
{
    MPI_Comm workers;
    char *words[] = {arguments[1], NULL};
    MPI_Comm_spawn(arguments[0], words, count, MPI_INFO_NULL, 0, WORLD, &workers,
                   MPI_ERRCODES_IGNORE);
    return workers;
}

static void stays_pending(MPI_Request *requests, int count, int milliseconds)
{
    for (int index, flag; milliseconds-- > 0; usleep(1000)) {
        MPI_Testany(count, requests, &index, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
    }
}

static void cancel(MPI_Request *request)
{
    MPI_Status status;
    int flag;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

static const char *const gone[WORKERS] = {"gone-0", "gone-1", "gone-2"};

/* Worker 0 never says a word, worker 1 is heard only when it is gone, and worker 2 before. */
static int leave_quietly(MPI_Comm parents)
{
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_GO, parents);
    if (rank == WORKERS - 1)
        MPI_Ssend(NULL, 0, MPI_BYTE, 0, TAG_GO, parents);
    MPI_Finalize();
    raise_flag(gone[rank]);
    return 0;
}

static void outlast(MPI_Comm workers)
{
    MPI_Request early, requests[WORKERS + 1];
    MPI_Message message;
    int flag;
    MPI_Irecv(NULL, 0, MPI_BYTE, WORKERS - 1, 0, workers, &early);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, WORKERS - 1, TAG_GO, workers, MPI_STATUS_IGNORE);
    for (int i = 0, waited = 0; i < WORKERS; i++)
        for (; !await_flag(gone[i], 0); stays_pending(&early, 1, 1))
            CHECK(waited++ < PATIENCE_MS);
    stays_pending(&early, 1, 300);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_GO, workers, MPI_STATUS_IGNORE);
    for (int i = 0; i <= WORKERS; i++) {
        const int source = i < WORKERS ? i : MPI_ANY_SOURCE;
        MPI_Iprobe(source, MPI_ANY_TAG, workers, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag);
        MPI_Improbe(source, MPI_ANY_TAG, workers, &flag, &message, MPI_STATUS_IGNORE);
        CHECK(!flag);
        MPI_Irecv(NULL, 0, MPI_BYTE, source, 0, workers, &requests[i]);
    }
    stays_pending(requests, WORKERS + 1, 300);
    cancel(&early);
    for (int i = 0; i <= WORKERS; i++)
        cancel(&requests[i]);
}

/* A blocking call could never return, so the PML fails it. */
static void wait_in_vain(MPI_Comm workers)
{
    MPI_Comm_set_errhandler(workers, MPI_ERRORS_RETURN);
    for (int i = 0; i < WORKERS; i++) {
        CHECK(MPI_Recv(NULL, 0, MPI_BYTE, i, 0, workers, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        CHECK(MPI_Probe(i, 0, workers, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    }
}

static void greet_and_disconnect(MPI_Comm *other, int count)
{
    for (int i = 0; i < count; i++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, i, 0, NULL, 0, MPI_BYTE, i, 0, *other, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(other);
}

/* Wildcards are pending on the world, and on a part of it, when a former client is killed. */
static void serve(MPI_Comm client)
{
    MPI_Comm own[2] = {WORLD};
    MPI_Request requests[2];
    int got[2] = {-1, -1};
    MPI_Comm_split(WORLD, rank, 0, &own[1]);
    greet_and_disconnect(&client, 1);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 2; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, own[i], &requests[i]);
    MPI_Barrier(WORLD);
    raise_flag("posted");
    CHECK(await_flag("killed", PATIENCE_MS));
    stays_pending(requests, 2, NOTICE_MS);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, own[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(got[0] == 1 - rank && got[1] == rank);
    MPI_Barrier(WORLD);
    puts("unharmed");
    exit(0);
}

int main(int count, char **arguments)
{
    MPI_Comm parents;
    const bool killed = count > 1 && strcmp(arguments[1], "killed") == 0;
    if (killed)
        hide_from_launcher(2);
    allow_loopback();
    start(MPI_THREAD_SINGLE);
    CHECK(count > 1);
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL && killed) {
        greet_and_disconnect(&parents, 2);
        CHECK(await_flag("posted", PATIENCE_MS));
        raise(SIGKILL);
    }
    if (parents != MPI_COMM_NULL)
        return leave_quietly(parents);
    MPI_Barrier(WORLD);
    MPI_Comm workers = spawn(arguments, killed ? 1 : WORKERS);
    if (killed)
        serve(workers);
    outlast(workers);
    if (strcmp(arguments[1], "awaited") == 0)
        wait_in_vain(workers);
    return finish();
}
