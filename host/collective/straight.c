#include "host/collective/straight.h"

#include "host/protocol/sending.h"

/* Bounds the search for a later reader. */
enum { MOST_STRAIGHT_STEPS = 256 };

static bool is_same_place(struct schedule_place a, struct schedule_place b)
{
    return a.key == b.key && a.offset == b.offset;
}

static bool overlaps(struct schedule_place place, uint64_t length,
                     const struct schedule_step *receive)
{
    return place.key == receive->to.key && place.offset < receive->to.offset + receive->length &&
           receive->to.offset < place.offset + length;
}

static bool is_read_later(const struct weir_plan *plan, const struct schedule_step *receive)
{
    if (receive->to.key != SCHEDULE_SCRATCH || plan->schedule.step_count > MOST_STRAIGHT_STEPS)
        return true;
    for (const struct schedule_step *step = receive + 2;
         step < plan->steps + plan->schedule.step_count; step++) {
        if ((step->action != SCHEDULE_RECEIVE && overlaps(step->from, step->length, receive)) ||
            (step->action == SCHEDULE_REDUCE && overlaps(step->with, step->length, receive)))
            return true;
        if (step->action != SCHEDULE_SEND && is_same_place(step->to, receive->to) &&
            step->length >= receive->length)
            break;
    }
    return false;
}

/* Whether the next step is all that needs the message, and can read it in the ring. */
static enum operand operand_of(const struct weir_plan *plan, const struct schedule_step *receive)
{
    const struct schedule_step *next = receive + 1;
    if (next == plan->steps + plan->schedule.step_count || next->action != SCHEDULE_REDUCE ||
        next->length != receive->length)
        return NO_OPERAND;
    const bool left = is_same_place(next->from, receive->to);
    if (overlaps(left ? next->with : next->from, next->length, receive) ||
        (!left && !is_same_place(next->with, receive->to)) ||
        (!is_same_place(next->to, receive->to) && is_read_later(plan, receive)))
        return NO_OPERAND;
    return left ? LEFT_OPERAND : RIGHT_OPERAND;
}

void straight_prepare(struct weir_plan *plan)
{
    const uint64_t longest = smaller(worker_of(plan->team)->eager_limit, TRANSPORT_MAX_PAYLOAD);
    if (plan->pair_count || plan->call.disagrees || worker_of(plan->team)->links.engine)
        return;
    for (; plan->straight_steps < plan->schedule.step_count; plan->straight_steps++) {
        const struct schedule_step *step = &plan->steps[plan->straight_steps];
        if (step->length > (step->action <= SCHEDULE_RECEIVE ? longest : LARGE_STEP - 1))
            return;
        if (step->action == SCHEDULE_RECEIVE)
            plan->states[plan->straight_steps].operand = operand_of(plan, step);
    }
}

static inline union wire_header header_of(const struct weir_plan *plan, size_t length)
{
    return send_header(WIRE_EAGER, TEAM_STREAM, length, plan->tag, plan_data(plan, 0));
}

static inline bool put(const struct weir_plan *plan, const struct schedule_step *step)
{
    struct peer *peer = plan->team->peers[step->peer];
    const union wire_header header = header_of(plan, step->length);
    const char *from = plan_address(plan, step->from);
    if (UNLIKELY(!peer->near || peer->headers.first ||
                 peer->credits < (int64_t)eager_cost(step->length) ||
                 (!shm_send_small(peer->near, &header.raw, from, step->length) &&
                  shm_send(peer->near, &header.raw, from, step->length))))
        return false;
    send_count_eager(peer->worker, peer, step->length);
    shm_wake_if_asked(peer->near);
    return true;
}

/* The payload, if the message is the next in the ring. It stays there until shm_consume(). */
static inline const void *expect(const struct weir_plan *plan, struct peer *peer, size_t length,
                                 unsigned looks)
{
    const union wire_header expected = header_of(plan, length);
    struct shm_message message;
    /* A message that has left the ring unmatched may be this one. */
    if (UNLIKELY(!peer->near || peer->status ||
                 messenger_of(peer->worker)->for_teams.matcher.forwarded->count))
        return NULL;
    while (LIKELY(shm_expect(peer->near, looks, &message))) {
        const union wire_header *header = (const union wire_header *)message.header;
        if (LIKELY(!((header->raw.word[0] ^ expected.raw.word[0]) |
                     (header->raw.word[1] ^ expected.raw.word[1]) |
                     (header->raw.word[2] ^ expected.raw.word[2]) | (message.length ^ length))))
            return message.payload;
        if (header->type != WIRE_CREDIT)
            break;
        credits_on_grant(peer, header);
        shm_consume(peer->near, message.length);
    }
    return NULL;
}

/* Returns the steps that it has ended: none, the receive, or its reduction too. */
static inline uint32_t take(const struct weir_plan *plan, const struct schedule_step *step,
                            enum operand operand, unsigned looks)
{
    struct peer *peer = plan->team->peers[step->peer];
    const size_t length = step->length;
    const void *payload = expect(plan, peer, length, looks);
    if (UNLIKELY(!payload))
        return 0;
    if (operand == NO_OPERAND)
        copy_bytes(plan_address(plan, step->to), payload, length);
    else
        reduction_apply(
            plan->schedule.operation, plan->schedule.type, plan_address(plan, step[1].to),
            operand == LEFT_OPERAND ? payload : plan_address(plan, step[1].from),
            operand == LEFT_OPERAND ? plan_address(plan, step[1].with) : payload, length);
    shm_consume(peer->near, length);
    credits_return(peer, eager_cost(length));
    return operand == NO_OPERAND ? 1 : 2;
}

uint32_t straight_run(struct weir_plan *plan, unsigned looks)
{
    uint32_t index = 0;
    for (uint32_t ended; index < plan->straight_steps; index += ended) {
        const struct schedule_step *step = &plan->steps[index];
        if (step->action == SCHEDULE_SEND) {
            ended = put(plan, step);
        } else if (step->action == SCHEDULE_RECEIVE) {
            ended = take(plan, step, plan->states[index].operand, looks);
        } else {
            step_compute(plan, step, 0, step->length);
            ended = 1;
        }
        if (UNLIKELY(!ended))
            break;
    }
    return index;
}
