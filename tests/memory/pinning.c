/*
 * Registration where the kernel really pins, so that a stale region moves stale data. Both sides
 * run as a plain user, under a low `ulimit -l`; the variant is the policy.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/memory/memory.h"
#include "tests/memory/routes.h"
#include "tests/transport/sides.h"

enum { MEMLOCK = 5 * MIB, FORBIDDEN = 2 };

static struct memory_domain *domain;
static struct peer *peer;
static uint64_t transfers;

static void set_up(void)
{
    if (self.variant == FORBIDDEN)
        forbid_userfaultfd();
    CHECK_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){MEMLOCK, MEMLOCK}), 0);
    struct memory_config config = {
        .policy = self.variant == MEMORY_HELPER ? MEMORY_HELPER : MEMORY_CACHE, .helper_core = -1};
    CHECK_EQUAL(memory_open(self.transport, &config, &domain), WEIR_OK);
    peer = pair_up();
}

static struct memory_counters counters(void)
{
    struct memory_counters now;
    memory_read_counters(domain, &now);
    return now;
}

/* Side 0 writes its bytes over those of side 1. */
static void move(void *bytes, size_t length)
{
    const struct transport_region *region;
    unsigned access = self.index ? TRANSPORT_LOCAL_WRITE | TRANSPORT_REMOTE_WRITE : 0;
    CHECK_EQUAL(memory_acquire(domain, bytes, length, access, &region), WEIR_OK);
    MINE->address = (uintptr_t)bytes;
    MINE->key = region->key;
    MEET();
    if (self.index == 0) {
        struct task task = task_for(peer, TRANSPORT_WRITE, region, 0, length);
        task.operation.local = bytes;
        run_task(&task, 0);
    }
    MEET();
    memory_release(domain, region);
}

static void paint_and_move(void *bytes, size_t length)
{
    transfers++;
    paint(bytes, length, self.index == 0 ? transfers : 0);
    move(bytes, length);
    CHECK(painted(bytes, length, transfers));
}

static void never_stale(void)
{
    set_up();
    for (const struct route *route = routes; route->name; route++) {
        void *bytes = route->make();
        paint_and_move(bytes, ROUTE_BYTES);
        uint64_t hits = counters().registration_hits;
        if (self.variant == MEMORY_CACHE) {
            paint_and_move(bytes, ROUTE_BYTES);
            CHECK_EQUAL(counters().registration_hits, hits + route->cacheable);
        }
        route->change(bytes);
        paint_and_move(bytes, ROUTE_BYTES);
    }
    memory_close(domain);
}

/* The buffers touch inaccessible pages at both ends, and the source turns read-only. */
static void not_over_eager(void)
{
    set_up();
    uint8_t *bytes = map_pages(ROUTE_BYTES);
    paint_and_move(bytes + 1, ROUTE_BYTES / 2);
    paint_and_move(bytes + ROUTE_BYTES / 4, ROUTE_BYTES - ROUTE_BYTES / 4);
    bytes = map_pages(ROUTE_BYTES);
    if (self.index == 0) {
        paint(bytes, ROUTE_BYTES, 1);
        CHECK_EQUAL(mprotect(bytes, ROUTE_BYTES, PROT_READ), 0);
    }
    move(bytes, ROUTE_BYTES);
    CHECK(painted(bytes, ROUTE_BYTES, 1));

    /* Pinned for reading while it is still the kernel's shared page of zeros. */
    bytes = map_pages(ROUTE_BYTES);
    move(bytes, ROUTE_BYTES);
    paint_and_move(bytes, ROUTE_BYTES);
    memory_close(domain);
}

/* The child lives on while the parent writes, so any page that they still share is copied. */
static void across_fork(void)
{
    enum { BESIDE = 100, LENGTH = ROUTE_BYTES - BESIDE };
    set_up();
    uint8_t *bytes = map_pages(ROUTE_BYTES);
    paint(bytes, BESIDE, 99);
    paint_and_move(bytes + BESIDE, LENGTH);
    int ends[2], status;
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], &status, 1) != 0 || !painted(bytes, BESIDE, 99) ||
              !painted(bytes + BESIDE, LENGTH, transfers));
    }
    paint_and_move(bytes + BESIDE, LENGTH);
    close(ends[1]);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    paint_and_move(bytes + BESIDE, LENGTH);
    CHECK(painted(bytes, BESIDE, 99));
    memory_close(domain);
}

static uint64_t kernel_count(void)
{
    char text[4096] = "";
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status && fread(text, 1, sizeof text - 1, status) > 0 && fclose(status) == 0);
    return strtoull(strstr(text, "VmPin:") + strlen("VmPin:"), NULL, 10) * KIB;
}

static void four_times_the_limit(void)
{
    const size_t total = 4 * (size_t)MEMLOCK;
    set_up();
    uint64_t queues = kernel_count();
    uint8_t *bytes = map_pages(total);
    const struct transport_region *region;
    CHECK_EQUAL(memory_acquire(domain, bytes, total, 0, &region), WEIR_ELIMIT);
    CHECK(strstr(weir_last_error(), "5120 KiB") && strstr(weir_last_error(), "ulimit -l"));

    MINE->value = memory_piece(domain);
    MEET();
    size_t piece = smaller(MINE->value, OTHER->value);
    for (size_t at = 1; at < total; at += piece) {
        /* The emulated wire is slow, so only the end of each piece moves. */
        size_t length = smaller(piece, total - at), tail = smaller(length, 32 * (size_t)KIB);
        CHECK_EQUAL(memory_acquire(domain, bytes + at, length, ALL_ACCESS, &region), WEIR_OK);
        paint_and_move(bytes + at + length - tail, tail);
        memory_release(domain, region);
        /* They differ only while the helper is at work. */
        WAIT(kernel_count() - queues == counters().registered_bytes);
    }
    CHECK(counters().registered_peak_bytes >= piece);
    CHECK(counters().registered_peak_bytes <= memory_budget(domain));
    memory_close(domain);
    CHECK_EQUAL(kernel_count(), queues);
}

static void makes_room_for_connections(void)
{
    set_up();
    size_t budget = memory_budget(domain);
    const struct transport_region *region;
    CHECK_EQUAL(memory_acquire(domain, map_pages(budget), budget, 0, &region), WEIR_OK);
    memory_release(domain, region);
    CHECK_EQUAL(counters().registered_bytes, budget);
    send_message(connect_to(self.index), 8, 0);
    CHECK(memory_budget(domain) < budget);
    CHECK_EQUAL(counters().registered_bytes, 0);
    memory_close(domain);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"cache_is_never_stale", never_stale, 2, MEMORY_CACHE},
        {"helper_is_never_stale", never_stale, 2, MEMORY_HELPER},
        {"never_stale_without_userfaultfd", never_stale, 2, FORBIDDEN},
        {"not_over_eager", not_over_eager, 2, MEMORY_CACHE},
        {"cache_across_fork", across_fork, 2, MEMORY_CACHE},
        {"helper_across_fork", across_fork, 2, MEMORY_HELPER},
        {"cache_agrees_with_the_kernel", four_times_the_limit, 2, MEMORY_CACHE},
        {"helper_agrees_with_the_kernel", four_times_the_limit, 2, MEMORY_HELPER},
        {"cache_makes_room_for_connections", makes_room_for_connections, 2, MEMORY_CACHE},
        {0},
    };
    return run_scenarios(argc, argv, (const struct scenario *[]){scenarios}, 1);
}
