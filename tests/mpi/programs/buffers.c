/* Awkward memory. Rank 0 receives. */
#include "common.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static const int LENGTHS[] = {TINY, INJECTED, EAGER, LARGE};

static char *map(void *address, size_t length)
{
    char *pages = mmap(address, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* Rank 1's buffer must already hold the pattern. */
static void transfer(char *buffer, int length, int key)
{
    if (rank == 1)
        MPI_Send(buffer, length, MPI_BYTE, 0, 0, WORLD);
    else
        MPI_Recv(buffer, length, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(filled(buffer, length, key));
}

static void fill_and_transfer(char *buffer, int length, int key)
{
    transfer(fill(buffer, length, rank == 1 ? key : ~key), length, key);
}

static void truncate_one(int length, int room, bool posted_early)
{
    if (rank == 1) {
        if (posted_early)
            await_go(0);
        send_filled(0, 1, length, 1);
        send_filled(0, 1, length, 2);
        return;
    }
    MPI_Request request;
    int class;
    char *buffer = allocate(length, 1);
    fill(buffer + room, length - room, 3);
    if (!posted_early)
        MPI_Probe(1, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(buffer, room, MPI_BYTE, 1, 1, WORLD, &request);
    if (posted_early)
        send_go(1);
    MPI_Error_class(MPI_Wait(&request, MPI_STATUS_IGNORE), &class);
    CHECK(class == MPI_ERR_TRUNCATE && filled(buffer + room, length - room, 3));
    receive_filled(1, 1, length, 2);
    free(buffer);
}

static void truncation(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        for (int early = 0; early < 2; early++) {
            truncate_one(LENGTHS[i], 1, early);
            truncate_one(LENGTHS[i], LENGTHS[i] - 1, early);
        }
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The same address gets new pages between transfers, by each of the usual ways. */
static void stale(void)
{
    char *buffer = map(NULL, LARGE);
    for (int round = 0; round < 12; round++) {
        fill_and_transfer(buffer, LARGE, round);
        if (round % 3 == 0) {
            map(buffer, LARGE);
        } else if (round % 3 == 1) {
            CHECK(madvise(buffer, LARGE, MADV_DONTNEED) == 0);
        } else {
            int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
            CHECK(mremap(map(NULL, LARGE), LARGE, LARGE, flags, buffer) == buffer);
        }
    }
    munmap(buffer, LARGE);
}

/* Buffers that touch a forbidden page at either end, and send buffers that are read-only. */
static void guarded(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = map(NULL, LARGE + 2 * page), *inside = pages + page;
    CHECK(mprotect(pages, page, PROT_NONE) == 0);
    for (int i = 0; i < 4 * COUNT_OF(LENGTHS); i++) {
        int length = LENGTHS[i / 4] - 1;
        char *buffer = i & 1 ? inside : inside + LARGE - length;
        CHECK(mprotect(inside + LARGE, page, i & 2 ? PROT_READ : PROT_NONE) == 0);
        CHECK(mprotect(inside, LARGE, PROT_READ | PROT_WRITE) == 0);
        fill(buffer, length, rank == 1 ? i : ~i);
        CHECK(rank == 0 || mprotect(inside, LARGE, PROT_READ) == 0);
        transfer(buffer, length, i);
    }
    munmap(pages, LARGE + 2 * page);
}

/* A child reads memory that shares pages with a buffer in use, and the parent goes on. */
static void forked(void)
{
    enum { BESIDE = 100 };
    MPI_Request request;
    char *before = map(NULL, LARGE + 2 * BESIDE), *buffer = before + BESIDE;
    fill(before, BESIDE, 1);
    fill(buffer + LARGE, BESIDE, 2);
    fill_and_transfer(buffer, LARGE, 3);
    if (rank == 1)
        MPI_Isend(fill(buffer, LARGE, 4), LARGE, MPI_BYTE, 0, 0, WORLD, &request);
    else
        MPI_Irecv(buffer, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
    pid_t child = fork();
    if (child == 0) {
        usleep(20000);
        _exit(!(filled(before, BESIDE, 1) && filled(buffer + LARGE, BESIDE, 2)));
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(filled(buffer, LARGE, 4));
    fill(before, BESIDE, 5);
    fill_and_transfer(buffer, LARGE, 6);
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    fill_and_transfer(buffer, LARGE, 7);
    munmap(before, LARGE + 2 * BESIDE);
}

/* Two ranks that wait may never try a single copy. A receiver that goes away does. */
static void transfer_unhurried(char *buffer, int length, int key)
{
    MPI_Request request;
    fill(buffer, length, rank == 1 ? key : ~key);
    if (rank == 1) {
        MPI_Send(buffer, length, MPI_BYTE, 0, 0, WORLD);
        return;
    }
    MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(buffer, length, MPI_BYTE, 1, 0, WORLD, &request);
    usleep(100);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(filled(buffer, length, key));
}

/* The ranks stop being dumpable one after the other, so the kernel refuses mid-job. */
static void undumpable(void)
{
    char *buffer = map(NULL, LARGE);
    for (int step = 0; step < 3; step++) {
        for (int i = 0; i < 3; i++)
            fill_and_transfer(buffer, LARGE, 3 * step + i);
        for (int i = 0; i < 4; i++)
            transfer_unhurried(buffer, LARGE, 10 + 4 * step + i);
        if (rank == step)
            CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
        MPI_Barrier(WORLD);
    }
    munmap(buffer, LARGE);
}

/* Root may attach to any process. Threads inherit this, so it precedes MPI_Init(). */
static void become_plain_user(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"truncation", truncation}, {"stale", stale},           {"guarded", guarded},
        {"fork", forked},           {"undumpable", undumpable},
    };
    if (count > 1 && strcmp(arguments[1], "undumpable") == 0)
        become_plain_user();
    return run_named(tests, COUNT_OF(tests), arguments);
}
