/* Weir's requests and communicators beside the library's. Two ranks. */
#include <pthread.h>

#include "common.h"

static int other;

/* An intercommunicator is the library's. Its remote rank 0 is the other rank. */
static MPI_Comm theirs(void)
{
    MPI_Comm across;
    other = 1 - rank;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, other, 0, &across);
    return across;
}

enum way { WAITALL, TESTALL, WAITANY, TESTANY, WAITSOME, TESTSOME, WAYS };
enum { REQUESTS = 70, INACTIVE = REQUESTS - 1 };

/* Returns how many have ended, or MPI_UNDEFINED. */
static int take(enum way way, MPI_Request *requests, int *indices, MPI_Status *statuses)
{
    int flag = true, count = 0;
    if (way == WAITALL)
        MPI_Waitall(REQUESTS, requests, statuses);
    else if (way == TESTALL)
        MPI_Testall(REQUESTS, requests, &flag, statuses);
    else if (way == WAITANY)
        MPI_Waitany(REQUESTS, requests, indices, statuses);
    else if (way == TESTANY)
        MPI_Testany(REQUESTS, requests, indices, &flag, statuses);
    else
        (way == WAITSOME ? MPI_Waitsome : MPI_Testsome)(REQUESTS, requests, &count, indices,
                                                        statuses);
    for (; way <= TESTALL && flag && count < INACTIVE; count++)
        indices[count] = count;
    if (way == WAITANY || way == TESTANY)
        count = !flag ? 0 : *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
    return count;
}

/* Each send is synchronous, so rank 1 gets on only while both kinds make progress. */
static void wait_in(enum way way, MPI_Comm across)
{
    MPI_Request requests[REQUESTS];
    MPI_Status statuses[REQUESTS];
    int got[REQUESTS], indices[REQUESTS], left = INACTIVE;
    for (int i = left - 1; rank == 1 && i >= 0; i--)
        MPI_Ssend(&i, 1, MPI_INT, 0, i, i % 3 ? WORLD : across);
    if (rank == 1)
        return;
    for (int i = 0; i < left; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, i, i % 3 ? WORLD : across, &requests[i]);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, way % 2 ? WORLD : across, &requests[INACTIVE]);
    for (int count; left; left -= count) {
        CHECK((count = take(way, requests, indices, statuses)) != MPI_UNDEFINED);
        for (int k = 0; k < count; k++) {
            const int i = indices[k];
            CHECK(got[i] == i && requests[i] == MPI_REQUEST_NULL && statuses[k].MPI_TAG == i);
            CHECK(statuses[k].MPI_SOURCE == (i % 3 != 0) && bytes_in(&statuses[k]) == sizeof(int));
        }
    }
    CHECK(way <= TESTALL || take(way, requests, indices, statuses) == MPI_UNDEFINED);
    MPI_Request_free(&requests[INACTIVE]);
}

static void waits(void)
{
    MPI_Comm across = theirs();
    for (enum way way = 0; way < WAYS; way++)
        wait_in(way, across);
    MPI_Comm_free(&across);
    MPI_Status status = {.MPI_ERROR = MPI_ERR_OTHER};
    int done = 0;
    MPI_Request_get_status(MPI_REQUEST_NULL, &done, &status);
    CHECK(done && status.MPI_ERROR == MPI_SUCCESS && status.MPI_TAG == MPI_ANY_TAG);
}

/* Rank 0 blocks on one side, and rank 1 answers there only when the other side has moved. */
static void progress(void)
{
    MPI_Comm across = theirs();
    char *buffer = allocate(LARGE, 2);
    MPI_Datatype strided;
    MPI_Type_vector(LARGE, 1, 2, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    for (int round = 0; round < 4; round++) {
        const MPI_Comm moving = round % 2 ? WORLD : across, blocking = round % 2 ? across : WORLD;
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0)
            MPI_Irecv(buffer, 1, strided, moving == WORLD, 0, moving, &request);
        else
            MPI_Ssend(buffer, 1, strided, 0, 0, moving);
        if (round >= 2)
            MPI_Barrier(blocking);
        else if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, blocking == WORLD, 1, blocking, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, 1, blocking);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&strided);
    MPI_Comm_free(&across);
    free(buffer);
}

static int handled_class, handled_calls;
static MPI_Comm handled_comm;

static void handle(MPI_Comm *comm, int *code, ...)
{
    handled_comm = *comm;
    handled_calls++;
    MPI_Error_class(*code, &handled_class);
}

static bool raised(int code, MPI_Comm comm, int class)
{
    const bool once = code != MPI_SUCCESS && handled_calls == 1;
    handled_calls = 0;
    return once && handled_comm == comm && handled_class == class;
}

static void errors(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Datatype uncommitted;
    MPI_Request request;
    int two[2] = {0};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Type_contiguous(2, MPI_INT, &uncommitted);
    /* These are the library's to refuse. conda-forge's MPICH does not, even by itself. */
#if defined(OPEN_MPI) || MPI_VERSION < 5
    CHECK(raised(MPI_Send(two, 1, MPI_INT, size, 0, comm), comm, MPI_ERR_RANK));
    CHECK(raised(MPI_Send(two, 1, MPI_INT, 0, -5, comm), comm, MPI_ERR_TAG));
    CHECK(raised(MPI_Irecv(two, -1, MPI_INT, 0, 0, comm, &request), comm, MPI_ERR_COUNT));
    CHECK(raised(MPI_Send(two, 1, uncommitted, 0, 0, comm), comm, MPI_ERR_TYPE));
    CHECK(raised(MPI_Send(NULL, 1, MPI_INT, 0, 0, comm), comm, MPI_ERR_BUFFER));
    CHECK(raised(MPI_Bcast(two, 1, MPI_INT, size, comm), comm, MPI_ERR_ROOT));
    CHECK(raised(MPI_Allreduce(&(double){0}, two, 1, MPI_DOUBLE, MPI_BOR, comm), comm, MPI_ERR_OP));
#endif
#if !defined(OPEN_MPI) && !defined(MPI_ABI_VERSION)
    /* These are the layer's, where the library would refuse them. */
    const int ones[] = {1, 1}, places[] = {0, 1};
    CHECK(raised(MPI_Allreduce(two, two, 1, MPI_INT, MPI_SUM, comm), comm, MPI_ERR_BUFFER));
    CHECK(raised(MPI_Ireduce(two, two, 1, MPI_INT, MPI_SUM, rank, comm, &request), comm,
                 MPI_ERR_BUFFER));
    CHECK(
        raised(MPI_Allgather(two + rank, 1, MPI_INT, two, 1, MPI_INT, comm), comm, MPI_ERR_BUFFER));
    CHECK(raised(MPI_Scatterv(two, ones, places, MPI_INT, two + rank, 1, MPI_INT, rank, comm), comm,
                 MPI_ERR_BUFFER));
    CHECK(raised(MPI_Alltoall(two, 1, MPI_INT, two, 1, MPI_INT, comm), comm, MPI_ERR_BUFFER));
    /* A message may end between the elements of a type with gaps, but not within one. */
    MPI_Datatype gapped;
    int three[3];
    MPI_Type_vector(2, 1, 2, MPI_INT, &gapped);
    MPI_Type_commit(&gapped);
    MPI_Irecv(three, 1, gapped, 1 - rank, 0, comm, &request);
    MPI_Send(ones, 1, MPI_INT, 1 - rank, 0, comm);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && three[0] == 1);
    MPI_Irecv(three, 1, gapped, 1 - rank, 0, comm, &request);
    MPI_Send("abc", 3, MPI_CHAR, 1 - rank, 0, comm);
    CHECK(raised(MPI_Wait(&request, MPI_STATUS_IGNORE), comm, MPI_ERR_TYPE));
    MPI_Type_free(&gapped);
#endif
    /* No error has left a trace, and what is not an alias is not taken for one. */
    two[rank] = rank + 1;
    CHECK(MPI_Allreduce(two, two, 0, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(MPI_Reduce(two + rank, two + 1, 1, MPI_INT, MPI_SUM, 0, comm) == MPI_SUCCESS);
    CHECK(rank == 1 || two[1] == 3);
    MPI_Irecv(two, 1, MPI_INT, 1 - rank, 0, comm, &request);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, 1 - rank, 0, comm);
    CHECK(raised(MPI_Wait(&request, MPI_STATUS_IGNORE), comm, MPI_ERR_TRUNCATE));
    MPI_Type_free(&uncommitted);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&comm);
}

static int last_words;

static int say_last_words(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    int got = -1;
    /* One end of each message is posted outside the callback. */
    MPI_Recv(&got, 1, MPI_INT, 1 - rank, 7, comm == MPI_COMM_SELF ? WORLD : comm,
             MPI_STATUS_IGNORE);
    CHECK(got == 1 - rank);
    last_words++;
    return MPI_SUCCESS;
}

/* The second callback runs within MPI_Finalize(). */
static void callbacks(void)
{
    MPI_Comm comm;
    int key;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_last_words, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 7, comm);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 7, WORLD);
    MPI_Comm_free(&comm);
    CHECK(last_words == 1);
}

static int greet(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)state;
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 7, comm);
    MPI_Recv(value, 1, MPI_INT, 1 - rank, 7, comm, MPI_STATUS_IGNORE);
    return MPI_SUCCESS;
}

/* MPICH runs the callback only when its own request has gone: here, on rank 0 alone. */
static void late_callbacks(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, greet, &key, NULL);
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm;
        MPI_Request request;
        int got = -1, sum;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_attr(comm, key, &got);
        MPI_Iscan(&size, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        if (rank == 1)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(got == 1 - rank);
        if (round == 0)
            continue;
        /* Those of the library's that take the same handle are not mistaken for it. */
        MPI_Comm across[] = {theirs(), theirs()};
        for (int i = 0; i < COUNT_OF(across); i++) {
            MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &sum, 1, MPI_INT, 0, 0, across[i],
                         MPI_STATUS_IGNORE);
            CHECK(sum == 1 - rank);
            MPI_Comm_free(&across[i]);
        }
    }
    MPI_Comm_free_keyval(&key);
}

/* The ranks' agreement on a duplicate is a minimum of one integer too. */
static void beside_duplicates(void)
{
    for (int round = 0; round < 6; round++) {
        MPI_Comm comm;
        MPI_Request requests[4];
        int word = rank == round % 2 ? round : -1, least, most;
        MPI_Comm_idup(WORLD, &comm, &requests[0]);
        for (int done = rank == round / 3; !done;)
            done = MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE) || below(50) == 0;
        MPI_Ibcast(&word, 1, MPI_INT, round % 2, WORLD, &requests[1]);
        MPI_Iallreduce(&rank, &least, 1, MPI_INT, MPI_MIN, WORLD, &requests[2]);
        MPI_Iallreduce(&rank, &most, 1, MPI_INT, MPI_MAX, WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(word == round && least == 0 && most == 1);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
}

/* A type with more blocks than a layout can have, round which there are loops. */
static void irregular(void)
{
    enum { BLOCKS = 70001, STEP = 5, TURNS = 8, COUNT = 3, SPAN = BLOCKS * STEP * 8 };
    int *lengths = allocate(BLOCKS, sizeof(int)), *places = allocate(BLOCKS, sizeof(int));
    size_t words = 0, bytes = (size_t)SPAN * TURNS * COUNT;
    MPI_Datatype blocks, padded, type;
    for (int i = 0; i < BLOCKS; i++)
        lengths[i] = 3 + i % 2, places[i] = STEP * i, words += (size_t)lengths[i] * TURNS * COUNT;
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_UINT64_T, &blocks);
    MPI_Type_create_resized(blocks, 0, SPAN, &padded);
    MPI_Type_contiguous(TURNS, padded, &type);
    MPI_Type_commit(&type);
    uint64_t *buffer = allocate(bytes, 1);
    for (size_t i = 0; i < bytes / 8; i++)
        buffer[i] = rank ? i : UINT64_MAX;
    MPI_Send(buffer, 1, type, MPI_PROC_NULL, 0, WORLD); /* the type's description is no copy */
    FILE *peak = fopen("/proc/self/clear_refs", "w");
    CHECK(peak && fputs("5", peak) >= 0 && fclose(peak) == 0);
    const long before = status_kib("VmHWM:");
    if (rank == 1)
        MPI_Send(buffer, COUNT, type, 0, 0, WORLD);
    else
        MPI_Recv(buffer, COUNT, type, 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(words * 8 > 32 << 20 && status_kib("VmHWM:") - before < 16 << 10);
    for (size_t i = 0; rank == 0 && i < bytes / 8; i++)
        CHECK(buffer[i] == ((int)(i % STEP) < lengths[i / STEP % BLOCKS] ? i : UINT64_MAX));
    MPI_Type_free(&type), MPI_Type_free(&padded), MPI_Type_free(&blocks);
    free(buffer), free(places), free(lengths);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void *exchange_on(void *comm)
{
    for (int round = 0, got; round < 300; round++) {
        MPI_Request requests[2];
        MPI_Irecv(&got, 1, MPI_INT, rank, 0, *(MPI_Comm *)comm, &requests[0]);
        MPI_Issend(&round, 1, MPI_INT, rank, 0, *(MPI_Comm *)comm, &requests[1]);
        for (int i = 0, done; i < 100; i++)
            MPI_Request_get_status(requests[i % 2], &done, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(got == round);
    }
    return NULL;
}
#endif

/* A session may allow threads although MPI_Init() did not. */
static void threaded_session(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Session session;
    MPI_Info info;
    MPI_Group group;
    MPI_Comm comm, world = WORLD;
    pthread_t thread;
    char level[64] = "";
    int found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &(int){sizeof level}, level, &found);
    MPI_Info_free(&info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    const bool at_once = strcmp(level, "MPI_THREAD_MULTIPLE") == 0;
    CHECK(at_once ? pthread_create(&thread, NULL, exchange_on, &comm) == 0 : !exchange_on(&comm));
    exchange_on(&world);
    CHECK(!at_once || pthread_join(thread, NULL) == 0);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
#endif
}

/* The library's MPI-IO sends its own messages through the layer. */
static void files(void)
{
    enum { BLOCK = 1000, BLOCKS = 40, BYTES = BLOCK * BLOCKS };
    char *out = fill(allocate(BYTES, 1), BYTES, rank), *in = allocate(BYTES, 1);
    MPI_File file;
    MPI_Datatype view;
    MPI_Request requests[2];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &view);
    MPI_Type_commit(&view);
    CHECK(MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file) ==
          MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, rank * BLOCK, MPI_BYTE, view, "native", info);
    MPI_File_iwrite_all(file, out, BYTES, MPI_BYTE, &requests[0]);
    MPI_Ibarrier(WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    /* Several at once, with the ranks out of step. */
    for (int round = 0; round < 10; round++) {
        MPI_Request writes[4];
        const int part = BYTES / COUNT_OF(writes);
        if (rank == round % 2)
            usleep(2000);
        for (int i = 0; i < COUNT_OF(writes); i++) {
            MPI_File_iwrite_at_all(file, i * part, out + i * part, part, MPI_BYTE, &writes[i]);
            usleep((useconds_t)below(200));
        }
        MPI_Waitall(COUNT_OF(writes), writes, MPI_STATUSES_IGNORE);
    }
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_set_view(file, (1 - rank) * BLOCK, MPI_BYTE, view, "native", info);
    MPI_File_read_all(file, in, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK(filled(in, BYTES, 1 - rank));
    MPI_File_close(&file);
    MPI_Type_free(&view);
    MPI_Info_free(&info);
    free(out), free(in);
}

/* The calls of MPI 4 and later. */
static void later_calls(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    char *buffer = allocate(LARGE, 1);
    for (int length = TINY; length <= LARGE; length *= 16) {
        MPI_Request request;
        MPI_Status status;
        MPI_Isendrecv_replace(fill(buffer, length, rank), length, MPI_BYTE, 1 - rank, 3,
                              MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Wait(&request, &status);
        CHECK(filled(buffer, length, 1 - rank) && status.MPI_SOURCE == 1 - rank);
        CHECK(status.MPI_TAG == 3 && bytes_in(&status) == length);
        MPI_Barrier(WORLD);
    }
#if MPI_VERSION >= 4
    /* The two widths of a call meet each other. */
    int all[2] = {-1, -1};
    if (rank == 0) {
        MPI_Send_c(fill(buffer, EAGER, 5), EAGER, MPI_BYTE, 1, 0, WORLD);
        MPI_Allgatherv_c(&rank, 1, MPI_INT, all, (MPI_Count[]){1, 1}, (MPI_Aint[]){1, 0}, MPI_INT,
                         WORLD);
    } else {
        receive_filled(0, 0, EAGER, 5);
        MPI_Allgatherv(&rank, 1, MPI_INT, all, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, WORLD);
    }
    CHECK(all[0] == 1 && all[1] == 0);
#endif
#if MPI_VERSION >= 5
    MPI_Request requests[2];
    void *attached;
    int room, flag = false, index;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(fill(buffer, LARGE, rank), LARGE, MPI_BYTE, 1 - rank, 0, WORLD);
    MPI_Comm_iflush_buffer(WORLD, &requests[0]);
    MPI_Irecv(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD, &requests[1]);
    requests[1] = MPI_Request_fromint(MPI_Request_toint(requests[1]));
    while (!flag)
        MPI_Request_get_status_any(1, &requests[1], &index, &flag, MPI_STATUS_IGNORE);
    CHECK(index == 0 && requests[1] != MPI_REQUEST_NULL && filled(buffer, LARGE, 1 - rank));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_detach_buffer(WORLD, &attached, &room);
#endif
    free(buffer);
#endif
}

/* Persistent scans and partitioned messages are the library's. */
static void rare_requests(void)
{
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int indices[4], parts[2], one = 1, sum, got;
    MPI_Scan_init(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    if (rank == 1)
        MPI_Psend_init(parts, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    else
        MPI_Precv_init(parts, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Recv_init(&got, 1, MPI_INT, 1 - rank, 5, WORLD, &requests[2]);
    requests[3] = MPI_REQUEST_NULL;
    for (int round = 1; round <= 4; round++) {
        sum = got = 0;
        parts[0] = parts[1] = round * rank;
        MPI_Startall(3, requests);
        if (rank == 1)
            MPI_Pready_range(0, 1, requests[1]);
        MPI_Send(&round, 1, MPI_INT, 1 - rank, 5, WORLD);
        if (round < 3) {
            MPI_Waitall(4, requests, statuses);
            CHECK(statuses[2].MPI_TAG == 5 && statuses[3].MPI_TAG == MPI_ANY_TAG);
        }
        /* To MPICH 4, a persistent collective is active for ever. */
        for (int left = round == 3 ? 2 : 0, count; left > 0; left -= count) {
            MPI_Waitsome(3, requests + 1, &count, indices, statuses);
            CHECK(count > 0);
        }
        for (int i = 0; round == 4 && i < 2; i++) {
            MPI_Waitany(3, requests + 1, &indices[i], statuses);
            CHECK(indices[i] != MPI_UNDEFINED && (!i || indices[1] != indices[0]));
        }
        if (round >= 3)
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Waitany(3, requests + 1, indices, statuses);
        CHECK(indices[0] == MPI_UNDEFINED);
        CHECK(sum == rank + 1 && parts[1] == round && got == round);
    }
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
#endif
}

/* A request that has always ended is beside a receive, whose message has been sent. */
static void fairness(void)
{
    MPI_Request requests[2];
    int count, indices[2];
    if (rank == 1) {
        await_go(0);
        send_go(0);
        return;
    }
    MPI_Irecv(NULL, 0, MPI_BYTE, 1, TAG_GO, WORLD, &requests[0]);
    send_go(1);
    for (int waited = 0; requests[0] != MPI_REQUEST_NULL; usleep(1000)) {
        CHECK(waited++ < PATIENCE_MS);
        MPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &requests[1]);
        MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    }
}

/* The buffers of freed requests are the program's again after MPI_Comm_disconnect(). */
static void disconnect(void)
{
    MPI_Comm comm;
    MPI_Request request;
    char *buffer = allocate(LARGE, 8);
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 1)
        MPI_Isend(fill(buffer, 8 * (size_t)LARGE, 3), 8 * LARGE, MPI_BYTE, 0, 0, comm, &request);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Irecv(buffer, 8 * LARGE, MPI_BYTE, 1, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&comm);
    if (rank == 1)
        memset(buffer, 0, 8 * (size_t)LARGE);
    CHECK(rank == 1 || filled(buffer, 8 * (size_t)LARGE, 3));
    MPI_Barrier(WORLD);
    free(buffer);
}

/* A message of more than 2 GiB, in a derived type, from a send buffer that is all one page. */
static void huge_claim(void)
{
    enum { MEBIBYTES = 2049, MIB = 1 << 20 };
    MPI_Datatype row, type;
    MPI_Message message;
    MPI_Status status;
    MPI_Count bytes;
    char *buffer = allocate(rank ? 1 : MEBIBYTES, MIB);
    MPI_Type_contiguous(MIB, MPI_BYTE, &row);
    MPI_Type_vector(MEBIBYTES, 1, !rank, row, &type);
    MPI_Type_commit(&type);
    if (rank == 1) {
        MPI_Send(fill(buffer, MIB, 9), 1, type, 0, 0, WORLD);
    } else {
        MPI_Mprobe(1, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(buffer, 1, type, &message, &status);
        MPI_Get_elements_x(&status, type, &bytes);
        CHECK(bytes == (MPI_Count)MEBIBYTES * MIB && filled(buffer + bytes - MIB, MIB, 9));
    }
    MPI_Type_free(&type);
    MPI_Type_free(&row);
    free(buffer);
}

/* Rank 0 sends 1 MiB before it waits for the collective, and rank 1 receives after. */
static void send_in_collective(void)
{
    MPI_Request request;
    int sum;
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0)
        send_filled(1, 0, LARGE, 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        receive_filled(0, 0, LARGE, 1);
    CHECK(sum == 4);
}

/* A put and a fence bring the reply to a buffered send, and the next needs all the room. */
static void buffered_and_fenced(void)
{
    int room = 2 * EAGER + MPI_BSEND_OVERHEAD, reply = 0;
    char *attached = allocate(room, 1), *buffer = allocate(2 * EAGER, 1);
    MPI_Win window;
    MPI_Win_create(&reply, sizeof reply, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Buffer_attach(attached, room);
    MPI_Win_fence(0, window);
    for (int round = 1; round <= 20; round++) {
        if (rank == 0) {
            MPI_Bsend(buffer, 2 * EAGER, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(buffer, 2 * EAGER, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Put(&round, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        }
        MPI_Win_fence(0, window);
        CHECK(rank == 1 || reply == round);
    }
    MPI_Buffer_detach(&attached, &room);
    MPI_Win_free(&window);
    free(attached), free(buffer);
}

/* What a put and a fence have written shows through another window over the same memory. */
static void two_windows(void)
{
    int value = 0, seen;
    MPI_Win fenced, locked;
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, WORLD, &fenced);
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, WORLD, &locked);
    for (int round = 1; round <= 1000; round++) {
        MPI_Win_fence(0, fenced);
        MPI_Put(&round, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, fenced);
        MPI_Win_fence(0, fenced);
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, locked);
        MPI_Get(&seen, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, locked);
        MPI_Win_unlock(1 - rank, locked);
        CHECK(seen == round);
    }
    MPI_Win_free(&locked);
    MPI_Win_free(&fenced);
}

static void *duplicate(void *parent)
{
    for (int round = 0; round < 10; round++) {
        MPI_Comm comm;
        MPI_Request request;
        void *got = NULL;
        MPI_Comm_idup(*(MPI_Comm *)parent, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&parent, sizeof parent, MPI_BYTE, rank, 0, &got, sizeof got, MPI_BYTE,
                     MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        CHECK(got == parent);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

/* It needs THREADED. */
static void duplicating_threads(void)
{
    pthread_t threads[3];
    MPI_Comm parents[COUNT_OF(threads)];
    for (int i = 0; i < COUNT_OF(threads); i++)
        MPI_Comm_dup(WORLD, &parents[i]);
    for (int i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], NULL, duplicate, &parents[i]) == 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"waits", waits},
        {"progress", progress},
        {"errors", errors},
        {"callbacks", callbacks},
        {"late-callbacks", late_callbacks},
        {"beside-duplicates", beside_duplicates},
        {"irregular", irregular},
        {"threaded-session", threaded_session},
        {"files", files},
        {"later-calls", later_calls},
        {"rare-requests", rare_requests},
        {"fairness", fairness},
        {"disconnect", disconnect},
        {"huge-claim", huge_claim},
        {"send-in-collective", send_in_collective},
        {"buffered-and-fenced", buffered_and_fenced},
        {"two-windows", two_windows},
        {"duplicating-threads", duplicating_threads},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
