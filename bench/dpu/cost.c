/*
 * dpu-cost WINDOW: the calls that a host makes for 8-byte messages to itself, for callgrind to
 * count. It posts WINDOW receives, sends as many messages, and polls them. It waits for a daemon
 * outside those calls, so that no empty poll counts. Prints the number of messages.
 */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"

enum { MOST_WINDOW = 32, LEAST_MESSAGES = 1024, LEAST_ROUNDS = 128, WARM_ROUNDS = 8 };

static weir_endpoint *endpoint;
static weir_peer self;
static uint64_t words[MOST_WINDOW], window, messages;
static struct weir_completion completions[MOST_WINDOW];

static void check(int status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "dpu-cost: %s: %s\n", weir_strerror(status), weir_last_error());
    exit(EXIT_FAILURE);
}

/* A count from the daemon's state. WEIR_DPU names an abstract socket. */
static uint64_t ask(const char *place, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char text[2048] = "";
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", place + 1);
    const int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    const socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(place));
    if (connect(caller, (struct sockaddr *)&address, length) ||
        recv(caller, text, sizeof text - 1, MSG_WAITALL) <= 0 || !strstr(text, name))
        check(WEIR_EPEER);
    close(caller);
    return strtoull(strstr(text, name) + strlen(name), NULL, 10);
}

static void await_matches(void)
{
    const char *place = getenv("WEIR_DPU");
    while (place && ask(place, "\nmatched ") < messages)
        usleep(100);
    if (getenv("MLX5_MODEL_XRC")) /* the model of the card is a process too */
        usleep(2000);
}

static inline void receive_all(void)
{
    for (uint64_t tag = 0; tag < window; tag++)
        check(weir_receive(endpoint, self, &words[tag], sizeof *words, tag, 0, 0, NULL));
}

static inline void send_all(void)
{
    for (uint64_t tag = 0; tag < window; tag++, messages++)
        check(weir_send(endpoint, self, &messages, sizeof messages, tag, 0, WEIR_INJECT, NULL));
}

static inline void poll_all(void)
{
    for (uint64_t done = 0; done < window;) {
        completions->size = sizeof *completions;
        const int count = weir_poll(endpoint, completions, (int)window);
        check(count);
        done += (uint64_t)count;
    }
}

ASIDE FLAT static void measure_receives(void)
{
    receive_all();
}

ASIDE FLAT static void measure_sends(void)
{
    send_all();
}

ASIDE FLAT static void measure_polls(void)
{
    poll_all();
}

int main(int count, char **arguments)
{
    char address[WEIR_ADDRESS_SIZE];
    window = count == 2 ? strtoull(arguments[1], NULL, 10) : 0;
    if (!window || window > MOST_WINDOW) {
        fprintf(stderr, "usage: dpu-cost WINDOW, from 1 to %d\n", MOST_WINDOW);
        return 2;
    }
    check(weir_open(NULL, &endpoint));
    check(weir_address(endpoint, address));
    check(weir_peer_add(endpoint, address, &self));
    for (int round = 0; round < WARM_ROUNDS; round++) {
        receive_all();
        send_all();
        poll_all();
    }
    const uint64_t rounds = larger(LEAST_ROUNDS, LEAST_MESSAGES / window);
    for (uint64_t round = 0; round < rounds; round++) {
        measure_receives();
        measure_sends();
        await_matches();
        measure_polls();
        for (uint64_t tag = 0; tag < window; tag++)
            check(words[tag] == messages - window + tag ? WEIR_OK : WEIR_EENGINE);
    }
    printf("%zu\n", (size_t)(rounds * window));
    check(weir_close(endpoint));
    return EXIT_SUCCESS;
}
