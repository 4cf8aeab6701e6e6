/* What waits, tests and probes owe to requests of every kind. Two ranks. */
#include "common.h"

static bool is_empty(const MPI_Status *status)
{
    return status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG &&
           bytes_in(status) == 0;
}

static void wait_for_mixture(bool with_collective)
{
    enum { NONE, IDLE, AGAIN, RECEIVE, NOBODY, SHORT, SYNCHRONOUS, COLLECTIVE, KINDS };
    MPI_Request requests[KINDS] = {[NONE] = MPI_REQUEST_NULL, [COLLECTIVE] = MPI_REQUEST_NULL};
    MPI_Status statuses[KINDS];
    int in[3] = {-1, -1, -1}, sum = -1;
    MPI_Recv_init(&in[2], 1, MPI_INT, 1 - rank, 9, WORLD, &requests[IDLE]);
    MPI_Recv_init(&in[0], 1, MPI_INT, 1 - rank, 1, WORLD, &requests[AGAIN]);
    MPI_Start(&requests[AGAIN]);
    MPI_Irecv(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[RECEIVE]);
    MPI_Irecv(&in[2], 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &requests[NOBODY]);
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[SHORT]);
    MPI_Issend(&size, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[SYNCHRONOUS]);
    if (with_collective)
        MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[COLLECTIVE]);
    MPI_Waitall(KINDS, requests, statuses);
    CHECK(in[0] == 1 - rank && in[1] == size && in[2] == -1 && sum == (with_collective ? 4 : -1));
    CHECK(is_empty(&statuses[NONE]) && is_empty(&statuses[IDLE]));
    CHECK(statuses[AGAIN].MPI_TAG == 1 && bytes_in(&statuses[AGAIN]) == sizeof(int));
    CHECK(statuses[RECEIVE].MPI_SOURCE == 1 - rank && statuses[NOBODY].MPI_SOURCE == MPI_PROC_NULL);
    for (int i = 0; i < KINDS; i++)
        CHECK((requests[i] == MPI_REQUEST_NULL) == (i != IDLE && i != AGAIN));
    MPI_Waitall(KINDS, requests, statuses);
    CHECK(is_empty(&statuses[AGAIN]));
    MPI_Request_free(&requests[IDLE]);
    MPI_Request_free(&requests[AGAIN]);
}

static void mixed(void)
{
    wait_for_mixture(false);
    wait_for_mixture(true);
}

/* As on Open MPI's own stacks, one failure ends the wait, though an earlier request is pending. */
static void fail_once(bool both_fail)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    char in[TINY];
    if (rank == 1) {
        await_go(0);
        send_filled(0, 2, 2 * TINY, 1);
        await_go(0);
        send_filled(0, 1, both_fail ? 2 * TINY : TINY, 2);
        return;
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(in, TINY, MPI_BYTE, 1, 1, WORLD, &requests[0]);
    MPI_Irecv(&(char){0}, 1, MPI_BYTE, 1, 2, WORLD, &requests[1]);
    send_go(1);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_ERR_PENDING && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    CHECK(requests[0] != MPI_REQUEST_NULL);
    send_go(1);
    CHECK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE) ==
          (both_fail ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    CHECK(both_fail || filled(in, TINY, 2));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* Later rounds get the memory of requests that have failed. */
static void failure(void)
{
    for (int round = 0; round < 4; round++)
        fail_once(round % 2);
}

/*
 * Rank 1 answers only when a collective of several rounds and a long send are over. Rank 0 does
 * nothing for them but to look for that answer.
 */
static void drive(int way)
{
    MPI_Request requests[2], answer;
    MPI_Message message;
    MPI_Comm copy;
    int arrived = 0;
    char *out = fill(allocate(LARGE, 1), LARGE, way);
    MPI_Comm_idup(WORLD, &copy, &requests[0]);
    if (rank == 1) {
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        receive_filled(0, 1, LARGE, way);
        send_go(0);
    } else {
        MPI_Isend(out, LARGE, MPI_BYTE, 1, 1, WORLD, &requests[1]);
        if (way == 2)
            MPI_Irecv(NULL, 0, MPI_BYTE, 1, TAG_GO, WORLD, &answer);
        while (!arrived) {
            if (way == 0)
                MPI_Iprobe(MPI_ANY_SOURCE, TAG_GO, WORLD, &arrived, MPI_STATUS_IGNORE);
            else if (way == 1)
                MPI_Improbe(1, TAG_GO, WORLD, &arrived, &message, MPI_STATUS_IGNORE);
            else
                MPI_Test(&answer, &arrived, MPI_STATUS_IGNORE);
        }
        if (way == 0)
            await_go(1);
        else if (way == 1)
            MPI_Mrecv(NULL, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Comm_free(&copy);
    free(out);
}

static void probes_drive(void)
{
    drive(0);
    drive(1);
}

static void tests_drive(void)
{
    drive(2);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"mixed", mixed},
        {"failure", failure},
        {"probes-drive", probes_drive},
        {"tests-drive", tests_drive},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
