/* What callers pass: bad arguments, addresses, and structures from a later release. */
#include <string.h>

#include "tests/conformance/suite.h"

#define REFUSED(call, status, words)                                                               \
    (CHECK_EQUAL(call, status),                                                                    \
     CHECK(strstr(weir_last_error(), words), "\"%s\" lacks \"%s\"", weir_last_error(), words))

static void bad_operations(struct rank *rank)
{
    static char buffer[WEIR_INJECT_SIZE + 1];
    weir_endpoint *endpoint = rank->endpoint;
    const weir_peer peer = rank->peers[!rank->index];
    struct weir_completion found = {.size = sizeof found}, small = {.size = sizeof found - 1};
    uint64_t value;

    REFUSED(weir_send(NULL, peer, buffer, 1, 0, 0, 0, NULL), WEIR_EINVAL, "weir_open");
    REFUSED(weir_send(endpoint, 99, buffer, 1, 0, 0, 0, NULL), WEIR_EINVAL, "peer 99");
    REFUSED(weir_send(endpoint, WEIR_ANY_PEER, buffer, 1, 0, 0, 0, NULL), WEIR_EINVAL, "ANY_PEER");
    REFUSED(weir_send(endpoint, peer, NULL, 1, 0, 0, 0, NULL), WEIR_EINVAL, "NULL");
    REFUSED(weir_send(endpoint, peer, buffer, 1, 0, 0, WEIR_CLAIM, NULL), WEIR_EINVAL, "0x10");
    REFUSED(weir_send(endpoint, peer, buffer, 1, 0, 0, 0x8000, NULL), WEIR_EINVAL, "0x8000");
    REFUSED(weir_send(endpoint, peer, buffer, sizeof buffer, 0, 0, WEIR_INJECT, NULL), WEIR_EINVAL,
            "4096");
    REFUSED(weir_send(endpoint, peer, buffer, 1, 0, 0, WEIR_INJECT | WEIR_SYNCHRONOUS, NULL),
            WEIR_EINVAL, "synchronous");
    REFUSED(weir_receive(NULL, peer, buffer, 1, 0, 0, 0, NULL), WEIR_EINVAL, "weir_open");
    REFUSED(weir_receive(endpoint, 99, buffer, 1, 0, 0, 0, NULL), WEIR_EINVAL, "weir_peer_add");
    REFUSED(weir_receive(endpoint, peer, NULL, 1, 0, 0, 0, NULL), WEIR_EINVAL, "NULL");
    REFUSED(weir_receive(endpoint, peer, buffer, 1, 0, 0, WEIR_INJECT, NULL), WEIR_EINVAL, "flags");
    REFUSED(weir_probe(endpoint, peer, 0, 0, 0, NULL), WEIR_EINVAL, "NULL");
    REFUSED(weir_probe(endpoint, peer, 0, 0, 0, &small), WEIR_EINVAL, "sizeof");
    REFUSED(weir_probe(endpoint, 99, 0, 0, 0, &found), WEIR_EINVAL, "peer 99");
    REFUSED(weir_probe(endpoint, peer, 0, 0, WEIR_QUIET, &found), WEIR_EINVAL, "flags");
    REFUSED(weir_receive_claimed(endpoint, 0, buffer, 1, 0, NULL), WEIR_EINVAL, "WEIR_CLAIM");
    REFUSED(weir_receive_claimed(endpoint, UINT64_MAX, buffer, 1, 0, NULL), WEIR_EINVAL, "claimed");
    REFUSED(weir_cancel(endpoint, buffer), WEIR_ENOTFOUND, "context");
    REFUSED(weir_cancel(NULL, buffer), WEIR_EINVAL, "NULL");
    REFUSED(weir_poll(endpoint, &found, -1), WEIR_EINVAL, "-1");
    REFUSED(weir_poll(endpoint, NULL, 1), WEIR_EINVAL, "NULL");
    REFUSED(weir_poll(endpoint, &small, 1), WEIR_EINVAL, "sizeof");
    REFUSED(weir_poll(NULL, &found, 1), WEIR_EINVAL, "NULL");
    REFUSED(weir_hint(NULL, buffer, 1, 0), WEIR_EINVAL, "NULL");
    REFUSED(weir_counter(endpoint, "matched", &value), WEIR_ENOTFOUND, "\"matched\"");
    REFUSED(weir_counter(endpoint, NULL, &value), WEIR_EINVAL, "name");
    REFUSED(weir_counter(endpoint, "matched_host", NULL), WEIR_EINVAL, "value");
    REFUSED(weir_address(endpoint, NULL), WEIR_EINVAL, "64");
    REFUSED(weir_close(NULL), WEIR_EINVAL, "NULL");

    /* None of them has left a trace. */
    CHECK_EQUAL(weir_poll(endpoint, NULL, 0), 0);
    CHECK_EQUAL(progress(rank), 0);
    inject(rank, !rank->index, TINY, 1, 2);
    expect_message(rank, start_receive(rank, ANY_RANK, TINY, 0, ANY_TAG, 0), !rank->index, TINY, 1,
                   2);
}

static void bad_options(struct rank *rank)
{
    (void)rank;
    weir_endpoint *endpoint = NULL;
    struct {
        struct weir_options known;
        uint64_t later;
    } options = {{sizeof options.known - 1, 0, NULL}, 1};
    REFUSED(weir_open(NULL, NULL), WEIR_EINVAL, "endpoint");
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "sizeof");
    options.known.size = sizeof options;
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "upgrade");
    options.later = 0;
    options.known.flags = UINT64_C(1) << 40;
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "upgrade");
    options.known.flags = 0;
    options.known.settings = "postde=4";
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "postde");
    options.known.settings = "posted=many";
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "many");
    options.known.settings = "eager_limit=1GiB";
    REFUSED(weir_open(&options.known, &endpoint), WEIR_EINVAL, "32KiB");
    CHECK_THAT(!endpoint);
    options.known.settings = NULL;
    CHECK_OK(weir_open(&options.known, &endpoint));
    CHECK_OK(weir_close(endpoint));

    for (int status = WEIR_OK; status >= WEIR_EFLAVOR; status--)
        for (int other = status - 1; other >= WEIR_EFLAVOR - 1; other--)
            CHECK_THAT(strcmp(weir_strerror(status), weir_strerror(other)) != 0);
    CHECK_THAT(*weir_strerror(1) && *weir_strerror(INT32_MIN) && strchr(weir_version(), '.'));
}

static void addresses(struct rank *rank)
{
    weir_endpoint *endpoint = rank->endpoint;
    uint8_t address[WEIR_ADDRESS_SIZE + 1] = {[WEIR_ADDRESS_SIZE] = 0x5a};
    weir_peer peer;
    REFUSED(weir_peer_add(endpoint, address, &peer), WEIR_EINVAL, "weir_address");
    REFUSED(weir_peer_add(endpoint, NULL, &peer), WEIR_EINVAL, "address");
    CHECK_OK(weir_address(endpoint, address));
    CHECK_EQUAL(address[WEIR_ADDRESS_SIZE], 0x5a);
    REFUSED(weir_peer_add(endpoint, address, NULL), WEIR_EINVAL, "peer");
    CHECK_OK(weir_peer_add(endpoint, address, &peer));
    CHECK_EQUAL(peer, rank->peers[rank->index]);
    address[0]++;
    REFUSED(weir_peer_add(endpoint, address, &peer), WEIR_EVERSION, "version");
    memset(address + 1, 0xff, WEIR_ADDRESS_SIZE - 1);
    address[0]--;
    REFUSED(weir_peer_add(endpoint, address, &peer), WEIR_EINVAL, "not an address");
}

/* The receiver hears from an endpoint before it has its address, and can answer it. */
static void stranger(struct rank *rank)
{
    weir_endpoint *endpoint;
    uint8_t address[WEIR_ADDRESS_SIZE];
    struct rank alone = *rank;
    CHECK_OK(weir_open(NULL, &endpoint));
    alone.endpoint = endpoint;
    CHECK_OK(weir_address(rank->endpoint, address));
    CHECK_OK(weir_peer_add(endpoint, address, &alone.peers[0]));
    struct operation *send = start_send(&alone, 0, LARGE, 1, 2, 0);
    struct operation *receive = start_receive(rank, ANY_RANK, LARGE, 1, 0, 0);
    const weir_peer heard = finish(rank, receive)->peer;
    expect_sent(&alone, send);
    CHECK_OK(weir_address(endpoint, address));
    CHECK_OK(weir_peer_add(rank->endpoint, address, &rank->peers[1]));
    CHECK_EQUAL(rank->peers[1], heard);
    expect_message(rank, receive, 1, LARGE, 1, 2);
    send_now(rank, 1, TINY, 3, 4);
    receive_now(&alone, 0, TINY, 3, 4);
    rank_close(&alone);
}

static void larger_completions(struct rank *rank)
{
    enum { COUNT = 3 };
    struct {
        struct weir_completion known;
        uint64_t later[3];
    } completions[COUNT + 1];
    memset(completions, 0xff, sizeof completions);
    completions[0].known.size = sizeof completions[0];
    for (uint64_t tag = 0; tag < COUNT; tag++)
        inject(rank, 0, 0, tag, 0);
    await_probe(rank, 0, COUNT - 1, 0, 0);
    CHECK_EQUAL(weir_probe(rank->endpoint, rank->peers[0], 0, 0, 0, &completions[0].known), 1);
    CHECK_EQUAL(completions[0].known.size, sizeof completions[0]);
    CHECK_EQUAL(completions[0].later[0] | completions[0].later[2], 0);

    for (uint64_t tag = 0; tag < COUNT; tag++)
        CHECK_OK(weir_receive(rank->endpoint, rank->peers[0], NULL, 0, tag, 0, 0, NULL));
    for (int done = 0, count; done < COUNT; done += count) {
        completions[done].known.size = sizeof completions[0];
        count = weir_poll(rank->endpoint, &completions[done].known, COUNT - done);
        CHECK_THAT(count >= 0);
    }
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_EQUAL(completions[i].known.size, sizeof completions[0]);
        CHECK_EQUAL(completions[i].known.tag, i);
        CHECK_EQUAL(completions[i].later[0] | completions[i].later[2], 0);
    }
    CHECK_EQUAL(completions[COUNT].known.size, UINT32_MAX);
}

const struct scenario argument_scenarios[] = {
    SCENARIO(bad_operations, 2), SCENARIO(bad_options, 1),        SCENARIO(addresses, 1),
    SCENARIO(stranger, 1),       SCENARIO(larger_completions, 1), {0},
};
