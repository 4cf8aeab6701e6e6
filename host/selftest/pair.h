/* Two transports of this process on one port, joined. They check the data of all that arrives. */
#ifndef WEIR_SELFTEST_PAIR_H
#define WEIR_SELFTEST_PAIR_H

#include "host/base/error.h"
#include "host/selftest/parts.h"

enum { PAIR_MEMORY = 128 << 10, PAIR_MARK = 0x5eed1234 };

struct end {
    struct pair *pair;
    struct transport *transport;
    struct transport_region *region;
    struct connection *connection;
    uint8_t *memory;
};

struct pair_operation {
    struct transport_operation operation;
    struct pair *pair;
};

struct pair {
    struct end near, far;
    struct pair_operation first, second;
    int pending;             /* events that have yet to happen */
    uint64_t sent, received; /* messages */
    size_t length;           /* of the data of the operation under way */
    uint8_t pattern;
    char failure[ERROR_TEXT_SIZE];
};

/* Each of those that return a bool gives false once anything has failed. */

/* Needs pair_close() whatever it returns. */
bool pair_open(struct pair *pair, const struct rdma_config *config, bool relaxed);
void pair_close(struct pair *pair);

bool pair_expect(struct pair *pair, bool holds, const char *otherwise);
bool pair_succeeds(struct pair *pair, int status);

void pair_serve(struct end *end);
/* Until so many more events, and all earlier ones, have happened. */
bool pair_await(struct pair *pair, int events);

/* Fills so much of the near memory with new bytes, and of the far one with others. */
void pair_prepare(struct pair *pair, size_t length);
bool pair_arrived_whole(struct pair *pair);

/* Sends near bytes. Their arrival is an event, which the next pair_await() waits for. */
bool pair_send(struct pair *pair, size_t offset, size_t length, unsigned flags);
/* Between the starts of the two memories. Its end is an event. */
struct transport_operation *pair_describe(struct pair *pair, struct pair_operation *operation,
                                          enum transport_kind kind);

#endif
