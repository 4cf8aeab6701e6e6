/* Each thread makes, fences and frees windows of its own, and all put into one that they share. */
#include <pthread.h>

#include "common.h"

enum { THREADS = 3, LIVES = 4, ROUNDS = 20 };

static MPI_Win shared;
static MPI_Comm comms[THREADS];
static int cells[THREADS][LIVES * ROUNDS], numbers[LIVES * ROUNDS];

static void *work(void *argument)
{
    const int thread = (int)((MPI_Comm *)argument - comms), peer = 1 - rank;
    for (int life = 0; life < LIVES; life++) {
        int *memory;
        MPI_Win win;
        MPI_Win_allocate(2 * sizeof(int), sizeof(int), MPI_INFO_NULL, comms[thread], &memory, &win);
        MPI_Win_fence(0, win);
        for (int i = life * ROUNDS; i < (life + 1) * ROUNDS; i++) {
            const int value = i * THREADS + thread;
            MPI_Put(&value, 1, MPI_INT, peer, i % 2, 1, MPI_INT, win);
            MPI_Put(&numbers[i], 1, MPI_INT, peer, &cells[thread][i] - cells[0], 1, MPI_INT,
                    shared);
            MPI_Win_fence(0, win);
            CHECK(memory[i % 2] == value);
        }
        MPI_Win_free(&win);
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    start(MPI_THREAD_MULTIPLE);
    for (int i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = i + 1;
    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, WORLD, &shared);
    MPI_Win_fence(0, shared);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &comms[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_fence(0, shared);
    for (int i = 0; i < THREADS; i++)
        CHECK(memcmp(cells[i], numbers, sizeof numbers) == 0);
    MPI_Win_free(&shared);
    return finish();
}
