/* Queues far deeper than any engine. Rank 0 receives. */
#include "common.h"

/* Starts `count` sends, tagged by number, then tells rank 0, and waits for them. */
static void send_backlog(int count, int (*length_of)(int number))
{
    MPI_Request *requests = allocate(count, sizeof(MPI_Request));
    void **buffers = allocate(count, sizeof *buffers);
    for (int i = 0; i < count; i++) {
        int length = length_of(i);
        buffers[i] = fill(allocate(length, 1), length, rank * count + i);
        MPI_Isend(buffers[i], length, MPI_BYTE, 0, i, WORLD, &requests[i]);
    }
    send_go(0);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        free(buffers[i]);
    free(buffers);
    free(requests);
}

static int mixed_length(int number)
{
    return number % 50 == 0 ? 70000 : number % 10 == 0 ? EAGER : number % 3 == 0 ? INJECTED : TINY;
}

/* The awaited message comes behind thousands of unreceived ones, which then go in any order. */
static void stuck(void)
{
    enum { COUNT = 3000 };
    if (rank == 1) {
        send_backlog(COUNT, mixed_length);
        return;
    }
    int order[COUNT] = {0};
    for (int i = 0; i < COUNT; i++) {
        int j = below(i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    await_go(1);
    for (int i = 0; i < COUNT; i++)
        receive_filled(1, order[i], mixed_length(order[i]), COUNT + order[i]);
}

static int flood_length(int number)
{
    return 4000 + number % 5000;
}

static long resident_bytes(void)
{
    char text[128] = "";
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtol(strchr(text, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Every other rank floods a receiver that is busy, and then waits for something else. */
static void flood(void)
{
    enum { COUNT = 2000 };
    if (rank > 0) {
        send_backlog(COUNT, flood_length);
        return;
    }
    long before = resident_bytes(), sent = (size - 1L) * COUNT * flood_length(0);
    usleep(100000);
    for (int from = 1; from < size; from++)
        await_go(from);
    CHECK(resident_bytes() - before < sent / 2);
    for (int i = 0; i < COUNT; i++)
        for (int from = 1; from < size; from++)
            receive_filled(from, MPI_ANY_TAG, flood_length(i), from * COUNT + i);
}

/* Exact and wildcard receives, all posted before any send, are filled in order. */
static void many_receives(void)
{
    enum { COUNT = 30000, TAGS = 7 };
    if (rank == 1) {
        await_go(0);
        for (int i = 0; i < COUNT; i++)
            MPI_Send(&i, 1, MPI_INT, 0, i % TAGS, WORLD);
        return;
    }
    MPI_Request *requests = allocate(COUNT, sizeof(MPI_Request));
    int *values = allocate(COUNT, sizeof *values);
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, below(4) ? 1 : MPI_ANY_SOURCE,
                  below(4) ? i % TAGS : MPI_ANY_TAG, WORLD, &requests[i]);
    send_go(1);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == i);
    free(values);
    free(requests);
}

/* Order holds past any 16-bit sequence number, while the protocol keeps changing. */
static void wrap(void)
{
    enum { COUNT = 140000 };
    for (int i = 0; i < COUNT; i++) {
        int length = i % 1021 == 0 ? 40000 : i % 509 == 0 ? EAGER : i % 61 == 0 ? 200 : TINY;
        (rank == 1 ? send_filled : receive_filled)(1 - rank, 5, length, i);
    }
}

/* No synchronous send completes before its own receive is posted. */
static void synchronous(void)
{
    enum { COUNT = 2500, HALF = COUNT / 2 };
    static MPI_Request requests[COUNT];
    static int values[COUNT];
    if (rank == 0) {
        for (int half = 0; half < 2; half++) {
            MPI_Barrier(WORLD);
            await_go(1);
            for (int i = half * HALF; i < (half + 1) * HALF; i++) {
                MPI_Recv(&values[i], 1, MPI_INT, 1, i, WORLD, MPI_STATUS_IGNORE);
                CHECK(values[i] == i);
            }
        }
        return;
    }
    for (int i = 0; i < COUNT; i++) {
        values[i] = i;
        MPI_Issend(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
    }
    for (int half = 0; half < 2; half++) {
        int index, done;
        MPI_Barrier(WORLD);
        usleep(10000);
        MPI_Testany(COUNT - half * HALF, requests + half * HALF, &index, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        send_go(0);
        MPI_Waitall(HALF, requests + half * HALF, MPI_STATUSES_IGNORE);
    }
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"stuck", stuck},
        {"flood", flood},
        {"many-receives", many_receives},
        {"wrap", wrap},
        {"synchronous", synchronous},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
