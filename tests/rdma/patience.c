/* What takes seconds of real time to show, because the card's clock cannot be moved. */
#include <unistd.h>

#include "tests/rdma/rig.h"

/* With default settings. False if the test itself was held up for so long that it shows nothing. */
static bool survive_outage(void)
{
    enum { PAIRS = 2 };
    struct node *near[PAIRS], *far[PAIRS];
    struct task reads[PAIRS];
    rig_config.retry_timeout = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
        rig_config.kind = pair ? RDMA_MLX5 : RDMA_VERBS;
        near[pair] = open_node(1);
        far[pair] = open_node(2);
        join(near[pair], far[pair]);
    }
    const uint64_t began = now_ns();
    assert_true(mlx5_model_event(2, "down"));
    for (int pair = 0; pair < PAIRS; pair++) {
        reads[pair] = task_of(near[pair], far[pair], TRANSPORT_READ, NODE_MEMORY);
        start_task(near[pair], far[pair], &reads[pair]);
        assert_int_equal(try_send(near[pair], far[pair], 8), WEIR_OK);
        assert_int_equal(try_send(far[pair], near[pair], 5000), WEIR_OK);
    }
    for (; now_ns() - began < 5 * SECOND; usleep(1000))
        step();
    const bool stalled = !reads[0].done && !reads[1].done;
    assert_true(mlx5_model_event(2, "up"));
    const bool in_time = now_ns() - began < 6 * SECOND;
    UNTIL(reads[0].done && reads[1].done);
    for (int pair = 0; in_time && pair < PAIRS; pair++) {
        assert_true(stalled);
        assert_int_equal(reads[pair].status, WEIR_OK);
        send_and_receive(near[pair], far[pair], 8);
        send_and_receive(far[pair], near[pair], 8);
        assert_null(far[pair]->transport->failure);
    }
    return in_time;
}

static void an_outage_of_five_seconds_is_survived(void **state)
{
    while (!survive_outage())
        rig_reset(state);
}

static struct node *sleeper;
static const struct contact *sleepers_view;
static uint64_t owed;

static void wake_on_warning(void *context, int level, const char *text)
{
    (void)context;
    if (level != WEIR_LOG_WARNING)
        return;
    assert_mentions(text, "waits for a process");
    assert_int_equal(sleepers_view->received, 1);
    sleeper->asleep = false;
    UNTIL(sleepers_view->received == owed);
}

static void a_close_waits_for_a_stopped_peer_whose_queue_is_full(void **state)
{
    (void)state;
    struct node *closer = open_node(1);
    sleeper = open_node(2);
    join(closer, sleeper);
    sleeper->asleep = true;
    owed = overfill(closer, sleeper);
    sleepers_view = contact_of(sleeper, closer);
    closer->asleep = true;
    weir_set_log(wake_on_warning, NULL);
    close_node(closer);
    assert_int_equal(sleepers_view->received, owed);
    UNTIL(sleepers_view->status);
    assert_int_equal(sleepers_view->status, WEIR_ECLOSED);
}

int run_patience_tests(void)
{
    const struct CMUnitTest patience[] = {
        RIG_TEST(an_outage_of_five_seconds_is_survived),
        RIG_TEST(a_close_waits_for_a_stopped_peer_whose_queue_is_full),
    };
    return cmocka_run_group_tests(patience, NULL, NULL);
}
