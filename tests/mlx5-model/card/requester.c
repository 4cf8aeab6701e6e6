/* The sending side: executes each queue pair's requests in order, retries and flushes. */
#include "card.h"

enum {
    PENDING = 0xff, /* a result: the request needs another turn */
    BAD_LOCAL_KEY = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
    FLUSHED = MLX5_CQE_SYNDROME_WR_FLUSH_ERR,
    REQUESTS_PER_TURN = 16,
    RETRY_FOR_EVER = 7,
    FLUSH_INTERVAL_NS = 5000000,
};

static TAILQ_HEAD(, queue_pair) active = TAILQ_HEAD_INITIALIZER(active);
static uint8_t wire[BURST_BYTES];

void requester_activate(struct queue_pair *pair)
{
    if (pair->state == IBV_QPS_ERR)
        pair->send.resume_at = 0;
    if (!pair->is_active)
        TAILQ_INSERT_TAIL(&active, pair, on_active);
    pair->is_active = true;
}

static void deactivate(struct queue_pair *pair)
{
    if (pair->is_active)
        TAILQ_REMOVE(&active, pair, on_active);
    pair->is_active = false;
}

static void forget_request(struct send_queue *send)
{
    free(send->early_data);
    send->early_data = NULL;
    send->begun = send->stalls = false;
    send->moved = send->resume_at = 0;
    send->timeouts = send->refusals = 0;
}

void requester_reset(struct queue_pair *pair)
{
    deactivate(pair);
    forget_request(&pair->send);
    pair->send.posted = pair->send.done = pair->send.window_blocks = 0;
}

static struct ib_uverbs_qp_dest path_of(const struct queue_pair *pair,
                                        const struct request *request)
{
    if (pair->type != IBV_QPT_UD)
        return pair->attributes.dest;
    const struct mlx5_wqe_av *vector = &request->destination;
    uint32_t routing = be32toh(vector->grh_gid_fl);
    struct ib_uverbs_qp_dest path = {.flow_label = routing & 0xfffff,
                                     .dlid = be16toh(vector->rlid),
                                     .sgid_index = (uint8_t)(routing >> 20),
                                     .hop_limit = vector->hop_limit,
                                     .traffic_class = vector->tclass,
                                     .sl = vector->stat_rate_sl & 0xf,
                                     .is_global = pair->settings.roce || routing >> 30 & 1};
    memcpy(path.dgid, vector->rgid, sizeof path.dgid);
    return path;
}

static struct queue_pair *target_of(const struct queue_pair *pair, const struct request *request)
{
    struct ib_uverbs_qp_dest path = path_of(pair, request);
    struct host *host = port_route(&pair->settings, &path);
    uint32_t number = pair->type == IBV_QPT_UD ? be32toh(request->destination.dqp_dct) & NUMBER_MASK
                                               : pair->attributes.dest_qp_num;
    struct queue_pair *target = host ? number_find(&host->queue_pairs, number) : NULL;
    if (!target || !ports_linked(&pair->settings, &target->settings) ||
        !fabric_carries(pair, &path, target))
        return NULL;
    bool has_failed = target->state == IBV_QPS_ERR && pair->settings.quirk != QUIRK_failed_accepts;
    return target->state >= IBV_QPS_RTR && !has_failed ? target : NULL;
}

static unsigned most_reads(const struct queue_pair *pair)
{
    return MAX(1, pair->attributes.max_rd_atomic);
}

/* A fence waits for all earlier responses, and a read for a place among those in flight. */
static uint64_t departure_time(const struct queue_pair *pair, const struct request *request)
{
    const struct send_queue *send = &pair->send;
    unsigned back = request->flags & MLX5_WQE_CTRL_FENCE ? 1
                    : request_has_response(request)      ? most_reads(pair)
                                                         : 0;
    return MAX(send->posted_at[send->done & (send->blocks - 1)],
               back ? send->answered_at[(send->answers - back) % MAX_READS] : 0);
}

/* The reads and atomics that a card would have sent by now, from the oldest request on. */
static unsigned reads_in_flight(struct queue_pair *pair)
{
    unsigned reads = 0;
    const struct mlx5_wqe_ctrl_seg *entry;
    for (uint16_t index = pair->send.done; index != pair->send.posted && reads < most_reads(pair) &&
                                           (entry = (const void *)request_fetch(pair, index));
         index += MAX(1, howmany(be32toh(entry->qpn_ds) & 0x3f, 4))) {
        if (reads && entry->fm_ce_se & MLX5_WQE_CTRL_FENCE)
            break;
        uint8_t opcode = (uint8_t)be32toh(entry->opmod_idx_opcode);
        reads += opcode == MLX5_OPCODE_RDMA_READ || opcode == MLX5_OPCODE_ATOMIC_CS ||
                 opcode == MLX5_OPCODE_ATOMIC_FA;
    }
    return reads;
}

/* When the oldest request reaches its target, if its link is the delayed one; else 0. */
static uint64_t arrival_time(const struct queue_pair *pair, const struct request *request)
{
    const struct settings *own = &pair->settings;
    const struct queue_pair *target = pair->send.posted_at ? target_of(pair, request) : NULL;
    if (!target || (own->delay_from && own->delay_from != settings_tag(own)))
        return 0;
    const struct shared_queue *shared =
        target->xrc_domain ? number_find(&target->host->shared_queues, request->shared_number)
                           : NULL;
    const struct settings *other = shared ? &shared->object.context->settings : &target->settings;
    if (own->delay_to && own->delay_to != settings_tag(other))
        return 0;
    return departure_time(pair, request) + own->delay_us * 1000;
}

static bool loses_datagram(const struct queue_pair *pair)
{
    uint64_t ordinal = ++pair->creator->datagrams_begun;
    /* SplitMix64's mixer, so that a seed fixes the fate of each process's n-th datagram. */
    uint64_t mixed = (pair->settings.seed << 32 ^ settings_tag(&pair->settings) << 48) + ordinal;
    mixed *= 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    bool lost = ordinal <= pair->settings.drop_first ||
                (double)(mixed >> 32) / 0x1p32 * 100 < pair->settings.drop_percent;
    count(pair->creator, COUNT_injected_faults, lost);
    return lost;
}

static void send_datagram(struct queue_pair *pair, const struct burst *burst)
{
    struct queue_pair *target = target_of(pair, burst->request);
    struct ib_uverbs_qp_dest path = path_of(pair, burst->request);
    uint32_t key = be32toh(burst->request->destination.key.qkey.qkey);
    if (key > INT32_MAX) /* asks for the queue pair's own */
        key = pair->attributes.qkey;
    if (!target)
        explain(pair, 0, "no queue pair listens at the datagram's address");
    if (loses_datagram(pair) || !target || !accept_datagram(target, burst, &path, key))
        count(pair->creator, COUNT_dropped_datagrams, 1);
}

/* InfiniBand's code for the time to wait: 10 us, 20, 30, 40, 60, 80, 120 and so on; 0 is the most.
 */
static uint64_t refusal_wait_ns(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10000 : (code % 2 ? 30000ULL : 20000ULL) << (code / 2 - 1);
}

static uint8_t retry_when_ready(struct queue_pair *pair, const struct queue_pair *target)
{
    count(pair->creator, COUNT_rnr_events, 1);
    if ((pair->attributes.rnr_retry != RETRY_FOR_EVER || pair->settings.quirk == QUIRK_impatient) &&
        pair->send.refusals++ == pair->attributes.rnr_retry)
        return NOT_READY;
    pair->send.timeouts = 0;
    pair->send.resume_at = now_ns() + refusal_wait_ns(target->attributes.min_rnr_timer);
    return PENDING;
}

static uint8_t retry_after_timeout(struct queue_pair *pair)
{
    uint8_t exponent = pair->settings.quirk == QUIRK_hasty ? 1 : pair->attributes.timeout;
    count(pair->creator, COUNT_timeouts, 1);
    pair->send.timeouts++;
    pair->send.resume_at = exponent ? now_ns() + (4096ULL << exponent) : UINT64_MAX;
    return PENDING;
}

static uint8_t send_reliably(struct queue_pair *pair, const struct burst *burst)
{
    if (pair->send.timeouts > pair->attributes.retry_cnt)
        return NO_ANSWER;
    struct queue_pair *target = target_of(pair, burst->request);
    if (!target) {
        explain(pair, 0, "no queue pair %#x listens at its address", pair->attributes.dest_qp_num);
        return retry_after_timeout(pair);
    }
    uint8_t result = respond(target, burst);
    if (result == NO_ANSWER)
        return retry_after_timeout(pair);
    if (result == NOT_READY)
        return retry_when_ready(pair, target);
    if (!result) {
        pair->attributes.sq_psn = (pair->attributes.sq_psn + burst_packets(burst)) & NUMBER_MASK;
        pair->send.timeouts = 0;
    }
    return result;
}

static bool is_signalled(const struct request *request)
{
    return request->flags & MLX5_WQE_CTRL_CQ_UPDATE;
}

static bool response_goes_in_completion(const struct queue_pair *pair,
                                        const struct request *request)
{
    return pair->scatters_responses && request_has_response(request) && is_signalled(request) &&
           request->segments.length && request->segments.length <= 32 &&
           pair->send_completions->entry_bytes == 64;
}

/* A card does not wait for a response before it gathers the next request's data, unless that
 * request has a fence. Returns the data, to be sent in place of what memory holds later. */
static uint8_t *gather_next_early(struct queue_pair *pair, const struct request *request)
{
    uint16_t index = pair->send.done + request->blocks;
    struct request next;
    if (index == pair->send.posted || request_decode(pair, index, &next) ||
        request_has_response(&next) ||
        (next.flags & MLX5_WQE_CTRL_FENCE && pair->settings.quirk != QUIRK_no_fence) ||
        !next.segments.length || next.segments.length > BURST_BYTES)
        return NULL;
    uint8_t *data = allocate(next.segments.length);
    if (segments_move(&next.segments, pair->domain, 0, data, next.segments.length, 0))
        return data;
    free(data);
    return NULL;
}

static uint8_t begin(struct queue_pair *pair, const struct request *request)
{
    unsigned access = request_has_response(request) ? IBV_ACCESS_LOCAL_WRITE : 0;
    pair->send.begun = true;
    if (pair->type != IBV_QPT_UD &&
        ++pair->creator->requests_begun == pair->settings.fail_request) {
        count(pair->creator, COUNT_injected_faults, 1);
        return explain(pair, syndrome_of_status(pair->settings.fail_status), "injected failure");
    }
    pair->send.stalls =
        pair->type != IBV_QPT_UD && pair->creator->requests_begun == pair->settings.stall_request;
    if (request_has_response(request)) {
        pair->send.reads_in_flight = (uint8_t)reads_in_flight(pair);
        count_level(pair->creator, LEVEL_reads_in_flight, pair->send.reads_in_flight);
        count_level(pair->creator, LEVEL_reads_in_flight, -pair->send.reads_in_flight);
    }
    if (!segments_allow(&request->segments, pair->domain, request->segments.length, access))
        return explain(pair, BAD_LOCAL_KEY, "a local key does not allow entry %u", pair->send.done);
    return 0;
}

/* Moves the request's next burst. */
static uint8_t advance(struct queue_pair *pair, const struct request *request, uint8_t **next_data)
{
    struct send_queue *send = &pair->send;
    const struct segments *local = &request->segments;
    struct burst burst = {.request = request,
                          .sender = pair,
                          .offset = send->moved,
                          .length = MIN(local->length - send->moved, BURST_BYTES),
                          .last = local->length - send->moved <= BURST_BYTES,
                          .data = send->early_data ? send->early_data : wire};
    bool fetches = request_has_response(request);
    if (!fetches && !send->early_data &&
        !segments_move(local, pair->domain, burst.offset, wire, burst.length, 0))
        return explain(pair, BAD_LOCAL_KEY, "the data of entry %u is gone", send->done);
    if (pair->type == IBV_QPT_UD) {
        send_datagram(pair, &burst);
        return 0;
    }
    if (pair->settings.quirk == QUIRK_torn_entry && request->blocks > 2 &&
        (uint16_t)(send->posted - send->done) > 2 * request->blocks)
        burst.data[burst.length - 1] ^= 1;
    burst.last &= !send->stalls;
    uint8_t result = send_reliably(pair, &burst);
    if (result)
        return result;
    if (send->stalls) {
        count(pair->creator, COUNT_injected_faults, 1);
        send->resume_at = UINT64_MAX;
        return PENDING;
    }
    if (fetches && burst.last)
        *next_data = gather_next_early(pair, request);
    if (fetches && !response_goes_in_completion(pair, request) &&
        !segments_move(local, pair->domain, burst.offset, wire, burst.length,
                       IBV_ACCESS_LOCAL_WRITE))
        return explain(pair, BAD_LOCAL_KEY, "the buffer of entry %u is gone", send->done);
    send->moved += burst.length;
    return burst.last ? 0 : PENDING;
}

static uint8_t execute(struct queue_pair *pair, const struct request *request, uint8_t **next_data)
{
    if (request->opcode == MLX5_OPCODE_NOP)
        return 0;
    if (request->opcode == MLX5_OPCODE_MMO)
        return copy_execute(pair, request);
    if (!pair->send.begun) {
        uint64_t arrival = arrival_time(pair, request);
        if (arrival && arrival > now_ns()) {
            pair->send.resume_at = arrival;
            return PENDING;
        }
        uint8_t result = begin(pair, request);
        if (result)
            return result;
    }
    return advance(pair, request, next_data);
}

static void fail_context(const struct context *context)
{
    struct object *handle;
    LIST_FOREACH (handle, &context->objects[KIND_QP], link)
        queue_pair_fail(((struct queue_pair_handle *)handle)->pair);
}

static void stop(struct queue_pair *pair, uint8_t result)
{
    if (pair->type == IBV_QPT_UD)
        pair->state = pair->state == IBV_QPS_RTS ? IBV_QPS_SQE : pair->state;
    else if (pair->settings.quirk == QUIRK_fatal_key && result == BAD_LOCAL_KEY)
        fail_context(pair->context);
    else if (pair->settings.quirk != QUIRK_runs_on || result != MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR)
        queue_pair_fail(pair);
}

/* A failed or flushed request has a completion whether it asked for one or not. */
static void finish(struct queue_pair *pair, const struct request *request, uint8_t result)
{
    struct mlx5_cqe64 entry = {.srqn_uidx = htobe32(pair->user_index),
                               .sop_drop_qpn =
                                   htobe32((uint32_t)request->opcode << 24 | pair->number),
                               .wqe_counter = htobe16(pair->send.done)};
    pair->send.done += request->blocks;
    forget_request(&pair->send);
    if (result) {
        entry.op_own = MLX5_CQE_REQ_ERR << 4;
        complete_with_error(pair->send_completions, &entry, result);
        stop(pair, result);
        return;
    }
    count_request(pair, request);
    if (request_has_response(request)) {
        entry.byte_cnt = htobe32((uint32_t)request->segments.length);
        pair->send.answered_at[pair->send.answers++ % MAX_READS] = now_ns();
    }
    if (is_signalled(request))
        complete(pair->send_completions, &entry, false,
                 response_goes_in_completion(pair, request) ? wire : NULL);
}

/* Returns whether the oldest request has ended. */
static bool step(struct queue_pair *pair)
{
    struct request request;
    uint8_t *next_data = NULL;
    uint8_t result = request_decode(pair, pair->send.done, &request);
    if (pair->state != IBV_QPS_RTS)
        result = FLUSHED;
    else if (!result)
        result = execute(pair, &request, &next_data);
    if (result == PENDING)
        return false;
    finish(pair, &request, result);
    pair->send.early_data = next_data;
    return true;
}

/* Returns whether anything moved. */
static bool take_turn(struct queue_pair *pair)
{
    struct send_queue *send = &pair->send;
    uint16_t done = send->done;
    uint64_t moved = send->moved;
    if (pair->flush_at && pair->flush_at > now_ns()) {
        send->resume_at = pair->flush_at;
        return false;
    }
    if (pair->flush_at)
        queue_pair_flush(pair);
    for (int i = 0; i < REQUESTS_PER_TURN && send->done != send->posted; i++)
        if (pair->context->gone || !step(pair))
            break;
    bool worked = done != send->done || moved != send->moved;
    while (pair->state == IBV_QPS_ERR && receive_take(pair, NULL)) {
        receive_fail(pair, FLUSHED);
        worked = true;
    }
    if (send->done != send->posted)
        return worked;
    /* No doorbell tells of a receive that is posted to a failed queue pair. */
    if (pair->state == IBV_QPS_ERR && pair->ring.entries)
        send->resume_at = (now_ns() / FLUSH_INTERVAL_NS + 1) * FLUSH_INTERVAL_NS;
    else
        deactivate(pair);
    return worked;
}

bool requesters_run(uint64_t *wake_at)
{
    bool worked = false;
    uint64_t now = now_ns();
    struct queue_pair *pair, *next;
    for (pair = TAILQ_FIRST(&active); pair; pair = next) {
        next = TAILQ_NEXT(pair, on_active);
        if (pair->send.resume_at <= now)
            worked |= take_turn(pair);
    }
    TAILQ_FOREACH(pair, &active, on_active)
    *wake_at = MIN(*wake_at, pair->send.resume_at);
    return worked;
}
