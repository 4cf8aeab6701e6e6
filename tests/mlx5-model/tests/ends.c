#include "ends.h"

#include "tests/support/seed.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

enum { SEQUENCE_START = 0xfffffe, QUIET_MS = 20, PATIENCE_MS = 60000 };

const char *device_names[2];
int gid_index;
struct end near, far;
static char variables[16][64];
static int variable_count;

void set_model(const char *name, const char *value)
{
    assert_in_range(variable_count, 0, 15);
    char *variable = variables[variable_count++];
    snprintf(variable, sizeof *variables, "MLX5_MODEL_%s", name);
    setenv(variable, value, 1);
}

static struct ibv_context *open_device(int host)
{
    char number[16];
    snprintf(number, sizeof number, "%d", host);
    setenv("MLX5_MODEL_HOST", number, 1);
    const char *name = device_names[0] ? device_names[host - 1] : "mlx5_0";
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;
    for (struct ibv_device **device = devices; device && *device; device++)
        if (!strcmp(ibv_get_device_name(*device), name))
            context = ibv_open_device(*device);
    ibv_free_device_list(devices);
    return context;
}

void end_open(struct end *end, int host)
{
    struct ibv_port_attr port;
    *end = (struct end){.context = open_device(host)};
    assert_non_null(end->context);
    assert_non_null(end->domain = ibv_alloc_pd(end->context));
    assert_non_null(end->channel = ibv_create_comp_channel(end->context));
    assert_non_null(end->queue = ibv_create_cq(end->context, 4 * DEPTH, end, end->channel, 0));
    end->buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_non_null(end->region = ibv_reg_mr(end->domain, end->buffer, BUFFER_BYTES, ALL_ACCESS));
    assert_int_equal(ibv_query_port(end->context, 1, &port), 0);
    assert_int_equal(ibv_query_gid(end->context, 1, gid_index, &end->own.gid), 0);
    end->own.lid = port.lid;
    end->own.key = end->region->rkey;
    end->own.buffer = (uintptr_t)end->buffer;
    end->attributes = (struct ibv_qp_attr){
        .port_num = 1,
        .qkey = DATAGRAM_KEY,
        .qp_access_flags = ALL_ACCESS,
        .path_mtu = IBV_MTU_1024,
        .rq_psn = SEQUENCE_START,
        .sq_psn = SEQUENCE_START,
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .timeout = 18,
        .retry_cnt = 3,
        .rnr_retry = 7,
        .ah_attr = {.port_num = 1,
                    .is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET,
                    .grh = {.sgid_index = (uint8_t)gid_index, .hop_limit = 4}}};
}

void end_close(struct end *end)
{
#define RELEASE(destroy, object) assert_true(!(object) || !destroy(object))
    RELEASE(ibv_destroy_qp, end->pair);
    RELEASE(ibv_destroy_ah, end->path);
    RELEASE(ibv_destroy_srq, end->shared);
    RELEASE(ibv_close_xrcd, end->xrc);
    RELEASE(ibv_destroy_cq, end->queue);
    RELEASE(ibv_destroy_comp_channel, end->channel);
    RELEASE(ibv_dereg_mr, end->region);
    RELEASE(ibv_dealloc_pd, end->domain);
    RELEASE(ibv_close_device, end->context);
    if (end->buffer)
        munmap(end->buffer, BUFFER_BYTES);
    *end = (struct end){0};
}

int close_ends(void **state)
{
    (void)state;
    while (variable_count)
        unsetenv(variables[--variable_count]);
    struct end ends[] = {near, far}; /* a failure here must not spoil the next test */
    near = far = (struct end){0};
    end_close(&ends[0]);
    end_close(&ends[1]);
    return 0;
}

void end_share_receives(struct end *end)
{
    struct ibv_srq_init_attr_ex wishes = {
        .attr = {.max_wr = DEPTH, .max_sge = 3},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                     (end->xrc ? IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ : 0),
        .srq_type = IBV_SRQT_XRC,
        .pd = end->domain,
        .xrcd = end->xrc,
        .cq = end->queue};
    end->shared =
        end->xrc ? ibv_create_srq_ex(end->context, &wishes)
                 : ibv_create_srq(end->domain, &(struct ibv_srq_init_attr){.attr = wishes.attr});
    assert_non_null(end->shared);
    if (end->xrc)
        assert_int_equal(ibv_get_srq_num(end->shared, &end->own.shared_number), 0);
}

struct ibv_qp_init_attr_ex end_wishes(struct end *end, enum ibv_qp_type type)
{
    if (type == IBV_QPT_XRC_RECV)
        return (struct ibv_qp_init_attr_ex){
            .qp_type = type, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = end->xrc};
    bool receives = type != IBV_QPT_XRC_SEND;
    return (struct ibv_qp_init_attr_ex){.qp_type = type,
                                        .comp_mask = IBV_QP_INIT_ATTR_PD,
                                        .pd = end->domain,
                                        .send_cq = end->queue,
                                        .recv_cq = receives ? end->queue : NULL,
                                        .srq = receives ? end->shared : NULL,
                                        .cap = {.max_send_wr = DEPTH,
                                                .max_send_sge = 3,
                                                .max_inline_data = 200,
                                                .max_recv_wr = receives && !end->shared ? DEPTH : 0,
                                                .max_recv_sge = 3}};
}

void end_adopt(struct end *end, struct ibv_qp *pair)
{
    assert_non_null(pair);
    end->pair = pair;
    end->own.number = pair->qp_num;
}

void end_create(struct end *end, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr_ex wishes = end_wishes(end, type);
    end_adopt(end, ibv_create_qp_ex(end->context, &wishes));
}

int end_mask(const struct end *end, enum ibv_qp_state state)
{
    enum ibv_qp_type type = end->pair->qp_type;
    int mask = IBV_QP_STATE;
    if (state == IBV_QPS_INIT)
        mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (state == IBV_QPS_RTS)
        mask |= IBV_QP_SQ_PSN;
    if (type == IBV_QPT_UD)
        return mask;
    if (state == IBV_QPS_RTR)
        mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                (type == IBV_QPT_XRC_SEND ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (state == IBV_QPS_RTS)
        mask |= IBV_QP_TIMEOUT | (type == IBV_QPT_XRC_RECV ? 0
                                                           : IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                                 IBV_QP_MAX_QP_RD_ATOMIC);
    return mask;
}

void end_enter(struct end *end, enum ibv_qp_state state)
{
    end->attributes.qp_state = state;
    assert_int_equal(ibv_modify_qp(end->pair, &end->attributes, end_mask(end, state)), 0);
}

void end_aim(struct end *end, struct address peer)
{
    end->peer = peer;
    end->attributes.dest_qp_num = peer.number;
    end->attributes.ah_attr.dlid = peer.lid;
    end->attributes.ah_attr.grh.dgid = peer.gid;
    if (end->pair->qp_type == IBV_QPT_UD && !end->path)
        assert_non_null(end->path = ibv_create_ah(end->domain, &end->attributes.ah_attr));
}

void end_connect(struct end *end, struct address peer)
{
    end_aim(end, peer);
    end_enter(end, IBV_QPS_INIT);
    end_enter(end, IBV_QPS_RTR);
    end_enter(end, IBV_QPS_RTS);
}

enum ibv_qp_state end_state(struct end *end)
{
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr wishes;
    assert_int_equal(ibv_query_qp(end->pair, &attributes, IBV_QP_STATE, &wishes), 0);
    return attributes.qp_state;
}

void open_ends(void)
{
    if (!near.context)
        end_open(&near, 1);
    if (!far.context)
        end_open(&far, 2);
}

void create_ends(enum ibv_qp_type type)
{
    open_ends();
    if (!near.pair)
        end_create(&near, type);
    if (!far.pair)
        end_create(&far, type);
}

void connect_ends(enum ibv_qp_type type)
{
    create_ends(type);
    end_connect(&near, far.own);
    end_connect(&far, near.own);
}

struct ibv_sge piece(const struct end *end, size_t offset, size_t length)
{
    return (struct ibv_sge){(uintptr_t)end->buffer + offset, (uint32_t)length, end->region->lkey};
}

struct ibv_send_wr request_to_peer(const struct end *end, enum ibv_wr_opcode opcode,
                                   struct ibv_sge *local)
{
    struct ibv_send_wr request = {.wr_id = opcode,
                                  .opcode = opcode,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .sg_list = local,
                                  .num_sge = local->length != 0,
                                  .qp_type.xrc.remote_srqn = end->peer.shared_number};
    if (end->path) {
        request.wr.ud.ah = end->path;
        request.wr.ud.remote_qpn = end->peer.number;
        request.wr.ud.remote_qkey = DATAGRAM_KEY;
    } else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.remote_addr = end->peer.buffer;
        request.wr.atomic.rkey = end->peer.key;
    } else {
        request.wr.rdma.remote_addr = end->peer.buffer;
        request.wr.rdma.rkey = end->peer.key;
    }
    return request;
}

void post_request(struct end *end, struct ibv_send_wr request)
{
    struct ibv_send_wr *bad;
    assert_int_equal(ibv_post_send(end->pair, &request, &bad), 0);
}

void post(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
    struct ibv_sge local = piece(end, 0, length);
    post_request(end, request_to_peer(end, opcode, &local));
}

void post_scatter(struct end *end, uint64_t id, struct ibv_sge *pieces, int count)
{
    struct ibv_recv_wr receive = {.wr_id = id, .sg_list = pieces, .num_sge = count}, *bad;
    assert_int_equal(end->shared ? ibv_post_srq_recv(end->shared, &receive, &bad)
                                 : ibv_post_recv(end->pair, &receive, &bad),
                     0);
}

void post_receive(struct end *end, uint64_t id, size_t length)
{
    struct ibv_sge whole = piece(end, 0, length);
    post_scatter(end, id, &whole, length != 0);
}

struct ibv_wc expect(struct end *end, enum ibv_wc_status status)
{
    struct ibv_wc completion;
    int polled;
    AWAIT((polled = ibv_poll_cq(end->queue, 1, &completion)) != 0);
    assert_int_equal(polled, 1);
    assert_string_equal(ibv_wc_status_str(completion.status), ibv_wc_status_str(status));
    return completion;
}

void expect_nothing(struct end *end)
{
    usleep(QUIET_MS * 1000);
    assert_int_equal(ibv_poll_cq(end->queue, 1, &(struct ibv_wc){0}), 0);
}

static bool is_readable(int file, int milliseconds)
{
    return poll(&(struct pollfd){file, POLLIN, 0}, 1, milliseconds) == 1;
}

void expect_async(struct end *end, enum ibv_event_type type)
{
    struct ibv_async_event event;
    do {
        assert_true(is_readable(end->context->async_fd, PATIENCE_MS));
        assert_int_equal(ibv_get_async_event(end->context, &event), 0);
        ibv_ack_async_event(&event);
    } while (event.event_type != type && event.event_type == IBV_EVENT_COMM_EST);
    assert_int_equal(event.event_type, type);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_PORT_ERR ||
        type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_LID_CHANGE)
        return;
    void *expected = type == IBV_EVENT_CQ_ERR              ? (void *)end->queue
                     : type == IBV_EVENT_SRQ_LIMIT_REACHED ? (void *)end->shared
                                                           : end->pair;
    assert_ptr_equal(event.element.qp, expected);
}

void expect_event(struct end *end)
{
    struct ibv_cq *queue;
    void *owner;
    assert_true(is_readable(end->channel->fd, PATIENCE_MS));
    assert_int_equal(ibv_get_cq_event(end->channel, &queue, &owner), 0);
    ibv_ack_cq_events(queue, 1);
    assert_ptr_equal(queue, end->queue);
}

void expect_no_event(struct end *end)
{
    assert_false(is_readable(end->channel->fd, QUIET_MS));
}

void fill(uint8_t *bytes, size_t length)
{
    static uint64_t fills;
    uint64_t state = test_seed() ^ ++fills << 32;
    for (size_t at = 0; at < length; at += sizeof state) {
        uint64_t word = random_next(&state) | 0x0101010101010101;
        memcpy(bytes + at, &word, length - at < sizeof word ? length - at : sizeof word);
    }
}

bool is_clear(const uint8_t *bytes, size_t length)
{
    return !bytes[0] && !memcmp(bytes, bytes + 1, length - 1);
}

double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
