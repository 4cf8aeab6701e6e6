/* What the MPI test programs share. Each prints "ok" at its end, or names what broke and aborts. */
#ifndef WEIR_TESTS_MPI_COMMON_H
#define WEIR_TESTS_MPI_COMMON_H

#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* A size for each way in which a payload travels. */
enum { TINY = 8, INJECTED = 3000, EAGER = 20000, LARGE = 1 << 20 };
enum { TAG_GO = 32000, PATIENCE_MS = 60000 };

static int rank, size;
static unsigned seed;

static inline _Noreturn void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: FAILED on rank %d: %s\n", file, line, rank, condition);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static inline bool over_libfabric(void)
{
    const char *provider = getenv("FI_PROVIDER");
    return provider && strcmp(provider, "weir") == 0;
}

static inline void *allocate(size_t count, size_t each)
{
    void *memory = calloc(count + 1, each);
    CHECK(memory);
    return memory;
}

static inline int below(int bound)
{
    return (rand_r(&seed) >> 4) % bound;
}

static inline unsigned char pattern(int key, size_t i)
{
    return (unsigned char)(((uint32_t)key * 2654435761u + (uint32_t)i * 40503u) >> 13);
}

static inline void *fill(void *buffer, size_t length, int key)
{
    for (size_t i = 0; i < length; i++)
        ((unsigned char *)buffer)[i] = pattern(key, i);
    return buffer;
}

static inline bool filled(const void *buffer, size_t length, int key)
{
    for (size_t i = 0; i < length; i++)
        if (((const unsigned char *)buffer)[i] != pattern(key, i))
            return false;
    return true;
}

static inline int bytes_in(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    return count;
}

static inline void send_filled(int to, int tag, int length, int key)
{
    void *buffer = fill(allocate(length, 1), length, key);
    MPI_Send(buffer, length, MPI_BYTE, to, tag, WORLD);
    free(buffer);
}

static inline void receive_filled(int from, int tag, int length, int key)
{
    MPI_Status status;
    void *buffer = allocate(length, 1);
    MPI_Recv(buffer, length + 1, MPI_BYTE, from, tag, WORLD, &status);
    CHECK(bytes_in(&status) == length && filled(buffer, length, key));
    free(buffer);
}

static inline void send_go(int to)
{
    MPI_Send(NULL, 0, MPI_BYTE, to, TAG_GO, WORLD);
}

static inline void await_go(int from)
{
    MPI_Recv(NULL, 0, MPI_BYTE, from, TAG_GO, WORLD, MPI_STATUS_IGNORE);
}

/* Flags are files in the working directory: ranks signal by them without any call into MPI. */
static inline void raise_flag(const char *name)
{
    CHECK(close(creat(name, 0600)) == 0);
}

static inline bool await_flag(const char *name, int milliseconds)
{
    for (; access(name, F_OK) != 0; usleep(1000))
        if (milliseconds-- == 0)
            return false;
    return true;
}

/* A line of /proc/self/status, such as "VmRSS:". */
static inline long status_kib(const char *field)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtol(line + strlen(field), NULL, 10);
    CHECK(fclose(file) == 0 && kib >= 0);
    return kib;
}

static inline void start(int threading)
{
    int provided;
    MPI_Init_thread(NULL, NULL, threading, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided >= threading);
    const char *given = getenv("TEST_SEED");
    seed = (unsigned)rank + (given ? (unsigned)strtoul(given, NULL, 10) : 1);
}

/* Open MPI's own way to a spawned rank is TCP, and a test's host may have only loopback. */
static inline void allow_loopback(void)
{
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", false);
}

static inline int finish(void)
{
    MPI_Finalize();
    /* One write, so that it cannot interleave with another process's. */
    return rank == 0 && write(STDOUT_FILENO, "ok\n", 3) != 3;
}

struct test {
    const char *name;
    void (*run)(void);
};

/* Runs the tests that the arguments name, in their order. */
static inline int run_named(const struct test *tests, int count, char **arguments)
{
#ifdef THREADED
    start(MPI_THREAD_MULTIPLE);
#else
    start(MPI_THREAD_SINGLE);
#endif
    CHECK(size >= 2 && arguments[1]);
    for (char **name = arguments + 1; *name; name++) {
        int i = 0;
        while (i < count && strcmp(tests[i].name, *name) != 0)
            i++;
        CHECK(i < count);
        tests[i].run();
        if (name[1])
            MPI_Barrier(WORLD);
    }
    return finish();
}

#endif
