/* Several transports in one process, on the mlx5 model. */
#ifndef WEIR_TESTS_RDMA_RIG_H
#define WEIR_TESTS_RDMA_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "host/transport/rdma/parts.h"
#include "tests/mlx5-model/counts.h"
#include "tests/support/seed.h"

enum { MOST_NODES = 16, NODE_MEMORY = 1 << 18 };

/* A node's view of one other. Messages and immediates are numbered, and their order is checked. */
struct contact {
    struct connection *connection;
    uint64_t sent, received;
    uint32_t immediates;
    int status; /* of ended() */
    char reason[2 * ERROR_TEXT_SIZE];
};

struct node {
    int index;
    bool asleep; /* step() passes it by */
    struct transport *transport;
    struct transport_region *region;
    uint8_t *memory;
    struct contact contacts[MOST_NODES];
    const struct task *cause; /* if set, it must be done when a message arrives */
    int fills;
    size_t filled_length;
};

struct task {
    struct transport_operation operation;
    int done; /* how often */
    int status;
};

/* The kind of transport that the tests open. */
extern struct rdma_config rig_config;

/* A setting of the model, for the nodes that open from now on. NULL takes it away. */
void set_model(const char *name, const char *value);
void set_model_number(const char *name, long value);

/* The model counts towards a fault from the start of a process, so such a case needs a new one. */
void in_new_process(void (*body)(int variant), int variant);

int try_open_node(int host, struct node **node);
struct node *open_node(int host);
void close_node(struct node *node);
/* Closes all nodes, forgets all settings, and checks that nothing is left on the card. */
int rig_reset(void **state);
#define RIG_TEST(test) cmocka_unit_test_teardown(test, rig_reset)

/* Polls and ticks each node that is awake, and fails the test if it has taken too long. */
void step(void);
#define UNTIL(condition)                                                                           \
    while (!(condition))                                                                           \
    step()
/* Moves the clock that ticks see ahead. */
void skip_time(uint64_t nanoseconds);
/* Steps while that clock runs on by so much. */
void pass_time(uint64_t nanoseconds);

/* The warnings that were logged in this test, and the last of them. */
extern int warning_count;
extern char last_warning[ERROR_TEXT_SIZE];

struct contact *contact_of(struct node *from, const struct node *to);
struct contact *start_connection(struct node *from, const struct node *to);
/* Returns once a message has gone each way. */
void join(struct node *one, struct node *other);
int try_send(struct node *from, const struct node *to, size_t length);
void send_and_receive(struct node *from, struct node *to, size_t length);
/* Sends a sleeping node more than its queue holds, as many peers might. Returns the total sent. */
uint64_t overfill(struct node *from, const struct node *to);

/* Between the starts of the two nodes' memories. */
struct task task_of(const struct node *from, const struct node *to, enum transport_kind kind,
                    size_t length);
void start_task(struct node *from, const struct node *to, struct task *task);

void assert_mentions(const char *text, const char *part);

/* The tests of each file. Each returns the number that failed. */
int run_opening_tests(void);
int run_handshake_tests(void);
int run_credit_tests(void);
int run_fault_tests(void);
int run_fabric_tests(void);
int run_patience_tests(void);
int run_xrc_tests(void);
int run_entry_tests(void);

#endif
