/* What the calls of a whole episode must have in common with a plain matcher. */
#include "tests/simulation/world.h"

static bool is_sent(const struct call *call)
{
    return call->kind == WEIR_SEND && call->placed;
}

bool accepts(const struct call *receive, const struct call *send)
{
    return send->peer == receive->rank && (!receive->peer || receive->peer == send->rank) &&
           !((receive->tag ^ send->tag) & ~receive->ignore) &&
           !((receive->flags ^ send->flags) & WEIR_UNTAGGED);
}

bool is_owed(const struct call *send)
{
    const enum fate fate = send->rank->fate;
    return send->peer->fate == LIVES &&
           (fate == LIVES || fate == DRAINS || (fate == CLOSES && send->ended && !send->status));
}

static bool has_ended(const struct rank *rank)
{
    return rank && (rank->gone || rank->fate == KILLED);
}

/* A wildcard may be waiting for any rank, so it ends with the first death that its own hears of. */
static bool has_lost_a_sender(const struct call *call)
{
    if (call->peer || call->flags & WEIR_UNTAGGED || !call->placed)
        return false;
    FOR_EACH_RANK (other)
        if (other->killed_at > call->placed &&
            worker_of(call->rank)->peers[call->rank->peers[other - world.ranks]]->status ==
                WEIR_EPEER)
            return true;
    return false;
}

static bool is_overdue(const struct call *call)
{
    if (call->kind == WEIR_SEND)
        return !(call->flags & WEIR_QUIET) &&
               (has_ended(call->peer) || (call->taker && call->taker->ended));
    if (call->cancelled || call->message || has_lost_a_sender(call) ||
        (has_ended(call->peer) && !(call->flags & WEIR_PATIENT)))
        return true;
    FOR_EACH_CALL (send)
        if (is_sent(send) && !send->taker && accepts(call, send) && is_owed(send))
            return true;
    return false;
}

const struct call *oracle_overdue(void)
{
    FOR_EACH_CALL (call)
        if (call->kind != WEIR_PROBE && call->opened && !call->ended && call->rank->fate == LIVES &&
            is_overdue(call))
            return call;
    return NULL;
}

/* Whether a plain matcher, given the calls in their order, still has the message for this one. */
static bool is_there_for(const struct call *call, const struct call *send)
{
    return is_sent(send) && accepts(call, send) &&
           (send->taker ? send->taker->placed >= call->placed : is_owed(send));
}

/* A published receive may have been matched by an earlier send, which its sender then abandoned. */
static bool may_have_lost_its_own(const struct call *receive, const struct call *message)
{
    FOR_EACH_CALL (send)
        if (is_sent(send) && send->rank == message->rank && send->placed < message->placed &&
            !send->taker && !is_owed(send) && accepts(receive, send))
            return true;
    return false;
}

/* Senders are not ordered among themselves, so the plain list is that of the message's sender. */
static void judge_match(const struct call *call)
{
    const struct call *message = call->message, *first = message;
    FOR_EACH_CALL (send)
        if (send->rank == message->rank && send->placed < first->placed && is_there_for(call, send))
            first = send;
    if (first != message)
        world_fail("send %d overtook send %d to call %d", number_of(message), number_of(first),
                   number_of(call));
    if (message->taker && message->taker->placed < call->placed)
        world_fail("probe %d saw send %d, which was taken", number_of(call), number_of(message));
    FOR_EACH_CALL (older) {
        const bool was_waiting =
            older->ended ? older->status == WEIR_ECANCELLED && older->cancelled > message->seen
                         : !world.troubled;
        if (older->kind == WEIR_RECEIVE && older->placed && older->placed < call->placed &&
            !older->message && was_waiting && accepts(older, message) &&
            !may_have_lost_its_own(older, message))
            world_fail("call %d got send %d ahead of receive %d", number_of(call),
                       number_of(message), number_of(older));
    }
    if (message->taker == call && message->flags & WEIR_SYNCHRONOUS && message->ended &&
        !message->status && message->ended < call->began)
        world_fail("synchronous send %d completed before its match", number_of(message));
}

/* The application knows that a message has arrived once it has seen it, or a later one. */
static void judge_miss(const struct call *probe)
{
    uint64_t arrived[MOST_RANKS] = {0};
    FOR_EACH_CALL (send) {
        uint64_t *newest = &arrived[send->rank - world.ranks];
        if (send->seen && send->seen < probe->began && send->peer == probe->rank &&
            !((send->flags ^ probe->flags) & WEIR_UNTAGGED))
            *newest = larger(*newest, send->placed);
    }
    FOR_EACH_CALL (send)
        if (send->placed <= arrived[send->rank - world.ranks] && is_there_for(probe, send))
            world_fail("probe %d missed send %d", number_of(probe), number_of(send));
}

void oracle_judge(void)
{
    FOR_EACH_CALL (call) {
        if (call->rank->fate != LIVES || !call->placed)
            continue;
        if (call->message)
            judge_match(call);
        else if (call->kind == WEIR_PROBE)
            judge_miss(call);
    }
}
