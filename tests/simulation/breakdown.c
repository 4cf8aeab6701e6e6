/* An endpoint reports its own failure only after that of every operation, however indirect. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/simulation/inside.h"

static int status_of_send = 1;

/* No service thread runs, so the test may reach into the endpoint. */
int start_nothing(weir_endpoint *endpoint) __asm__("__wrap_service_start");
void stop_nothing(weir_endpoint *endpoint) __asm__("__wrap_service_stop");

int start_nothing(weir_endpoint *endpoint)
{
    (void)endpoint;
    return WEIR_OK;
}

void stop_nothing(weir_endpoint *endpoint)
{
    (void)endpoint;
}

static void pack(void *context, size_t offset, void *packed, size_t length)
{
    (void)context, (void)offset;
    memset(packed, 0, length);
}

static int end_send(struct task *task)
{
    struct request *send = CONTAINER_OF(task, struct continuation, task)->request;
    status_of_send = (int)send->status;
    send->status = WEIR_OK;
    request_free(&send->peer->worker->requests, send);
    return 1;
}

/* Callbacks wait for room as a copy. One task ends that, and only the next continues the send. */
static void continued_send_from_a_copy(void **state)
{
    (void)state;
    weir_endpoint *endpoint;
    uint8_t address[WEIR_ADDRESS_SIZE];
    weir_peer self;
    struct continuation continuation = {.task.run = end_send};
    struct weir_buffer buffer = {sizeof buffer, .pack = pack};
    const struct weir_options options = {sizeof options, 0, "transport=shm"};
    assert_int_equal(weir_open(&options, &endpoint), WEIR_OK);
    assert_int_equal(weir_address(endpoint, address), WEIR_OK);
    assert_int_equal(weir_peer_add(endpoint, address, &self), WEIR_OK);
    struct worker *worker = &inside_messenger(endpoint)->worker;
    while (!worker->peers[self]->headers.count)
        assert_true(
            weir_send(endpoint, self, &buffer, 1000, 0, 0, WEIR_DESCRIBED | WEIR_QUIET, NULL) >= 0);
    FOR_EACH_REQUEST (request, &worker->requests)
        if (request->state == REQUEST_STANDING_BY)
            request_continue_with(request, &continuation);
    assert_non_null(continuation.request);

    worker_break(worker, WEIR_EENGINE, "the test has broken it");
    struct weir_completion completion = {.size = sizeof completion};
    int result;
    while ((result = weir_poll(endpoint, &completion, 1)) >= 0)
        continue;
    assert_int_equal(result, WEIR_EENGINE);
    assert_int_equal(status_of_send, WEIR_EENGINE);
    assert_int_equal(weir_close(endpoint), WEIR_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(continued_send_from_a_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
