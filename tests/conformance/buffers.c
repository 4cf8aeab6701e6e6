/* Awkward memory: remapped, read-only, beside holes, shared with a child, and out of reach. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/suite.h"

static uint8_t *map_at(void *address, size_t length)
{
    void *memory = mmap(address, length, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK_THAT(memory != MAP_FAILED);
    return memory;
}

/* Either rank's half of a message. The sender's buffer holds the pattern already. */
static struct operation *start_in(struct rank *rank, uint8_t *buffer, size_t length, uint64_t data)
{
    struct operation *operation = operation_new(buffer, length, 0);
    CHECK_OK(rank->index == SENDER ? try_send(rank, operation, RECEIVER, 1, data)
                                   : try_receive(rank, operation, SENDER, 1, 0));
    return operation;
}

static void expect_moved(struct rank *rank, struct operation *operation, uint64_t data)
{
    if (rank->index == SENDER)
        expect_sent(rank, operation);
    else
        expect_message(rank, operation, SENDER, operation->length, 1, data);
}

static void move_through(struct rank *rank, uint8_t *buffer, size_t length, uint64_t data)
{
    if (rank->index == SENDER)
        pattern_fill(buffer, length, data);
    expect_moved(rank, start_in(rank, buffer, length, data), data);
}

static void new_pages_at_one_address(struct rank *rank)
{
    enum { LENGTH = 512 * KIB };
    uint8_t *buffer = map_at(NULL, LENGTH);
    for (uint64_t round = 0; round < 9; round++) {
        CHECK_OK(weir_hint(rank->endpoint, buffer, LENGTH, round % 2 ? WEIR_NEVER : 1000));
        if (round % 3 == 0)
            map_at(buffer, LENGTH);
        else if (round % 3 == 1)
            CHECK_OK(madvise(buffer, LENGTH, MADV_DONTNEED));
        else
            map_at(buffer + LENGTH / 2, LENGTH / 4);
        move_through(rank, buffer, LENGTH, round);
    }
    munmap(buffer, LENGTH);
}

/* The buffer touches a read-only page and then a hole; the sender's is read-only itself. */
static void beside_forbidden_pages(struct rank *rank)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), room = round_up(LARGE, page);
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        const size_t length = kinds[i / 2];
        uint8_t *pages = map_at(NULL, room + 2 * page);
        uint8_t *buffer = pages + page + (i % 2 ? room - length : 0);
        CHECK_OK(mprotect(pages, page, PROT_READ));
        CHECK_OK(mprotect(pages + page + room, page, PROT_NONE));
        if (rank->index == SENDER) {
            pattern_fill(buffer, length, i);
            CHECK_OK(mprotect(pages + page, room, PROT_READ));
        }
        expect_moved(rank, start_in(rank, buffer, length, i), i);
        munmap(pages, room + 2 * page);
    }
}

static void be_the_child(struct rank *rank, const uint8_t *before, const uint8_t *after)
{
    pattern_check(before, SMALL, 77);
    pattern_check(after, SMALL, 78);
    CHECK_EQUAL(weir_poll(rank->endpoint, NULL, 0), WEIR_EFORKED);
    CHECK_EQUAL(weir_send(rank->endpoint, 0, NULL, 0, 0, 0, 0, NULL), WEIR_EFORKED);
    CHECK_EQUAL(weir_close(rank->endpoint), WEIR_EFORKED);
    CHECK_OK(weir_open(NULL, &rank->endpoint));
    uint8_t address[WEIR_ADDRESS_SIZE];
    CHECK_OK(weir_address(rank->endpoint, address));
    CHECK_OK(weir_peer_add(rank->endpoint, address, &rank->peers[0]));
    struct operation *send = start_send(rank, 0, LARGE, 1, 2, 0);
    receive_now(rank, 0, LARGE, 1, 2);
    expect_sent(rank, send);
    rank_close(rank);
    exit(EXIT_SUCCESS);
}

/* Each rank in turn forks with an operation under way, and the other then does its half. */
static void fork_beside_a_buffer(struct rank *rank)
{
    uint8_t *before = map_at(NULL, LARGE + 2 * SMALL), *buffer = before + SMALL;
    pattern_fill(before, SMALL, 77);
    pattern_fill(buffer + LARGE, SMALL, 78);
    move_through(rank, buffer, LARGE, 9);
    for (int turn = 0; turn < 2; turn++) {
        if (rank->index == SENDER)
            pattern_fill(buffer, LARGE, (uint64_t)turn);
        if (rank->index != turn)
            meet(rank);
        struct operation *operation = start_in(rank, buffer, LARGE, (uint64_t)turn);
        if (rank->index == turn) {
            const pid_t child = fork();
            if (child == 0)
                be_the_child(rank, before, buffer + LARGE);
            pattern_fill(before, SMALL, 77); /* the write that would part a page from its pin */
            int status;
            CHECK_EQUAL(waitpid(child, &status, 0), child);
            CHECK_OK(status);
            meet(rank);
        }
        expect_moved(rank, operation, (uint64_t)turn);
    }
}

static void larger_than_may_be_pinned(struct rank *rank)
{
    enum { LENGTH = 3 * MIB };
    uint8_t *buffer = map_at(NULL, LENGTH);
    move_through(rank, buffer, LENGTH, 1);
    CHECK_THAT(counter(rank, "registered_peak_bytes") <= MIB);
    CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * KIB, 64 * KIB}));
    move_through(rank, buffer, LENGTH, 2);
    move_through(rank, map_at(NULL, LARGE), LARGE, 3);
}

/* As a container's profile does, for every thread. */
static void forbid_cross_memory_attach(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog program = {COUNT_OF(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0)
        rank_skip("this machine has no seccomp filters");
}

static void stop_being_dumpable(void)
{
    CHECK_OK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0));
}

/* One rank and then the other is refused, each time with transfers under way in both directions. */
static void refuse_in_turn(struct rank *rank, void (*refuse)(void))
{
    enum { COUNT = 6, LENGTH = MIB + 3 };
    const int other = !rank->index;
    struct operation *sends[COUNT], *receives[COUNT];
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            receives[i] = start_receive(rank, other, LENGTH, 1, 0, 0);
            sends[i] = start_send(rank, other, LENGTH >> i, 1, i, 0);
        }
        for (size_t i = 0; i < COUNT; i++) {
            if (i == 1 && round == 1 + rank->index)
                refuse();
            expect_message(rank, receives[i], other, LENGTH >> i, 1, i);
        }
        expect_all_sent(rank, sends, COUNT);
    }
}

static void attach_forbidden_mid_job(struct rank *rank)
{
    refuse_in_turn(rank, forbid_cross_memory_attach);
}

static void not_dumpable_mid_job(struct rank *rank)
{
    refuse_in_turn(rank, stop_being_dumpable);
}

const struct scenario buffer_scenarios[] = {
    SCENARIO(new_pages_at_one_address, 2),
    SCENARIO(beside_forbidden_pages, 2),
    SCENARIO(fork_beside_a_buffer, 2, .flags = PROCESSES_ONLY),
    SCENARIO(larger_than_may_be_pinned, 2, .flags = PROCESSES_ONLY,
             .settings = "registration_limit=1MiB"),
    SCENARIO(attach_forbidden_mid_job, 2, .flags = PROCESSES_ONLY | NOT_OVER_RDMA),
    /* The model needs to attach. */
    SCENARIO(not_dumpable_mid_job, 2, .flags = PROCESSES_ONLY | NOT_ON_MODEL),
    {0},
};
