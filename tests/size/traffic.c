/*
 * traffic ROUNDS [hold|busy]: an endpoint sends to itself, in the same pattern every time. A round
 * has 300 receives that match in reverse, 100 unexpected messages, a probe, a claim and a cancel.
 * Then `hold` leaves 7 receives and 5 messages waiting, and `busy` goes on, until the input ends.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

enum { POSTED = 300, UNEXPECTED = 100, LAST_TAG = 9999 };

static weir_endpoint *endpoint;
static weir_peer self;
static char buffer[2048];

static int check(int status)
{
    if (status >= 0)
        return status;
    fprintf(stderr, "traffic: %s\n", weir_last_error());
    exit(EXIT_FAILURE);
}

static void receive_from(weir_peer peer, uint64_t tag, size_t length)
{
    check(weir_receive(endpoint, peer, buffer, length, tag, 0, 0, buffer));
}

static void send_tag(uint64_t tag)
{
    check(weir_send(endpoint, self, "payload", 8, tag, 0, WEIR_QUIET, NULL));
}

static void complete(int count)
{
    struct weir_completion done = {.size = sizeof done};
    while (count)
        count -= check(weir_poll(endpoint, &done, 1));
}

static weir_message await(uint64_t tag, uint32_t flags)
{
    struct weir_completion found = {.size = sizeof found};
    while (!check(weir_probe(endpoint, self, tag, 0, flags, &found)))
        continue;
    return found.message;
}

static void round_of_traffic(void)
{
    for (int tag = 0; tag < POSTED; tag++)
        receive_from(self, tag, sizeof buffer);
    for (int tag = POSTED; tag-- > 0;)
        send_tag(tag);
    complete(POSTED);

    for (int i = 1; i < UNEXPECTED; i++)
        send_tag(1000 + i % 2);
    send_tag(LAST_TAG);
    const weir_message last = await(LAST_TAG, WEIR_CLAIM);
    check(weir_receive_claimed(endpoint, last, buffer, 8, 0, NULL));
    await(1000, 0);
    for (int i = 1; i < UNEXPECTED; i++)
        receive_from(WEIR_ANY_PEER, 1000 + i % 2, 8);
    complete(UNEXPECTED);

    receive_from(self, LAST_TAG, 8);
    check(weir_cancel(endpoint, buffer));
    complete(1);
}

static void linger(const char *how)
{
    const int hold = strcmp(how, "hold") == 0;
    for (int i = 0; hold && i < 12; i++) {
        if (i < 7)
            receive_from(self, 20000, 8);
        else
            send_tag(20000 + i);
    }
    if (hold)
        await(20011, 0);
    puts("ready");
    fflush(stdout);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, hold ? -1 : 1) <= 0)
        if (!hold)
            round_of_traffic();
}

static void print_log(void *context, int level, const char *text)
{
    (void)context, (void)level;
    fprintf(stderr, "%s\n", text);
}

int main(int count, char **words)
{
    char address[WEIR_ADDRESS_SIZE];
    weir_set_log(print_log, NULL);
    check(weir_open(NULL, &endpoint));
    check(weir_address(endpoint, address));
    check(weir_peer_add(endpoint, address, &self));
    for (long rounds = count > 1 ? strtol(words[1], NULL, 10) : 1; rounds > 0; rounds--)
        round_of_traffic();
    if (count > 2)
        linger(words[2]);
    return check(weir_close(endpoint));
}
