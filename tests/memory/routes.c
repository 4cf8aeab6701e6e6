#include "tests/memory/routes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/base/base.h"

enum { READ_WRITE = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

static int file;

void *map_alone(size_t length)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, length + 2 * page, PROT_NONE, PRIVATE, -1, 0);
    MUST(pages != MAP_FAILED && mprotect(pages + page, length, READ_WRITE) == 0);
    return pages + page;
}

static void *make_private(void)
{
    return map_alone(ROUTE_BYTES);
}

static void map_over(void *bytes)
{
    MUST(mmap(bytes, ROUTE_BYTES, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0) == bytes);
}

static void unmap(void *bytes)
{
    MUST(munmap(bytes, ROUTE_BYTES) == 0);
    map_over(bytes);
}

static void unmap_raw(void *bytes)
{
    MUST(syscall(SYS_munmap, bytes, ROUTE_BYTES) == 0);
    MUST(syscall(SYS_mmap, bytes, ROUTE_BYTES, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0) ==
         (long)bytes);
}

static void replace_one_page(void *bytes)
{
    char *page = (char *)bytes + ROUTE_BYTES / 2;
    MUST(mmap(page, 1, READ_WRITE, PRIVATE | MAP_FIXED, -1, 0) == page);
}

static void move(void *from, void *to, int flags)
{
    MUST(mremap(from, ROUTE_BYTES, ROUTE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to) == to);
}

static void move_away(void *bytes)
{
    move(bytes, make_private(), 0);
    map_over(bytes);
}

static void move_away_leaving_a_mapping(void *bytes)
{
    move(bytes, make_private(), MREMAP_DONTUNMAP);
}

static void move_onto(void *bytes)
{
    move(make_private(), bytes, 0);
}

static void shrink_and_grow(void *bytes)
{
    MUST(mremap(bytes, ROUTE_BYTES, ROUTE_BYTES / 2, 0) == bytes);
    MUST(mremap(bytes, ROUTE_BYTES / 2, ROUTE_BYTES, 0) == bytes);
}

static void discard(void *bytes)
{
    MUST(madvise(bytes, ROUTE_BYTES, MADV_DONTNEED) == 0);
}

static void discard_raw(void *bytes)
{
    MUST(syscall(SYS_madvise, bytes, ROUTE_BYTES, MADV_DONTNEED) == 0);
}

static void discard_lazily(void *bytes)
{
    MUST(madvise(bytes, ROUTE_BYTES, MADV_FREE) == 0);
}

/* Buried under more changes than the watcher's log holds. */
static void discard_amid_many(void *bytes)
{
    discard(bytes);
    for (int i = 0; i < 1100; i++)
        MUST(madvise((char *)bytes + ROUTE_BYTES, 1, MADV_DONTNEED) == 0);
}

static void *make_with_a_spare_page(void)
{
    return map_alone(ROUTE_BYTES + (size_t)getpagesize());
}

static void *make_at_the_break(void)
{
    uintptr_t end = (uintptr_t)sbrk(0);
    size_t padding = round_up(end, (size_t)getpagesize()) - end;
    char *start = sbrk((intptr_t)(padding + ROUTE_BYTES));
    MUST((intptr_t)start != -1);
    return start + padding;
}

/* If malloc() has moved the break on meanwhile, the memory is no longer its end. */
static void lower_the_break(void *bytes)
{
    char *end = (char *)bytes + ROUTE_BYTES;
    if (sbrk(0) == end)
        MUST(brk(bytes) == 0 && brk(end) == 0);
    else
        discard(bytes);
}

static void *map_file(int flags)
{
    MUST(file >= 0 && ftruncate(file, ROUTE_BYTES) == 0);
    void *bytes = mmap(NULL, ROUTE_BYTES, READ_WRITE, flags, file, 0);
    MUST(bytes != MAP_FAILED);
    return bytes;
}

static void *make_shared_file(void)
{
    file = memfd_create("route", MFD_CLOEXEC);
    return map_file(MAP_SHARED);
}

static void *make_private_file(void)
{
    file = memfd_create("route", MFD_CLOEXEC);
    return map_file(MAP_PRIVATE);
}

static void truncate_file(void *bytes)
{
    MUST(bytes && ftruncate(file, 0) == 0 && ftruncate(file, ROUTE_BYTES) == 0);
}

static void punch_hole(void *bytes)
{
    MUST(bytes && fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, ROUTE_BYTES) == 0);
}

static void *attach_segment(void *address)
{
    int segment = shmget(IPC_PRIVATE, ROUTE_BYTES, 0600);
    void *bytes = shmat(segment, address, 0);
    MUST((intptr_t)bytes != -1 && shmctl(segment, IPC_RMID, NULL) == 0);
    return bytes;
}

static void *make_segment(void)
{
    return attach_segment(NULL);
}

static void swap_segment(void *bytes)
{
    MUST(shmdt(bytes) == 0);
    attach_segment(bytes);
}

/* A userfaultfd that watches the range, or -1. */
static int watch_elsewhere(void *bytes)
{
    int descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register request = {.range = {(uintptr_t)bytes, ROUTE_BYTES},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (descriptor < 0 || (ioctl(descriptor, UFFDIO_API, &api) == 0 &&
                           ioctl(descriptor, UFFDIO_REGISTER, &request) == 0))
        return descriptor;
    close(descriptor);
    return -1;
}

static void *make_watched_by_another(void)
{
    void *bytes = make_private();
    watch_elsewhere(bytes);
    return bytes;
}

const struct route routes[] = {
    {"munmap", make_private, unmap, true},
    {"munmap by raw system call", make_private, unmap_raw, true},
    {"mmap over it", make_private, map_over, true},
    {"mmap over one page", make_private, replace_one_page, true},
    {"mremap away", make_private, move_away, true},
    {"mremap with MREMAP_DONTUNMAP", make_private, move_away_leaving_a_mapping, true},
    {"mremap onto it", make_private, move_onto, true},
    {"mremap smaller and larger", make_private, shrink_and_grow, true},
    {"MADV_DONTNEED", make_private, discard, true},
    {"MADV_DONTNEED by raw system call", make_private, discard_raw, true},
    {"MADV_FREE", make_private, discard_lazily, true},
    {"one change among many", make_with_a_spare_page, discard_amid_many, true},
    {"brk", make_at_the_break, lower_the_break, true},
    {"a truncated shared file", make_shared_file, truncate_file, false},
    {"a truncated private file", make_private_file, truncate_file, false},
    {"a hole punched in a file", make_shared_file, punch_hole, false},
    {"shmdt", make_segment, swap_segment, false},
    {"memory that another userfaultfd watches", make_watched_by_another, discard, false},
    {0},
};

bool userfaultfd_works(void)
{
    int descriptor = watch_elsewhere(make_private());
    return descriptor >= 0 && close(descriptor) == 0;
}

void forbid_userfaultfd(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(filter), filter};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}
