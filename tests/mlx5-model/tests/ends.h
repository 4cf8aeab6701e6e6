/* Two ends of a connection, in plain verbs, for the tests of the model. */
#ifndef MLX5_MODEL_ENDS_H
#define MLX5_MODEL_ENDS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 1 << 20,
    DEPTH = 64,
    DATAGRAM_KEY = 0x1234,
    HEADER_BYTES = sizeof(struct ibv_grh),
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
};

/* What one end must know of the other. */
struct address {
    union ibv_gid gid;
    uint16_t lid;
    uint32_t number, key, shared_number;
    uint64_t buffer;
};

struct end {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *queue;
    struct ibv_xrcd *xrc;
    struct ibv_srq *shared;
    struct ibv_qp *pair;
    struct ibv_ah *path;
    struct ibv_mr *region;
    uint8_t *buffer;
    struct address own, peer;
    /* What end_connect sets. A test may change it first. */
    struct ibv_qp_attr attributes;
};

/* Host n uses device n-1 of these. Without them, it is the model's host n. */
extern const char *device_names[2];
extern int gid_index;

/* `near` is on host 1 and `far` on host 2. close_ends is every test's teardown. */
extern struct end near, far;
int close_ends(void **state);
#define TEST(name) cmocka_unit_test_teardown(name, close_ends)
#define STATE __attribute__((unused)) void **state /* NOLINT(bugprone-macro-parentheses) */

/* Sets MLX5_MODEL_name until the test ends. */
void set_model(const char *name, const char *value);

void end_open(struct end *end, int host);
void end_close(struct end *end);
void end_share_receives(struct end *end); /* an XRC queue if the end has an XRC domain */
struct ibv_qp_init_attr_ex end_wishes(struct end *end, enum ibv_qp_type type);
void end_adopt(struct end *end, struct ibv_qp *pair);
void end_create(struct end *end, enum ibv_qp_type type);
int end_mask(const struct end *end, enum ibv_qp_state state);
void end_enter(struct end *end, enum ibv_qp_state state);
void end_aim(struct end *end, struct address peer);
void end_connect(struct end *end, struct address peer);
enum ibv_qp_state end_state(struct end *end);

/* Each does what is still undone of: opening `near` and `far`, making their pairs, connecting. */
void open_ends(void);
void create_ends(enum ibv_qp_type type);
void connect_ends(enum ibv_qp_type type);

struct ibv_sge piece(const struct end *end, size_t offset, size_t length);
/* A signalled request that is aimed at the start of the peer's buffer. */
struct ibv_send_wr request_to_peer(const struct end *end, enum ibv_wr_opcode opcode,
                                   struct ibv_sge *local);
void post_request(struct end *end, struct ibv_send_wr request);
void post(struct end *end, enum ibv_wr_opcode opcode, size_t length);
void post_scatter(struct end *end, uint64_t id, struct ibv_sge *pieces, int count);
void post_receive(struct end *end, uint64_t id, size_t length);

struct ibv_wc expect(struct end *end, enum ibv_wc_status status);
void expect_nothing(struct end *end);
void expect_async(struct end *end, enum ibv_event_type type);
void expect_event(struct end *end);
void expect_no_event(struct end *end);

void fill(uint8_t *bytes, size_t length);
bool is_clear(const uint8_t *bytes, size_t length);
double seconds(void);

/* Fails the test only after a time that no loaded machine needs. */
#define AWAIT(condition)                                                                           \
    for (double deadline = seconds() + 30; !(condition); usleep(100))                              \
    assert_true(seconds() < deadline)

#endif
