/* A client that speaks the wire format by hand, and so can get it wrong. */
#ifndef WEIR_TESTS_DPU_RAW_H
#define WEIR_TESTS_DPU_RAW_H

#include "host/wire/address.h"
#include "host/wire/link.h"
#include "tests/dpu/daemon.h"

struct heard {
    union wire_header header;
    char payload[400]; /* the start of it, and a zero */
};

struct raw {
    struct transport *transport;
    struct connection *connection;
    uint8_t address[WEIR_ADDRESS_SIZE];
    uint64_t identity;
    struct wire_ticket ticket;
    uint32_t credits;
    int ended;
    unsigned immediates;
    size_t count, next; /* of everything but credits */
    struct heard heard[8192];
};

/* Connected; and also greeted; and also attached, with this capacity for both lists. */
struct raw *raw_connect(void);
struct raw *raw_greet(void);
struct raw *raw_attach(uint64_t capacity);
void raw_close(struct raw *raw);

void raw_poll(struct raw *raw);
/* Ignores the credits, but keeps count of them. */
void raw_send(struct raw *raw, union wire_header header, const void *payload, size_t length);
void raw_open_route(struct raw *raw, uint32_t id, uint64_t key);
void raw_post(struct raw *raw, uint64_t tag, struct wire_post post);
/* The next message must be of this type. */
const struct heard *raw_expect(struct raw *raw, uint8_t type);
/* It must be told why, and then disconnected. Closes it. */
void raw_expect_drop(struct raw *raw, const char *reason);

#endif
