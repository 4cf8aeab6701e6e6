/* MPI's send modes, datatypes and requests. Rank 0 receives. */
#include "common.h"

static const int LENGTHS[] = {0, TINY, INJECTED, EAGER, LARGE};

static bool is_mapped(const char *name)
{
    char line[4096];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (!found && fgets(line, sizeof line, maps))
        found = strstr(line, name) != NULL;
    fclose(maps);
    return found;
}

static void by_pml(void)
{
    CHECK(is_mapped("/mca_pml_weir.so") && !is_mapped("/libweir-fi.so"));
#if OMPI_MAJOR_VERSION < 5 /* a later one loads it anyway */
    CHECK(!is_mapped("/libfabric.so"));
#endif
}

static void by_layer(void)
{
    CHECK(is_mapped("/libweir-mpi") && !is_mapped("/libweir-fi.so") &&
          !is_mapped("/mca_pml_weir.so"));
    CHECK(!getenv("MPIR_CVAR_NOLOCAL") && !getenv("FI_PROVIDER_PATH") && !getenv("OMPI_MCA_mtl"));
}

static void by_libfabric(void)
{
    CHECK(is_mapped("/libweir-fi.so") && !is_mapped("/mca_pml_weir.so"));
}

/* Every other byte of `2 * length`, or the second half of them. */
static MPI_Datatype layout(int length, bool strided)
{
    MPI_Datatype type;
    if (strided)
        MPI_Type_vector(length, 1, 2, MPI_BYTE, &type);
    else
        MPI_Type_indexed(1, &length, &length, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static size_t place_of(size_t byte, int length, bool strided)
{
    return strided ? 2 * byte : length + byte;
}

typedef int send_call(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* The type and the request are freed while they are in use, and the buffer is reused at once. */
static void send_laid_out(send_call *call, bool persistent, int length, bool strided)
{
    unsigned char *buffer = allocate(length, 2);
    MPI_Datatype type = layout(length, strided);
    MPI_Request request;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < length; i++)
            buffer[place_of(i, length, strided)] = pattern(round, i);
        if (!persistent || round == 0)
            call(buffer, 1, type, 0, length % 1000, WORLD, &request);
        if (round == !persistent)
            MPI_Type_free(&type);
        if (persistent)
            MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memset(buffer, 0, 2 * (size_t)length);
    }
    if (persistent)
        MPI_Request_free(&request);
    free(buffer);
}

/* The buffer has room for more than comes, and what lies between and beyond stays untouched. */
static void receive_laid_out(int length, bool strided)
{
    const int room = length + 3;
    unsigned char *buffer = allocate(room, 2), *expected = allocate(room, 2);
    MPI_Datatype type = layout(room, strided);
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(buffer, 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Type_free(&type);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&request);
        MPI_Wait(&request, &status);
        for (int i = 0; i < length; i++)
            expected[place_of(i, room, strided)] = pattern(round, i);
        CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == length % 1000);
        CHECK(bytes_in(&status) == length && memcmp(buffer, expected, 2 * (size_t)room) == 0);
    }
    MPI_Request_free(&request);
    free(expected);
    free(buffer);
}

static void send_every_layout(send_call *call, bool persistent)
{
    int room = 2 * (LARGE + MPI_BSEND_OVERHEAD);
    void *attached = allocate(room, 1);
    for (int i = 0; i < 2 * COUNT_OF(LENGTHS); i++) {
        MPI_Buffer_attach(attached, room);
        if (rank == 1)
            send_laid_out(call, persistent, LENGTHS[i / 2], i % 2);
        else
            receive_laid_out(LENGTHS[i / 2], below(2));
        MPI_Buffer_detach(&attached, &room);
    }
    free(attached);
}

static void layouts(void)
{
    send_every_layout(MPI_Isend, false);
    send_every_layout(MPI_Issend, false);
    send_every_layout(MPI_Ibsend, false);
    send_every_layout(MPI_Send_init, true);
    send_every_layout(MPI_Ssend_init, true);
}

/* Each start must take what the buffer holds then, whether or not the last message has left. */
static void buffered_again(void)
{
    send_every_layout(MPI_Bsend_init, true);
    char space[4 * (sizeof(int) + MPI_BSEND_OVERHEAD)], *attached = space;
    int room = sizeof space, sent, got[2];
    MPI_Request requests[5];
    MPI_Buffer_attach(attached, room);
    MPI_Recv_init(&got[0], 1, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Bsend_init(&sent, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[1]);
    MPI_Bsend_init(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[2]);
    MPI_Bsend_init(&sent, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[3]);
    MPI_Recv_init(&got[1], 1, MPI_INT, 1 - rank, 1, WORLD, &requests[4]);
    for (sent = 0; sent < 4; sent++) {
        MPI_Startall(COUNT_OF(requests), requests);
        MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
        CHECK(got[0] == sent && got[1] == sent);
        MPI_Barrier(WORLD);
    }
    for (int i = 0; i < COUNT_OF(requests); i++)
        MPI_Request_free(&requests[i]);
    MPI_Buffer_detach(&attached, &room);
}

static void claim_laid_out(int length, bool strided, bool immediate)
{
    const int room = length + 3;
    unsigned char *buffer = allocate(room, 2), *expected = allocate(room, 2);
    MPI_Datatype type = layout(room, strided);
    MPI_Message message;
    MPI_Request request;
    MPI_Status status;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
    if (immediate)
        MPI_Imrecv(buffer, 1, type, &message, &request);
    else
        MPI_Mrecv(buffer, 1, type, &message, &status);
    MPI_Type_free(&type);
    if (immediate)
        MPI_Wait(&request, &status);
    for (int i = 0; i < length; i++)
        expected[place_of(i, room, strided)] = pattern(1, i);
    CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == 1 && status.MPI_TAG == 5);
    CHECK(bytes_in(&status) == length && memcmp(buffer, expected, 2 * (size_t)room) == 0);
    free(expected);
    free(buffer);
}

static void claimed_layouts(void)
{
    for (int i = 0; i < 4 * COUNT_OF(LENGTHS); i++) {
        if (rank == 1)
            send_filled(0, 5, LENGTHS[i / 4], 1);
        else
            claim_laid_out(LENGTHS[i / 4], i & 1, i & 2);
    }
}

/* Ranks are the remote group's, and a freed communicator still serves what is under way. */
static void communicators(void)
{
    MPI_Comm reversed, alone, across;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int got[2] = {-1, -1};
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(WORLD, rank, 0, &alone);
    MPI_Intercomm_create(alone, 0, WORLD, 1 - rank, 0, &across);
    MPI_Irecv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &requests[0]);
    MPI_Irecv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, across, &requests[1]);
    MPI_Barrier(reversed); /* whose messages no wildcard may take */
    MPI_Send(&(int){20 + rank}, 1, MPI_INT, 0, 2, across);
    MPI_Send(&(int){10 + rank}, 1, MPI_INT, rank, 1, reversed);
    MPI_Comm_free(&reversed);
    MPI_Waitall(2, requests, statuses);
    CHECK(got[0] == 11 - rank && statuses[0].MPI_SOURCE == rank && statuses[0].MPI_TAG == 1);
    CHECK(got[1] == 21 - rank && statuses[1].MPI_SOURCE == 0 && statuses[1].MPI_TAG == 2);
    MPI_Comm_free(&across);
    MPI_Comm_free(&alone);
}

static void forgotten(void)
{
    char *buffer = fill(allocate(LARGE, 1), LARGE, 1);
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        MPI_Request request;
        if (rank == 0) {
            receive_filled(1, 0, LENGTHS[i], 1);
            continue;
        }
        MPI_Isend(buffer, LENGTHS[i], MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    MPI_Barrier(WORLD);
    free(buffer);
}

/* The rest fail in Open MPI over any libfabric provider. */

static void cancelled_send(void)
{
    char *buffer = fill(allocate(LARGE, 1), LARGE, 1);
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        MPI_Request request;
        MPI_Status status;
        int cancelled;
        if (rank == 0) {
            await_go(1);
            receive_filled(1, 0, LENGTHS[i], 1);
            continue;
        }
        MPI_Isend(buffer, LENGTHS[i], MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Cancel(&request);
        send_go(0);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(!cancelled);
    }
    free(buffer);
}

/* One is claimed, one is truncated, and one ends while its receiver makes no call. */
static void synchronous(void)
{
    char *buffer = allocate(LARGE, 1);
    if (rank == 1) {
        for (int key = 0; key < 3; key++)
            MPI_Ssend(fill(buffer, EAGER, key), EAGER, MPI_BYTE, 0, key, WORLD);
        raise_flag("sent");
    } else {
        MPI_Message message;
        MPI_Request request;
        int class;
        MPI_Mprobe(1, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(buffer, EAGER, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        CHECK(filled(buffer, EAGER, 0));
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Error_class(MPI_Recv(buffer, TINY, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE), &class);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
        CHECK(class == MPI_ERR_TRUNCATE && filled(buffer, TINY, 1));
        MPI_Irecv(buffer, LARGE, MPI_BYTE, 1, 2, WORLD, &request);
        CHECK(await_flag("sent", 60000));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(filled(buffer, EAGER, 2));
    }
    free(buffer);
}

/* mpi4py's tests free the buffer of such a receive without a wait, which stock MPI survives. */
static void to_itself(void)
{
    char *sent = fill(allocate(LARGE, 1), LARGE, 1);
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        char *got = allocate(LENGTHS[i], 1);
        MPI_Request requests[2];
        MPI_Issend(sent, LENGTHS[i], MPI_BYTE, rank, 0, WORLD, &requests[0]);
        MPI_Probe(rank, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(got, LENGTHS[i], MPI_BYTE, rank, 0, WORLD, &requests[1]);
        CHECK(filled(got, LENGTHS[i], 1));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        free(got);
    }
    free(sent);
}

/* Blocking receives that never have to wait must still let the rest of Open MPI move. */
static void busy_receiver(void)
{
    MPI_Request request;
    int sum = 0, echo;
    if (rank == 1)
        CHECK(await_flag("begun", 60000));
    MPI_Iallreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    raise_flag("begun");
    for (const double end = MPI_Wtime() + 60; rank == 0 && access("reduced", F_OK) != 0;) {
        MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
        MPI_Recv(&echo, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(MPI_Wtime() < end);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    raise_flag("reduced");
    CHECK(sum == 2);
}

static void full_buffer(void)
{
    int room = EAGER + MPI_BSEND_OVERHEAD, class;
    char *attached = allocate(room, 1), *buffer = allocate(LARGE, 1);
    MPI_Buffer_attach(attached, room);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Bsend(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD), &class);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK(class == MPI_ERR_BUFFER);
    MPI_Buffer_detach(&attached, &room);
    free(buffer);
    free(attached);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"by-pml", by_pml},
        {"by-layer", by_layer},
        {"by-libfabric", by_libfabric},
        {"layouts", layouts},
        {"communicators", communicators},
        {"forgotten", forgotten},
        {"cancelled-send", cancelled_send},
        {"synchronous", synchronous},
        {"busy-receiver", busy_receiver},
        {"full-buffer", full_buffer},
        {"buffered-again", buffered_again},
        {"claimed-layouts", claimed_layouts},
        {"to-itself", to_itself},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
