/* Floods, and what is left of them afterwards. */
#include "common.h"

#include <time.h>

/* Of this thread, so that a loaded machine does not count. */
static double processor_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double least(double a, double b)
{
    return a < b ? a : b;
}

/* Its probes make progress, which takes in whatever the sender is allowed to send. */
static void slow_receiver(void)
{
    enum { MESSAGES = 300000 };
    for (long i = 0, got; i < MESSAGES; i++) {
        if (rank == 1) {
            MPI_Send(&i, 1, MPI_LONG, 0, 0, WORLD);
            continue;
        }
        MPI_Recv(&got, 1, MPI_LONG, 1, 0, WORLD, MPI_STATUS_IGNORE);
        int flag;
        MPI_Iprobe(1, TAG_GO, WORLD, &flag, MPI_STATUS_IGNORE);
        CHECK(got == i && !flag);
        for (const double until = MPI_Wtime() + 5e-6; MPI_Wtime() < until;)
            continue;
    }
}

/* Both send all before either receives: by blocking calls, and then by immediate ones. */
static void mutual_flood(void)
{
    enum { MESSAGES = 12000, LONGEST = 4096 };
    static const int lengths[] = {TINY, 1000, LONGEST};
    static char buffer[LONGEST];
    for (int immediate = 0; immediate < 2; immediate++) {
        for (int i = 0; i < MESSAGES; i++) {
            const int length = lengths[i % COUNT_OF(lengths)];
            MPI_Request request = MPI_REQUEST_NULL;
            fill(buffer, length, i);
            if (immediate)
                MPI_Isend(buffer, length, MPI_BYTE, 1 - rank, 0, WORLD, &request);
            else
                MPI_Send(buffer, length, MPI_BYTE, 1 - rank, 0, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        for (int i = 0; i < MESSAGES; i++)
            receive_filled(1 - rank, 0, lengths[i % COUNT_OF(lengths)], i);
    }
}

/* A reply proves that the message has left the attached buffer, even if it is only probed. */
static void buffered_replies(void)
{
    enum { ROUNDS = 2000, LENGTH = 40000 };
    static char message[LENGTH], room[LENGTH + MPI_BSEND_OVERHEAD];
    void *detached;
    int detached_size;
    if (rank == 1) {
        for (int i = 0; i < ROUNDS; i++) {
            MPI_Recv(message, LENGTH, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            send_go(0);
        }
        return;
    }
    MPI_Buffer_attach(room, sizeof room);
    for (int i = 0; i < ROUNDS; i += 2) {
        MPI_Bsend(message, LENGTH, MPI_BYTE, 1, 0, WORLD);
        MPI_Probe(1, TAG_GO, WORLD, MPI_STATUS_IGNORE);
        MPI_Bsend(message, LENGTH, MPI_BYTE, 1, 0, WORLD);
        await_go(1);
        await_go(1);
    }
    MPI_Buffer_detach(&detached, &detached_size);
}

/* The seconds for each cancel of a receive that has just matched: the best of some rounds. */
static double cancel_matched(void)
{
    double best = 1;
    for (int round = 0; round < 50; round++) {
        MPI_Request request;
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 1, WORLD);
        MPI_Probe(1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 1, WORLD, &request);
        const double start = processor_seconds();
        MPI_Cancel(&request);
        best = least(best, processor_seconds() - start);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return best;
}

/* The same for pending receives, in a random order. */
static double cancel_pending(int count)
{
    double best = 1;
    MPI_Request *requests = allocate(count, sizeof(MPI_Request));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < count; i++) {
            const int other = below(i + 1);
            requests[i] = requests[other];
            MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 2, WORLD, &requests[other]);
        }
        const double start = processor_seconds();
        for (int i = 0; i < count; i++)
            MPI_Cancel(&requests[i]);
        best = least(best, (processor_seconds() - start) / count);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
    free(requests);
    return best;
}

static void burst(void)
{
    enum { RECEIVES = 200000 };
    MPI_Request *requests = allocate(RECEIVES, sizeof(MPI_Request));
    for (int i = 0; i < RECEIVES; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 1 - rank, 3, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 3, WORLD);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    free(requests);
}

/* The factors leave room for cache misses. A search would cost hundreds of times as much. */
static void cancels(void)
{
    const double before = cancel_matched(), few = cancel_pending(100), many = cancel_pending(20000);
    burst();
    const double after = cancel_matched();
    printf("a cancel takes %.2f us among few, %.2f among many; %.2f before a burst, %.2f after\n",
           1e6 * few, 1e6 * many, 1e6 * before, 1e6 * after);
    fflush(stdout);
    CHECK(many < 30 * few && after < 30 * before);
}

static long resident_bytes(void)
{
    char text[128] = "";
    const int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtol(strchr(text, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Only for the PML: on any other route, the MPI library keeps its own requests for ever. */
static void memory_returns(void)
{
    enum { SLACK = 12 << 20 };
    cancel_matched();
    const long before = resident_bytes();
    burst();
    for (int waited = 0; resident_bytes() > before + SLACK; waited++) {
        CHECK(waited < 1500);
        for (int i = 0, flag; i < 1000; i++)
            MPI_Iprobe(1 - rank, 0, WORLD, &flag, MPI_STATUS_IGNORE);
        usleep(10000);
    }
    burst();
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {{"slow-receiver", slow_receiver},
                                        {"mutual-flood", mutual_flood},
                                        {"buffered-replies", buffered_replies},
                                        {"cancels", cancels},
                                        {"memory-returns", memory_returns}};
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
