/* MPI 4: sessions, with and without MPI_Init, and the calls that a library builds on its PML. */
#include <pthread.h>

#include "common.h"

#ifdef MPI_SESSION_NULL

enum { THREADS = 3, ROUNDS = 300 };

static MPI_Session open_session(bool threaded)
{
    MPI_Session session;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", threaded ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SINGLE");
    CHECK(MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session) == MPI_SUCCESS);
    MPI_Info_free(&info);
    return session;
}

static MPI_Comm from_set(MPI_Session session, const char *set, const char *tag)
{
    MPI_Group group;
    MPI_Comm made;
    MPI_Group_from_session_pset(session, set, &group);
    CHECK(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made) == 0);
    MPI_Group_free(&group);
    return made;
}

static MPI_Comm everyone(MPI_Session session, const char *tag)
{
    MPI_Comm made = from_set(session, "mpi://WORLD", tag);
    MPI_Comm_rank(made, &rank);
    MPI_Comm_size(made, &size);
    return made;
}

static void pass_round(MPI_Comm comm, int length, int key)
{
    int own, ranks, sum;
    MPI_Request requests[3];
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &ranks);
    char *out = fill(allocate(length, 1), length, key + own), *in = allocate(length, 1);
    MPI_Irecv(in, length, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Isend(out, length, MPI_BYTE, (own + 1) % ranks, 0, comm, &requests[1]);
    MPI_Iallreduce(&key, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[2]);
    MPI_Waitall(3, requests, (MPI_Status[3]){0});
    CHECK(sum == key * ranks && filled(in, length, key + (own + ranks - 1) % ranks));
    free(in);
    free(out);
}

static void use(MPI_Comm comm)
{
    int own, ranks, cell = -1;
    MPI_Win window;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &ranks);
    pass_round(comm, TINY, 1);
    pass_round(comm, LARGE, 2);
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, MPI_INT, (own + 1) % ranks, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(cell == (own + ranks - 1) % ranks);
    MPI_Win_free(&window);
}

/* Each carries a message with one envelope, and they are received in the other order. */
static void keep_apart(const MPI_Comm *comms, int count)
{
    for (int i = 0; i < count; i++)
        MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    for (int i = count, got; i-- > 0;) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
}

/* Between rank 0 and the others. */
static void use_two_groups(MPI_Comm all)
{
    MPI_Group whole, first, rest;
    MPI_Comm between, merged;
    int got = -1;
    MPI_Comm_group(all, &whole);
    MPI_Group_incl(whole, 1, (int[]){0}, &first);
    MPI_Group_excl(whole, 1, (int[]){0}, &rest);
    MPI_Intercomm_create_from_groups(rank ? rest : first, 0, rank ? first : rest, 0, "between",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &between);
    if (rank)
        MPI_Send(&rank, 1, MPI_INT, 0, 0, between);
    for (int i = 1; rank == 0 && i < size; i++) {
        MPI_Recv(&got, 1, MPI_INT, i - 1, 0, between, MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    MPI_Intercomm_merge(between, rank != 0, &merged);
    use(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&between);
    MPI_Group_free(&rest);
    MPI_Group_free(&first);
    MPI_Group_free(&whole);
}

/* It leaves a communicator, a receive and a window to MPI_Session_finalize. */
static void alone(void)
{
    static int forgotten;
    MPI_Session session = open_session(false);
    MPI_Comm comms[4] = {everyone(session, "first")}, own = MPI_COMM_NULL;
    MPI_Request request;
    MPI_Win window;
    /* From here on, the library numbers rank 0's communicators unlike the others'. */
    if (rank == 0)
        use(own = from_set(session, "mpi://SELF", "own"));
    comms[1] = everyone(session, "second");
    MPI_Comm_dup(comms[1], &comms[2]);
    MPI_Comm_split(comms[0], 0, rank, &comms[3]);
    keep_apart(comms, COUNT_OF(comms));
    use_two_groups(comms[0]);
    for (int i = 0; i < COUNT_OF(comms); i++)
        use(comms[i]);
    MPI_Win_create(&forgotten, sizeof forgotten, 1, MPI_INFO_NULL, comms[0], &window);
    MPI_Irecv(&forgotten, 1, MPI_INT, (rank + 1) % size, 0, comms[0], &request);
    MPI_Request_free(&request);
    for (int i = 1; i < COUNT_OF(comms); i++)
        MPI_Comm_free(&comms[i]);
    if (rank == 0)
        MPI_Comm_free(&own);
    MPI_Session_finalize(&session);
}

static void *work(void *comm)
{
    for (int round = 0; round < ROUNDS; round++)
        pass_round(*(MPI_Comm *)comm, round % 16 ? TINY : EAGER, round);
    return NULL;
}

static void use_in_threads(MPI_Session session)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS] = {everyone(session, "threads")};
    for (int i = 1; i < THREADS; i++)
        MPI_Comm_dup(comms[0], &comms[i]);
    for (int i = 1; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &comms[i]) == 0);
    work(&comms[0]);
    for (int i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

/* The library ends and starts again between them. */
static void again(void)
{
    for (int round = 0; round < 2; round++) {
        MPI_Session session = open_session(true);
        MPI_Comm comm = everyone(session, "again");
        use(comm);
        use_in_threads(session);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
}

/* The session asks for more than MPI_Init did, and outlives MPI_Finalize. */
static void beside(void)
{
    MPI_Request request;
    int got = -1;
    start(MPI_THREAD_SINGLE);
    use(WORLD);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    MPI_Session session = open_session(true);
    use_in_threads(session);
    MPI_Send(&size, 1, MPI_INT, (rank + 1) % size, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(got == size);
    MPI_Comm comms[] = {WORLD, everyone(session, "beside")};
    keep_apart(comms, COUNT_OF(comms));
    MPI_Finalize();
    use(comms[1]);
    MPI_Comm_free(&comms[1]);
    MPI_Session_finalize(&session);
}

static void new_calls(void)
{
    enum { PARTS = 4 };
    MPI_Request request;
    start(MPI_THREAD_SINGLE);
    char *buffer = fill(allocate(PARTS, EAGER), (size_t)PARTS * EAGER, rank);
    MPI_Isendrecv_replace(buffer, PARTS * EAGER, MPI_BYTE, !rank, 0, !rank, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(filled(buffer, (size_t)PARTS * EAGER, !rank));
    if (rank)
        MPI_Precv_init(buffer, PARTS, EAGER, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Psend_init(buffer, PARTS, EAGER, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &request);
    for (int round = 2; round < 6; round++) {
        fill(buffer, (size_t)PARTS * EAGER, rank ? 0 : round);
        MPI_Start(&request);
        for (int part = PARTS; rank == 0 && part-- > 0;)
            MPI_Pready(part, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(filled(buffer, (size_t)PARTS * EAGER, round));
    }
    MPI_Request_free(&request);
    free(buffer);
    MPI_Finalize();
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"alone", alone}, {"again", again}, {"beside", beside}, {"new-calls", new_calls}};
    for (int i = 0; count == 2 && i < COUNT_OF(tests); i++) {
        if (strcmp(tests[i].name, arguments[1]) == 0) {
            tests[i].run();
            return rank == 0 && write(STDOUT_FILENO, "ok\n", 3) != 3;
        }
    }
    return EXIT_FAILURE;
}

#endif
