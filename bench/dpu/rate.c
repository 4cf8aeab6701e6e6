/*
 * Prints the engine's matches a second. One endpoint sends to itself, so that it and the daemon
 * have a core each on a machine with two. It then stays attached until its input ends.
 */
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

#include "host/base/base.h"

enum { DEPTH = 512, POLLED = 64 };

static int check(int status)
{
    if (status >= 0)
        return status;
    fprintf(stderr, "dpu-rate: %s: %s\n", weir_strerror(status), weir_last_error());
    exit(EXIT_FAILURE);
}

static void run_round(weir_endpoint *endpoint, weir_peer self)
{
    static uint64_t words[DEPTH];
    struct weir_completion completions[POLLED];
    for (uint64_t tag = 0; tag < DEPTH; tag++) {
        words[tag] = DEPTH;
        check(weir_receive(endpoint, self, &words[tag], sizeof *words, tag, 0, 0, NULL));
    }
    for (uint64_t sent = 0, received = 0; received < DEPTH;) {
        while (sent < DEPTH &&
               !weir_send(endpoint, self, &sent, sizeof sent, sent, 0, WEIR_INJECT, NULL))
            sent++;
        completions->size = sizeof *completions;
        const int count = check(weir_poll(endpoint, completions, POLLED));
        for (int i = 0; i < count; i++, received++)
            if (check(completions[i].status) || words[completions[i].tag] != completions[i].tag)
                check(WEIR_EENGINE);
    }
}

int main(void)
{
    weir_endpoint *endpoint;
    weir_peer self;
    char address[WEIR_ADDRESS_SIZE];
    uint64_t before, after;
    check(weir_open(NULL, &endpoint));
    check(weir_address(endpoint, address));
    check(weir_peer_add(endpoint, address, &self));
    run_round(endpoint, self);

    check(weir_counter(endpoint, "matched_engine", &before));
    const uint64_t start = now_ns();
    while (now_ns() - start < SECOND / 2)
        run_round(endpoint, self);
    check(weir_counter(endpoint, "matched_engine", &after));
    printf("%.0f\n", (double)(after - before) * SECOND / (double)(now_ns() - start));
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return check(weir_close(endpoint));
}
