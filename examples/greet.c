/*
 * Two processes swap addresses over a socket. One then sends a greeting, and the other probes for
 * its length and receives it.
 *
 *     cc greet.c $(pkg-config --cflags --libs weir) -o greet && ./greet
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir.h>

enum { GREETING = 7 };

static void die(const char *reason)
{
    fprintf(stderr, "greet: %s\n", reason);
    exit(EXIT_FAILURE);
}

static int check(int status)
{
    if (status < 0)
        die(weir_last_error());
    return status;
}

/* Weir discovers nothing: a launcher, or any other channel, carries the addresses. */
static weir_peer swap_addresses(weir_endpoint *endpoint, int channel)
{
    char mine[WEIR_ADDRESS_SIZE], theirs[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    check(weir_address(endpoint, mine));
    if (write(channel, mine, sizeof mine) != sizeof mine ||
        recv(channel, theirs, sizeof theirs, MSG_WAITALL) != sizeof theirs)
        die("the other process sent no address");
    check(weir_peer_add(endpoint, theirs, &peer));
    return peer;
}

static void wait_for_one(weir_endpoint *endpoint)
{
    struct weir_completion completion = {.size = sizeof completion};
    while (check(weir_poll(endpoint, &completion, 1)) == 0) {
    }
    if (completion.status != WEIR_OK)
        die(completion.reason);
}

static void speak(weir_endpoint *endpoint, weir_peer peer)
{
    static const char text[] = "Hello from across the weir";
    check(weir_send(endpoint, peer, text, sizeof text, GREETING, 0, WEIR_SYNCHRONOUS, NULL));
    wait_for_one(endpoint);
}

static void hear(weir_endpoint *endpoint, weir_peer peer)
{
    struct weir_completion found = {.size = sizeof found};
    while (check(weir_probe(endpoint, peer, GREETING, 0, WEIR_CLAIM, &found)) == 0) {
    }
    char *text = malloc(found.message_length);
    if (!text)
        die("out of memory");
    check(weir_receive_claimed(endpoint, found.message, text, found.message_length, 0, NULL));
    wait_for_one(endpoint);
    printf("%s (%zu bytes)\n", text, found.message_length);
    free(text);
}

int main(void)
{
    int channel[2], status = 0;
    const pid_t child = socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0 ? fork() : -1;
    if (child < 0)
        die("cannot start the second process");
    close(channel[child != 0]);

    /* An endpoint belongs to the process that opened it, so each opens its own after the fork. */
    weir_endpoint *endpoint;
    check(weir_open(NULL, &endpoint));
    (child ? hear : speak)(endpoint, swap_addresses(endpoint, channel[child == 0]));
    check(weir_close(endpoint));
    if (child && (waitpid(child, &status, 0) < 0 || status != 0))
        die("the second process failed");
    return EXIT_SUCCESS;
}
