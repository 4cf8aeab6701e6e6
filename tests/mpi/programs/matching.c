/* The corners of matching. Rank 0 receives. */
#include "common.h"

enum { UNTOUCHED = -1 };

/* Over libfabric, MPICH loses a message that an MPI_ANY_SOURCE receive matched before its cancel.
 */
#ifdef MPICH_VERSION
#define RACING_WILDCARD (over_libfabric() ? 1 : MPI_ANY_SOURCE)
#else
#define RACING_WILDCARD MPI_ANY_SOURCE
#endif

/* Returns whether the receive was cancelled. Either way the message arrives, and only once. */
static bool cancel_once(int round, int length, void *buffer)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled, done;
    fill(buffer, length, UNTOUCHED);
    MPI_Irecv(buffer, length, MPI_BYTE, round % 2 ? 1 : RACING_WILDCARD, 0, WORLD, &request);
    /* The first two rounds settle the race each way; the rest leave it to chance. */
    if (round == 0)
        MPI_Cancel(&request);
    send_go(1);
    if (round == 1)
        await_go(1);
    for (int polls = below(6); polls > 0; polls--)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    if (round > 0)
        MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled)
        receive_filled(1, 0, length, round);
    CHECK(filled(buffer, length, cancelled ? UNTOUCHED : round));
    return cancelled;
}

static void cancel_race(void)
{
    enum { ROUNDS = 1000, LONGEST = 40000 };
    void *buffer = allocate(LONGEST, 1);
    for (int round = 0; round < ROUNDS; round++) {
        int length = round % 16 == 15 ? LONGEST : TINY;
        if (rank == 0) {
            bool cancelled = cancel_once(round, length, buffer);
            CHECK(round > 1 || cancelled == (round == 0));
            continue;
        }
        await_go(0);
        send_filled(0, 0, length, round);
        if (round == 1)
            send_go(0);
    }
    free(buffer);
}

/* A large message is claimed behind a deep backlog, and the next one is received first. */
static void matched_probe(void)
{
    enum { BACKLOG = 2000, TAG = BACKLOG };
    char *first = allocate(LARGE, 1);
    if (rank == 1) {
        MPI_Request request;
        for (int i = 0; i < BACKLOG; i++)
            send_filled(0, i, TINY, i);
        MPI_Isend(fill(first, LARGE, 1), LARGE, MPI_BYTE, 0, TAG, WORLD, &request);
        send_filled(0, TAG, LARGE / 2, 2);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Message message;
        MPI_Status status;
        int found;
        MPI_Mprobe(MPI_ANY_SOURCE, TAG, WORLD, &message, &status);
        CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == TAG && bytes_in(&status) == LARGE);
        receive_filled(MPI_ANY_SOURCE, TAG, LARGE / 2, 2);
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        MPI_Mrecv(first, LARGE, MPI_BYTE, &message, &status);
        CHECK(status.MPI_SOURCE == 1 && bytes_in(&status) == LARGE && filled(first, LARGE, 1));
        for (int i = 0; i < BACKLOG; i++)
            receive_filled(1, MPI_ANY_TAG, TINY, i);
    }
    free(first);
}

struct envelope {
    MPI_Comm communicator;
    int tag;
};

/* Receives go in the reverse order of sends, so any two envelopes that are confused swap values. */
static void tell_apart(const struct envelope *envelopes, int count, bool receives_first)
{
    MPI_Request *requests = allocate(count, sizeof(MPI_Request));
    int *values = allocate(count, sizeof *values);
    if ((rank == 1) == receives_first)
        MPI_Barrier(WORLD);
    for (int step = 0; step < count; step++) {
        int i = rank == 1 ? step : count - 1 - step;
        const struct envelope *e = &envelopes[i];
        values[i] = rank == 1 ? i : -1;
        if (rank == 1)
            MPI_Isend(&values[i], 1, MPI_INT, 0, e->tag, e->communicator, &requests[i]);
        else
            MPI_Irecv(&values[i], 1, MPI_INT, 1, e->tag, e->communicator, &requests[i]);
    }
    if ((rank == 1) != receives_first)
        MPI_Barrier(WORLD);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK(values[i] == i);
    free(values);
    free(requests);
}

static void range(void)
{
    enum { COMMUNICATORS = 300, TAG_BITS = 31 };
    struct envelope envelopes[COMMUNICATORS + TAG_BITS + 2];
    int count = 0, *highest, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest, &found);
    CHECK(found && *highest >= 32767);
    for (; count < COMMUNICATORS; count++) {
        envelopes[count].tag = 0;
        MPI_Comm_dup(WORLD, &envelopes[count].communicator);
    }
    envelopes[count++] = (struct envelope){WORLD, 0};
    envelopes[count++] = (struct envelope){WORLD, *highest};
    for (int bit = 0; bit < TAG_BITS && 1 << bit < *highest; bit++)
        envelopes[count++] = (struct envelope){WORLD, 1 << bit};
    tell_apart(envelopes, count, true);
    tell_apart(envelopes, count, false);
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&envelopes[i].communicator);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"cancel-race", cancel_race}, {"matched-probe", matched_probe}, {"range", range}};
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
