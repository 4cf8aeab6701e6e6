/*
 * Nanoseconds for an 8-byte message through the native API, as a queue grows from 4,096 entries to
 * 40,960. One thread drives both endpoints, so a figure is the sender's and the receiver's work.
 */
#include <stdbool.h>
#include <stdio.h>
#include <weir.h>

#include "bench/engine/shuffle.h"
#include "host/base/base.h"

enum { SHALLOW = 4096, DEEP = 40960, MESSAGES = 10 * DEEP, BATCH = 64 };

struct pair {
    weir_endpoint *sender, *receiver;
    weir_peer to, from;
    uint32_t received;
};

static uint32_t in_order[DEEP], shuffled[DEEP];
static uint64_t slots[DEEP];

static int checked(int status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", weir_last_error());
        exit(EXIT_FAILURE);
    }
    return status;
}

static void progress(struct pair *pair)
{
    struct weir_completion completions[BATCH];
    completions[0].size = sizeof completions[0];
    const int count = checked(weir_poll(pair->receiver, completions, BATCH));
    for (int i = 0; i < count; i++)
        if (completions[i].status || *(uint64_t *)completions[i].buffer != completions[i].tag)
            abort();
    pair->received += (uint32_t)count;
    checked(weir_poll(pair->sender, NULL, 0));
}

static void send_all(struct pair *pair, const uint32_t *tags, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t tag = tags[i];
        checked(weir_send(pair->sender, pair->to, &tag, sizeof tag, tag, 0, WEIR_INJECT, NULL));
        if (i % (BATCH / 2) == BATCH / 2 - 1)
            progress(pair);
    }
}

static void receive_all(struct pair *pair, const uint32_t *tags, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        checked(weir_receive(pair->receiver, pair->from, &slots[i], sizeof *slots, tags[i], 0, 0,
                             NULL));
        if (i % (BATCH / 2) == BATCH / 2 - 1)
            progress(pair);
    }
}

static weir_peer introduce(weir_endpoint *endpoint, weir_endpoint *other)
{
    uint8_t address[WEIR_ADDRESS_SIZE];
    weir_peer peer;
    checked(weir_address(other, address));
    checked(weir_peer_add(endpoint, address, &peer));
    return peer;
}

/* Fills a queue and empties it, again and again. The result is that of the best cycle. */
static double measure(bool posted, bool any_source, bool shuffles, uint32_t depth)
{
    struct pair pair = {0};
    checked(weir_open(NULL, &pair.sender));
    checked(weir_open(NULL, &pair.receiver));
    pair.to = introduce(pair.sender, pair.receiver);
    pair.from = any_source ? WEIR_ANY_PEER : introduce(pair.receiver, pair.sender);
    shuffle(shuffled, depth);
    uint64_t best = UINT64_MAX;
    for (uint32_t done = 0; done < MESSAGES; done += depth) {
        const uint64_t start = now_ns();
        (posted ? receive_all : send_all)(&pair, in_order, depth);
        (posted ? send_all : receive_all)(&pair, shuffles ? shuffled : in_order, depth);
        while (pair.received < done + depth)
            progress(&pair);
        best = smaller(best, now_ns() - start);
    }
    checked(weir_close(pair.sender));
    checked(weir_close(pair.receiver));
    return (double)best / depth;
}

int main(void)
{
    for (uint32_t i = 0; i < DEEP; i++)
        in_order[i] = i;
    printf("%-34s%7d%7d  growth\n", "ns a message at depth", SHALLOW, DEEP);
    for (unsigned row = 0; row < 8; row++) {
        const bool posted = !(row & 4), any_source = row & 2, shuffles = row & 1;
        const double shallow = measure(posted, any_source, shuffles, SHALLOW);
        const double deep = measure(posted, any_source, shuffles, DEEP);
        printf("%-12s%-12s%-10s%7.0f%7.0f%8.2f\n", posted ? "posted" : "unexpected",
               any_source ? "any source" : "exact", shuffles ? "shuffled" : "in order", shallow,
               deep, deep / shallow);
    }
    return 0;
}
