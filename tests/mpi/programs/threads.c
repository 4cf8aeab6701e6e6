/*
 * MPI_THREAD_MULTIPLE: threads stream on their own tags, then compete for one stream. With the
 * argument "more", they go on to share requests, types and the attached buffer. Two ranks.
 */
#include "common.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 10, WINDOW = 40, SHARED = 400, TAG_SHARED = 100, LONGEST = 50000 };

static atomic_int deliveries[THREADS * SHARED]; /* read after the join */

static int length_of(int number)
{
    return number % 16 == 0 ? LONGEST : number % 4 == 0 ? INJECTED : TINY;
}

static void complete_all(MPI_Request *requests, int count, int way)
{
    int indices[2 * WINDOW], got;
    for (int done = 0; done < count; done += got) {
        got = 1;
        if (way == 0)
            MPI_Waitall(got = count, requests, MPI_STATUSES_IGNORE);
        else if (way == 1)
            MPI_Wait(&requests[count - 1 - done], MPI_STATUS_IGNORE);
        else if (way == 2)
            MPI_Waitany(count, requests, indices, MPI_STATUS_IGNORE);
        else if (way == 3)
            MPI_Waitsome(count, requests, &got, indices, MPI_STATUSES_IGNORE);
        else
            MPI_Test(&requests[done], &got, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < count; i++)
        CHECK(requests[i] == MPI_REQUEST_NULL);
}

static void exchange_window(int thread, int round)
{
    MPI_Request requests[2 * WINDOW];
    char *in = allocate(WINDOW, LONGEST), *out = allocate(WINDOW, LONGEST);
    int key = (thread * ROUNDS + round) * WINDOW;
    for (int i = 0; i < WINDOW; i++) {
        MPI_Irecv(in + i * LONGEST, LONGEST, MPI_BYTE, i % 2 ? MPI_ANY_SOURCE : 1 - rank, thread,
                  WORLD, &requests[2 * i]);
        MPI_Isend(fill(out + i * LONGEST, length_of(i), key + i), length_of(i), MPI_BYTE, 1 - rank,
                  thread, WORLD, &requests[2 * i + 1]);
    }
    complete_all(requests, 2 * WINDOW, (thread + round) % 5);
    for (int i = 0; i < WINDOW; i++)
        CHECK(filled(in + i * LONGEST, length_of(i), key + i));
    free(in);
    free(out);
}

/* Each message goes to exactly one thread, and each thread sees a sender's in order. */
static void compete(int thread)
{
    int last[THREADS] = {-1, -1, -1, -1};
    for (int i = 0; i < SHARED; i++) {
        int value = thread * SHARED + i;
        if (rank == 1) {
            MPI_Send(&value, 1, MPI_INT, 0, TAG_SHARED, WORLD);
            continue;
        }
        if (i % 2) {
            MPI_Message message;
            MPI_Mprobe(MPI_ANY_SOURCE, TAG_SHARED, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(&value, 1, MPI_INT, 1, TAG_SHARED, WORLD, MPI_STATUS_IGNORE);
        }
        CHECK(value >= 0 && value < THREADS * SHARED && value > last[value / SHARED]);
        last[value / SHARED] = value;
        deliveries[value]++;
    }
}

static void stream(int thread)
{
    for (int round = 0; round < ROUNDS; round++)
        exchange_window(thread, round);
    compete(thread);
}

struct worker {
    pthread_t id;
    int number;
    void (*job)(int thread);
};

static void *work(void *argument)
{
    const struct worker *worker = argument;
    worker->job(worker->number);
    return NULL;
}

static void run_threads(void (*job)(int thread))
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.number = i, .job = job};
        CHECK(pthread_create(&workers[i].id, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].id, NULL);
}

static pthread_barrier_t barrier;
static MPI_Comm own[THREADS];

/* Each thread waits for the receives that its neighbour started, and frees sends under way. */
static void hand_over(int thread)
{
    static MPI_Request requests[THREADS][WINDOW];
    static int in[THREADS][WINDOW], out[THREADS][ROUNDS][WINDOW];
    const int neighbour = (thread + 1) % THREADS;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Status statuses[WINDOW];
        for (int i = 0; i < WINDOW; i++) {
            MPI_Request send;
            out[thread][round][i] = round * WINDOW + i;
            MPI_Irecv(&in[thread][i], 1, MPI_INT, 1 - rank, i, own[thread], &requests[thread][i]);
            MPI_Issend(&out[thread][round][i], 1, MPI_INT, 1 - rank, i, own[thread], &send);
            MPI_Request_free(&send);
        }
        pthread_barrier_wait(&barrier);
        MPI_Waitall(WINDOW, requests[neighbour], statuses);
        for (int i = 0; i < WINDOW; i++)
            CHECK(in[neighbour][i] == round * WINDOW + i && statuses[i].MPI_TAG == i);
        pthread_barrier_wait(&barrier);
    }
}

/* Another thread often completes a persistent request just as its owner starts it again. */
static void restart(int thread)
{
    MPI_Request requests[2];
    int in, out;
    MPI_Recv_init(&in, 1, MPI_INT, 1 - rank, 0, own[thread], &requests[0]);
    (thread % 2 ? MPI_Ssend_init : MPI_Send_init)(&out, 1, MPI_INT, 1 - rank, 0, own[thread],
                                                  &requests[1]);
    for (out = 0; out < SHARED; out++) {
        MPI_Startall(2, requests);
        if (out % 2)
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in == out);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* All threads make the first use of one type at once. */
static void share_types(int thread)
{
    static MPI_Datatype type;
    int out[WINDOW * (ROUNDS + 2)], in[WINDOW];
    for (int i = 0; i < COUNT_OF(out); i++)
        out[i] = i;
    for (int stride = 2; stride < ROUNDS + 2; stride++) {
        if (thread == 0) {
            MPI_Type_vector(WINDOW, 1, stride, MPI_INT, &type);
            MPI_Type_commit(&type);
        }
        pthread_barrier_wait(&barrier);
        MPI_Sendrecv(out, 1, type, 1 - rank, 0, in, WINDOW, MPI_INT, 1 - rank, 0, own[thread],
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < WINDOW; i++)
            CHECK(in[i] == i * stride);
        pthread_barrier_wait(&barrier);
        if (thread == 0)
            MPI_Type_free(&type);
    }
}

/*
 * The attached buffer has room for one message, which is free again once its reply has come. The
 * other threads are blocked, and may be the ones that learn of that.
 */
static void buffer_beside_blocked(int thread)
{
    static char space[LONGEST + MPI_BSEND_OVERHEAD], message[LONGEST];
    if (thread) {
        MPI_Recv(NULL, 0, MPI_BYTE, rank, 0, own[thread], MPI_STATUS_IGNORE);
        return;
    }
    MPI_Buffer_attach(space, sizeof space);
    for (int i = 0; i < 2 * SHARED; i++) {
        if (i % 2 == rank)
            MPI_Bsend(fill(message, TINY, i), LONGEST, MPI_BYTE, 1 - rank, 0, WORLD);
        else
            MPI_Recv(message, LONGEST, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(filled(message, TINY, i));
    }
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    for (int other = 1; other < THREADS; other++)
        MPI_Send(NULL, 0, MPI_BYTE, rank, 0, own[other]);
}

static void exchange_once(int thread)
{
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, thread, NULL, 0, MPI_BYTE, 0, thread, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

/* Whatever a thread has kept for itself comes back when it ends. */
static void come_and_go(void)
{
    long before = 0;
    for (int round = 0; round < 150; round++) {
        run_threads(exchange_once);
        if (round == 10)
            before = status_kib("RssAnon:");
    }
    CHECK(status_kib("RssAnon:") - before < 2048);
}

int main(int count, char **arguments)
{
    start(MPI_THREAD_MULTIPLE);
    CHECK(size == 2);
    run_threads(stream);
    for (int i = 0; rank == 0 && i < THREADS * SHARED; i++)
        CHECK(deliveries[i] == 1);
    if (count < 2 || strcmp(arguments[1], "more") != 0)
        return finish();
    CHECK(pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &own[i]);
    run_threads(hand_over);
    run_threads(restart);
    run_threads(share_types);
    run_threads(buffer_beside_blocked);
    come_and_go();
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&own[i]);
    return finish();
}
