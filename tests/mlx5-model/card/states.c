/* A queue pair's states, and the attributes that each change of state needs and allows. */
#include "card.h"

enum {
    BINDING = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RESPONDING = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    REQUESTING = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

struct rule {
    bool valid;
    unsigned needed, allowed;
};

static struct rule rule_for(const struct queue_pair *pair, unsigned next)
{
    bool datagrams = pair->type == IBV_QPT_UD;
    bool responds = !datagrams && pair->type != IBV_QPT_XRC_SEND;
    bool requests = !datagrams && pair->type != IBV_QPT_XRC_RECV;
    unsigned guard = datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    unsigned running = IBV_QP_CUR_STATE | guard | (responds ? IBV_QP_MIN_RNR_TIMER : 0) |
                       (datagrams ? 0 : IBV_QP_PATH_MIG_STATE);
    enum ibv_qp_state state = pair->state;

    if (next == IBV_QPS_RESET || (next == IBV_QPS_ERR && state != IBV_QPS_RESET))
        return (struct rule){true, 0, 0};
    if (next == IBV_QPS_INIT && state <= IBV_QPS_INIT)
        return (struct rule){true, state == IBV_QPS_RESET ? BINDING | guard : 0, BINDING | guard};
    if (next == IBV_QPS_RTR && state == IBV_QPS_INIT)
        return (struct rule){true, (datagrams ? 0 : PATH) | (responds ? RESPONDING : 0),
                             IBV_QP_PKEY_INDEX | guard};
    if (next == IBV_QPS_RTS && state == IBV_QPS_RTR)
        return (struct rule){
            true, IBV_QP_SQ_PSN | (datagrams ? 0 : IBV_QP_TIMEOUT) | (requests ? REQUESTING : 0),
            running};
    return (struct rule){next == IBV_QPS_RTS && (state == IBV_QPS_RTS || state == IBV_QPS_SQE), 0,
                         running};
}

static int check_values(const struct queue_pair *pair, const struct ib_uverbs_modify_qp *input)
{
#define EXCEEDS(flag, field, most) (input->attr_mask & (flag) && input->field > (most))
    if ((input->attr_mask & IBV_QP_PORT && input->port_num != 1) ||
        (input->attr_mask & IBV_QP_PATH_MTU && input->path_mtu < IBV_MTU_256) ||
        EXCEEDS(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_4096) ||
        EXCEEDS(IBV_QP_PKEY_INDEX, pkey_index, pair->settings.pkey_count - 1) ||
        EXCEEDS(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, MAX_READS) ||
        EXCEEDS(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, MAX_READS) ||
        EXCEEDS(IBV_QP_TIMEOUT, timeout, 31) || EXCEEDS(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 31) ||
        EXCEEDS(IBV_QP_RETRY_CNT, retry_cnt, 7) || EXCEEDS(IBV_QP_RNR_RETRY, rnr_retry, 7))
        return EINVAL;
    /* The top bit marks the keys that only a privileged user may set. */
    if (EXCEEDS(IBV_QP_QKEY, qkey, INT32_MAX))
        return EPERM;
    return input->attr_mask & IBV_QP_AV ? port_check_path(&pair->settings, &input->dest) : 0;
}

static void store(struct ib_uverbs_modify_qp *attributes, const struct ib_uverbs_modify_qp *input)
{
#define STORE(flag, field)                                                                         \
    if (input->attr_mask & (flag))                                                                 \
    attributes->field = input->field
    STORE(IBV_QP_AV, dest);
    STORE(IBV_QP_QKEY, qkey);
    STORE(IBV_QP_PKEY_INDEX, pkey_index);
    STORE(IBV_QP_RQ_PSN, rq_psn);
    STORE(IBV_QP_DEST_QPN, dest_qp_num);
    STORE(IBV_QP_SQ_PSN, sq_psn);
    STORE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    STORE(IBV_QP_PATH_MTU, path_mtu);
    STORE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    STORE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    STORE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    STORE(IBV_QP_PORT, port_num);
    STORE(IBV_QP_TIMEOUT, timeout);
    STORE(IBV_QP_RETRY_CNT, retry_cnt);
    STORE(IBV_QP_RNR_RETRY, rnr_retry);
    attributes->rq_psn &= NUMBER_MASK;
    attributes->sq_psn &= NUMBER_MASK;
    attributes->dest_qp_num &= NUMBER_MASK;
}

static void reset(struct queue_pair *pair)
{
    requester_reset(pair);
    pair->flush_at = 0;
    pair->ring.posted = pair->ring.taken = 0;
    pair->receive.taken = pair->established = false;
    memset(&pair->attributes, 0, sizeof pair->attributes);
}

void queue_pair_flush(struct queue_pair *pair)
{
    pair->flush_at = 0;
    if (pair->receive.taken)
        receive_fail(pair, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    if ((pair->shared || pair->xrc_domain) && pair->settings.quirk != QUIRK_no_last_event)
        queue_pair_event(pair, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void queue_pair_fail(struct queue_pair *pair)
{
    if (pair->state == IBV_QPS_ERR)
        return;
    keys_settle();
    pair->state = IBV_QPS_ERR;
    if (pair->settings.flush_us)
        pair->flush_at = now_ns() + pair->settings.flush_us * 1000;
    else
        queue_pair_flush(pair);
    requester_activate(pair);
}

int modify_queue_pair(struct command *command)
{
    const struct ib_uverbs_modify_qp *input = command->input;
    struct queue_pair_handle *handle = object_find(command->context, KIND_QP, input->qp_handle);
    if (!handle)
        return EINVAL;
    struct queue_pair *pair = handle->pair;
    unsigned mask = input->attr_mask & ~IBV_QP_STATE;
    unsigned next = input->attr_mask & IBV_QP_STATE ? input->qp_state : pair->state;
    struct rule rule = rule_for(pair, next);
    unsigned missing = rule.needed & ~mask, extra = mask & ~(rule.needed | rule.allowed);
    if (!rule.valid || missing || extra)
        return explain(pair, EINVAL,
                       "no change from state %u to %u: mask lacks %#x, has %#x too much",
                       pair->state, next, missing, extra);
    int error = check_values(pair, input);
    if (error)
        return explain(pair, (uint8_t)error, "an attribute for state %u has a bad value", next);
    store(&pair->attributes, input);
    if (next == IBV_QPS_RESET)
        reset(pair);
    if (next == IBV_QPS_ERR)
        queue_pair_fail(pair);
    pair->state = next;
    return 0;
}

int query_queue_pair(struct command *command)
{
    const struct ib_uverbs_query_qp *input = command->input;
    struct queue_pair_handle *handle = object_find(command->context, KIND_QP, input->qp_handle);
    if (!handle)
        return EINVAL;
    const struct queue_pair *pair = handle->pair;
#define SET(field) .field = pair->attributes.field
#define CREATED(field) .field = pair->created.field
    RESPOND(command, ib_uverbs_query_qp_resp, .qp_state = pair->state, .cur_qp_state = pair->state,
            SET(dest), SET(qkey), SET(rq_psn), SET(sq_psn), SET(dest_qp_num), SET(qp_access_flags),
            SET(path_mtu), SET(max_rd_atomic), SET(max_dest_rd_atomic), SET(min_rnr_timer),
            SET(port_num), SET(pkey_index), SET(timeout), SET(retry_cnt), SET(rnr_retry),
            CREATED(max_send_wr), CREATED(max_recv_wr), CREATED(max_send_sge),
            CREATED(max_recv_sge), CREATED(max_inline_data), CREATED(sq_sig_all));
    return 0;
}
