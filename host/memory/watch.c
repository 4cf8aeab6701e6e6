#include "host/memory/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/base/thread.h"
#include "host/memory/mappings.h"

enum { LOG_SIZE = 1024, BATCH = 16, SETTLE_TRIES = 20, NAP_MICROSECONDS = 10 };

/* All atomics are sequentially consistent. */
static struct {
    _Atomic int descriptor;
    bool tried;
    char obstacle[ERROR_TEXT_SIZE];
    void (*notify)(void);
    _Atomic uint64_t reads;  /* odd from before a read, which frees the thread that made the change,
                                until that change is logged; pairs with watch_settled() */
    _Atomic uint64_t logged; /* publishes the log to watch_next() */
    struct {
        _Atomic uintptr_t start, end;
    } log[LOG_SIZE];
} watch = {.descriptor = -1};

static void log_change(uintptr_t start, uintptr_t end)
{
    uint64_t position = watch.logged;
    watch.log[position % LOG_SIZE].start = start;
    watch.log[position % LOG_SIZE].end = end;
    watch.logged = position + 1;
}

static void log_event(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMAP)
        log_change(event->arg.remap.from, event->arg.remap.from + event->arg.remap.len);
    else
        log_change(event->arg.remove.start, event->arg.remove.end);
}

/*
 * Runs until the process ends. Closing the descriptor would not end the watch while a child still
 * held a copy, and munmap() would then wait for ever.
 */
static void *run_watcher(void *unused)
{
    struct pollfd ready = {.fd = watch.descriptor, .events = POLLIN};
    struct uffd_msg events[BATCH];
    pthread_detach(pthread_self());
    for (;;) {
        /* It may go on failing, as under a lowered `ulimit -n`, and munmap() waits for the read. */
        if (poll(&ready, 1, -1) <= 0)
            usleep(1000);
        else if (ready.revents != POLLIN)
            break;
        watch.reads++;
        ssize_t bytes = read(ready.fd, events, sizeof events);
        for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *events; i++)
            log_event(&events[i]);
        watch.reads++;
        watch.notify();
    }
    /* The application has closed the descriptor. */
    watch.descriptor = -1;
    return unused;
}

static int open_descriptor(void)
{
    int descriptor = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_PAGEFAULT_FLAG_WP};
    if (descriptor < 0 || ioctl(descriptor, UFFDIO_API, &api) == 0)
        return descriptor;
    close(descriptor);
    errno = EOPNOTSUPP;
    return -1;
}

void watch_start(void (*notify)(void))
{
    if (watch.tried)
        return;
    watch.notify = notify;
    watch.descriptor = open_descriptor();
    pthread_t thread;
    const char *obstacle = NULL;
    if (watch.descriptor < 0)
        obstacle = strerror(errno);
    else if (thread_start(&thread, "weir-watch", run_watcher, NULL) != WEIR_OK)
        obstacle = weir_last_error();
    if (obstacle) {
        watch_reset();
        snprintf(watch.obstacle, sizeof watch.obstacle, "%s", obstacle);
    }
    watch.tried = true;
}

const char *watch_obstacle(void)
{
    return *watch.obstacle ? watch.obstacle : NULL;
}

void watch_reset(void)
{
    *watch.obstacle = '\0';
    if (watch.descriptor >= 0)
        close(watch.descriptor);
    watch.descriptor = -1;
    watch.tried = false;
    watch.reads = 0;
    watch.logged = 0;
}

/*
 * Only private anonymous memory will do: a file, even in memory, can lose its pages to a truncation
 * that raises no event. Whole mappings are watched, because watching a part would split one, and
 * the application's mremap() of it would then fail. No page is ever protected.
 */
bool watch_range(uintptr_t start, uintptr_t end, bool *writable)
{
    struct mapping whole;
    if (watch.descriptor < 0 || !mappings_around(start, end, &whole) || !whole.anonymous)
        return false;
    *writable = whole.writable;
    struct uffdio_register request = {.range = {whole.start, whole.end - whole.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(watch.descriptor, UFFDIO_REGISTER, &request) == 0;
}

/*
 * The kernel reports an unmapping only afterwards, so another thread can be given the same address
 * before the watcher hears of it. From before the change until its event is read, though, the
 * kernel answers this empty request with EAGAIN instead of EINVAL.
 */
static int probe(void)
{
    struct uffdio_writeprotect nothing = {0};
    return ioctl(watch.descriptor, UFFDIO_WRITEPROTECT, &nothing) == 0 ? 0 : errno;
}

bool watch_settled(void)
{
    if (watch.descriptor < 0)
        return false;
    int answer = probe();
    for (int tries = 0; answer == EAGAIN && tries < SETTLE_TRIES; tries++) {
        usleep(NAP_MICROSECONDS);
        answer = probe();
    }
    if (answer != EINVAL)
        return false;
    uint64_t reads = watch.reads;
    while (reads % 2 && watch.reads == reads)
        usleep(NAP_MICROSECONDS);
    return true;
}

uint64_t watch_logged(void)
{
    return watch.logged;
}

struct change watch_next(uint64_t *position)
{
    struct change change = {watch.log[*position % LOG_SIZE].start,
                            watch.log[*position % LOG_SIZE].end};
    uint64_t logged = watch.logged;
    if (logged - (*position)++ < LOG_SIZE)
        return change;
    *position = logged;
    return (struct change){0, UINTPTR_MAX};
}
