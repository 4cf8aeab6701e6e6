/* MPI_THREAD_MULTIPLE: threads stream on their own tags, then compete for one stream. Two ranks. */
#include "common.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 10, WINDOW = 40, SHARED = 400, TAG_SHARED = 100, LONGEST = 50000 };

static atomic_int deliveries[THREADS * SHARED]; /* read after the join */

static int length_of(int number)
{
    return number % 16 == 0 ? LONGEST : number % 4 == 0 ? INJECTED : TINY;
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
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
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

static void *work(void *number)
{
    int thread = *(int *)number;
    for (int round = 0; round < ROUNDS; round++)
        exchange_window(thread, round);
    compete(thread);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    int numbers[THREADS];
    start(MPI_THREAD_MULTIPLE);
    CHECK(size == 2);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK(pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; rank == 0 && i < THREADS * SHARED; i++)
        CHECK(deliveries[i] == 1);
    return finish();
}
