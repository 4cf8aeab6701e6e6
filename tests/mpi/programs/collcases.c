/* Collectives among the rest of MPI: progress, lifetimes, threads, other jobs, and failures. */
#include "death.h"
#include "forms.h"

#include <pthread.h>
#include <sys/mman.h>

static char *program;

static int sum_of_ranks(void)
{
    return size * (size - 1) / 2;
}

static void check_sum(MPI_Comm communicator, int key)
{
    int members, sum;
    MPI_Comm_size(communicator, &members);
    MPI_Allreduce(&key, &sum, 1, MPI_INT, MPI_SUM, communicator);
    CHECK(sum == key * members);
}

/* A barrier that makes no call. */
static void await_all(const char *event)
{
    char name[32];
    for (int other = 0; other < size; other++) {
        snprintf(name, sizeof name, "%s-%d", event, (rank + other) % size);
        if (!other)
            raise_flag(name);
        CHECK(await_flag(name, PATIENCE_MS));
    }
}

/* Only the buffer is watched, since any call into MPI could do the work itself. */
static void asleep(void)
{
    static const int counts[] = {1, 3000, 300000};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        const int count = counts[i];
        int *in = allocate(count, sizeof(int)), *out = allocate(count, sizeof(int)), done = 0;
        MPI_Request request;
        MPI_Comm fresh;
        MPI_Comm_dup(WORLD, &fresh);
        for (int j = 0; j < count; j++)
            in[j] = j + rank + 1;
        MPI_Iallreduce(in, out, count, MPI_INT, MPI_SUM, fresh, &request);
        for (int j = 0, naps = 0; j < count; j++)
            for (; ((volatile int *)out)[j] != (j + 1) * size + sum_of_ranks(); usleep(1000))
                CHECK(naps++ < PATIENCE_MS);
        char event[16];
        snprintf(event, sizeof event, "woke-%d", i);
        await_all(event);
        while (!done)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Comm_free(&fresh);
        free(in);
        free(out);
    }
}

enum unattended_kind { ALLTOALL, ALLGATHER, BROADCAST, ALLREDUCE, BARRIER, UNATTENDED_KINDS };

/* Rank r gives r + 1, so this is the result's element at a place. */
static int unattended_result(enum unattended_kind kind, int count, int place)
{
    return kind == BROADCAST ? 1 : kind == ALLREDUCE ? size + sum_of_ranks() : place / count + 1;
}

static void start_unattended(enum unattended_kind kind, enum form form, int count, const int *in,
                             int *out, MPI_Request *request)
{
    if (kind == ALLTOALL)
        IN_FORM(form, request, Alltoall, alltoall, in, count, MPI_INT, out, count, MPI_INT, WORLD);
    else if (kind == ALLGATHER)
        IN_FORM(form, request, Allgather, allgather, in, count, MPI_INT, out, count, MPI_INT,
                WORLD);
    else if (kind == BROADCAST)
        IN_FORM(form, request, Bcast, bcast, out, count, MPI_INT, 0, WORLD);
    else if (kind == ALLREDUCE)
        IN_FORM(form, request, Allreduce, allreduce, in, out, count, MPI_INT, MPI_SUM, WORLD);
    else
        IN_FORM(form, request, Barrier, barrier, WORLD);
    if (form == FORM_PERSISTENT)
        MPI_Start(request);
}

/* Five kinds, in two forms and two sizes. No rank calls until all have seen their results. */
static void unattended(void)
{
    for (int round = 0; round < 4 * UNATTENDED_KINDS; round++) {
        const enum unattended_kind kind = round / 4;
        const enum form form = FORM_NON_BLOCKING + round % 2;
        const int count = round & 2 ? 50000 : 2, all = count * size;
        const int results = kind == BARRIER ? 0 : kind <= ALLGATHER ? all : count;
        int *in = allocate(all, sizeof(int)), *out = allocate(all, sizeof(int));
        MPI_Request request;
        char event[32];
        for (int j = 0; j < all; j++) {
            in[j] = rank + 1;
            out[j] = kind == BROADCAST && rank == 0;
        }
        start_unattended(kind, form, count, in, out, &request);
        for (int j = 0, naps = 0; j < results; j++)
            for (; ((volatile int *)out)[j] != unattended_result(kind, count, j); usleep(1000))
                CHECK(naps++ < PATIENCE_MS);
        snprintf(event, sizeof event, "seen-%d", round);
        await_all(event);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (form == FORM_PERSISTENT)
            MPI_Request_free(&request);
        free(in);
        free(out);
    }
}

/* Each rank starts long after the one before it, and then makes no call. */
static void staggered(void)
{
    enum { COUNT = 3000, GAP_US = 40000 };
    static int in[COUNT], out[COUNT];
    MPI_Request request;
    for (int j = 0; j < COUNT; j++)
        in[j] = rank + 1;
    usleep((useconds_t)rank * GAP_US);
    MPI_Iallreduce(in, out, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    for (int j = 0, naps = 0; j < COUNT; j++)
        for (; ((volatile int *)out)[j] != size + sum_of_ranks(); usleep(1000))
            CHECK(naps++ < PATIENCE_MS);
    await_all("summed");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* A rank that sends to nobody need have nothing to send. */
static void no_destination(void)
{
    enum { COUNT = 30000 };
    static int block[COUNT];
    const int other = !rank, weight = 1;
    MPI_Comm graph, point;
    MPI_Dist_graph_create_adjacent(WORLD, rank == 1, &other, &weight, rank == 0, &other, &weight,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){0}, 0, &point);
    for (int round = 1; round <= 2; round++) {
        block[COUNT - 1] = rank ? 0 : round;
        MPI_Neighbor_allgather(rank ? NULL : block, COUNT, MPI_INT, rank ? block : NULL, COUNT,
                               MPI_INT, graph);
        CHECK(block[COUNT - 1] == (rank < 2 ? round : 0));
        MPI_Neighbor_allgather(NULL, 1, MPI_INT, block, 1, MPI_INT, point);
    }
    MPI_Comm_free(&point);
    MPI_Comm_free(&graph);
}

/* The first calls on a communicator return while the other ranks stay out of MPI. */
static void first_call(void)
{
    MPI_Comm fresh;
    MPI_Request requests[3];
    int sum = rank, *all = allocate(size, sizeof(int));
    MPI_Comm_split(WORLD, 0, rank, &fresh);
    if (rank)
        CHECK(await_flag("started", PATIENCE_MS));
    MPI_Ibarrier(fresh, &requests[0]);
    MPI_Iallgather(&rank, 1, MPI_INT, all, 1, MPI_INT, fresh, &requests[1]);
    PERSISTENT(Allreduce)
    (MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, fresh, MPI_INFO_NULL, &requests[2]);
    MPI_Start(&requests[2]);
    raise_flag("started");
    MPI_Waitall(3, requests, (MPI_Status[3]){0});
    CHECK(sum == sum_of_ranks() && all[size - 1] == size - 1);
    MPI_Request_free(&requests[2]);
    MPI_Comm_free(&fresh);
    free(all);
}

/* Some rank's type has too many pieces for a layout, and is freed at once. */
static void ragged(void)
{
    enum { PIECES = 150000 };
    int *places = allocate(PIECES, sizeof(int)), *data = allocate((size_t)6 * PIECES, sizeof(int));
    for (int i = 1; i < PIECES; i++)
        places[i] = places[i - 1] + 2 + (i % 3 + below(2));
    for (int pass = 0; pass < 2 * FORMS; pass++) {
        const int root = pass % 2, form = pass / 2;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Datatype type = MPI_INT;
        if (rank % 2) {
            MPI_Type_create_indexed_block(PIECES, 1, places, MPI_INT, &type);
            MPI_Type_commit(&type);
        }
        for (int i = 0; i < PIECES; i++)
            data[rank % 2 ? places[i] : i] = rank == root ? i + pass : -1;
        IN_FORM(form, &request, Bcast, bcast, data, rank % 2 ? 1 : PIECES, type, root, WORLD);
        if (rank % 2)
            MPI_Type_free(&type);
        if (form == FORM_PERSISTENT)
            MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < PIECES; i++)
            CHECK(data[rank % 2 ? places[i] : i] == i + pass);
        if (form == FORM_PERSISTENT)
            MPI_Request_free(&request);
    }
    free(places);
    free(data);
}

/* More bytes than an int counts, over one small file that is mapped again and again. */
static void huge(void)
{
    enum { PIECE = 1 << 21, PIECES = 1025 };
    const size_t bytes = (size_t)PIECE * PIECES;
    const int file = memfd_create("huge", 0), access = PROT_READ | PROT_WRITE;
    char *data = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(data != MAP_FAILED && ftruncate(file, (off_t)2 * PIECE) == 0);
    for (size_t i = 0; i < PIECES; i++)
        CHECK(mmap(data + i * PIECE, PIECE, access, MAP_SHARED | MAP_FIXED, file,
                   i + 1 < PIECES ? 0 : PIECE) != MAP_FAILED);
    if (rank == 0) {
        fill(data, PIECE, 1);
        fill(data + bytes - PIECE, PIECE, 2);
    }
    MPI_Datatype piece;
    MPI_Type_contiguous(PIECE, MPI_BYTE, &piece);
    MPI_Type_commit(&piece);
    if (rank == 0)
        MPI_Bcast(data, PIECES, piece, 0, WORLD);
    else
        MPI_Bcast(data, (int)(bytes / sizeof(double)), MPI_DOUBLE, 0, WORLD);
    CHECK(filled(data, PIECE, 1) && filled(data + bytes - PIECE, PIECE, 2));
    MPI_Type_free(&piece);
    munmap(data, bytes);
    close(file);
}

/* Each communicator is freed with a call in flight, and later ones take its context. */
static void freed(void)
{
    enum { IN_FLIGHT = 4 };
    MPI_Request requests[IN_FLIGHT];
    int sums[IN_FLIGHT];
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < IN_FLIGHT; i++) {
            MPI_Comm brief;
            MPI_Comm_split(WORLD, 0, round % 2 ? rank : -rank, &brief);
            sums[i] = rank + i;
            IN_FORM(FORM_NON_BLOCKING + i % 2, &requests[i], Allreduce, allreduce, MPI_IN_PLACE,
                    &sums[i], 1, MPI_INT, MPI_SUM, brief);
            MPI_Comm_free(&brief);
            if (i % 2)
                MPI_Startall(1, &requests[i]);
        }
        MPI_Waitall(IN_FLIGHT, requests, (MPI_Status[IN_FLIGHT]){0});
        for (int i = 0; i < IN_FLIGHT; i++) {
            CHECK(sums[i] == sum_of_ranks() + i * size);
            if (i % 2)
                MPI_Request_free(&requests[i]);
        }
    }
}

/* The library's own calls for MPI_Comm_idup fall differently among the program's on each rank. */
static void idup(void)
{
    for (int round = 0; round < 8; round++) {
        MPI_Comm copy;
        MPI_Request requests[2];
        int most = rank, done = 0;
        MPI_Comm_idup(WORLD, &copy, &requests[0]);
        for (int tests = below(4); tests > 0; tests--)
            MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        check_sum(WORLD, round);
        MPI_Iallreduce(MPI_IN_PLACE, &most, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
        CHECK(most == sum_of_ranks());
        check_sum(copy, round);
        MPI_Comm_free(&copy);
    }
}

/* Rank 0 waits in a barrier, which the others enter only once its other requests have moved. */
static void others_progress(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm other;
    MPI_Win window;
    MPI_File file;
    int count = 100000, cell = -1, *in = allocate(count, sizeof(int));
    int *out = allocate(count, sizeof(int));
    MPI_Comm_dup(WORLD, &other);
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, WORLD, &window);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    in[count - 1] = 1;
    MPI_Iscan(in, out, count, MPI_INT, MPI_SUM, other, &requests[0]);
    MPI_File_iwrite_at_all(file, rank * (MPI_Offset)sizeof rank, &rank, 1, MPI_INT, &requests[1]);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&size, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    if (rank)
        MPI_Waitall(2, requests, (MPI_Status[2]){0});
    MPI_Barrier(WORLD);
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    MPI_Win_free(&window);
    CHECK(out[count - 1] == rank + 1 && cell == (rank ? -1 : size));
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_read_at_all(file, 0, in, size, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(in[size - 1] == size - 1);
    MPI_File_close(&file);

    /* The reverse: a collective goes on while its rank waits for a message. */
    MPI_Iallreduce(MPI_IN_PLACE, out, count, MPI_INT, MPI_MAX, other, &requests[0]);
    if (rank == 0)
        send_filled(1, 0, LARGE, 1);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    if (rank == 1)
        receive_filled(0, 0, LARGE, 1);
    CHECK(out[count - 1] == size);
    MPI_Comm_free(&other);
    free(in);
    free(out);
}

static int class_of(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* The error goes to the handler of the call's communicator, which stays usable. */
static void disagreeing(void)
{
    for (enum form form = 0; form < FORMS; form++) {
        MPI_Comm lenient;
        MPI_Request request = MPI_REQUEST_NULL;
        int data[3] = {rank, rank, rank};
        MPI_Comm_dup(WORLD, &lenient);
        MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
        int code = IN_FORM(form, &request, Bcast, bcast, data, rank ? 2 : 3, MPI_INT, 0, lenient);
        if (form == FORM_PERSISTENT)
            MPI_Start(&request);
        if (!code)
            code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(class_of(code) == (rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && data[2] == rank);
        if (request != MPI_REQUEST_NULL)
            MPI_Request_free(&request);
        check_sum(lenient, 3);

        /* And so it does once only the request holds the communicator. */
        MPI_Ibcast(data, rank ? 2 : 3, MPI_INT, 0, lenient, &request);
        MPI_Comm_free(&lenient);
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(class_of(code) == (rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    }
}

static void *work_in_thread(void *argument)
{
    MPI_Comm communicator = *(MPI_Comm *)argument;
    int *data = allocate(EAGER, sizeof(int));
    for (int round = 0; round < 30; round++) {
        const int count = round % 5 ? 1 + round : EAGER, form = round % FORMS;
        MPI_Request request = MPI_REQUEST_NULL;
        data[count - 1] = rank + round;
        IN_FORM(form, &request, Allreduce, allreduce, MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX,
                communicator);
        if (form == FORM_PERSISTENT)
            MPI_Start(&request);
        MPI_Waitall(1, &request, (MPI_Status[1]){0});
        CHECK(data[count - 1] == size - 1 + round);
        if (form == FORM_PERSISTENT)
            MPI_Request_free(&request);
        if (round % 15 == 0) {
            MPI_Comm copy;
            MPI_Comm_dup(communicator, &copy);
            check_sum(copy, round);
            MPI_Comm_free(&copy);
        }
    }
    free(data);
    return NULL;
}

static void threads(void)
{
    pthread_t workers[3];
    MPI_Comm communicators[COUNT_OF(workers)];
    for (int i = 0; i < COUNT_OF(workers); i++)
        MPI_Comm_dup(WORLD, &communicators[i]);
    for (int i = 0; i < COUNT_OF(workers); i++)
        CHECK(pthread_create(&workers[i], NULL, work_in_thread, &communicators[i]) == 0);
    for (int i = 0; i < COUNT_OF(workers); i++) {
        pthread_join(workers[i], NULL);
        MPI_Comm_free(&communicators[i]);
    }
}

/* Both the parents and their two children come here. */
static void merged(void)
{
    MPI_Comm between, all;
    int remote, sum, members;
    MPI_Comm_get_parent(&between);
    const bool is_child = between != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"merged", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &between,
                       MPI_ERRCODES_IGNORE);
    MPI_Comm_remote_size(between, &remote);
    MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, between);
    CHECK(sum == remote * remote);
    MPI_Intercomm_merge(between, is_child, &all);
    MPI_Comm_size(all, &members);
    CHECK(members == size + remote);
    for (int round = 0; round < 50; round++)
        check_sum(all, round);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&between);
}

static void sums(void)
{
    for (int round = 0; round < 20; round++)
        check_sum(WORLD, round);
}

/* Persistent collectives that move nothing start and end as often as any other, and beside one. */
static void empty(void)
{
    int *zeros = allocate(size, sizeof(int)), untouched = -1, sum = 0, done = 0;
    MPI_Request requests[4];
    MPI_Status statuses[COUNT_OF(requests)];
    PERSISTENT(Bcast)(&untouched, 0, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    PERSISTENT(Allreduce)(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[1]);
    PERSISTENT(Allreduce)
    (&rank, &untouched, 0, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[2]);
    PERSISTENT(Allgatherv)
    (&rank, 0, MPI_INT, &untouched, zeros, zeros, MPI_INT, WORLD, MPI_INFO_NULL, &requests[3]);
    MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    CHECK(done);
    for (int round = 0; round < 3; round++, sum = 0) {
        MPI_Startall(COUNT_OF(requests), requests);
        MPI_Waitall(COUNT_OF(requests), requests, statuses);
        CHECK(sum == sum_of_ranks() && untouched == -1);
    }
    for (int i = 0; i < COUNT_OF(requests); i++) {
        CHECK(requests[i] != MPI_REQUEST_NULL);
        MPI_Request_free(&requests[i]);
    }
    free(zeros);
}

/*
 * Open MPI 5's Fortran bindings write to fields that only a collective's request has, so an empty
 * one must be of that class. The first word of any object of Open MPI's is its class.
 */
static void empty_class(void)
{
    MPI_Request requests[2];
    void *classes[2];
    for (int count = 0; count < 2; count++) {
        PERSISTENT(Bcast)(&seed, count, MPI_UNSIGNED, 0, WORLD, MPI_INFO_NULL, &requests[count]);
        memcpy(&classes[count], (void *)(uintptr_t)requests[count], sizeof *classes);
    }
    CHECK(classes[0] == classes[1]);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The last rank dies while the others wait for it, each in another way. */
static _Noreturn void dying(void)
{
    MPI_Comm lenient[2];
    MPI_Request request;
    int *data = allocate(LARGE, 1);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(WORLD, &lenient[i]);
        MPI_Comm_set_errhandler(lenient[i], MPI_ERRORS_RETURN);
    }
    check_sum(lenient[0], 1);
    MPI_Barrier(WORLD);
    if (rank == size - 1) {
        CHECK(await_flag("waiting", PATIENCE_MS));
        raise(SIGKILL);
    }
    int code =
        MPI_Iallreduce(MPI_IN_PLACE, data, LARGE / 4, MPI_INT, MPI_SUM, lenient[1], &request);
    CHECK(!code);
    char name[32];
    snprintf(name, sizeof name, "ready-%d", rank);
    raise_flag(name);
    for (int other = 0; other < size - 1; other++) {
        snprintf(name, sizeof name, "ready-%d", other);
        CHECK(await_flag(name, PATIENCE_MS));
    }
    raise_flag("waiting");
    CHECK(MPI_Barrier(lenient[0]) != MPI_SUCCESS);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, lenient[0]) != MPI_SUCCESS);
    printf("errors were returned\n");
    exit(0);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"asleep", asleep},
        {"unattended", unattended},
        {"staggered", staggered},
        {"no-destination", no_destination},
        {"first-call", first_call},
        {"ragged", ragged},
        {"huge", huge},
        {"freed", freed},
        {"idup", idup},
        {"others-progress", others_progress},
        {"disagreeing", disagreeing},
        {"threads", threads},
        {"merged", merged},
        {"empty", empty},
        {"empty-class", empty_class},
        {"sums", sums},
        {"one-rank-off", sums},
        {"dying", dying},
    };
    CHECK(count > 1);
    program = arguments[0];
    if (strcmp(arguments[1], "dying") == 0)
        hide_from_launcher(3);
    const char *launched = getenv("PMIX_RANK");
    if (strcmp(arguments[1], "one-rank-off") == 0 && launched && strcmp(launched, "1") == 0)
        setenv("WEIR_COLLECTIVES", "off", 1);
    start(strcmp(arguments[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Sendrecv_replace(&count, 1, MPI_INT, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, WORLD,
                         MPI_STATUS_IGNORE);
    for (char **name = arguments + 1; *name; name++) {
        int i = 0;
        while (i < COUNT_OF(tests) && strcmp(tests[i].name, *name) != 0)
            i++;
        CHECK(i < COUNT_OF(tests));
        tests[i].run();
    }
    return finish();
}
