/*
 * dpu-cost WINDOW: the calls that a host makes for 8-byte messages to itself, for callgrind to
 * count. It posts WINDOW receives, sends as many messages, and polls them. It waits for a daemon
 * outside those calls, so that no empty poll counts. Polls do not count either in a round that the
 * service thread has helped with. Prints the number of messages, and of those whose polls count.
 */
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/base.h"

enum { MOST_WINDOW = 32, LEAST_MESSAGES = 512, LEAST_ROUNDS = 128, WARM_ROUNDS = 8 };
enum { CARD_US = 6000 }; /* longer than its longest nap */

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

/* The model of the card is a process too. A yield wakes it. */
static void await_card(void)
{
    if (!getenv("MLX5_MODEL_XRC"))
        return;
    sched_yield();
    usleep(CARD_US);
}

static void await_matches(void)
{
    const char *place = getenv("WEIR_DPU");
    await_card();
    while (place && ask(place, "\nmatched ") < messages)
        usleep(100);
    await_card();
}

static uint64_t service_runs(void)
{
    uint64_t runs;
    check(weir_counter(endpoint, "service_runs", &runs));
    return runs;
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
    uint64_t polled = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        const uint64_t before = service_runs();
        measure_receives();
        measure_sends();
        await_matches();
        if (service_runs() == before) {
            measure_polls();
            polled += window;
        } else {
            poll_all();
        }
        for (uint64_t tag = 0; tag < window; tag++)
            check(words[tag] == messages - window + tag ? WEIR_OK : WEIR_EENGINE);
    }
    if (2 * polled < rounds * window) {
        fputs("dpu-cost: the service thread has served most rounds; lower the window\n", stderr);
        return EXIT_FAILURE;
    }
    printf("%zu %zu\n", (size_t)(rounds * window), (size_t)polled);
    check(weir_close(endpoint));
    return EXIT_SUCCESS;
}
