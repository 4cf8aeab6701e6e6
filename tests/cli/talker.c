/*
 * talker [stay]: an endpoint sends itself 100 messages, and prints its process id. It closes at the
 * end of its input, or with `stay` waits to be killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir.h>

static int check(int status)
{
    if (status >= 0)
        return status;
    fprintf(stderr, "talker: %s\n", weir_last_error());
    exit(EXIT_FAILURE);
}

int main(int count, char **words)
{
    (void)words;
    weir_endpoint *endpoint;
    weir_peer self;
    char address[WEIR_ADDRESS_SIZE], buffer[8];
    check(weir_open(NULL, &endpoint));
    check(weir_address(endpoint, address));
    check(weir_peer_add(endpoint, address, &self));
    for (int i = 0; i < 100; i++) {
        struct weir_completion done = {.size = sizeof done};
        check(weir_receive(endpoint, self, buffer, sizeof buffer, 0, 0, 0, NULL));
        check(weir_send(endpoint, self, "payload", sizeof buffer, 0, 0, WEIR_QUIET, NULL));
        while (!check(weir_poll(endpoint, &done, 1)))
            continue;
    }
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    if (count > 1)
        pause();
    while (getchar() != EOF)
        continue;
    return check(weir_close(endpoint));
}
