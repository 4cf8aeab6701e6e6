/*
 * CMakeLists.txt reads the names to wrap from this file. Calls that only give something back (free,
 * close, munmap, shmdt) cannot fail on what the library holds, and are left alone. So is shmctl,
 * which fails only for a segment that is gone: kills.c covers that.
 */
#include "tests/core/sabotage.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

static struct sabotage *_Atomic current; /* seq_cst; publishes the plan to the service thread */
static _Thread_local bool in_harness;

void sabotage_set(struct sabotage *plan)
{
    current = plan;
}

static bool fails(const char *name, int error)
{
    struct sabotage *plan = current;
    if (!plan || in_harness)
        return false;
    const long number = ++plan->calls;
    if (number < plan->first || number >= plan->first + plan->count)
        return false;
    if (number == plan->first)
        plan->victim = name;
    errno = error;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, performance-no-int-to-ptr) */
#define WRAP(name, type, failure, error, parameters, arguments)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(#name, error) ? failure : __real_##name arguments;                            \
    }

#define VECTORS                                                                                    \
    (pid_t pid, const struct iovec *local, unsigned long count, const struct iovec *remote,        \
     unsigned long remote_count, unsigned long flags)

/* clang-format off */
WRAP(malloc, void *, NULL, ENOMEM, (size_t size), (size))
WRAP(calloc, void *, NULL, ENOMEM, (size_t count, size_t size), (count, size))
WRAP(realloc, void *, NULL, ENOMEM, (void *old, size_t size), (old, size))
WRAP(aligned_alloc, void *, NULL, ENOMEM, (size_t unit, size_t size), (unit, size))
WRAP(strdup, char *, NULL, ENOMEM, (const char *text), (text))
WRAP(strndup, char *, NULL, ENOMEM, (const char *text, size_t size), (text, size))
WRAP(fopen, FILE *, NULL, EMFILE, (const char *path, const char *mode), (path, mode))
WRAP(open_memstream, FILE *, NULL, ENOMEM, (char **text, size_t *size), (text, size))
WRAP(dlopen, void *, NULL, ENOMEM, (const char *path, int flags), (path, flags))
WRAP(mmap, void *, MAP_FAILED, ENOMEM, (void *at, size_t size, int access, int flags, int fd, off_t offset), (at, size, access, flags, fd, offset))
WRAP(madvise, int, -1, EAGAIN, (void *at, size_t size, int advice), (at, size, advice))
WRAP(shmget, int, -1, ENOSPC, (key_t key, size_t size, int flags), (key, size, flags))
WRAP(shmat, void *, (void *)-1, ENOMEM, (int id, const void *at, int flags), (id, at, flags))
WRAP(open, int, -1, EMFILE, (const char *path, int flags, mode_t mode), (path, flags, mode))
WRAP(read, ssize_t, -1, EIO, (int fd, void *bytes, size_t size), (fd, bytes, size))
WRAP(stat, int, -1, ENOMEM, (const char *path, struct stat *facts), (path, facts))
WRAP(access, int, -1, ENOMEM, (const char *path, int mode), (path, mode))
WRAP(mkdir, int, -1, ENOSPC, (const char *path, mode_t mode), (path, mode))
WRAP(ftruncate, int, -1, ENOSPC, (int fd, off_t size), (fd, size))
WRAP(socket, int, -1, EMFILE, (int domain, int type, int protocol), (domain, type, protocol))
WRAP(bind, int, -1, ENOMEM, (int fd, const void *name, socklen_t size), (fd, name, size))
WRAP(sendto, ssize_t, -1, ENOBUFS, (int fd, const void *bytes, size_t count, int flags, const void *name, socklen_t size), (fd, bytes, count, flags, name, size))
WRAP(recv, ssize_t, -1, ENOMEM, (int fd, void *bytes, size_t count, int flags), (fd, bytes, count, flags))
WRAP(poll, int, -1, ENOMEM, (struct pollfd *fds, nfds_t count, int timeout), (fds, count, timeout))
WRAP(eventfd, int, -1, EMFILE, (unsigned value, int flags), (value, flags))
WRAP(epoll_create1, int, -1, EMFILE, (int flags), (flags))
WRAP(epoll_ctl, int, -1, ENOMEM, (int epoll, int action, int fd, void *event), (epoll, action, fd, event))
WRAP(timerfd_create, int, -1, EMFILE, (int clock, int flags), (clock, flags))
WRAP(getrandom, ssize_t, -1, ENOSYS, (void *bytes, size_t count, unsigned flags), (bytes, count, flags))
WRAP(gethostname, int, -1, ENAMETOOLONG, (char *name, size_t size), (name, size))
WRAP(syscall, long, -1, ENOMEM, (long number, long a, long b, long c, long d, long e, long f), (number, a, b, c, d, e, f))
WRAP(pthread_create, int, EAGAIN, EAGAIN, (pthread_t *thread, const void *attributes, void *(*run)(void *), void *argument), (thread, attributes, run, argument))
WRAP(process_vm_readv, ssize_t, -1, ENOMEM, VECTORS, (pid, local, count, remote, remote_count, flags))
WRAP(process_vm_writev, ssize_t, -1, ENOMEM, VECTORS, (pid, local, count, remote, remote_count, flags))
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses, performance-no-int-to-ptr) */

int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = fails("asprintf", ENOMEM) ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return length;
}

/* The test's own memory does not count. */
void *__real_allocate(size_t count, size_t size);
void *__wrap_allocate(size_t count, size_t size)
{
    in_harness = true;
    void *memory = __real_allocate(count, size);
    in_harness = false;
    return memory;
}
