/* Collectives, intercommunicators, derived types, and the other modes of sending. */
#include "common.h"

static void collectives(MPI_Comm communicator, int count)
{
    int me, members;
    MPI_Request request;
    MPI_Comm_rank(communicator, &me);
    MPI_Comm_size(communicator, &members);
    int *out = allocate((size_t)members * count, sizeof(int));
    int *in = allocate((size_t)members * count, sizeof(int));
    for (int i = 0; i < members * count; i++)
        out[i] = i * members + me;

    MPI_Allreduce(out, in, count, MPI_INT, MPI_MAX, communicator);
    for (int i = 0; i < count; i++)
        CHECK(in[i] == i * members + members - 1);
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, communicator);
    for (int i = 0; i < members * count; i++)
        CHECK(in[i] == (me * count + i % count) * members + i / count);
    MPI_Iallgather(out, count, MPI_INT, in, count, MPI_INT, communicator, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < members * count; i++)
        CHECK(in[i] == i % count * members + i / count);
    MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, communicator);
    CHECK(in[0] == me * (me + 1) / 2);
    MPI_Bcast(out, count, MPI_INT, members - 1, communicator);
    for (int i = 0; i < count; i++)
        CHECK(out[i] == i * members + members - 1);
    free(in);
    free(out);
}

/* Ranks in these communicators differ from those in the world, and so from Weir's peers. */
static void halves(void)
{
    MPI_Comm half, between, merged;
    MPI_Status status;
    int me, other;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &me);
    collectives(half, 100);
    MPI_Intercomm_create(half, 0, WORLD, size - 1 - rank % 2, 1, &between);
    MPI_Sendrecv(&rank, 1, MPI_INT, me, 2, &other, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, between,
                 &status);
    CHECK(other == (rank ^ 1) && status.MPI_SOURCE == me && status.MPI_TAG == 2);
    MPI_Intercomm_merge(between, rank % 2, &merged);
    collectives(merged, 100);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

static void strided(int count, int to, int from)
{
    MPI_Datatype every_other;
    int *out = allocate(2 * (size_t)count, sizeof(int));
    int *in = allocate(2 * (size_t)count, sizeof(int));
    for (int i = 0; i < 2 * count; i++)
        out[i] = rank + i;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Sendrecv(out, 1, every_other, to, 3, in, 1, every_other, from, 3, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * count; i++)
        CHECK(in[i] == (i % 2 ? 0 : from + i));
    MPI_Type_free(&every_other);
    free(in);
    free(out);
}

static void send_modes(int to, int from)
{
    static char attached[1024];
    int (*const modes[])(const void *, int, MPI_Datatype, int, int,
                         MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    MPI_Request persistent;
    int in, length;
    void *detached;
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Recv_init(&in, 1, MPI_INT, from, 4, WORLD, &persistent);
    for (int i = 0; i < COUNT_OF(modes); i++) {
        int out = rank * 10 + i;
        MPI_Start(&persistent);
        MPI_Barrier(WORLD);
        modes[i](&out, 1, MPI_INT, to, 4, WORLD);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        CHECK(in == from * 10 + i);
    }
    MPI_Request_free(&persistent);
    MPI_Buffer_detach(&detached, &length);
}

/* Types that are contiguous, but start before or after their buffer, in every kind of send. */
static void offset_types(int offset, int count)
{
    enum { ROOM = 40000, MIDDLE = 16 };
    static int out[ROOM], in[ROOM];
    static char attached[sizeof out + MPI_BSEND_OVERHEAD];
    int (*const starts[])(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *) = {
        MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init};
    int one = 1, bytes;
    void *detached;
    MPI_Datatype type;
    MPI_Type_indexed(1, &one, &offset, MPI_INT, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < ROOM; i++)
        out[i] = i;
    for (int kind = 0; kind < 6; kind++) {
        MPI_Request send, receive;
        memset(in, 0, sizeof in);
        MPI_Buffer_attach(attached, sizeof attached);
        MPI_Recv_init(in + MIDDLE, count, type, rank ^ 1, kind, WORLD, &receive);
        MPI_Start(&receive);
        starts[kind](out + MIDDLE, count, type, rank ^ 1, kind, WORLD, &send);
        if (kind >= 3)
            MPI_Start(&send);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        for (int i = MIDDLE + offset; i < MIDDLE + offset + count; i++)
            CHECK(in[i] == i);
        if (kind >= 3)
            MPI_Request_free(&send);
        MPI_Request_free(&receive);
        MPI_Buffer_detach(&detached, &bytes);
    }

    int ones[4] = {1, 1, 1, 1}, places[4] = {0, 4, 8, 12}, ranks;
    MPI_Datatype types[4] = {type, type, type, type},
                 plain[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    MPI_Comm_size(WORLD, &ranks);
    CHECK(ranks <= 4);
    MPI_Alltoallw(out + MIDDLE, ones, places, types, in, ones, places, plain, WORLD);
    for (int i = 0; i < ranks; i++)
        CHECK(in[i] == MIDDLE + offset + rank);
    MPI_Type_free(&type);
}

int main(void)
{
    static const int counts[] = {1, 2000, 100000};
    start(MPI_THREAD_SINGLE);
    CHECK(size % 2 == 0);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        collectives(WORLD, counts[i]);
        strided(counts[i], next, previous);
        strided(counts[i], rank, rank);
    }
    halves();
    offset_types(3, 1);
    offset_types(-5, 7);
    offset_types(3, 30000);
    send_modes(next, previous);
    send_modes(rank, rank);
    return finish();
}
