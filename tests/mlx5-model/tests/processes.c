/* The card between processes: asleep, stopped, dead, watched, or all sending at once. */
#include "card.h"

#include "tests/support/seed.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct sleeper connect_to_sleeper(void)
{
    end_open(&near, 1);
    near.attributes.timeout = 10;
    end_create(&near, IBV_QPT_RC);
    struct sleeper sleeper = sleeper_start(-1);
    end_connect(&near, sleeper.address);
    fill(near.buffer, BUFFER_BYTES);
    return sleeper;
}

static void data_lands_in_a_stopped_process_while_the_sender_sleeps(STATE)
{
    struct sleeper sleeper = connect_to_sleeper();
    kill(sleeper.pid, SIGSTOP);
    assert_int_equal(waitpid(sleeper.pid, NULL, WUNTRACED), sleeper.pid);
    post(&near, IBV_WR_SEND, BUFFER_BYTES);
    AWAIT(!memcmp(sleeper.buffer, near.buffer, BUFFER_BYTES));
    expect(&near, IBV_WC_SUCCESS);
    sleeper_kill(&sleeper);
}

static void a_killed_peer_is_silent_and_leaves_nothing(STATE)
{
    struct sleeper sleeper = connect_to_sleeper();
    post(&near, IBV_WR_SEND, 8);
    expect(&near, IBV_WC_SUCCESS);
    post(&near, IBV_WR_SEND, 8); /* waits for a receive, for ever */
    expect_nothing(&near);
    sleeper_kill(&sleeper);
    expect(&near, IBV_WC_RETRY_EXC_ERR);
    close_ends(NULL);
    AWAIT(!mlx5_model_count("pinned_bytes") && !mlx5_model_count("queue_pairs"));
}

static void unmapped_registered_memory_is_a_violation(STATE)
{
    connect_ends(IBV_QPT_RC);
    int64_t violations = mlx5_model_count("violations");
    assert_int_equal(mprotect(far.buffer, 4096, PROT_NONE), 0);
    post(&near, IBV_WR_RDMA_WRITE, 8);
    expect(&near, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(mlx5_model_count("violations"), violations + 1);
}

static void a_watch_on_the_memory_sees_nothing(STATE)
{
    int watch = (int)syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    connect_ends(IBV_QPT_RC);
    assert_int_equal(madvise(far.buffer, BUFFER_BYTES, MADV_DONTNEED), 0);
    struct uffdio_register range = {{far.own.buffer, BUFFER_BYTES}, UFFDIO_REGISTER_MODE_WP, 0};
    if (watch < 0 || ioctl(watch, UFFDIO_API, &api) || ioctl(watch, UFFDIO_REGISTER, &range)) {
        print_message("LIMIT: userfaultfd is unavailable\n");
        skip();
    }
    struct ibv_mr *again = ibv_reg_mr(far.domain, far.buffer, 4096, ALL_ACCESS);
    fill(near.buffer, BUFFER_BYTES);
    post(&near, IBV_WR_RDMA_WRITE, BUFFER_BYTES);
    struct ibv_wc completion;
    AWAIT(ibv_poll_cq(near.queue, 1, &completion));
    int events = poll(&(struct pollfd){watch, POLLIN, 0}, 1, 0);
    close(watch);
    assert_int_equal(events, 0);
    assert_int_equal(ibv_dereg_mr(again), 0);
    assert_memory_equal(far.buffer, near.buffer, BUFFER_BYTES);
}

/* Enough to share every register, and to wrap the 16-bit counters of the busiest pair. */
enum { STREAMS = 40, THREADS = 2, MESSAGES = 120000, SLOT_BYTES = 256 };

static struct stream {
    struct end sender, receiver;
    uint32_t sent, received;
    _Atomic uint32_t completed; /* pairs the poller's increment with the sending thread's check */
} streams[STREAMS];

static void *send_numbers(void *first)
{
    uint64_t random = test_seed() + (uintptr_t)((struct stream *)first - streams);
    for (int i = 0; i < MESSAGES / THREADS; i++) {
        uint64_t other = random_below(&random, STREAMS / THREADS);
        struct stream *stream = (struct stream *)first + (random_below(&random, 4) ? 0 : other);
        while (stream->sent - stream->completed == DEPTH / 2)
            sched_yield();
        uint32_t words[50] = {stream->sent++};
        struct ibv_sge local = {(uintptr_t)words, 4 + (uint32_t)random_below(&random, 197), 0};
        struct ibv_send_wr *bad,
            request = request_to_peer(&stream->sender, IBV_WR_SEND_WITH_IMM, &local);
        request.send_flags |= IBV_SEND_INLINE;
        request.wr_id = request.imm_data = (uint32_t)(stream - streams);
        if (ibv_post_send(stream->sender.pair, &request, &bad))
            abort();
    }
    return NULL;
}

static void post_slot(uint64_t slot)
{
    struct ibv_sge buffer = piece(&far, slot * SLOT_BYTES, SLOT_BYTES);
    post_scatter(&far, slot, &buffer, 1);
}

static void open_streams(void)
{
    open_ends();
    assert_int_equal(ibv_destroy_cq(near.queue), 0);
    near.queue = ibv_create_cq(near.context, STREAMS * DEPTH, NULL, NULL, 0);
    far.attributes.min_rnr_timer = 1;
    end_share_receives(&far);
    for (uint64_t slot = 0; slot < DEPTH; slot++)
        post_slot(slot);
    for (struct stream *stream = streams; stream < streams + STREAMS; stream++) {
        stream->sender = near;
        stream->receiver = far;
        end_create(&stream->sender, IBV_QPT_RC);
        end_create(&stream->receiver, IBV_QPT_RC);
        end_connect(&stream->sender, stream->receiver.own);
        end_connect(&stream->receiver, stream->sender.own);
    }
}

static int poll_streams(void)
{
    struct ibv_wc done;
    int polled = 0;
    for (; ibv_poll_cq(near.queue, 1, &done); polled++) {
        assert_int_equal(done.status, IBV_WC_SUCCESS);
        streams[done.wr_id].completed++;
    }
    for (; ibv_poll_cq(far.queue, 1, &done); polled++) {
        assert_int_equal(done.status, IBV_WC_SUCCESS);
        assert_int_equal(*(uint32_t *)(far.buffer + done.wr_id * SLOT_BYTES),
                         streams[done.imm_data].received++);
        post_slot(done.wr_id);
    }
    return polled;
}

static void racing_doorbells_lose_nothing(STATE)
{
    pthread_t threads[THREADS];
    int64_t violations = mlx5_model_count("violations");
    open_streams();
    test_seed();
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, send_numbers, &streams[i * STREAMS / THREADS]);
    for (int left = 2 * MESSAGES, polled; left; left -= polled)
        AWAIT((polled = poll_streams()) != 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < STREAMS; i++)
        assert_int_equal(
            ibv_destroy_qp(streams[i].sender.pair) | ibv_destroy_qp(streams[i].receiver.pair), 0);
    assert_int_equal(mlx5_model_count("violations"), violations);
}

int run_process_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(data_lands_in_a_stopped_process_while_the_sender_sleeps),
        TEST(a_killed_peer_is_silent_and_leaves_nothing),
        TEST(unmapped_registered_memory_is_a_violation),
        TEST(a_watch_on_the_memory_sees_nothing),
        TEST(racing_doorbells_lose_nothing),
    };
    return cmocka_run_group_tests_name("processes", tests, NULL, NULL);
}
